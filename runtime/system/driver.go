//go:build linux

package system

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"refit/internal/boot"
	"refit/runtime"
	"refit/runtime/internal/ownership"
)

type driver struct{ store store }

var _ interface {
	runtime.Checker
	runtime.Configurer
	runtime.Examiner
	runtime.Executor
	runtime.FileReader
	runtime.Logger
	runtime.Purger
	runtime.Reloader
	runtime.Watcher
} = (*driver)(nil)

// New returns the driver for one site.
func New(site runtime.Site) runtime.Driver { return &driver{store{hostDir, site.Name}} }

func (d *driver) Stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	dr, err := d.draft(rev)
	if err == nil {
		err = d.refusal(ctx, dr)
	}
	if err != nil {
		return runtime.Instance{}, err
	}
	inst := dr.instance()
	inst.ID = ownership.NewID(d.store.site, rev.Name)
	dr.rec.Instances = append(dr.rec.Instances, inst)
	return inst.inState(runtime.Created), d.store.locked(ctx, func() error {
		if err := d.putContents(rev); err != nil {
			return err
		}
		return d.store.write(dr.rec)
	})
}

func (d *driver) putContents(rev runtime.Revision) error {
	for _, f := range rev.Files {
		if !f.Folder {
			if err := d.store.putContent(rev.Name, f.Content); err != nil {
				return err
			}
		}
	}
	return nil
}

// find returns a nil instance for one that is gone.
func (d *driver) find(wanted runtime.Instance) (*record, *instance, error) {
	rec, err := d.store.read(wanted.Name)
	return rec, rec.instance(wanted.ID), err
}

func (d *driver) Activate(ctx context.Context, wanted runtime.Instance) error {
	rec, inst, err := d.find(wanted)
	if err != nil {
		return err
	} else if inst == nil {
		return fmt.Errorf("the instance %s no longer exists", wanted.ID)
	}
	if err := d.claim(ctx, rec, inst, crashesBefore(wanted)); err != nil {
		return withoutRefusal(err)
	}
	resumeErr, err := d.changeHost(ctx, rec, inst)
	if err == nil && inst.Unit != "" {
		err = d.startUnit(ctx, rec, inst)
	} else if err == nil {
		err = inst.apply(ctx)
	}
	if err != nil {
		return withoutRefusal(err)
	}
	return errors.Join(d.finish(ctx, rec, inst), resumeErr)
}

// crashesBefore counts the starts in a row that soon ended by themselves, up to the latest of inst.
func crashesBefore(inst runtime.Instance) int {
	const soon = 30 * time.Second
	if inst.EndedAt.Sub(inst.StartedAt) < soon {
		return inst.Crashes
	}
	return 0
}

// claim makes inst the current one, and records all that it takes to undo it. The host is not changed yet.
func (d *driver) claim(ctx context.Context, rec *record, inst *instance, crashes int) error {
	inst.Start = start{Time: time.Now().UTC(), Boot: boot.ID(), Crashes: crashes}
	if inst.FirstActivated.IsZero() {
		inst.FirstActivated = inst.Start.Time
	}
	if inst.Unit != "" {
		u, err := showUnit(ctx, inst.Unit)
		if err != nil {
			return err
		}
		inst.Unit, inst.Start.Replaces = u.id, u.invocation
		if err := claimUnit(ctx, rec, u); err != nil {
			return err
		}
	}
	rec.Current = inst.ID
	return d.claimFiles(ctx, rec, inst)
}

func (d *driver) claimFiles(ctx context.Context, rec *record, inst *instance) error {
	rec.Unfinished = true
	return d.store.locked(ctx, func() error {
		others, err := d.store.others(rec.Name)
		if err == nil {
			err = conflict(inst, others)
		}
		if err == nil {
			err = d.store.claimFiles(rec, inst.Files, others)
		}
		if err != nil {
			return err
		}
		return d.store.write(rec)
	})
}

