package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/adoption"
	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/renderers"
	"refit/runtime"
)

// displace sets aside the foreign object that a new workload replaces. The record has it first, so
// that it can be put back whenever refit is killed.
func (r *run) displace(ctx context.Context) error {
	if r.Workload.Record.Original == nil {
		review, err := r.reviewAdoption(ctx)
		if review.Original == nil || err != nil {
			return err
		}
		record := r.Workload.Record
		if len(record.Good) > 0 { // the original may have migrated the data, so there is nothing to roll back to
			record = plan.Record{
				DefinedIn: record.DefinedIn, Bridges: record.Bridges, Mounts: record.Mounts, EmptyStorage: record.EmptyStorage,
				EarlierImages: record.Images(), Holds: record.Holds,
			}
		}
		record.Original, record.Kind = review.Original, r.Goal.Kind
		if err := r.save(record); err != nil {
			return err
		}
	}
	r.progress("stopping %s", r.Workload.Record.Original.Name)
	return r.withOriginal(ctx, runtime.Adopter.SetAside)
}

// PutBack ends an adoption that is under way, as a failure would, but with no verdict on the revision.
func (x *Executor) PutBack(ctx context.Context, w plan.Workload, content *renderers.Workload) error {
	return x.withRecord(ctx, w.Name, w.Kind, func(record plan.Record) error {
		if w.Record = record; record.Original == nil {
			return nil
		}
		r := &run{Executor: x, name: w.Name, Request: Request{Workload: w, Content: content}}
		x.Log.Emit(event.Event{Phase: event.Held, Name: w.Name, Kind: w.Kind, Text: "putting " + record.Original.Name + " back; another Ctrl-C may leave it stopped"})
		e := event.Event{Phase: event.Failed, Name: w.Name, Kind: w.Kind, To: record.Target.Hash, Text: "its adoption was interrupted" + r.putBack(ctx)}
		x.Log.Conclude(e, store.Failed)
		x.Log.Emit(e)
		return nil
	})
}

