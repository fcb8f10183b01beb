package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/internal/wait"
	"refit/runtime"
)

// reloadSpacing is the time that a reload gets before another follows it unproved. The program may still be reading
// its files, and its line of output would pass for that of the next.
const reloadSpacing = time.Second

// reload gives the instance the goal's files, tells it to read them, and records the verdict. It holds the lock
// throughout, as only the refit that sent the signal knows which output came after it.
func (r *run) reload(ctx context.Context) error {
	i := slices.IndexFunc(r.Workload.Instances, func(inst runtime.Instance) bool { return inst.ID == r.Instance.ID })
	inst, began := r.Workload.Instances[i], r.Workload.Record.Reloading
	if inst.State != runtime.Running {
		return ErrOutdated
	}
	r.Instance = &inst // in full detail
	if began.Instance == inst.ID && !began.SameStart(inst) {
		return r.refuseReload("it has stopped since its last reload began")
	}
	subject := r.subject(inst)
	resumes := began.Instance == inst.ID && r.Workload.Record.Target.Equal(r.Goal.Ref)
	if since := r.Now().Sub(r.Workload.Record.Attempt); began.Instance == inst.ID && !wait.Sleep(ctx, reloadSpacing-since.Abs()) {
		return ctx.Err()
	}
	// The revision is needed whatever the probes say, so it is stored meanwhile.
	var storing errgroup.Group
	storing.Go(r.saveRevision)
	var notServing error
	if !resumes {
		notServing = r.serving(ctx, subject)
	}
	err := storing.Wait()
	switch {
	case ctx.Err() != nil, errors.Is(notServing, runtime.ErrUnavailable):
		return cmp.Or(ctx.Err(), notServing)
	case notServing != nil: // its reload would fail, and with it the edit that may mend it
		return r.refuseReload("it is not ready: refit waited for " + notServing.Error())
	}

	change, logged := r.event(event.Changing), false
	r.Log.Emit(change)
	if err == nil {
		err = r.saveAttempt(ctx, inst)
	}
	if err == nil && inst.Reloadable && (began.Instance == inst.ID || len(inst.Edited) > 0 || !r.Goal.Equal(plan.RefOf(inst))) {
		if err = r.rewrite(context.WithoutCancel(ctx), inst); err == nil {
			subject.Instance.Hash, subject.Instance.Facts = r.Goal.Hash, r.Goal.Facts
			r.Workload.Instances[i] = subject.Instance
		}
	}
	if err == nil {
		inst, err = probe.Reload(ctx, subject, r.Changed, func() {
			r.log(change, store.Started)
			logged = true
			r.progress("waiting for it to be ready")
		})
	}
	record, probed := r.Workload.Record, r.Goal.Rules.Ready.Port != 0 || len(r.Goal.Rules.Ready.Exec) > 0
	verdict, failed := errors.AsType[*probe.Failure](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case failed && record.Reloading.Doubtful && record.OnTrial(r.Goal) && (!probed || !answers(ctx, subject, inst)):
		return r.refuseReload("an earlier reload may have harmed it")
	case failed && r.Fallback && record.WatchedFilesFailed() && answers(ctx, subject, inst):
		// refit cannot put a watched file back, and a new instance would not start with it. This one still serves what it had.
		if !record.RollingBack {
			return errors.New(verdict.Reason)
		}
	case failed:
		if !logged {
			r.log(change, store.Started)
		}
		return r.fail(ctx, &inst, verdict)
	case errors.Is(err, runtime.ErrRefused):
		return r.refuseReload(strings.TrimPrefix(err.Error(), runtime.ErrRefused.Error()+": "))
	case errors.Is(err, probe.ErrPaused):
		return ErrOutdated
	case err != nil:
		return err
	}
	r.Workload.Instances[i] = inst
	return r.pass(ctx, inst, store.Ready)
}

// serving asks the probes of the revision that runs, as it may have hung since they were last asked.
func (r *run) serving(ctx context.Context, subject probe.Subject) error {
	if running := r.Workload.RevisionOf(subject.Instance); running != nil {
		subject.Rules = running.Rules
	}
	return probe.Serving(ctx, subject)
}

// answers reports whether inst still runs on the subject's start, and passes any probes that it has.
func answers(ctx context.Context, subject probe.Subject, inst runtime.Instance) bool {
	restarted := !inst.StartedAt.Equal(subject.Instance.StartedAt)
	subject.Instance = inst
	return !restarted && probe.Serving(ctx, subject) == nil
}

// refuseReload has the planner replace the instance.
func (r *run) refuseReload(why string) error {
	if err := r.save(r.Workload.RefusesReload(*r.Instance, r.redact(why))); err != nil {
		return err
	}
	return ErrOutdated
}

func (r *run) rewrite(ctx context.Context, inst runtime.Instance) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	rev := r.revision()
	if inst.Dir != "" {
		rev.Dir = inst.Dir
	}
	rev.Reloadable = true
	var engineErr error
	err := r.Store.RewriteInstance(r.Content, r.Goal.Ref, inst, func() error {
		engineErr = r.driver().(runtime.Reloader).Rewrite(ctx, inst, rev) // no other driver lists an instance as reloadable
		return engineErr
	})
	// A full disk must not block a rollback, and a replacement needs no write.
	if err != nil && engineErr == nil && r.Workload.Record.RollingBack {
		return fmt.Errorf("%w: %w", runtime.ErrRefused, err)
	}
	return err
}
