package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/internal/memengine"
	"refit/runtime"
	"refit/spec"
)

// faultyDriver is a process's access to an engine, with the host's trouble in between.
type faultyDriver struct {
	*memengine.Driver
	kind    spec.Kind
	process *process
}

// call makes one of the engine's calls, which takes a moment. If it fails, it may have had its effect all the same.
func (d faultyDriver) call(ctx context.Context, effect func() error) error {
	s, took, failsBefore, failsAfter := d.process.sim, 2*time.Millisecond, false, false
	s.locked(func() {
		switch t, roll := s.trouble, s.noise.Float64(); {
		case roll < t.hungCalls:
			took = 24 * time.Hour
		case roll < t.failedCalls:
			failsBefore = roll < t.failedCalls/2 || t.failedCalls == 1
			failsAfter = !failsBefore
		case roll < t.slowCalls:
			took = time.Duration(s.noise.Int64N(int64(time.Second)))
		case d.kind == t.slowKind:
			took = 100 * time.Millisecond
		}
	})
	pause := func() error {
		timer := time.NewTimer(took / 2)
		defer timer.Stop()
		select {
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-d.process.ctx.Done():
			return errKilled
		}
	}
	d.process.proceed()
	unavailable := fmt.Errorf("%w: connection reset", runtime.ErrUnavailable)
	if err := cmp.Or(pause(), d.process.ctx.Err()); err != nil || failsBefore {
		return cmp.Or(err, unavailable)
	}
	if err := cmp.Or(effect(), pause()); err != nil || !failsAfter {
		return err
	}
	return unavailable
}

// effect is a call that changes something. The process can be killed before and after it.
func (d faultyDriver) effect(ctx context.Context, effect func() error) error {
	return d.call(ctx, func() error {
		if err := d.process.step(); err != nil {
			return err
		}
		return cmp.Or(effect(), d.process.step())
	})
}

// change is an effect on an instance. A stop, removal or promotion counts as an action only if it does something.
func (d faultyDriver) change(ctx context.Context, verb string, inst runtime.Instance, effect func(context.Context, runtime.Instance) error) error {
	s := d.process.sim
	return d.effect(ctx, func() error {
		all, itself := s.instances(inst.Name), func(other runtime.Instance) bool { return other.ID == inst.ID }
		i := slices.IndexFunc(all, itself)
		if i < 0 {
			return effect(ctx, inst)
		}
		inst, c, counts := all[i], s.configOf(all[i]), true
		others := len(slices.DeleteFunc(slices.Clone(all), func(other runtime.Instance) bool { return itself(other) || !plan.Active(other) }))
		switch verb {
		case "start", "overlap", "reload":
			if verb == "start" && others > 0 && d.kind != spec.KindSystem || verb == "overlap" && others > 1 {
				s.Errorf("%s is started with %s while another instance of it runs", inst.Name, c)
			}
			if s.beforeActivate != nil {
				s.beforeActivate(inst.Name, c)
			}
		case "stop":
			if counts = plan.Active(inst); counts && s.beforeStop != nil {
				s.beforeStop(inst)
			}
		case "remove":
			counts = len(all) == 1
		case "promote":
			counts = d.Named(inst.Name) != inst.ID
		}
		err := effect(ctx, inst)
		if counts {
			action := fmt.Sprint(verb, " ", inst.Name, " ", c)
			if err != nil {
				action = "cannot " + action
			}
			s.locked(func() { s.actions = append(s.actions, action) })
			s.note("  %s (%s, by %s)", action, inst.ID, d.process.config.Command)
		}
		if s.afterChange != nil {
			s.afterChange()
		}
		return err
	})
}

func (d faultyDriver) List(ctx context.Context, name string) (instances []runtime.Instance, err error) {
	err = d.call(ctx, func() (err error) { instances, err = d.Driver.List(ctx, name); return err })
	return instances, err
}

func (d faultyDriver) Fetch(ctx context.Context, rev runtime.Revision, refresh bool, progress func(string)) error {
	if c, isContainer := rev.Definition.(*spec.Container); isContainer && refresh {
		d.process.sim.locked(func() { d.process.sim.refreshed = append(d.process.sim.refreshed, c.Image) })
	}
	return d.Driver.Fetch(ctx, rev, refresh, progress)
}

func (d faultyDriver) Stage(ctx context.Context, rev runtime.Revision) (inst runtime.Instance, err error) {
	s := d.process.sim
	s.locked(func() { s.configs[rev.Hash] = configOf(rev) })
	err = d.effect(ctx, func() (err error) { inst, err = d.Driver.Stage(ctx, rev); return err })
	return inst, err
}

func (d faultyDriver) Activate(ctx context.Context, inst runtime.Instance) error {
	return d.unlessKilled(d.change(ctx, "start", inst, d.Driver.Activate))
}

func (d faultyDriver) ActivateBeside(ctx context.Context, inst runtime.Instance) error {
	return d.unlessKilled(d.change(ctx, "overlap", inst, d.Driver.ActivateBeside))
}