// reviewAdoption finds the object that this switch replaces, if any. Its error says why that must be left alone.
func (r *run) reviewAdoption(ctx context.Context) (adoption.Review, error) {
	adopter, adopts := r.driver().(runtime.Adopter)
	again := len(r.Workload.Record.Good) > 0
	if !adopts || !adoption.Applies(&r.Workload) || !r.Policy.Adopt && r.Goal.Rules.Adopts == "" && !again {
		return adoption.Review{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if r.Policy.Adopt && (!again || !r.Fallback) {
		review, err := adoption.Examine(ctx, r.driver(), r.revision(), r.Goal.Rules, r.Workload.Record, r.Policy.LeaveData)
		if review.Refusal != nil {
			err = &declined{review.Refusal}
		}
		return review, err
	}
	original, err := adopter.Original(ctx, r.revision(), adoption.ImportedFrom(r.Goal.Rules, r.Workload.Record))
	if original != nil && again {
		err = &declined{fmt.Errorf("%s exists and was not made by refit, so another program has replaced it; `refit deploy --adopt %s` takes it over again", original.Name, r.name)}
	} else if original != nil {
		err = &declined{fmt.Errorf("%s, which it was imported from, still exists; `refit deploy --adopt %s` replaces it", original.Name, r.name)}
	}
	return adoption.Review{}, err
}

// adoptCompleted takes over a job whose original has completed, without running it, and reports whether it has.
func (r *run) adoptCompleted(ctx context.Context) (bool, error) {
	if r.Goal.Rules.Job == "" {
		return false, nil
	}
	review, err := r.reviewAdoption(ctx)
	if !review.JobDone || err != nil {
		return false, err
	}
	// The record comes first: an original that is left behind does less harm than a second run.
	if err := r.saveCompleted(); err != nil {
		return false, err
	}
	r.log(r.event(event.Changing), store.Completed)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	r.warn(review.Original.Name+" was left behind", r.driver().(runtime.Adopter).Discard(ctx, *review.Original))
	r.succeeded(r.event(event.Succeeded), "took the place of "+review.Original.Name+", which has completed")
	return true, nil
}

// skipDoneJob records a job as completed if its data was set up before refit came, and reports whether it has.
func (r *run) skipDoneJob(ctx context.Context) (bool, error) {
	if r.Job == nil {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	review, err := r.Job.Review(ctx, r.Drivers, r.Store, r.Policy.Adopt)
	switch {
	case err != nil:
		return false, err
	case review.Refusal != nil:
		return false, &declined{review.Refusal}
	case !review.Done && r.Policy.Skips(&r.Workload): // so it has neither been checked nor waited for anything
		return false, &declined{errors.New("it no longer counts as done, and was not run; deploy again")}
	case !review.Done:
		if review.Note != "" {
			r.Reasons = append(slices.Clone(r.Reasons), plan.Reason{Detail: review.Note})
		}
		return false, nil
	}
	if len(r.Workload.Instances) > 0 { // an earlier run would still say which image it has run with
		if err := r.discardNow(ctx, r.Workload.Instances); err != nil {
			return false, err
		}
	}
	if err := r.saveCompleted(); err != nil {
		return false, err
	}
	done := r.event(event.Succeeded)
	done.Action, done.Reasons = store.Adopt, []string{review.Note}
	r.log(done, store.Completed)
	r.succeeded(r.event(event.Succeeded), review.Note)
	return true, nil
}

// saveCompleted records that the goal has completed, although it has no instance.
func (r *run) saveCompleted() error {
	if err := r.Store.SaveRevision(r.Content, r.Goal.Ref); err != nil {
		return err
	}
	w := r.Workload
	w.Record = w.Retarget(r.Task)
	return r.save(w.Passed(r.Goal, runtime.Instance{}, r.Now()))
}

// rivalUnits names the units that may have brought a failure about, in a phrase that completes it.
func (r *run) rivalUnits(ctx context.Context) (phrase string) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, text := range adoption.RivalUnits(ctx, r.driver(), &r.Workload, r.revision()) {
		phrase += "; " + text
	}
	return phrase
}

func (r *run) withOriginal(ctx context.Context, act func(runtime.Adopter, context.Context, runtime.Original) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout+gracePeriod(r.Content))
	defer cancel()
	original := *r.Workload.Record.Original
	adopter, ok := r.Drivers[original.Kind].(runtime.Adopter)
	if !ok {
		return errors.New("the record names an original that no engine knows")
	}
	return act(adopter, ctx, original)
}

// putBack ends an adoption that has failed, and says so in a phrase that completes the failure.
func (r *run) putBack(ctx context.Context) string {
	original := r.Workload.Record.Original
	if original == nil {
		return ""
	}
	ctx = context.WithoutCancel(ctx)
	instances, err := r.list(ctx)
	if err == nil {
		err = r.discardNow(ctx, instances)
	}
	if err == nil {
		err = r.withOriginal(ctx, runtime.Adopter.Restore)
	}
	if err == nil {
		record := r.Workload.Record
		record.Original, record.Target, record.Attempt = nil, plan.Ref{}, time.Time{}
		err = r.save(record)
	}
	if err != nil {
		return fmt.Sprintf("; %s could not be put back: %v", original.Name, err)
	}
	if original.Unit != nil {
		return fmt.Sprintf("; %s was put back, and so was the unit %s", original.Name, original.Unit.Name)
	}
	return "; " + original.Name + " was put back"
}

// dropOriginal ends an adoption that has succeeded.
func (r *run) dropOriginal(ctx context.Context) error {
	record := r.Workload.Record
	if record.Original == nil {
		return nil
	}
	if err := r.withOriginal(ctx, runtime.Adopter.Discard); err != nil {
		return fmt.Errorf("removing %s: %w", record.Original.Name, err)
	}
	r.Log.Emit(event.Event{Phase: event.Succeeded, Name: r.name, Kind: r.Workload.Kind, Text: "took the place of " + record.Original.Name + ", whose volumes or disks are kept"})
	if unit := record.Original.Unit; unit != nil {
		r.reportUnit(*unit)
	}
	record.Original, record.Adopted = nil, &plan.Adopted{Image: record.Original.Image}
	record.PendingJobs, record.EarlierImages = r.PendingJobs, nil
	return r.save(record)
}

// reportUnit tells the operator and the history what has become of the original's unit.
func (r *run) reportUnit(unit runtime.Unit) {
	undo := "run `kolla-ansible deploy`"
	if len(unit.Links) > 0 {
		undo = fmt.Sprintf("run `systemctl enable %s` and `kolla-ansible deploy`", runtime.ShellWord(unit.Name))
	}
	text := fmt.Sprintf("the unit %s was %s; to undo that, take %s out of the directory, deploy, and then %s", unit.Name, adoption.UnitChange(unit), r.name, undo)
	r.log(event.Event{Name: r.name, Kind: r.Workload.Kind, Action: store.Adopt, Reasons: []string{text}}, store.Done)
	r.Log.Emit(event.Event{Phase: event.Succeeded, Name: r.name, Kind: r.Workload.Kind, Text: text})
}
