//go:build linux

package system

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/signals"
)

func (d *driver) Rewrite(ctx context.Context, wanted runtime.Instance, rev runtime.Revision) error {
	dr, err := d.draft(rev)
	if err != nil {
		return err
	}
	rec, inst := dr.rec, dr.rec.instance(wanted.ID)
	if inst == nil || inst.ID != rec.Current || rec.Unfinished {
		return engineerr.Refused("its files are not the ones in place")
	}
	if rev.ReloadsUnit {
		if _, err := d.reloadableUnit(ctx, wanted); err != nil {
			return err
		}
	}
	for _, f := range dr.files {
		if f.obstacle != nil {
			return f.obstacle
		}
	}
	if err := d.store.locked(ctx, func() error { return d.putContents(rev) }); err != nil {
		return err
	}
	inst.Tag, inst.Files = rev.Tag, dr.instance().Files
	if err := d.claimFiles(ctx, rec, inst); err != nil {
		return err
	}
	if err := d.store.locked(ctx, func() error { return d.store.putFiles(rec, inst.Files) }); err != nil {
		return err
	}
	return d.finish(ctx, rec, inst)
}

// activeUnit returns the unit of the current instance. One that waits to be started on demand is refused, since
// only a start would show whether its files are good.
func (d *driver) activeUnit(ctx context.Context, wanted runtime.Instance) (unit, error) {
	rec, inst, err := d.find(wanted)
	if err != nil {
		return unit{}, err
	} else if inst == nil || inst.ID != rec.Current || inst.Unit == "" {
		return unit{}, engineerr.Refused("it has no unit that runs")
	}
	u, err := showUnit(ctx, inst.Unit)
	if err == nil && u.down() {
		err = engineerr.Refused("%s is %s", u.id, u.active)
	}
	return u, err
}

func (d *driver) reloadableUnit(ctx context.Context, inst runtime.Instance) (unit, error) {
	u, err := d.activeUnit(ctx, inst)
	if err == nil && !u.canReload {
		err = engineerr.Refused("%s has no ExecReload", u.id)
	}
	return u, err
}

// quotedLines is how much of the journal goes with a reload that has failed.
const quotedLines = 10

func (d *driver) Reload(ctx context.Context, inst runtime.Instance) (runtime.Result, error) {
	u, err := d.reloadableUnit(ctx, inst)
	if err != nil {
		return runtime.Result{}, err
	}
	if err = systemctl(ctx, "reload", u.id); err == nil || ctx.Err() != nil {
		return runtime.Result{}, err
	}
	var output strings.Builder
	syncJournal(ctx)
	if d.Logs(ctx, inst, runtime.LogOptions{Tail: quotedLines, Quote: true}, &output) != nil || output.Len() == 0 {
		fmt.Fprintln(&output, err)
	}
	return runtime.Result{ExitCode: 1, Output: output.String()}, nil
}

func (d *driver) Signal(ctx context.Context, inst runtime.Instance, name string) error {
	signal, err := signals.Parse(name)
	if err != nil {
		return err
	}
	u, err := d.activeUnit(ctx, inst)
	if err != nil {
		return err
	} else if u.pid == 0 {
		return errors.New(u.id + " has no main process")
	}
	// Later versions spell it --kill-whom, and take this as its abbreviation.
	return systemctl(ctx, "kill", u.id, "--kill-who=main", "--signal="+strconv.Itoa(int(signal)))
}
