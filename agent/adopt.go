package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"refit/agent/internal/adoption"
	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/spec"
)

// prepareAdoptions reviews a deploy's adoptions in a view of its own, and gives the policy the jobs that they make unnecessary.
func (s *Site) prepareAdoptions(ctx context.Context, opts Options, policy *plan.Policy) (Outcome, error) {
	if !opts.Adopt {
		return Outcome{}, nil
	}
	v, err := s.validView(ctx, opts)
	if err == nil {
		err = v.Observe(ctx)
	}
	if err != nil {
		return Outcome{}, err
	}
	policy.DoneJobs = doneJobs(ctx, v)
	return s.reviewAdoptions(ctx, v)
}

// doneJobs names the jobs that count as done, if the command is about them or about one of their services.
func doneJobs(ctx context.Context, v *view.Site) (names []string) {
	covered := func(w adoption.Workload) bool { return v.Policy.Covers(w.Name) }
	for _, w := range v.Workloads() {
		switch job := v.JobToReview(w); {
		case job == nil:
		case job.Rules.Job == spec.JobOnImageChange && (v.Policy.Pull || w.Desired.Refreshes) && covered(job.Workload): // its pull comes first
		case covered(job.Workload) || slices.ContainsFunc(job.Services, covered):
			ctx, cancel := context.WithTimeout(ctx, adoption.ReviewTimeout)
			review, _ := job.Review(ctx, v.Drivers, v.Store, true) // its switch asks again, and reports an error
			if cancel(); review.Done {
				names = append(names, w.Name)
			}
		}
	}
	return names
}

// reviewAdoptions says what each adoption of a deploy would change. The outcome has failed if one of them is
// refused, so that no project is left half adopted. It changes nothing.
func (s *Site) reviewAdoptions(ctx context.Context, v *view.Site) (Outcome, error) {
	outcome, adopts := Outcome{Site: v.Name, Errors: v.Problems()}, false
	for _, w := range v.Workloads() {
		if !v.Policy.Covers(w.Name) || w.Absent() || !w.Known() || !adoption.Applies(&w.Workload) || w.Step.State.Good() {
			continue
		}
		result := Result{Name: w.Name, Kind: w.Kind, State: string(plan.StateMissing), Error: w.Invalid}
		if w.Desired != nil {
			review := s.reviewAdoption(ctx, v, w)
			if adopts = adopts || review.Original != nil; review.Refusal != nil {
				result.Error = w.Redact(review.Refusal.Error())
			}
		}
		outcome.Workloads = append(outcome.Workloads, result)
	}
	refused := slices.IndexFunc(outcome.Workloads, func(r Result) bool { return r.Error != "" })
	if !adopts || refused < 0 {
		return Outcome{}, ctx.Err()
	}
	for i, r := range outcome.Workloads {
		if r.Error == "" {
			outcome.Workloads[i].Held = fmt.Sprintf("nothing was changed, because of %s; `refit deploy --adopt %s` goes on without it", outcome.Workloads[refused].Name, r.Name)
		}
	}
	return outcome, ctx.Err()
}

// reviewAdoption reports the notes on one workload.
func (s *Site) reviewAdoption(ctx context.Context, v *view.Site, w *view.Workload) adoption.Review {
	ctx, cancel := context.WithTimeout(ctx, adoption.ReviewTimeout)
	defer cancel()
	review, err := adoption.Examine(ctx, v.Drivers[w.Kind], v.Store.ForDriver(w.Spec.Content, w.Desired.Facts), w.Desired.Rules, w.Record, v.Policy.LeaveData)
	for _, note := range review.Notes {
		s.log.Emit(event.Event{Phase: event.Held, Name: w.Name, Kind: w.Kind, Text: w.Redact(note)})
	}
	review.Refusal = cmp.Or(err, review.Refusal)
	return review
}

// putOriginalsBack ends the adoptions that an interrupted deploy would leave without a verdict.
// A job runs on, as it may be in the middle of a migration.
func (s *Site) putOriginalsBack(ctx context.Context, v *view.Site) error {
	var all errgroup.Group
	executor := s.executor(v.Policy)
	for _, w := range v.Workloads() {
		isJob := w.Desired != nil && w.Desired.Rules.Job != ""
		if record, _ := s.store.Record(w.Name); record.Original != nil && v.Policy.Covers(w.Name) && !isJob { // the next command reports an error
			all.Go(func() error { return executor.PutBack(ctx, w.Workload, w.Spec.Content) })
		}
	}
	return all.Wait()
}
