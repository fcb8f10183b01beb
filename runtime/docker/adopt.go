package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"refit/internal/foreign"
	"refit/internal/wait"
	"refit/runtime"
	"refit/spec"
)

const (
	originalPrefix = "container "
	markOriginal   = "-refit-original"
)

var _ runtime.Comparer = (*driver)(nil)

func (d *driver) Original(ctx context.Context, rev runtime.Revision, importedFrom string) (*runtime.Original, error) {
	return ask(ctx, d, func(e *engine) (*runtime.Original, error) {
		wanted, err := definition(rev)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.DeleteFunc([]string{importedFrom, e.realName(rev.Name, wanted)}, func(name string) bool { return name == "" }) {
			c, err := e.ContainerInspect(ctx, name)
			if unlessGone(err) != nil {
				return nil, err
			}
			// The engine also takes a name for the start of an ID. Any site's own container is never an original.
			if err != nil || c.Name != "/"+name || c.Config.Labels[labelContainer] == name {
				continue
			}
			original := &runtime.Original{
				Kind: spec.KindContainer, Name: originalPrefix + name, ID: c.ID, Image: c.Image,
				Running: c.State.Running, Restart: policyText(c.HostConfig.RestartPolicy),
			}
			if original.Unit, err = unitToDisable(ctx, c); err != nil {
				return original, err
			}
			return original, e.adoptionObstacle(ctx, c, rev)
		}
		return nil, nil
	})
}

func policyText(policy container.RestartPolicy) string {
	if policy.MaximumRetryCount > 0 {
		return fmt.Sprint(policy.Name, ":", policy.MaximumRetryCount)
	}
	return cmp.Or(string(policy.Name), "no")
}

// unitToDisable returns Kolla's unit for the container, if that is enabled or running. Any other active supervisor is an error.
func unitToDisable(ctx context.Context, c container.InspectResponse) (unit *runtime.Unit, err error) {
	for _, supervisor := range foreign.Supervisors(os.DirFS("/"), c) {
		if supervisor.Kolla {
			if unit, err = foreign.ReadUnit(ctx, supervisor.Unit); err != nil {
				return nil, fmt.Errorf("refit has to disable %s, but %w", supervisor.Name, err)
			}
		} else if supervisor.Active {
			return nil, fmt.Errorf("%s starts and stops it, and would work against refit; %s, and adopt it then", supervisor.Name, supervisor.Remedy)
		}
	}
	switch {
	case unit == nil || !unit.Running && len(unit.Links) == 0:
		return nil, nil
	case os.Geteuid() != 0:
		return nil, fmt.Errorf("only root can disable the unit %s; run refit as root", unit.Name)
	}
	return unit, nil
}

// adoptionObstacle looks for data last, as that is the one obstacle that the operator can wave aside.
func (e *engine) adoptionObstacle(ctx context.Context, c container.InspectResponse, rev runtime.Revision) error {
	if c.HostConfig.AutoRemove {
		return errors.New("it was started with --rm, so stopping it would delete it and its anonymous volumes; stop it yourself")
	}
	if err := e.checkUnshared(ctx, c); err != nil {
		return err
	}
	found, err := e.compare(ctx, c, rev)
	if err == nil && len(found.dataLeft) > 0 {
		return &runtime.DataLeftError{Reason: strings.Join(found.dataLeft, "; ")}
	}
	return err
}

func (d *driver) Compare(ctx context.Context, original runtime.Original, rev runtime.Revision) (runtime.Comparison, error) {
	return ask(ctx, d, func(e *engine) (runtime.Comparison, error) {
		c, err := e.ContainerInspect(ctx, original.ID)
		if err != nil {
			return runtime.Comparison{}, err
		}
		found, err := e.compare(ctx, c, rev)
		if err != nil {
			return runtime.Comparison{}, err
		}
		for _, supervisor := range foreign.Supervisors(os.DirFS("/"), c) {
			if !supervisor.Active && !supervisor.Kolla {
				found.differ("%s may start or stop it, which is refit's job from now on; %s", supervisor.Name, supervisor.Remedy)
			}
		}
		return runtime.Comparison{Differences: found.differences, Completed: found.completed, OtherWork: found.otherWork}, nil
	})
}

