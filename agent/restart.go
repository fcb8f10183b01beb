package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/spec"
)

// Restart gives each workload a new instance of the revision that it runs, and waits until that is ready. Dependents
// that restart or are reloaded with it follow. It lifts a stop, and no other hold.
func (s *Site) Restart(ctx context.Context, names ...string) (Outcome, error) {
	if len(names) == 0 {
		return Outcome{}, errors.New("name the workloads to restart")
	}
	v, err := s.storedView(ctx, plan.Policy{Began: time.Now(), Names: names, Restarts: map[string]string{}})
	if err != nil {
		return Outcome{}, err
	}
	if err := cmp.Or(s.checkNames(v, names...), s.claimForOrder()); err != nil {
		return Outcome{}, err
	}
	for _, name := range names {
		if err := observeKnown(ctx, v, name); err != nil {
			return Outcome{}, err
		}
		w := v.Workload(name)
		if err := canRestart(v, w); err != nil {
			return Outcome{}, err
		}
		if v.Policy.Restarts[name] = ""; w.Current() != nil {
			v.Policy.Restarts[name] = w.Current().ID
		}
	}
	coverStoredFollowers(v)
	v.Bridges.Invalidate() // they were only planned
	outcome, err := s.converge(ctx, v, nil)
	outcome.Errors, outcome.AgentPaused = nil, false
	for i := range outcome.Workloads {
		if w := v.Workload(outcome.Workloads[i].Name); w != nil {
			s.judgeRestart(v, w, &outcome.Workloads[i])
		}
	}
	return outcome, err
}

// storedView returns a view that knows only stored revisions, as if the directory were invalid. So no edit can reach the host.
func (s *Site) storedView(ctx context.Context, policy plan.Policy) (*view.Site, error) {
	directory := s.settled(ctx, settleTimeout)()
	stored := desired.Unreadable(errors.New("the directory is not being deployed"))
	stored.Site, stored.Workloads = directory.Site, directory.Workloads // for its names, max_parallel and notify
	load := func() desired.Snapshot { return stored }
	v, _, err := s.newView(policy, load)
	if err == nil {
		v.Load = load
	}
	return v, err
}

func canRestart(v *view.Site, w *view.Workload) error {
	content := cmp.Or(w.KeptContent, v.Desired.Workloads[w.Name].Content)
	switch {
	case content != nil && content.Rules.Job != "":
		return fmt.Errorf("%s is a job; `refit run %[1]s` runs it now", w.Name)
	case w.Kept == nil && w.Current() == nil:
		return notDeployed(w.Name)
	case w.Kept == nil:
		return fmt.Errorf("the state folder lacks the revision that %s runs; `refit deploy %[1]s` writes it again", w.Name)
	}
	return noOperation(w)
}

// coverStoredFollowers extends a restart to what restarts or is reloaded with the workloads that it names.
func coverStoredFollowers(v *view.Site) {
	for leaders := slices.Clone(v.Policy.Names); len(leaders) > 0; leaders = leaders[1:] {
		for _, w := range v.Workloads() {
			if _, follows := w.Record.Follows[leaders[0]]; !follows || v.Policy.Covers(w.Name) {
				continue
			}
			if w.Kept == nil || w.Kept.Rules.Job == "" || w.Kept.Rules.Job == spec.JobOnChange {
				v.Policy.Followers, leaders = append(v.Policy.Followers, w.Name), append(leaders, w.Name)
			}
		}
	}
}

// judgeRestart completes a result from the history, as the agent may have done a part of the work, or have reached the verdict.
func (s *Site) judgeRestart(v *view.Site, w *view.Workload, result *Result) {
	entries, _ := s.store.History(w.Name) // without it, less is said
	for _, e := range entries {
		changed := slices.Contains([]plan.Action{plan.Create, plan.Replace, plan.Reload}, plan.Action(e.Action))
		switch {
		case !changed || e.Time.Before(v.Policy.Began) || e.Time.After(v.Now()):
		case e.Outcome == store.Failed:
			result.Error, result.Output = e.Error, e.Output
		case result.Action == "":
			result.Action, result.Reasons = e.Action, e.Reasons
		}
	}
	old, named := v.Policy.Restarts[w.Name]
	switch state := w.Step.State; {
	case result.Error != "" || !named && result.Action == "":
	case named && (w.Current() == nil || w.Current().ID == old):
		result.Error = cmp.Or(w.Step.Hold.Text, "it was not restarted")
	case !state.Good():
		result.Error = cmp.Or(w.Condition(v.Now()), "it is "+string(state))
	}
}
