package memengine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"

	"refit/runtime"
)

// ifRunning acts under the mutex on an instance of this site, unless that is not running.
func (d *Driver) ifRunning(target runtime.Instance, act func(*instance) error) error {
	if d.own(target.ID) == nil {
		return errNoInstance
	}
	err := errors.New("it is not running")
	d.engine.ifRunning(target.ID, func(inst *instance) { err = act(inst) })
	return err
}

// Rewrite implements runtime.Reloader. As on Docker, it is no event, and it refuses an instance that does not see the files.
func (d *Driver) Rewrite(_ context.Context, target runtime.Instance, rev runtime.Revision) error {
	return d.ifRunning(target, func(inst *instance) error {
		if !inst.Reloadable {
			return fmt.Errorf("%w: it was not staged for reloads", runtime.ErrRefused)
		}
		for _, file := range rev.Files {
			if seen, _ := inst.mounts.read(file.Path); !file.Folder && !bytes.Equal(seen, file.Content) {
				return fmt.Errorf("%w: it does not see the new %s", runtime.ErrRefused, file.Path)
			}
		}
		inst.Tag, inst.revision.Tag, inst.revision.Files = rev.Tag, rev.Tag, rev.Files
		inst.undoEdit()
		return nil
	})
}

// Signal implements runtime.Reloader. A signal is lost while another one is pending.
func (d *Driver) Signal(_ context.Context, target runtime.Instance, signal string) error {
	return d.ifRunning(target, func(inst *instance) error {
		select {
		case inst.signals <- signal:
		default:
		}
		return nil
	})
}

// LogEnd implements runtime.Reloader.
func (d *Driver) LogEnd(_ context.Context, target runtime.Instance) (string, error) {
	inst := d.own(target.ID)
	if inst == nil {
		return "", errNoInstance
	}
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	return strconv.Itoa(len(inst.log)), nil
}

// ActivateBeside implements runtime.Overlapper.
func (d *Driver) ActivateBeside(_ context.Context, target runtime.Instance) error {
	return d.activate(target, true)
}

// Promote takes the name from an active instance only for one that runs.
func (d *Driver) Promote(_ context.Context, target runtime.Instance) error {
	e, inst, key := d.engine, d.own(target.ID), owner{d.site, target.Name}
	if inst == nil {
		return errNoInstance
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if holder := e.find(e.named[key]); holder != nil && holder != inst && holder.active() && inst.State != runtime.Running {
		return errors.New("it is not running")
	}
	e.named[key] = inst.ID
	return nil
}

// Named returns the ID of the instance that last got a workload's name.
func (d *Driver) Named(workload string) string {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	return d.engine.named[owner{d.site, workload}]
}