// checkUnshared refuses a container on either side of a shared namespace. Docker ties them by ID, so neither
// could be put back once the other has been replaced.
func (e *engine) checkUnshared(ctx context.Context, c container.InspectResponse) error {
	refusal := errors.New("it shares a namespace with another container, so it could not be put back; " +
		"remove both yourself, as with `docker compose down`, which keeps named volumes, and deploy")
	all, err := e.ContainerList(ctx, container.ListOptions{All: true})
	for _, listed := range all {
		other, err := e.ContainerInspect(ctx, listed.ID)
		if err != nil {
			if err = unlessGone(err); err != nil {
				return err
			}
			continue
		}
		owners := ownersOf(other.HostConfig)
		if other.ID == c.ID && owners != nil || slices.Contains(owners, c.ID) || slices.Contains(owners, c.Name[1:]) {
			return refusal
		}
	}
	return err
}

// SetAside stops and renames the container. It also disables its unit and clears its restart policy, or a reboot
// would start it beside its successor.
func (d *driver) SetAside(ctx context.Context, original runtime.Original) error {
	if original.Unit != nil {
		if err := foreign.DisableUnit(ctx, *original.Unit); err != nil {
			return fmt.Errorf("disabling the unit %s: %w", original.Unit.Name, err)
		}
	}
	return unlessGone(d.use(ctx, func(e *engine) error {
		if err := e.ContainerStop(ctx, original.ID, container.StopOptions{}); err != nil {
			return err
		}
		return e.setNameAndPolicy(ctx, original, markOriginal, "no")
	}))
}

func (d *driver) Restore(ctx context.Context, original runtime.Original) error {
	return d.use(ctx, func(e *engine) error {
		if err := e.setNameAndPolicy(ctx, original, "", original.Restart); err != nil {
			return unlessGone(err) // without it, its unit could only work against refit
		}
		if unit := original.Unit; unit != nil {
			if err := e.restoreUnit(ctx, original); err != nil || unit.Running {
				return err
			}
		}
		if !original.Running {
			return nil
		}
		return e.ContainerStart(ctx, original.ID, container.StartOptions{})
	})
}

// restoreUnit returns once a unit that was running has started its container.
func (e *engine) restoreUnit(ctx context.Context, original runtime.Original) error {
	before, err := e.ContainerInspect(ctx, original.ID)
	if err == nil {
		err = foreign.RestoreUnit(ctx, *original.Unit)
	}
	if err != nil || !original.Unit.Running {
		return err
	}
	for {
		c, err := e.ContainerInspect(ctx, original.ID)
		if err == nil && (c.State.Running || c.State.StartedAt != before.State.StartedAt) {
			return nil
		}
		if !wait.Sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("the unit %s has not started it; see `journalctl -u %[1]s`", original.Unit.Name)
		}
	}
}

func (e *engine) setNameAndPolicy(ctx context.Context, original runtime.Original, mark, restart string) error {
	c, err := e.ContainerInspect(ctx, original.ID)
	if err != nil {
		return err
	}
	policy, err := restartPolicy(restart)
	if err == nil {
		_, err = e.ContainerUpdate(ctx, c.ID, container.UpdateConfig{RestartPolicy: policy})
	}
	if name := strings.TrimPrefix(original.Name, originalPrefix) + mark; err == nil && c.Name != "/"+name {
		err = e.ContainerRename(ctx, c.ID, name)
	}
	return err
}

func (d *driver) Discard(ctx context.Context, original runtime.Original) error {
	return d.use(ctx, func(e *engine) error {
		err := e.remove(ctx, original.ID, container.RemoveOptions{Force: true})
		if err == nil {
			return nil
		}
		// One whose files are busy stays behind as dead. It can never be put back, so its successor must stay.
		if c, inspectErr := e.ContainerInspect(ctx, original.ID); inspectErr == nil && c.State.Dead {
			return nil
		}
		return err
	})
}