// changeHost writes the files of inst, and leaves every other file and unit of the record as it was found.
// resumeErr is for such a unit that does not start again, which no further try would mend.
func (d *driver) changeHost(ctx context.Context, rec *record, inst *instance) (resumeErr, err error) {
	leaving := maps.Clone(rec.Units)
	delete(leaving, inst.Unit)
	for name, found := range leaving {
		if err := withdrawUnit(ctx, name, found); err != nil {
			return nil, err
		}
	}
	err = d.store.locked(ctx, func() error { return d.store.putFiles(rec, inst.Files) })
	if slices.ContainsFunc(slices.Collect(maps.Keys(rec.Originals)), isUnitPath) {
		err = errors.Join(err, daemonReload(ctx))
	}
	// Also where one file could not be written, since the others may be what the unit needs to run.
	for name, found := range leaving {
		if err := resumeUnit(ctx, name, found); err != nil {
			resumeErr = errors.Join(resumeErr, fmt.Errorf("on the old files %s does not start: %w", name, err))
		}
	}
	if errors.Is(resumeErr, runtime.ErrUnavailable) || ctx.Err() != nil {
		err = errors.Join(err, resumeErr)
	}
	return resumeErr, err
}

// startUnit enables the unit, unless something starts it on demand, and restarts it.
func (d *driver) startUnit(ctx context.Context, rec *record, inst *instance) error {
	u, err := showUnit(ctx, inst.Unit)
	if err != nil {
		return err
	}
	found := rec.Units[inst.Unit]
	if u.fileState == "disabled" && len(found.Triggers) == 0 {
		found.EnabledByRefit = true
		rec.Units[inst.Unit] = found
		if err = d.store.save(ctx, rec); err == nil {
			err = systemctl(ctx, "enable", inst.Unit)
		}
	} else if u.needReload {
		err = daemonReload(ctx)
	}
	if err != nil {
		return err
	}
	inst.Start.Time, inst.Start.Replaces = time.Now().UTC(), u.invocation
	return restartUnit(ctx, u, found)
}

// finish lets go of the files and units that inst does not have.
func (d *driver) finish(ctx context.Context, rec *record, inst *instance) error {
	releaseFiles(rec, inst.Files)
	maps.DeleteFunc(rec.Units, func(name string, _ foundUnit) bool { return name != inst.Unit })
	rec.Unfinished = false
	return d.store.save(ctx, rec)
}

// Stop leaves the files in place.
func (d *driver) Stop(ctx context.Context, wanted runtime.Instance) error {
	rec, inst, err := d.find(wanted)
	if err != nil || inst == nil || inst.ID != rec.Current {
		return err
	}
	if inst.Start.Stopped = true; inst.Unit != "" {
		u, err := showUnit(ctx, inst.Unit)
		if err == nil {
			u.id = inst.Unit
			err = claimUnit(ctx, rec, u)
		}
		if err != nil {
			return err
		}
	}
	if err := d.store.save(ctx, rec); err != nil || inst.Unit == "" {
		return err
	}
	return stopUnit(ctx, inst.Unit, rec.Units[inst.Unit].Triggers)
}

func (d *driver) Remove(ctx context.Context, wanted runtime.Instance) error {
	rec, inst, err := d.find(wanted)
	if err != nil || inst == nil {
		return err
	}
	rest := slices.DeleteFunc(slices.Clone(rec.Instances), func(other *instance) bool { return other == inst })
	if inst.ID != rec.Current {
		rec.Instances = rest
		return d.store.save(ctx, rec)
	}
	rec.Unfinished = true
	if err := d.store.save(ctx, rec); err != nil {
		return err
	}
	none := &instance{Apply: inst.Apply, Timeout: inst.Timeout}
	resumeErr, err := d.changeHost(ctx, rec, none)
	if err == nil {
		err = none.apply(ctx)
	}
	if err != nil {
		return withoutRefusal(err)
	}
	if failure := none.Start.Failure; failure != "" {
		resumeErr = errors.Join(resumeErr, fmt.Errorf("on the old files %s", failure))
	}
	rec.Instances, rec.Current = rest, ""
	return errors.Join(d.finish(ctx, rec, none), resumeErr)
}

// withoutRefusal is for an obstacle that is met after Stage, when something may have changed already.
func withoutRefusal(err error) error {
	if !errors.Is(err, runtime.ErrRefused) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), runtime.ErrRefused.Error()+": ", ""))
}
