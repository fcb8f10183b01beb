package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/runtime"
)

// startBeside starts a new instance while the old one serves. Its wait and the drain are tasks of their own.
func (r *run) startBeside(ctx context.Context, change event.Event) error {
	overlapper, ok := r.driver().(runtime.Overlapper)
	if !ok {
		return fmt.Errorf("%w: two instances of a %s cannot run at once; remove `order: start-first`", runtime.ErrRefused, r.Goal.Kind)
	}
	if earlier := others(r.Workload.Instances, r.Beside.ID); len(earlier) > 0 {
		if err := r.promote(ctx, *r.Beside); err != nil {
			return err
		}
		if err := r.discardNow(context.WithoutCancel(ctx), earlier); err != nil {
			return err
		}
	}
	inst, err := r.stage(ctx)
	if err != nil {
		return err
	}
	if err = ctx.Err(); err == nil {
		r.retainImages(ctx)
		err = r.saveAttempt(ctx, inst)
	}
	if ctx = context.WithoutCancel(ctx); err != nil {
		r.warn("a staged instance was left behind", r.remove(ctx, []runtime.Instance{inst}))
		return err
	}
	if err := r.activate(ctx, inst, overlapper.ActivateBeside); err != nil {
		return err
	}
	r.log(change, store.Started)
	return nil
}

// promote gives inst the workload's name, if two instances run or have been running.
func (r *run) promote(ctx context.Context, inst runtime.Instance) error {
	overlapper, ok := r.Drivers[inst.Kind].(runtime.Overlapper)
	rivals := slices.DeleteFunc(others(r.Workload.Instances, inst.ID), func(other runtime.Instance) bool { return !plan.Active(other) })
	if !ok || r.Workload.Record.Previous == "" && (len(rivals) == 0 || !r.Goal.Rules.StartFirst) {
		return nil
	}
	if inst.State != runtime.Running { // an engine takes no name from one that runs for one that does not
		if err := r.stop(context.WithoutCancel(ctx), rivals); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	if err := overlapper.Promote(ctx, inst); err != nil {
		return fmt.Errorf("giving it its name: %w", err)
	}
	return nil
}

// drain removes the old instance after the time that it gets to finish its work. It holds no lock until then.
func (r *run) drain(ctx context.Context) error {
	if r.Wait > 0 {
		r.progress("the old instance gets %s to finish its work", r.Goal.Rules.Drain)
	}
	for due, waiting := time.After(r.Wait), true; waiting; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
			waiting = false
		case <-r.Changed:
			if instances, err := r.list(ctx); err == nil && (!sameInstances(instances, r.Workload.Instances) || r.successorFell(instances)) {
				return ErrOutdated
			}
		}
	}
	return r.locked(ctx, func(ctx context.Context) error {
		if r.successorFell(r.Workload.Instances) {
			return ErrOutdated
		}
		if err := r.discard(ctx, []runtime.Instance{*r.Beside}); err != nil {
			return err
		}
		record := r.Workload.Record
		record.Previous = ""
		if err := r.save(record); err != nil {
			return err
		}
		r.collect()
		r.Reasons = nil // which say that it has yet to be
		r.succeeded(r.event(event.Succeeded), "the old instance was removed")
		return nil
	})
}

// successorFell reports whether the new instance has crashed or turned unhealthy since the drain was decided on. The old one may then be needed again.
func (r *run) successorFell(instances []runtime.Instance) bool {
	then := *r.Instance
	return then.State == runtime.Running && !then.StartedAt.IsZero() && slices.ContainsFunc(instances, func(now runtime.Instance) bool {
		return now.ID == then.ID && (now.State == runtime.Restarting || now.Restarts > then.Restarts || now.Health == runtime.Unhealthy && then.Health != now.Health)
	})
}