func (d faultyDriver) Promote(ctx context.Context, inst runtime.Instance) error {
	return d.unlessKilled(d.change(ctx, "promote", inst, d.Driver.Promote))
}

func (d faultyDriver) Rewrite(ctx context.Context, inst runtime.Instance, rev runtime.Revision) error {
	s := d.process.sim
	s.locked(func() { s.configs[rev.Hash] = configOf(rev) })
	return d.unlessKilled(d.effect(ctx, func() error {
		s.note("  rewrite %s %s (%s, by %s)", inst.Name, configOf(rev), inst.ID, d.process.config.Command)
		return d.Driver.Rewrite(ctx, inst, rev)
	}))
}

func (d faultyDriver) Signal(ctx context.Context, inst runtime.Instance, signal string) error {
	return d.unlessKilled(d.change(ctx, "reload", inst, func(ctx context.Context, inst runtime.Instance) error {
		return d.Driver.Signal(ctx, inst, signal)
	}))
}

// unlessKilled keeps a process's own death from passing for a refusal by the engine.
func (d faultyDriver) unlessKilled(err error) error {
	if err != nil && d.process.ctx.Err() != nil {
		return fmt.Errorf("%w: %w", runtime.ErrUnavailable, err)
	}
	return err
}

func (d faultyDriver) Stop(ctx context.Context, inst runtime.Instance) error {
	hangs := false
	if d.process.sim.locked(func() { hangs = d.process.sim.trouble.hungStop == inst.Name }); hangs {
		<-ctx.Done()
		return ctx.Err()
	}
	return d.change(ctx, "stop", inst, d.Driver.Stop)
}

func (d faultyDriver) Remove(ctx context.Context, inst runtime.Instance) error {
	return d.change(ctx, "remove", inst, d.Driver.Remove)
}

func (d faultyDriver) Check(ctx context.Context, rev runtime.Revision, command []string, limit time.Duration) (result runtime.Result, err error) {
	err = d.call(ctx, func() (err error) { result, err = d.Driver.Check(ctx, rev, command, limit); return err })
	return result, err
}

func (d faultyDriver) Exec(ctx context.Context, inst runtime.Instance, command []string) (result runtime.Result, err error) {
	run := func() (err error) { result, err = d.Driver.Exec(ctx, inst, command); return err }
	if command[0] == "reload" {
		err = d.unlessKilled(d.change(ctx, "reload", inst, func(context.Context, runtime.Instance) error { return run() }))
	} else {
		err = d.call(ctx, run)
	}
	return result, err
}

func (d faultyDriver) LogEnd(ctx context.Context, inst runtime.Instance) (end string, err error) {
	err = d.call(ctx, func() (err error) { end, err = d.Driver.LogEnd(ctx, inst); return err })
	return end, err
}

func (d faultyDriver) ReadFileEnd(ctx context.Context, inst runtime.Instance, path string, limit int) (end []byte, size int64, err error) {
	err = d.call(ctx, func() (err error) { end, size, err = d.Driver.ReadFileEnd(ctx, inst, path, limit); return err })
	return end, size, err
}

func (d faultyDriver) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	return d.call(ctx, func() error { return d.Driver.Logs(ctx, inst, opts, w) })
}

func (d faultyDriver) Watch(ctx context.Context, changed func(name string)) error {
	return d.Driver.Watch(ctx, func(name string) { d.process.sim.deliver(engineEvents, func() { changed(name) }) })
}

// faultyConfigurer is the faultyDriver of the kind system.
type faultyConfigurer struct {
	faultyDriver
	runtime.Configurer
}

func (d faultyConfigurer) Reload(ctx context.Context, inst runtime.Instance) (runtime.Result, error) {
	return runtime.Result{}, d.Signal(ctx, inst, "SIGHUP")
}

// original is a foreign container.
type original struct {
	image    string
	setAside bool
}

func (d faultyDriver) Original(_ context.Context, rev runtime.Revision, _ string) (found *runtime.Original, _ error) {
	d.process.sim.locked(func() {
		if o := d.process.sim.originals[rev.Name]; o != nil && !o.setAside {
			found = &runtime.Original{Kind: d.kind, Name: "container " + rev.Name, ID: rev.Name, Image: o.image, Running: true}
		}
	})
	return found, nil
}

func (d faultyDriver) SetAside(ctx context.Context, o runtime.Original) error {
	return d.onOriginal(ctx, o, func(found *original) { found.setAside = true })
}

func (d faultyDriver) Restore(ctx context.Context, o runtime.Original) error {
	return d.onOriginal(ctx, o, func(found *original) { found.setAside = false })
}

func (d faultyDriver) Discard(ctx context.Context, o runtime.Original) error {
	return d.onOriginal(ctx, o, func(*original) { delete(d.process.sim.originals, o.ID) })
}

func (d faultyDriver) onOriginal(ctx context.Context, o runtime.Original, change func(*original)) error {
	return d.effect(ctx, func() error {
		d.process.sim.locked(func() {
			if found := d.process.sim.originals[o.ID]; found != nil {
				change(found)
			}
		})
		return nil
	})
}
