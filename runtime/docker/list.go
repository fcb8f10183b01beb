package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"

	"refit/internal/foreign"
	"refit/internal/wait"
	"refit/runtime"
	"refit/spec"
)

const (
	// An inspection waits for the container's lock, which a hung start holds for ever.
	// On a busy host, one turn of a crash loop holds it for seconds.
	inspectTimeout   = 15 * time.Second
	parallelInspects = 16
	// removalPatience is how long a listing waits for a removal that is under way.
	removalPatience = 2 * time.Second
)

func (d *driver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	return ask(ctx, d, func(e *engine) ([]runtime.Instance, error) { return e.list(ctx, name) })
}

func (e *engine) list(ctx context.Context, name string) ([]runtime.Instance, error) {
	filter := e.siteFilter()
	if name != "" {
		filter.Add("label", labelName+"="+name)
	}
	listed, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
	if err != nil {
		return nil, cmp.Or(e.tooLate(ctx, "for its containers"), fmt.Errorf("list containers: %w", err))
	}
	listed = e.ours(listed)
	if len(listed) > 0 && e.watched.Load() {
		e.noted.Do(e.noteEngine) // an agent notes it for containers that it has not made, too
	}
	instances := make([]runtime.Instance, len(listed))
	var inspections errgroup.Group
	inspections.SetLimit(parallelInspects)
	for i, c := range listed {
		instances[i] = fromSummary(c)
		if name != "" || e.needsInspection(c) {
			inspections.Go(func() error { return e.inspect(ctx, &instances[i], settled(c)) })
		}
	}
	if err := inspections.Wait(); err != nil {
		return nil, err
	}
	markNameless(listed, instances)
	e.forgetOthers(name, listed)
	for i, inst := range instances {
		if inst.Reloadable {
			e.addReloadedTag(ctx, &instances[i])
		}
		// A rootless engine's networks are out of the host's reach. Root seldom uses one, and is spared the question.
		if len(inst.Addresses) > 0 && os.Geteuid() != 0 && e.confinement(ctx).rootless {
			instances[i].Addresses = nil
		}
	}
	return slices.DeleteFunc(instances, func(inst runtime.Instance) bool { return inst.ID == "" }), nil
}

// ours picks the site's containers. One that was renamed by hand counts while it runs and no other has taken its
// place, so that refit stops it before it starts a second one on the same data.
func (e *engine) ours(listed []container.Summary) []container.Summary {
	placed := map[string]bool{}
	for _, c := range listed {
		if e.ownsListed(c) && c.State != container.StateCreated && !isListedScratch(c) {
			placed[c.Labels[labelName]] = true
		}
	}
	return slices.DeleteFunc(listed, func(c container.Summary) bool {
		active := c.State == container.StateRunning || c.State == container.StatePaused || c.State == container.StateRestarting
		return !e.ownsListed(c) && (!active || placed[c.Labels[labelName]] || !e.madeHere(c.ImageID, c.Labels))
	})
}

func isListedScratch(c container.Summary) bool {
	return slices.ContainsFunc(c.Names, func(name string) bool { return isScratch(name, c.Labels) })
}

// needsInspection reports whether a listing of the whole site cannot go by the list entry alone.
func (e *engine) needsInspection(c container.Summary) bool {
	last, known := e.lastSeen(c.ID)
	// An agent looks at each container once, and events then tell it of changes.
	return !known && e.watched.Load() || last.Stale != "" ||
		!settled(c) || c.Labels[labelShares] == "true" || strings.HasSuffix(c.Status, "(unhealthy)") || e.mayHaveDrifted(c)
}

func (e *engine) lastSeen(id string) (runtime.Instance, bool) {
	last, _ := e.inspected.Load(id)
	inst, known := last.(runtime.Instance)
	return inst, known
}

// forgetOthers drops what is remembered of the containers that a listing no longer has.
func (e *engine) forgetOthers(name string, listed []container.Summary) {
	present := map[string]bool{}
	for _, c := range listed {
		present[c.ID] = true
	}
	for _, last := range e.inspected.Range {
		if inst := last.(runtime.Instance); !present[inst.ID] && (name == "" || name == inst.Name) {
			e.inspected.Delete(inst.ID)
		}
	}
}

// settled reports whether the container has been up for a minute. The list says so only in words,
// such as "Up 59 seconds" and "Up About a minute".
func settled(c container.Summary) bool {
	return c.State == container.StateRunning && strings.HasPrefix(c.Status, "Up ") && !strings.Contains(c.Status, "second")
}

// fromSummary makes an instance from a list entry. That is enough for a settled container.
func fromSummary(c container.Summary) runtime.Instance {
	inst := runtime.Instance{
		Tag:           readTag(c.Labels),
		Kind:          spec.KindContainer,
		ID:            c.ID,
		State:         runtime.Running,
		Scratch:       isListedScratch(c),
		SharesNetwork: sharesNetwork(container.NetworkMode(c.HostConfig.NetworkMode)),
		Dir:           reloadDir(c.Labels),
	}
	inst.Reloadable = inst.Dir != ""
	for _, health := range []runtime.Health{runtime.HealthStarting, runtime.Healthy, runtime.Unhealthy} {
		if strings.HasSuffix(c.Status, string(health)+")") {
			inst.Health = health // "unhealthy" ends in "healthy", so it comes last
		}
	}
	if c.NetworkSettings != nil {
		inst.Addresses = addresses(c.NetworkSettings.Networks)
	}
	return inst
}

