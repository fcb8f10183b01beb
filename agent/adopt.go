package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/adoption"
	"refit/agent/internal/event"
	"refit/agent/internal/plan"
)

// reviewTimeout bounds the review of one adoption.
const reviewTimeout = 2 * time.Minute

// reviewAdoptions says what each adoption of a deploy would change. The outcome has failed if one of them is
// refused, so that no project is left half adopted. It changes nothing.
func (s *Site) reviewAdoptions(ctx context.Context, opts Options) (Outcome, error) {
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
	outcome := Outcome{Site: v.Name}
	for _, w := range v.Workloads() {
		if !v.Policy.Covers(w.Name) || w.Desired == nil || !w.Known() || !adoption.Applies(&w.Workload) {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, reviewTimeout)
		review, err := adoption.Examine(limited, v.Drivers[w.Kind], v.Store.ForDriver(w.Spec.Content, w.Desired.Facts), w.Desired.Rules, opts.LeaveData)
		cancel()
		for _, note := range review.Notes {
			s.log.Emit(event.Event{Phase: event.Held, Name: w.Name, Kind: w.Kind, Text: w.Redact(note)})
		}
		result := Result{Name: w.Name, Kind: w.Kind, State: string(plan.StateMissing)}
		if err = errors.Join(err, review.Refusal); err != nil {
			result.Error = w.Redact(err.Error())
		}
		outcome.Workloads = append(outcome.Workloads, result)
	}
	if i := slices.IndexFunc(outcome.Workloads, func(r Result) bool { return r.Error != "" }); i >= 0 {
		for j, r := range outcome.Workloads {
			if r.Error == "" {
				outcome.Workloads[j].Held = fmt.Sprintf("nothing was changed, as %s is refused; `refit deploy --adopt %s` goes on alone", outcome.Workloads[i].Name, r.Name)
			}
		}
	}
	return outcome, ctx.Err()
}
