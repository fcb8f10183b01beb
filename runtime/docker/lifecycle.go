package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"refit/runtime"
)

func (d *driver) Activate(ctx context.Context, inst runtime.Instance) error {
	return d.use(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return err
		}
		// The name comes first, as a container that has crashed into back-off cannot be renamed.
		if err := e.takeRealName(ctx, c); err != nil {
			return err
		}
		if err := e.restoreRestartPolicy(ctx, c); err != nil {
			return fmt.Errorf("restore the restart policy: %w", err)
		}
		if err := e.ContainerStart(ctx, c.ID, container.StartOptions{}); err != nil {
			return fmt.Errorf("start container: %w", e.explainPortClash(ctx, err))
		}
		return nil
	})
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
	if holder != nil {
		if holder.State.Running {
			return fmt.Errorf("workload %s still runs as container %s", holder.Config.Labels[labelName], name)
		}
		if err := unlessGone(e.ContainerRename(ctx, holder.ID, temporaryName(name, markSpare))); err != nil {
			return fmt.Errorf("move the old container aside: %w", err)
		}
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
		if err := unlessGone(e.ContainerStop(ctx, c.ID, container.StopOptions{})); err != nil {
			return fmt.Errorf("stop container: %w", err)
		}
		// A job that exits 0 when it is told to stop has not completed.
		if c.State.Running && c.HostConfig.RestartPolicy.IsNone() {
			return unlessGone(e.ContainerRename(ctx, c.ID, temporaryName(c.Config.Labels[labelContainer], markCutShort)))
		}
		return nil
	})
}

// disableRestart changes a policy under which a starting engine would revive the stopped container,
// perhaps beside its successor.
func (e *engine) disableRestart(ctx context.Context, c container.InspectResponse) {
	if policy := c.HostConfig.RestartPolicy; policy.IsAlways() || policy.IsOnFailure() && c.State.Running {
		// This fails on a container that crashes just now, which must not block its replacement.
		_, _ = e.ContainerUpdate(ctx, c.ID, container.UpdateConfig{
			RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyUnlessStopped},
		})
	}
}

// takeDown calls use for a stop or a removal, and blames a timeout on Docker. Docker ends both by force, so
// only Docker can make them late.
func (d *driver) takeDown(ctx context.Context, do func(*engine) error) error {
	err := d.use(ctx, do)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer from Docker in time; if `docker stop` hangs too, restart dockerd and try again")
	}
	return err
}

func (d *driver) Remove(ctx context.Context, inst runtime.Instance) error {
	return d.takeDown(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return unlessGone(err)
		}
		scratch := isScratch(c.Name, c.Config.Labels)
		if err := e.remove(ctx, c.ID, container.RemoveOptions{Force: scratch, RemoveVolumes: scratch}); err != nil || !onBridge(c) {
			return err
		}
		return e.dropBridgeNetworks(ctx)
	})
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
