package lxd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/runtime/lxd/internal/api"
	"refit/spec"
)

const (
	pollEvery = 50 * time.Millisecond
	// settleTimeout keeps one container that hangs in its stop from failing the whole listing.
	settleTimeout = 15 * time.Second
)

// List returns the staged instances and those in containers. It reads the staged first, so that one which is
// promoted meanwhile is not missed.
func (d *driver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	instances, err := d.staged(ctx, name)
	if err != nil {
		return nil, err
	}
	containers, err := d.containers(ctx, name)
	if err != nil {
		return nil, err
	}
	// These are read after the containers, so that a state which an operation has caused is not seen without it.
	operations, err := listOperations(ctx)
	if err != nil {
		return nil, err
	}
	for i, staged := range instances {
		// A container that only keeps the disk is not listed, so its operation shows on what is to go into it.
		if j := slices.IndexFunc(containers, func(c api.Container) bool { return isVacant(c) && c.Config[keyName] == staged.Name }); j >= 0 {
			instances[i].Operation = operationOn(&containers[j], operations)
		}
	}
	containers = slices.DeleteFunc(containers, isVacant)
	// After `lxd shutdown`, each one takes seconds to settle.
	var group errgroup.Group
	observed := make([]runtime.Instance, len(containers))
	for i, c := range containers {
		group.Go(func() (err error) {
			observed[i], err = d.observe(ctx, &c, operations)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, inst := range observed {
		instances = append(slices.DeleteFunc(instances, func(staged runtime.Instance) bool { return staged.ID == inst.ID }), inst)
	}
	return instances, nil
}

func isVacant(c api.Container) bool {
	return c.Config[keyInstance] == "" && c.Config[keyFormat] == format
}

func (d *driver) staged(ctx context.Context, workload string) (instances []runtime.Instance, _ error) {
	names, err := api.ProfileNames(ctx)
	for _, name := range names {
		if !strings.HasPrefix(name, ownership.IDPrefix(d.site.Name, workload)) {
			continue
		}
		if p, err := d.profile(ctx, name); err != nil {
			return nil, err
		} else if p != nil {
			instances = append(instances, instanceIn(p.Config))
		}
	}
	return instances, err
}

// profile returns the profile of the site's staged instance with this ID, or nil.
func (d *driver) profile(ctx context.Context, id string) (*api.Profile, error) {
	p, err := api.GetProfile(ctx, id)
	if p == nil || p.Config[keySite] != d.site.Name || instanceIn(p.Config).ID != id {
		return nil, err
	}
	return p, nil
}

// containers returns the site's own: that of one workload, or for "" all.
func (d *driver) containers(ctx context.Context, workload string) (all []api.Container, err error) {
	if workload == "" {
		all, err = api.Containers(ctx)
	} else if c, getErr := api.GetContainer(ctx, d.containerName(workload)); c != nil {
		all = append(all, *c)
	} else {
		err = getErr
	}
	return slices.DeleteFunc(all, func(c api.Container) bool { return !d.owns(&c) }), err
}

func instanceIn(config map[string]string) runtime.Instance {
	l, _ := labelIn(config)
	return runtime.Instance{
		Tag:  runtime.Tag{Name: config[keyName], Hash: config[keyHash], Facts: l.Facts, Claims: l.Claims},
		Kind: spec.KindLXD, ID: l.ID, State: runtime.Created, Reloadable: l.Reloadable,
	}
}

func (d *driver) observe(ctx context.Context, c *api.Container, operations []api.Operation) (inst runtime.Instance, err error) {
	inst = instanceIn(c.Config)
	l, readable := labelIn(c.Config)
	shouldRun := d.run(l.ID).ShouldRun
	inst.Operation = cmp.Or(operationOn(c, operations), publishOf(c, operations, shouldRun))
	if shouldRun && hasStop(c, operations) {
		d.noteStop(l.ID, c)
	}
	if c.Status == api.Stopped && shouldRun && inst.Operation == "" {
		limited, cancel := context.WithTimeout(ctx, settleTimeout)
		defer cancel()
		if c, err = settled(limited, c); err != nil && limited.Err() != nil {
			inst.State = runtime.Unknown
			return inst, ctx.Err()
		} else if err != nil {
			return inst, err
		}
	}
	inst.StartedAt = c.LastUsedAt
	switch r := d.run(l.ID); {
	case !readable || c.Status == api.Unanswered:
		inst.State = runtime.Unknown
	case c.Status == api.Stopped && r.ShouldRun && c.Stateful:
		inst.State, inst.Addresses = runtime.Paused, l.Addresses
		inst.PauseReason = "its memory was saved; " + howToResume(c)
	case c.Status == api.Stopped && r.ShouldRun && inst.Operation == "" && !d.stoppedFromOutside(l.ID, c):
		inst.State, inst.Ending, inst.ExitCode, inst.Crashes = runtime.Exited, "its init ended", 1, r.crashes(c)
	case c.Status == api.Stopped:
		inst.State = runtime.Stopped
	case c.Status == api.Frozen:
		inst.State, inst.Addresses = runtime.Paused, l.Addresses
		if inst.Operation == "" {
			inst.PauseReason = "it was frozen; " + howToResume(c)
		}
	default:
		inst.State, inst.Addresses = runtime.Running, addresses(ctx, c, l)
	}
	return inst, nil
}

func howToResume(c *api.Container) string {
	return fmt.Sprintf("`%s start %s` lets it run on", api.Locate().Client, c.Name)
}

// settled reads a stopped container again once LXD has cleaned up after it. One that reboots itself shows as
// stopped until then, and none takes a change.
func settled(ctx context.Context, c *api.Container) (*api.Container, error) {
	// A hook tells the daemon of the end, shortly after it; or never, if the daemon was down.
	const hookTimeout = 2 * time.Second
	refresh := func() error {
		now, err := api.GetContainer(ctx, c.Name)
		if now != nil {
			c = now
		}
		return err
	}
	for began := time.Now(); c.Status == api.Stopped && c.Config["volatile.last_state.power"] == "RUNNING" && time.Since(began) < hookTimeout; {
		wait.Sleep(ctx, pollEvery)
		if err := refresh(); err != nil {
			return nil, err
		}
	}
	_ = api.AwaitIdle(ctx, c.Name) // a daemon that has gone fails the refresh too
	err := refresh()
	return c, err
}

func addresses(ctx context.Context, c *api.Container, l label) []string {
	if !l.Learns {
		return l.Addresses
	}
	learnt, _ := api.Addresses(ctx, c.Name) // not knowing one is no fault
	return append(l.Addresses, slices.DeleteFunc(learnt, func(a string) bool { return slices.Contains(l.Addresses, a) })...)
}
