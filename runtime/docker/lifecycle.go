package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/internal/engineerr"
)

func (d *driver) Activate(ctx context.Context, inst runtime.Instance) error {
	return d.use(ctx, func(e *engine) error {
		err := e.activate(ctx, inst.ID)
		if err != nil {
			return cmp.Or(e.takenAway(ctx, inst), err)
		}
		return nil
	})
}

func (e *engine) activate(ctx context.Context, id string) error {
	c, err := e.inspectOurs(ctx, id)
	if err != nil {
		return err
	}
	// The name comes first, as a container that has crashed into back-off cannot be renamed.
	if err := e.takeRealName(ctx, c); err != nil {
		return err
	}
	return e.start(ctx, c)
}

func (e *engine) start(ctx context.Context, c container.InspectResponse) error {
	if err := e.restoreRestartPolicy(ctx, c); err != nil {
		return fmt.Errorf("restore the restart policy: %w", err)
	}
	if err := e.startAnywhere(ctx, c); err != nil {
		return fmt.Errorf("start container: %w", e.explainPortClash(ctx, c, err))
	}
	return nil
}

// takenAway returns an error if a prune came between Stage and Activate, and else nil.
func (e *engine) takenAway(ctx context.Context, inst runtime.Instance) error {
	if e.isGone(ctx, inst.ID) {
		return engineerr.Transient(fmt.Errorf("another program removed the container before it started, as `%s container prune` does", e.command()))
	}
	if c, err := e.ContainerInspect(ctx, inst.ID); err == nil && state(c) == runtime.Created {
		if name := e.lostNetwork(ctx, c); name != "" {
			return engineerr.Transient(fmt.Errorf("another program removed network %s before the container started, as `%s network prune` does", name, e.command()))
		}
	}
	return nil
}

// isGone reports whether the container has been removed, or is being.
func (e *engine) isGone(ctx context.Context, id string) bool {
	c, err := e.ContainerInspect(ctx, id)
	return cerrdefs.IsNotFound(err) || err == nil && (c.State.Dead || c.State.Status == container.StateRemoving)
}

func (e *engine) takeRealName(ctx context.Context, c container.InspectResponse) error {
	name := c.Config.Labels[labelContainer]
	if c.Name == "/"+name {
		return nil
	}
	holder, err := e.holder(ctx, name)
	if err != nil {
		return err
	}
	if holder != nil && holder.State.Running {
		return fmt.Errorf("workload %s still runs as container %s", holder.Config.Labels[labelName], name)
	}
	if err := e.moveAside(ctx, holder); err != nil {
		return err
	}
	if err := e.ContainerRename(ctx, c.ID, name); err != nil {
		return fmt.Errorf("name the container: %w", err)
	}
	return nil
}

// restoreRestartPolicy undoes disableRestart.
func (e *engine) restoreRestartPolicy(ctx context.Context, c container.InspectResponse) error {
	policy, err := restartPolicy(c.Config.Labels[labelRestart])
	if err != nil || policy == c.HostConfig.RestartPolicy {
		return err
	}
	_, err = e.ContainerUpdate(ctx, c.ID, container.UpdateConfig{RestartPolicy: policy})
	return err
}

func (d *driver) Stop(ctx context.Context, inst runtime.Instance) error {
	return d.takeDown(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return unlessGone(err)
		}
		e.disableRestart(ctx, c)
		if err := unlessGone(e.stopForGood(ctx, c.ID)); err != nil {
			return fmt.Errorf("stop container: %w", err)
		}
		if !c.State.Running || keepsRunning(c.HostConfig.RestartPolicy) || !e.owns(c.Name, c.Config.Labels) {
			return nil
		}
		// A job that exits 0 when it is told to stop has not completed.
		if c, err = e.ContainerInspect(ctx, c.ID); err == nil && state(c) == runtime.Exited {
			err = e.ContainerRename(ctx, c.ID, temporaryName(c.Config.Labels[labelContainer], markCutShort))
		}
		return unlessGone(err)
	})
}

