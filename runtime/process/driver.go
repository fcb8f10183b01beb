//go:build linux

package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/process/internal/ps"
	"refit/runtime/process/internal/runas"
	"refit/runtime/process/internal/supervise"
	"refit/spec"
)

type driver struct {
	store store
}

var _ interface {
	runtime.Checker
	runtime.Executor
	runtime.Logger
	runtime.Watcher
	runtime.Purger
	runtime.StorageLister
	runtime.Reloader
	runtime.Overlapper
	runtime.FileReader
} = (*driver)(nil)

// New returns the driver for a site's processes. It is also a Checker, Executor, Logger, Watcher,
// Purger, StorageLister, Reloader, Overlapper and FileReader.
func New(site runtime.Site) runtime.Driver {
	dir, err := filepath.Abs(site.StateDir)
	if err != nil {
		dir = site.StateDir
	}
	d := &driver{store: store{dir: dir}}
	if site.RunDir != "" {
		d.store.fallbackDir = statefile.FallbackDir(site.RunDir, dir)
	}
	return d
}

func (d *driver) Stage(_ context.Context, rev runtime.Revision) (runtime.Instance, error) {
	rec, err := newRecord(rev)
	if err == nil && rev.Beside {
		_, err = d.store.joinData(rev.Name, rec.Process.User)
	}
	if err != nil {
		return runtime.Instance{}, err
	}
	file := d.store.file(store.recordPath, rec.ID)
	if err := file.Write(rec); err != nil && file.WriteFallback(rec) != nil {
		return runtime.Instance{}, fmt.Errorf("record the process: %w", err)
	}
	return rec.instance(), nil
}

// newRecord makes the record for a revision. It refuses what a supervisor could not run, while the old
// instance is still untouched.
func newRecord(rev runtime.Revision) (record, error) {
	process, ok := rev.Definition.(*spec.Process)
	if !ok || len(process.Command) == 0 {
		return record{}, fmt.Errorf("%s is not a process with a command", rev.Name)
	}
	dir, dirErr := filepath.Abs(rev.Dir)
	_, policyErr := parsePolicy(process.Lifecycle)
	rec := record{Version: formatVersion, ID: newID(rev.Name), Tag: rev.Tag, Process: *process, Dir: dir, Reloadable: rev.Reloadable, State: supervise.Created}
	return rec, errors.Join(checkFileName(rev.Name), dirErr, policyErr, runas.CheckUser(process.User))
}

func (r record) task(dataDir string) supervise.Task {
	return supervise.Task{Command: r.Process.Command, Environment: r.Process.Environment, Dir: r.Dir, DataDir: dataDir, User: r.Process.User}
}

func (d *driver) Activate(ctx context.Context, inst runtime.Instance) error {
	rec, err := d.find(ctx, inst.ID)
	if err != nil {
		return err
	}
	if err := d.endWorkload(ctx, rec); err != nil {
		return err
	}
	if err := d.store.giveData(rec.Tag.Name, rec.Process.User); err != nil {
		return err
	}
	return d.launch(ctx, rec)
}

func (d *driver) ActivateBeside(ctx context.Context, inst runtime.Instance) error {
	if err := d.Stop(ctx, inst); err != nil { // An instance has one supervisor, also if this is repeated.
		return err
	}
	rec, err := d.find(ctx, inst.ID)
	if err != nil {
		return err
	}
	return d.launch(ctx, rec)
}

// Promote has nothing to do, as nobody finds a process by its name.
func (*driver) Promote(context.Context, runtime.Instance) error { return nil }

// launch starts a supervisor and waits for it to start the command.
func (d *driver) launch(ctx context.Context, rec record) error {
	policy, err := parsePolicy(rec.Process.Lifecycle)
	if err != nil {
		return err
	}
	order := supervise.Order[record]{
		Record: rec, Task: rec.task(d.store.dataDir(rec.Tag.Name)), Policy: policy, LogDir: d.store.logDirFor(rec.ID),
		RecordFile: d.store.file(store.recordPath, rec.ID), NextTagFile: d.store.file(store.nextTagPath, rec.ID),
	}
	cmd, control, err := spawn(nil, nil, supervise.SupervisorName, rec.ID, d.store.dir)
	if err != nil {
		return err
	}
	defer control.Close()
	defer context.AfterFunc(ctx, func() { _ = control.Close() })()
	supervisor, _ := ps.Identify(cmd.Process.Pid)
	defer func() {
		go func() {
			// Wait alone would hold a thread for as long as the instance runs.
			_ = supervisor.AwaitExit(context.WithoutCancel(ctx))
			_ = cmd.Wait()
		}()
	}()

	// The supervisor does nothing until it has the record, and by then it can be found by its mark.
	// So wherever refit is killed, no command runs unseen.
	if err := d.store.markOf(rec.Tag.Name).putOn(cmd.Process.Pid); err != nil {
		return err
	}
	var failure string
	if err = json.NewEncoder(control).Encode(order); err == nil {
		err = json.NewDecoder(control).Decode(&failure)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("the supervisor ended before it had started the command: %w", err)
	case failure != "":
		return errors.New(failure)
	}
	return nil
}

func (d *driver) Remove(ctx context.Context, inst runtime.Instance) error {
	rec, err := d.find(ctx, inst.ID)
	if err != nil && !isLost(err) {
		return err
	}
	if rec.active() && rec.Supervisor.Alive() {
		return fmt.Errorf("process %s is %s; stop it before removing it", inst.ID, rec.State)
	}
	// Nothing may be left that would write the record again, or run on without one.
	if err := d.Stop(ctx, inst); err != nil {
		return err
	}
	return d.store.remove(inst.ID)
}

func (d *driver) Storage(_ context.Context, rev runtime.Revision) ([]runtime.Storage, error) {
	dir := d.store.dataDir(rev.Name)
	_, err := os.Stat(dir)
	return []runtime.Storage{{Name: "$REFIT_DATA", Path: dir, Missing: errors.Is(err, fs.ErrNotExist)}}, nil
}

func (d *driver) Purge(ctx context.Context, data bool) ([]string, error) {
	instances, err := d.List(ctx, "")
	if err != nil {
		return nil, err
	}
	if len(instances) > 0 {
		return nil, fmt.Errorf("process %s still exists", instances[0].Name)
	}
	if err := errors.Join(statefile.RemoveTree(d.store.scratchRoot()), os.RemoveAll(d.store.logsRoot())); err != nil || !data {
		return nil, err
	}
	entries, err := readDirIfExists(d.store.dataRoot())
	if err != nil {
		return nil, err
	}
	var removed []string
	for _, entry := range entries {
		if err := statefile.RemoveTree(d.store.dataDir(entry.Name())); err != nil {
			return removed, err
		}
		removed = append(removed, "data of process "+entry.Name())
	}
	return removed, os.RemoveAll(d.store.ownersRoot())
}
