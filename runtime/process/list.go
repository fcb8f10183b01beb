//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/process/internal/supervise"
	"refit/spec"
)

// supervisorTimeout is how long a supervisor gets for what should take it no time.
const supervisorTimeout = 10 * time.Second

func (d *driver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	if name != "" {
		// Records are lost and restored together, so with one supervisor known, the common poll need not search for more.
		if instances, err := d.recorded(name); err != nil || slices.ContainsFunc(instances, supervised) {
			return instances, err
		}
	}
	// Records are read last: a supervisor that the search missed wrote its own before it ended.
	if err := d.restoreRecords(ctx, name); err != nil {
		return nil, err
	}
	return d.recorded(name)
}

func supervised(inst runtime.Instance) bool { return inst.PID != 0 }

func (d *driver) recorded(name string) ([]runtime.Instance, error) {
	ids, err := d.store.ids(name)
	if err != nil {
		return nil, err
	}
	var instances []runtime.Instance
	for _, id := range ids {
		inst, err := d.observe(id)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case errors.Is(err, errDamaged):
			// Without a hash it matches nothing that is wanted, so it gets replaced.
			inst = record{ID: id, Tag: runtime.Tag{Name: workloadOf(id)}, State: supervise.Stopped}.instance()
		case err != nil:
			return nil, err
		}
		instances = append(instances, inst)
	}
	return instances, nil
}

// observe checks a record against the kernel.
func (d *driver) observe(id string) (runtime.Instance, error) {
	rec, err := d.store.read(id)
	inst := rec.instance()
	if err != nil || !rec.active() {
		return inst, err
	}
	if rec.Supervisor.Alive() {
		inst.PID = rec.Supervisor.PID
		if rec.Supervisor.Frozen() {
			inst.State = runtime.Paused
		}
		return inst, nil
	}
	// The supervisor may have written its last word, and ended, since the record was read.
	if again, err := d.store.read(id); err != nil || !again.active() || again.Supervisor != rec.Supervisor {
		return d.observe(id)
	}
	found, err := d.store.scan(rec.Tag.Name)
	inst.State = runtime.Stopped
	if len(found.orphans()) > 0 {
		inst.State, inst.Stale = runtime.Running, "its supervisor was killed and left processes behind"
	}
	return inst, err
}

// active reports whether the record claims to have a supervisor.
func (r record) active() bool {
	return r.State == supervise.Running || r.State == supervise.Restarting || r.State == supervise.Paused
}

func (r record) instance() runtime.Instance {
	inst := runtime.Instance{
		Tag: r.Tag, Kind: spec.KindProcess, ID: r.ID, SharesNetwork: true,
		State: runtime.State(r.State), Restarts: r.Restarts, ExitCode: r.ExitCode, EndedAt: r.EndedAt,
	}
	if r.Reloadable {
		inst.Reloadable, inst.Dir = true, r.Dir
	}
	if len(r.Starts) > 0 {
		inst.StartedAt = r.Starts[len(r.Starts)-1].At
	}
	return inst
}

// find reads an instance's record, having it restored if need be.
func (d *driver) find(ctx context.Context, id string) (record, error) {
	rec, err := d.store.read(id)
	if isLost(err) {
		if err := d.restoreRecords(ctx, workloadOf(id)); err != nil {
			return record{}, err
		}
		rec, err = d.store.read(id)
	}
	if err != nil {
		return record{}, fmt.Errorf("find process %s: %w", id, err)
	}
	return rec, nil
}

// running is find for an instance whose command must be running.
func (d *driver) running(ctx context.Context, inst runtime.Instance) (record, error) {
	rec, err := d.find(ctx, inst.ID)
	if err == nil && (rec.State != supervise.Running || !rec.Supervisor.Alive()) {
		err = fmt.Errorf("process %s is not running", rec.Tag.Name)
	}
	return rec, err
}

// restoreRecords has each supervisor whose record is lost write it again.
func (d *driver) restoreRecords(ctx context.Context, workload string) error {
	found, err := d.store.scan(workload)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	for id, supervisor := range found.supervisors {
		err := wait.Poll(ctx, func() (bool, error) {
			if _, err := d.store.read(id); !isLost(err) || !supervisor.Alive() {
				return true, nil
			}
			supervisor.Signal(supervise.RestoreSignal, syscall.SIGCONT)
			return false, nil
		})
		if err != nil {
			return fmt.Errorf("wait for supervisor %d to write %s again: %w", supervisor.PID, d.store.recordPath(id), err)
		}
	}
	return nil
}
