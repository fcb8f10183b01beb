package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/runtime"
)

// remindAfter spaces the notifications about a job that keeps failing, so that a nightly one gets one each night.
const remindAfter = 12 * time.Hour

// prepareJob makes the goal the revision that a manual job's runs use. It starts nothing.
func (r *run) prepareJob(ctx context.Context) error {
	change := r.event(event.Changing)
	change.From = cmp.Or(r.Workload.Record.Target.Hash, change.From) // its instance may be that of a run long ago
	if r.Action != "" {
		r.Log.Emit(change)
	}
	if err := r.takeAddresses(ctx); err != nil {
		return err
	}
	if err := r.saveRevision(); err != nil {
		return err
	}
	// These go first: once the record names a job, a service that it was before would pass for a run.
	if leftovers := r.Workload.Leftovers(); len(leftovers) > 0 {
		if err := r.discard(ctx, leftovers); err != nil {
			return err
		}
	}
	if err := r.save(r.Workload.Prepared(r.Task, r.Now())); err != nil {
		return err
	}
	r.retainJobImage(ctx)
	r.collect()
	if r.Action != "" {
		r.log(change, store.Done)
		change.Notice = event.NoticeChanged
		r.succeeded(change, "prepared")
	}
	return nil
}

// retainJobImage keeps the goal's image from a prune, as no instance may use it when its tag moves on.
func (r *run) retainJobImage(ctx context.Context) {
	if retainer, retains := r.driver().(runtime.Retainer); retains {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		r.warn("its image is not safe from a prune", retainer.Retain(ctx, r.name, []runtime.Tag{r.revision().Tag}))
	}
}

// startRun starts a new instance of a manual job, in place of that of its last run.
func (r *run) startRun(ctx context.Context) error {
	mounts, err := r.checkStorage(ctx)
	if err != nil {
		return err
	}
	if err := r.saveRevision(); err != nil {
		return err
	}
	inst, err := r.stage(ctx)
	if err != nil {
		return err
	}
	// From here on nothing cancels it, and the record lets the next refit tell whether it has started.
	ctx = context.WithoutCancel(ctx)
	record, now := r.Workload.Record, r.Now()
	record.Mounts, record.EmptyStorage, record.LastError = mounts, nil, ""
	record.Runs = record.Runs.Served(now)
	record.Runs.Current = plan.Run{Instance: inst.ID, Hash: inst.Hash, Started: now, Due: r.Due}
	if err := r.save(record); err != nil {
		return err
	}
	change := r.event(event.Changing)
	change.From, change.Condition = "", ""
	r.Log.Emit(change)
	err = r.activate(ctx, inst, r.driver().Activate)
	if err != nil && !errors.As(err, new(*refusal)) {
		return err
	}
	r.log(change, store.Started)
	if err == nil {
		r.warn("the last run's instance was left behind", r.remove(ctx, r.Workload.Instances))
		return nil
	}
	record.Runs.Current, record.Runs.Last = plan.Run{}, plan.Run{Hash: inst.Hash, Started: now, Ended: now, Error: r.redact(err.Error())}
	return r.endRun(ctx, record)
}

// track records what has become of a manual job's run. With a verdict, it stops the run first.
func (r *run) track(ctx context.Context) (err error) {
	w := &r.Workload
	if r.Verdict != "" {
		if err := r.stop(context.WithoutCancel(ctx), w.Instances); err != nil {
			return err
		}
		if w.Instances, err = r.list(ctx); err != nil {
			return err
		}
		if slices.ContainsFunc(w.Instances, plan.Active) {
			return errors.New("the engine reported it stopped, but it still runs")
		}
	}
	record, before := w.Record, w.Record.Runs.Current
	record.Runs = w.Runs(r.Now())
	switch current, last := record.Runs.Current, &record.Runs.Last; {
	case before.Exists() && !current.Exists() && last.Instance == before.Instance:
		if last.ExitCode == nil && r.Verdict != "" {
			last.Error = r.Verdict
		}
		return r.endRun(ctx, record)
	case current.Skipped && !before.Skipped, current.Overdue && !before.Overdue:
		return r.skipRun(record, !before.Skipped)
	}
	return r.save(record)
}

// skipRun tells of a scheduled time that has passed during a run. A run that seems to hang counts as a failure.
func (r *run) skipRun(record plan.Record, first bool) error {
	current := record.Runs.Current
	why := fmt.Sprintf("the run before has been under way for %s", r.Now().Sub(current.Started).Round(time.Second))
	e := event.Event{Phase: event.Held, Name: r.name, Kind: r.Workload.Kind, To: current.Hash, Text: "a scheduled run was skipped, as " + why}
	if current.Overdue {
		e.Notice, record.Runs.Notified = event.NoticeFailed, r.Now()
	}
	if err := r.save(record); err != nil {
		return err
	}
	r.Log.Emit(e)
	if e.Action, e.Reasons = string(plan.RunJob), []string{why}; first {
		r.log(e, store.Skipped)
	}
	return nil
}

// endRun saves a record whose last run has just ended, and tells of that.
func (r *run) endRun(ctx context.Context, record plan.Record) error {
	runs, inst := &record.Runs, r.Workload.Instance(record.Runs.Last.Instance)
	e := event.Event{Phase: event.Succeeded, Name: r.name, Kind: r.Workload.Kind, To: runs.Last.Hash}
	if runs.Last.Error == "" {
		if e.Text = "its run completed in " + runs.Last.Took(); !runs.Notified.IsZero() {
			e.Notice, runs.Notified = event.NoticeRecovered, time.Time{}
		}
		if r.Goal != nil && r.Goal.Equal(plan.RefOf(*inst)) {
			completed := r.Workload
			completed.Record = record
			record = completed.Passed(r.Goal, *inst, runs.Last.Ended)
		}
	} else {
		if inst != nil {
			runs.Last.Output = probe.LastOutput(ctx, probe.Subject{Driver: r.Drivers[inst.Kind], Instance: *inst, Redact: r.redact})
		}
		e.Phase, e.Text, e.Output = event.Failed, fmt.Sprintf("its run failed after %s: %s", runs.Last.Took(), runs.Last.Error), runs.Last.Output
		e.Cause = runs.Last.Error
		if !record.Stopped && r.Now().Sub(runs.Notified).Abs() >= remindAfter {
			e.Notice, runs.Notified = event.NoticeFailed, r.Now()
		}
	}
	if err := ctx.Err(); err != nil {
		return err // its output may be missing
	}
	r.warn("the history was not written", r.Store.ConcludeRun(r.name, r.Log.Command, record.Runs.Last))
	if err := r.save(record); err != nil {
		return err
	}
	r.Log.Emit(e)
	if e.Phase == event.Succeeded && r.Goal != nil {
		r.freeAddresses(ctx)
	}
	r.collect()
	return nil
}
