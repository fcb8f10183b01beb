package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"

	"refit/runtime"
)

var _ runtime.Overlapper = (*driver)(nil)

func (d *driver) ActivateBeside(ctx context.Context, inst runtime.Instance) error {
	return d.use(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err == nil {
			err = e.start(ctx, c)
		}
		if err != nil {
			return cmp.Or(e.takenAway(ctx, inst), err)
		}
		return nil
	})
}

// Promote moves the container's name. An alias cannot move, as it changes only when its container leaves the network.
func (d *driver) Promote(ctx context.Context, inst runtime.Instance) error {
	return d.use(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return err
		}
		if err := e.promote(ctx, c); err != nil || e.podman == nil {
			return err
		}
		if err := e.podman.moveDNSName(ctx, c); err != nil {
			return fmt.Errorf("tell Podman's DNS server of the new container: %w", err)
		}
		return nil
	})
}

// promote keeps the name resolvable at every step. Container names differ by their case and DNS names do not, so c
// answers to the name in another case before the holder gives it up.
func (e *engine) promote(ctx context.Context, c container.InspectResponse) error {
	name := c.Config.Labels[labelContainer]
	interim := otherCase(name)
	if c.Name != "/"+name {
		holder, err := e.holder(ctx, name)
		if err != nil {
			return err
		}
		if holder != nil && holder.State.Running {
			if other := holder.Config.Labels[labelName]; other != c.Config.Labels[labelName] {
				return fmt.Errorf("workload %s still runs as container %s", other, name)
			}
			if state(c) != runtime.Running {
				return fmt.Errorf("the container that was to become %s is %s", name, state(c))
			}
			// That name may be taken, or be c's already. Without it there is only a short gap.
			if err := e.ContainerRename(ctx, c.ID, interim); err != nil && e.crashedSince(ctx, c) {
				return fmt.Errorf("the container that was to become %s has crashed", name)
			}
		}
		if err := e.moveAside(ctx, holder); err != nil {
			return err
		}
		if err := e.ContainerRename(ctx, c.ID, name); err != nil {
			return fmt.Errorf("name the container: %w", err)
		}
	}
	// Another instance has the interim name if its own promotion was cut short.
	if other, _ := e.holder(ctx, interim); other != nil && other.ID != c.ID && other.Config.Labels[labelContainer] == name {
		return e.moveAside(ctx, other)
	}
	return nil
}

// otherCase returns a name that differs only in its case, unless it has no letter.
func otherCase(name string) string {
	if upper := strings.ToUpper(name); upper != name {
		return upper
	}
	return strings.ToLower(name)
}

// moveAside gives a container, if there is one, a spare name. It stops one that is in back-off, which cannot be renamed.
func (e *engine) moveAside(ctx context.Context, c *container.InspectResponse) error {
	if c == nil {
		return nil
	}
	spare := temporaryName(c.Config.Labels[labelContainer], markSpare)
	err := e.ContainerRename(ctx, c.ID, spare)
	if err != nil && e.crashedSince(ctx, *c) {
		e.disableRestart(ctx, *c)
		if err = e.stopForGood(ctx, c.ID); err == nil {
			err = e.ContainerRename(ctx, c.ID, spare)
		}
	}
	if err := unlessGone(err); err != nil {
		return fmt.Errorf("move the old container aside: %w", err)
	}
	return nil
}

// crashedSince reports whether the container has been in back-off at any time since that inspection.
func (e *engine) crashedSince(ctx context.Context, c container.InspectResponse) bool {
	now, err := e.ContainerInspect(ctx, c.ID)
	return err == nil && (c.State.Restarting || now.RestartCount != c.RestartCount)
}

// markNameless makes a container stale that runs under a spare name, and has no predecessor to take the real one from.
// A state folder that is lost during an overlap leaves one so. The instances are those of the list entries.
func markNameless(listed []container.Summary, instances []runtime.Instance) {
	count := map[string]int{}
	for _, c := range listed {
		if !isListedScratch(c) {
			count[c.Labels[labelName]]++
		}
	}
	for i, c := range listed {
		name := c.Labels[labelContainer]
		if inst := &instances[i]; c.State == container.StateRunning && !inst.Scratch && count[inst.Name] == 1 && !slices.Contains(c.Names, "/"+name) {
			inst.Stale = cmp.Or(inst.Stale, "it never got its name, "+name)
		}
	}
}
