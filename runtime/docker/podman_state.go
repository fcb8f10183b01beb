package docker

import (
	"context"
	"net/http"
	"slices"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"refit/internal/dockerclient"
	"refit/internal/wait"
)

// Podman's own states that Docker has no word for.
const (
	stateInitialized = "initialized" // its process exists, and has not run the command yet
	stateStopping    = "stopping"
	// stateStopped lasts from the end of the process until `podman container cleanup`, which conmon then runs, has
	// either restarted the container or made it "exited".
	stateStopped = "stopped"
)

const (
	// cleanupPatience is how long refit waits to see what the cleanup does.
	cleanupPatience = time.Second
	// cleanupLost is when a cleanup is taken never to come, as conmon has been killed.
	cleanupLost = time.Minute
	// exitLost is Docker's exit code for a container that ended with its host.
	exitLost = 255
)

// libpodContainer is what only Podman's own API tells of a container.
type libpodContainer struct {
	State struct {
		Status                string
		ExitCode              int
		StartedAt, FinishedAt time.Time
		StoppedByUser         bool // never set by Podman 4.3
	}
	RestartCount int
	StaticDir    string
	HostConfig   struct{ RestartPolicy container.RestartPolicy }
}

func (p *podman) inspectLibpod(ctx context.Context, id string) (libpodContainer, error) {
	return call[libpodContainer](ctx, p, http.MethodGet, libpod+"/containers/"+id+"/json", nil)
}

// awaitsRestart reports whether the cleanup is yet to come, and may restart the container.
func (c libpodContainer) awaitsRestart() bool {
	policy := c.HostConfig.RestartPolicy
	retries := c.State.ExitCode != 0 && (policy.MaximumRetryCount == 0 || c.RestartCount < policy.MaximumRetryCount)
	return c.State.Status == stateStopped && !c.State.StoppedByUser && (keepsRunning(policy) || policy.IsOnFailure() && retries)
}

// ContainerList drops each entry's status line, which makes the driver inspect it. Podman's entries
// lack the health and the network mode.
func (p *podman) ContainerList(ctx context.Context, options container.ListOptions) ([]container.Summary, error) {
	listed, err := p.Client.ContainerList(ctx, options)
	for i, c := range listed {
		listed[i].Status, listed[i].HostConfig.NetworkMode = "", ""
		switch c.State {
		case stateStopping:
			listed[i].State = container.StateRunning
		case stateStopped:
			listed[i].State = container.StateExited
		}
	}
	return listed, err
}

// ContainerInspect gives the state that Docker would.
func (p *podman) ContainerInspect(ctx context.Context, id string) (container.InspectResponse, error) {
	c, err := p.Client.ContainerInspect(ctx, id)
	if cerrdefs.IsInternal(err) { // as for one that is removed just now
		c, err = p.Client.ContainerInspect(ctx, id)
	}
	if err != nil {
		return c, err
	}
	dockerclient.DropPodmanDefaults(c)
	state := c.State
	switch {
	case state.Running, state.Status == stateStopping, state.Status == container.StateRunning:
		state.Running = true
		excuseEarlyCheck(c)
	case state.Status == container.StateRemoving, parseTime(state.StartedAt).IsZero():
	case parseTime(state.FinishedAt).IsZero():
		state.Status, state.ExitCode = container.StateExited, exitLost
	default: // after a reboot, Podman 4 calls it created
		state.Status = container.StateExited
		if state.Restarting, err = p.restarts(ctx, c); state.Restarting {
			state.Status, state.Running = container.StateRestarting, true
		}
	}
	return c, err
}

// restarts tells a crash from a stop. Podman says the same of both, until the cleanup has run.
func (p *podman) restarts(ctx context.Context, c container.InspectResponse) (bool, error) {
	if c.HostConfig.RestartPolicy.IsNone() {
		return false, nil
	}
	for began := time.Now(); ; {
		switch now, err := p.inspectLibpod(ctx, c.ID); {
		case err != nil:
			return false, err
		case !now.State.StartedAt.Equal(parseTime(c.State.StartedAt)):
			return now.RestartCount > c.RestartCount, nil
		case !now.awaitsRestart():
			return false, nil
		case time.Since(began) > cleanupPatience:
			return time.Since(now.State.FinishedAt) < cleanupLost, nil
		}
		if !wait.Sleep(ctx, 50*time.Millisecond) {
			return false, ctx.Err()
		}
	}
}

// ContainerStop also ends a container that is paused, or between two turns of a crash loop. Podman's own stop
// does nothing to those.
func (p *podman) ContainerStop(ctx context.Context, id string, options container.StopOptions) error {
	var last libpodContainer
	var refusal error
	for {
		c, err := p.inspectLibpod(ctx, id)
		if err != nil {
			return err
		}
		// A step fails if the container moves on meanwhile. Only a failure without that counts.
		if refusal != nil && c.State.Status == last.State.Status && c.State.StartedAt.Equal(last.State.StartedAt) {
			return refusal
		}
		switch last = c; {
		case c.State.Status == container.StatePaused:
			refusal = p.ContainerUnpause(ctx, id)
		case slices.Contains([]string{container.StateRunning, stateStopping}, c.State.Status):
			refusal = p.Client.ContainerStop(ctx, id, options)
		case c.awaitsRestart(): // this calls the restart off
			refusal = p.initialize(ctx, id)
		case c.State.Status == stateInitialized:
			refusal = p.Client.ContainerStop(ctx, id, container.StopOptions{Timeout: new(0)})
		default:
			return nil
		}
	}
}

// fixesPolicy reports whether a container keeps the restart policy that it was made with.
func (p *podman) fixesPolicy() bool { return p.before("5.1") }

// ContainerUpdate, by which refit changes restart policies only, does nothing where they are fixed.
func (p *podman) ContainerUpdate(ctx context.Context, id string, update container.UpdateConfig) (container.UpdateResponse, error) {
	if p.fixesPolicy() {
		return container.UpdateResponse{}, nil
	}
	return p.Client.ContainerUpdate(ctx, id, update)
}

// stoppedFromOutside reports whether `podman stop` or `podman kill` has ended the container's last run.
func (p *podman) stoppedFromOutside(ctx context.Context, c container.InspectResponse) bool {
	if now, err := p.inspectLibpod(ctx, c.ID); err != nil || now.State.StoppedByUser || !p.before("5") {
		return now.State.StoppedByUser
	}
	return len(p.pastEvents(ctx, c.ID, parseTime(c.State.StartedAt), "stop", "kill")) > 0
}
