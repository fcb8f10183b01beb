package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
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
	subject := r.subject(*r.Instance)
	subject.Restarts, subject.CrashesUntil = r.Restarts, r.CrashesUntil
	// What was decided on may be the middle of another refit's switch, so observe again under the lock.
	err := r.locked(ctx, func(ctx context.Context) error {
		i := slices.IndexFunc(r.Workload.Instances, func(inst runtime.Instance) bool { return inst.ID == r.Instance.ID })
		subject.Instance = r.Workload.Instances[i]
		if r.Instance.StartedAt.IsZero() { // long up, and listed without its count
			subject.Restarts = subject.Instance.Restarts
		}
		r.collectInstanceFiles()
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
	if err := r.promote(ctx, inst); err != nil {
		return err
	}
	passed := r.event(event.Succeeded)
	if record := r.Workload.Record; record.RollingBack {
		passed.Notice, passed.Cause = event.NoticeRolledBack, record.LastFailure()
	} else if !record.LastGood().Equal(r.Goal.Ref) && !record.Attempt.IsZero() {
		passed.Notice = event.NoticeChanged
	}
	if err := r.save(r.Workload.Passed(r.Goal, inst, r.Now())); err != nil {
		return err
	}
	passed.Condition = ""
	r.succeeded(passed, outcome)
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
	record := r.Workload.Record
	if ran && record.LogSizes != nil {
		verdict.Output = append(verdict.Output, probe.NewLogLines(ctx, r.subject(*inst), record.LogSizes)...)
	}
	r.redactVerdict(verdict)
	verdict.Reason += r.rivalUnits(ctx) + r.putBack(ctx)
	record = r.Workload.Record
	rejects := record.OnTrial(r.Goal) || r.Op == plan.Fail || r.Beside != nil && record.OldServes()
	if record.RestartsBeside(r.Task) {
		verdict.Reason += "; the old instance was never stopped"
		record, rejects = r.Workload.NoLongerReady(inst, verdict.Reason), false
		record.RollingBack = true
	} else if rejects {
		record = r.Workload.Failed(r.Task, ran, verdict.Reason, verdict.Output, r.Now())
		if len(record.Good) == 0 && r.fallsBackOnHost() {
			r.restoreHost(ctx, &record)
		}
		verdict.Reason = record.FailureOf(r.Goal).Reason
	} else if record = r.Workload.NoLongerReady(inst, verdict.Reason); r.Action == plan.Reload && record.FailureOf(r.Goal) == nil {
		record.Reloading.Refused, record.Limited = "its last reload failed", r.Workload.Record.Limited // a replacement follows
	}
	if err := r.save(record); err != nil {
		return errors.Join(verdict, err)
	}
	if r.rejected = rejects; ran && r.Op != plan.Fail {
		r.Log.Conclude(r.failure(verdict), store.Failed)
	} else {
		r.log(r.failure(verdict), store.Failed)
	}
	r.collect()
	return verdict
}

// failMonitored records the planner's verdict on a revision that had become ready.
func (r *run) failMonitored(ctx context.Context) error {
	r.Action = "monitor" // for the history
	return r.fail(ctx, r.Instance, &probe.Failure{Reason: r.Verdict, Output: probe.LastOutput(ctx, r.subject(*r.Instance))})
}

func (r *run) subject(inst runtime.Instance) probe.Subject {
	return probe.Subject{Driver: r.driver(), Instance: inst, Rules: r.Goal.Rules, Redact: r.redact}
}
