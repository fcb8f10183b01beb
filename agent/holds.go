package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
)

// Pause keeps refit from changing a workload or, for "", keeps the agent from changing the site.
func (s *Site) Pause(ctx context.Context, name string) error {
	if name == "" {
		if err := s.claim(); err != nil {
			return err
		}
		return s.store.SetPaused(true)
	}
	if _, err := s.viewFor(ctx, name); err != nil {
		return err
	}
	return s.hold(ctx, name, "pause", func(h *plan.Holds) { h.Paused = true })
}

// Resumed says which holds were lifted, and whether an agent will act on that.
type Resumed struct {
	Site         bool     `json:"site"`
	Workloads    []string `json:"workloads"`
	AgentRunning bool     `json:"agent_running"`
	AgentPaused  bool     `json:"agent_paused"`
}

// Resume lifts a workload's holds or, for "", every hold in the site.
func (s *Site) Resume(ctx context.Context, name string) (Resumed, error) {
	v, err := s.viewFor(ctx, name)
	if err != nil {
		return Resumed{}, err
	}
	lifted := Resumed{Site: v.Paused && name == "", AgentPaused: v.Paused && name != "", Workloads: []string{}}
	_, lifted.AgentRunning = s.locks.RunningAgent()
	if lifted.Site {
		if err := s.store.SetPaused(false); err != nil {
			return Resumed{}, err
		}
	}
	for _, w := range v.Workloads() {
		if !v.Policy.Covers(w.Name) || w.Record.Holds == (plan.Holds{}) {
			continue
		}
		if err := s.hold(ctx, w.Name, "resume", func(h *plan.Holds) { *h = plan.Holds{} }); err != nil {
			return lifted, err
		}
		lifted.Workloads = append(lifted.Workloads, w.Name)
	}
	return lifted, nil
}

// Stop stops a workload, and keeps it stopped.
func (s *Site) Stop(ctx context.Context, name string) (Outcome, error) {
	v, err := s.viewFor(ctx, name)
	if err != nil {
		return Outcome{}, err
	}
	if v.Workload(name).Absent() {
		return Outcome{}, fmt.Errorf("%s is no longer in the directory; `refit deploy --prune` removes it", name)
	}
	err = s.executor(v.Policy).Amend(ctx, name, func(r *plan.Record) error {
		r.Stopped = true
		return nil
	})
	if err != nil {
		return Outcome{}, err
	}
	return s.obey(ctx, v)
}

// Rollback returns a workload to the good revision before the one that it is on, and holds it there
// until its hash changes.
func (s *Site) Rollback(ctx context.Context, name string) (Outcome, error) {
	v, err := s.viewFor(ctx, name)
	if err != nil {
		return Outcome{}, err
	}
	w := v.Workload(name)
	if w.Absent() {
		return Outcome{}, fmt.Errorf("%s is no longer in the directory; put it back first", name)
	}
	var earlier plan.Ref
	err = s.executor(v.Policy).Amend(ctx, name, func(r *plan.Record) (err error) {
		if earlier, err = s.earlierGood(name, *r); err != nil {
			return err
		}
		r.RolledBackFrom = cmp.Or(r.RolledBackFrom, r.Target.Hash)
		if w.Desired != nil {
			r.RolledBackFrom = w.Desired.Hash
		}
		r.Target, r.Notes, r.Attempt, r.Stopped = earlier, "", time.Time{}, false
		return nil
	})
	if err != nil {
		return Outcome{}, err
	}
	v.CoverFollowers()
	outcome, err := s.obey(ctx, v)
	i := slices.IndexFunc(outcome.Workloads, func(r Result) bool { return r.Name == name })
	if i >= 0 && !outcome.Failed() && (!w.Record.Target.Equal(earlier) || !w.Step.State.Good()) {
		outcome.Workloads[i].Error = fmt.Sprintf("%s did not become ready; `refit history %s` says why", plan.Short(earlier.Hash), name)
	}
	return outcome, err
}

func (s *Site) earlierGood(name string, r plan.Record) (plan.Ref, error) {
	for _, ref := range r.Good {
		if ref.Equal(r.Target) {
			continue
		}
		switch stored, err := s.store.Revision(name, ref); {
		case err != nil:
			return plan.Ref{}, err
		case stored != nil && stored.Rules.Job != "":
			return plan.Ref{}, fmt.Errorf("%s is a job, and what a job did cannot be rolled back", name)
		case stored != nil:
			return ref, nil
		}
	}
	return plan.Ref{}, fmt.Errorf("%s has no earlier good revision to return to; `refit history %s` shows what it has run", name, name)
}

// viewFor returns the view for a command about one workload, or all for "", that must work with an invalid directory.
func (s *Site) viewFor(ctx context.Context, name string) (*view.Site, error) {
	policy := plan.Policy{Began: time.Now()}
	if name != "" {
		policy.Names = []string{name}
	}
	v, _, err := s.newView(policy, s.settled(ctx, settleTimeout))
	if err != nil {
		return nil, err
	}
	if err := s.checkNames(v, policy.Names...); err != nil {
		return nil, err
	}
	return v, s.claim()
}

// obey carries out a hold, whatever is wrong with the directory.
func (s *Site) obey(ctx context.Context, v *view.Site) (Outcome, error) {
	outcome, err := s.converge(ctx, v, s.loader.Source)
	outcome.Errors = nil
	return outcome, err
}

// hold changes a workload's holds, and notes that in the history.
func (s *Site) hold(ctx context.Context, name, action string, change func(*plan.Holds)) error {
	return s.executor(plan.Policy{}).Amend(ctx, name, func(r *plan.Record) error {
		change(&r.Holds)
		return s.store.Log(store.Entry{Time: time.Now(), Name: name, Action: action, By: s.config.Command, Outcome: store.Done})
	})
}