// stopForGood stops a container, and does so again if a `docker restart` that was under way brings it back.
func (e *engine) stopForGood(ctx context.Context, id string) error {
	for {
		if err := e.ContainerStop(ctx, id, container.StopOptions{}); err != nil {
			return err
		}
		c, err := e.ContainerInspect(ctx, id)
		if err != nil || !c.State.Running && !isMounted(c) {
			return err
		}
		if e.serving(ctx, opRestart) == "" { // any restart has ended by now, so this stop is the last
			return e.ContainerStop(ctx, id, container.StopOptions{})
		}
		if !wait.Sleep(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// disableRestart changes a policy under which a starting engine would revive the stopped container,
// perhaps beside its successor.
func (e *engine) disableRestart(ctx context.Context, c container.InspectResponse) {
	policy, disabled := c.HostConfig.RestartPolicy, container.RestartPolicyUnlessStopped
	revives := policy.IsAlways() || policy.IsOnFailure() && c.State.Running
	if e.podman != nil { // which does not count a stop of a container that is down already
		revives, disabled = keepsRunning(policy), container.RestartPolicyDisabled
	}
	if revives {
		// This fails on a container that crashes just now, which must not block its replacement.
		_, _ = e.ContainerUpdate(ctx, c.ID, container.UpdateConfig{RestartPolicy: container.RestartPolicy{Name: disabled}})
	}
}

// takeDown calls use for a stop or a removal, and blames a timeout on the engine. It ends both by force, so
// only it can make them late.
func (d *driver) takeDown(ctx context.Context, do func(*engine) error) error {
	err := d.use(ctx, do)
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if e := d.connected.Load(); e != nil && e.podman != nil {
		return errors.New("no answer from Podman in time; if `podman stop` hangs too, end the podman process that holds the container and try again")
	}
	return errors.New("no answer from Docker in time; if `docker stop` hangs too, restart dockerd and try again")
}

func (d *driver) Remove(ctx context.Context, inst runtime.Instance) error {
	return d.takeDown(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return unlessGone(err)
		}
		if !e.owns(c.Name, c.Config.Labels) {
			return nil // whoever renamed it may want to keep it
		}
		if operation := e.operationOn(ctx, c); operation != "" {
			return fmt.Errorf("%s of container %s is under way; it is removed afterwards", operation, c.Name[1:])
		}
		if e.podman != nil {
			if err := e.removeSharers(ctx, c.ID); err != nil {
				return err
			}
		}
		scratch := isScratch(c.Name, c.Config.Labels)
		if scratch {
			defer e.dropLayers(ctx, c.Name[1:])
		}
		if err := e.remove(ctx, c.ID, container.RemoveOptions{Force: scratch, RemoveVolumes: scratch}); err != nil || !onBridge(c) {
			return err
		}
		return e.dropBridgeNetworks(ctx)
	})
}

// removeSharers takes down the site's containers that are in a namespace of the owner, which Podman does not remove
// before them. They would be replaced for that anyway.
func (e *engine) removeSharers(ctx context.Context, owner string) error {
	sharers, err := e.sharers(ctx)
	for _, listed := range sharers {
		c, err := e.inspectOurs(ctx, listed.ID)
		if err != nil || !slices.Contains(ownersOf(c.HostConfig), owner) {
			continue // if it is in the way, the removal says so
		}
		if err = unlessGone(e.ContainerStop(ctx, c.ID, container.StopOptions{})); err == nil {
			err = errors.Join(e.removeSharers(ctx, c.ID), e.remove(ctx, c.ID, container.RemoveOptions{}))
		}
		if err != nil {
			return fmt.Errorf("container %s shares a namespace with it: %w", c.Name[1:], err)
		}
	}
	return err
}

func (e *engine) remove(ctx context.Context, id string, opts container.RemoveOptions) error {
	err := e.ContainerRemove(ctx, id, opts)
	// A removal that a killed refit began goes on without it.
	if cerrdefs.IsConflict(err) && strings.Contains(err.Error(), "already in progress") {
		removed, failed := e.ContainerWait(ctx, id, container.WaitConditionRemoved)
		select {
		case <-removed:
			return nil
		case err = <-failed:
		}
	}
	if err := unlessGone(err); err != nil {
		return fmt.Errorf("remove container: %w", err)
	}
	return nil
}
