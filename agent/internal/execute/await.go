package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/runtime"
)

// await waits for the instance to prove ready, and records the verdict. It holds no lock while it waits.
func (r *run) await(ctx context.Context) error {
	goal, outcome := "be ready", store.Ready
	if r.Goal.Rules.Job != "" {
		goal, outcome = "complete", store.Completed
	}
	r.progress("waiting for it to %s", goal)
	subject := probe.Subject{Driver: r.driver(), Rules: r.Goal.Rules, Restarts: r.Restarts, CrashesUntil: r.CrashesUntil, Redact: r.redact}
	// What was decided on may be the middle of another refit's switch, so observe again under the lock.
	err := r.locked(ctx, func(ctx context.Context) error {
		i := slices.IndexFunc(r.Workload.Instances, func(inst runtime.Instance) bool { return inst.ID == r.Instance.ID })
		subject.Instance = r.Workload.Instances[i]
		if r.Instance.StartedAt.IsZero() { // long up, and listed without its count
			subject.Restarts = subject.Instance.Restarts
		}
		return r.noteStorage(ctx, subject.Instance)
	})
	if err != nil {
		return err
	}
	if !r.Workload.Record.Attempt.IsZero() && r.Goal.Rules.Job == "" {
		subject.Since = subject.Instance.StartedAt
	}
	inst, err := probe.Await(ctx, subject, r.Changed)
	if ctx.Err() != nil {
		return ctx.Err()
	}

	// If another refit or the operator stopped the instance, the record has changed and says so.
	return r.recordLocked(ctx, func(context.Context) error {
		var verdict *probe.Failure
		switch {
		case errors.As(err, &verdict):
			return r.fail(ctx, r.Instance, verdict)
		case errors.Is(err, probe.ErrPaused):
			// Without the attempt, nothing waits while it is paused, and the next wait has the whole timeout.
			record := r.Workload.Record
			record.Attempt = time.Time{}
			return cmp.Or(r.save(record), ErrOutdated)
		case err != nil:
			return err
		}
		return r.pass(ctx, inst, outcome)
	})
}

func (r *run) pass(ctx context.Context, inst runtime.Instance, outcome string) error {
	if err := r.dropOriginal(ctx); err != nil {
		return err
	}
	if err := r.save(r.Workload.Passed(r.Goal, inst)); err != nil {
		return err
	}
	r.succeeded(r.event(event.Succeeded), outcome)
	r.Log.Conclude(r.event(event.Succeeded), outcome)
	r.warn("its addresses were not noted", r.Leases.Note(ctx, r.revision()))
	r.freeAddresses(ctx)
	r.collect()
	return nil
}

// fail records the verdict on the start of inst, which is nil if it never ran. A revision that was good before
// only has a retryable error: there is nothing better to go back to.
func (r *run) fail(ctx context.Context, inst *runtime.Instance, verdict *probe.Failure) error {
	ran := inst != nil
	r.redactVerdict(verdict)
	verdict.Reason += r.putBack(ctx)
	record := r.Workload.Record
	if record.OnTrial(r.Goal) {
		record = r.Workload.Failed(r.Goal, ran, verdict.Reason, verdict.Output, r.Now())
		verdict.Reason = record.FailureOf(r.Goal).Reason
	} else {
		record = r.Workload.NoLongerReady(inst, verdict.Reason)
	}
	if err := r.save(record); err != nil {
		return errors.Join(verdict, err)
	}
	if ran {
		r.Log.Conclude(r.failure(verdict), store.Failed)
	} else {
		r.log(r.failure(verdict), store.Failed)
	}
	r.collect()
	return verdict
}