// inspect adds what only an inspection tells. It clears an instance that has gone meanwhile.
func (e *engine) inspect(ctx context.Context, inst *runtime.Instance, settled bool) error {
	brief, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	c, err := e.inspectAfterRemoval(brief, inst.ID)
	if err == nil {
		err = e.addDetails(brief, inst, c)
	}
	switch {
	case ctx.Err() != nil:
		return cmp.Or(e.tooLate(ctx, "about the container of "+inst.Name), ctx.Err())
	case client.IsErrConnectionFailed(err):
		return err
	case cerrdefs.IsNotFound(err):
		*inst = runtime.Instance{}
	case errors.Is(err, errCopying):
		// The copy holds the container's lock, so the engine has changed nothing about it.
		if last, _ := e.lastSeen(inst.ID); last.State == runtime.Running {
			*inst = last
		} else if !settled {
			inst.State = runtime.Unknown
		}
		inst.Operation = opCopyOut.name
	case err != nil:
		inst.State = runtime.Unknown
	default:
		e.inspected.Store(inst.ID, *inst)
	}
	return nil
}

// inspectAfterRemoval gives a removal a moment to end. After the kill of `docker rm -f`, the container
// would otherwise pass for a stopped one, which refit would try to start. Podman can stay in that state for good.
func (e *engine) inspectAfterRemoval(ctx context.Context, id string) (c container.InspectResponse, err error) {
	began := time.Now()
	err = wait.Poll(ctx, func() (bool, error) {
		c, err = e.inspectUnlessCopying(ctx, id)
		return err != nil || e.podman != nil || c.State.Status != container.StateRemoving || time.Since(began) > removalPatience, err
	})
	return c, err
}

func (e *engine) addDetails(ctx context.Context, inst *runtime.Instance, c container.InspectResponse) error {
	if inst.State = state(c); inst.State == runtime.Exited && e.stoppedFromOutside(ctx, c) {
		inst.State = runtime.Stopped
	}
	inst.StartedAt, inst.EndedAt = parseTime(c.State.StartedAt), parseTime(c.State.FinishedAt)
	inst.Restarts = c.RestartCount
	inst.ExitCode = c.State.ExitCode
	inst.PID = c.State.Pid
	inst.SharesNetwork = sharesNetwork(c.HostConfig.NetworkMode)
	inst.Addresses = addresses(c.NetworkSettings.Networks)
	inst.Operation = e.operationOn(ctx, c)
	addHealth(inst, c)
	if inst.State == runtime.Running && inst.Restarts > 0 {
		inst.ExitCode = e.lastExitCode(ctx, c)
	}
	switch {
	case inst.Scratch, inst.State == runtime.Paused, inst.State == runtime.Exited:
	case inst.State == runtime.Created:
		if name := e.lostNetwork(ctx, c); name != "" {
			inst.Stale = "its network " + name + " was removed"
		}
	default:
		inst.Stale = e.drift(c)
	}
	return e.inspectOwners(ctx, inst, c.HostConfig)
}

func sharesNetwork(mode container.NetworkMode) bool { return mode.IsHost() || mode.IsContainer() }

func (e *engine) stoppedFromOutside(ctx context.Context, c container.InspectResponse) bool {
	if e.podman != nil {
		return e.podman.stoppedFromOutside(ctx, c)
	}
	return foreign.StoppedFromOutside(ctx, e.plain, c)
}

func keepsRunning(policy container.RestartPolicy) bool {
	return policy.IsAlways() || policy.IsUnlessStopped()
}

func state(c container.InspectResponse) runtime.State {
	policy := c.HostConfig.RestartPolicy
	if text, ours := c.Config.Labels[labelRestart]; ours && policy.IsNone() { // as Stop leaves it on Podman
		policy, _ = restartPolicy(text)
	}
	switch {
	case c.State.Restarting:
		return runtime.Restarting
	case c.State.Paused:
		return runtime.Paused
	case c.State.Running:
		return runtime.Running
	case c.State.Status == container.StateCreated:
		return runtime.Created
	case strings.Contains(c.Name, markCutShort):
		return runtime.Stopped
	case keepsRunning(policy):
		return runtime.Stopped // had it ended by itself, the engine would be restarting it
	}
	return runtime.Exited
}

// inspectOwners adds the addresses of a shared network, and finds a container left behind in a
// namespace that its owner no longer uses.
func (e *engine) inspectOwners(ctx context.Context, inst *runtime.Instance, host *container.HostConfig) error {
	if inst.State == runtime.Exited {
		return nil // a finished job needs no namespace
	}
	for _, id := range ownersOf(host) {
		owner, err := e.inspectUnlessCopying(ctx, id)
		switch {
		case cerrdefs.IsNotFound(err):
			inst.Stale = "the container whose namespace it shares is gone"
		case err != nil:
			return err
		case inst.State == runtime.Running && parseTime(owner.State.StartedAt).After(inst.StartedAt):
			inst.Stale = owner.Name[1:] + ", whose namespace it shares, has started anew"
		case id == host.NetworkMode.ConnectedContainer():
			inst.Addresses = addresses(owner.NetworkSettings.Networks)
		}
	}
	return nil
}

func ownersOf(host *container.HostConfig) []string {
	return namespaceOwners(string(host.NetworkMode), string(host.PidMode), string(host.IpcMode))
}

func namespaceOwners(modes ...string) []string {
	var owners []string
	for _, mode := range modes {
		if owner, ok := strings.CutPrefix(mode, "container:"); ok && !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	}
	return owners
}

func addresses(networks map[string]*network.EndpointSettings) []string {
	var v4, v6 []string
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		v4, v6 = append(v4, networks[name].IPAddress), append(v6, networks[name].GlobalIPv6Address)
	}
	return slices.DeleteFunc(append(v4, v6...), func(address string) bool { return address == "" })
}

// parseTime reads one of the engine's times. It gives the zero time for what has not happened.
func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}
