package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/storage"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/runtime"
	"refit/spec"
)

// engineTimeout bounds the questions that decide whether an order is possible.
const engineTimeout = 30 * time.Second

// Pause keeps refit from changing a workload or, for "", keeps the agent from changing the site.
func (s *Site) Pause(ctx context.Context, name string) error {
	if name == "" {
		if err := s.claimForOrder(); err != nil {
			return err
		}
		return errors.Join(s.store.SetPaused(true), s.claimPause())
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
	// EmptyStorage names the disks and volumes that the workload may start without.
	EmptyStorage []string `json:"empty_storage,omitempty"`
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

// ResumeWithEmptyStorage also lets the workload's next start do without the disks and volumes that are missing now.
func (s *Site) ResumeWithEmptyStorage(ctx context.Context, name string) (Resumed, error) {
	missing, err := s.acceptEmptyStorage(ctx, name)
	if err != nil {
		return Resumed{}, err
	}
	resumed, err := s.Resume(ctx, name)
	resumed.Workloads, resumed.EmptyStorage = []string{name}, missing
	return resumed, err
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
	stop := func(r *plan.Record) error {
		r.Stopped = true
		return nil
	}
	return s.order(ctx, v, name, stop, func(w *view.Workload) bool { return !slices.ContainsFunc(w.Instances, plan.NeedsStop) })
}

func (s *Site) canStart(ctx context.Context, w *plan.Workload, rev runtime.Revision) error {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	driver := s.drivers[rev.Definition.Kind()]
	if retainer, ok := driver.(runtime.Retainer); ok {
		if err := retainer.Retained(ctx, rev); err != nil {
			return err
		}
	}
	if installer, ok := driver.(runtime.Installer); ok {
		rev.Restoring = true
		if why, err := installer.NeedsInstall(rev); err != nil {
			return s.hardware.MaskError(spec.KindMachine, err)
		} else if why != "" {
			return fmt.Errorf("%s%s, and a rollback never erases a disk; put that revision back in the directory, and run `refit deploy --install %s`", plan.NeedsInstall, why, w.Name)
		}
	}
	_, err := storage.Check(ctx, driver, s.store, w, rev)
	return err
}

// acceptEmptyStorage names the disks and volumes that are missing now, and lets the next start do without them.
func (s *Site) acceptEmptyStorage(ctx context.Context, name string) ([]string, error) {
	v, err := s.viewFor(ctx, name)
	if err == nil {
		err = observeKnown(ctx, v, name)
	}
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	w := v.Workload(name)
	w.Record.EmptyStorage = nil // in memory only, so that the command can be repeated
	missing, err := v.MissingStorage(asking, w)
	if missing == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s lacks no disk or volume that it has had, so nothing was changed", name))
	}
	return missing.Names, s.executor(v.Policy).Amend(ctx, name, func(r *plan.Record) error {
		r.EmptyStorage, r.Failures = missing.Names, nil // what was refused for the sake of the old data may now work
		return s.store.Log(store.Entry{
			Time: time.Now(), Name: name, Action: "resume", By: s.config.Command, Outcome: store.Done,
			Reasons: []string{"the operator let it start without its " + strings.Join(missing.Names, " and ")},
		})
	})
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
	return v, s.claimForOrder()
}

// observeKnown fills the view, and refuses if the workload's engine does not answer.
func observeKnown(ctx context.Context, v *view.Site, name string) error {
	if err := v.Observe(ctx); err != nil {
		return err
	}
	switch w := v.Workload(name); {
	case w == nil:
		return fmt.Errorf("%s has been removed", name)
	case w.Step.State == plan.StateUnknown:
		return fmt.Errorf("nothing was changed, as %s cannot be looked at: %w", name, cmp.Or(w.Err, errors.New(w.Step.Hold.Text)))
	}
	return nil
}

// noOperation refuses an order while another program is at work on the workload.
func noOperation(w *view.Workload) error {
	if operation := plan.Operation(w.Instances); operation != "" {
		return fmt.Errorf("nothing was changed, as %s of %s is under way; try again when it has ended", operation, w.Name)
	}
	return nil
}

// order records a hold and carries it out, whatever is wrong with the directory. If that proves impossible, the
// hold is taken back, as it would keep the agent from looking after what still runs.
func (s *Site) order(ctx context.Context, v *view.Site, name string, change func(*plan.Record) error, carriedOut func(*view.Workload) bool) (Outcome, error) {
	if err := observeKnown(ctx, v, name); err != nil {
		return Outcome{}, err
	}
	w, executor := v.Workload(name), s.executor(v.Policy)
	if err := noOperation(w); err != nil {
		return Outcome{}, err
	}
	var before, after plan.Record
	err := executor.Amend(ctx, name, func(r *plan.Record) error {
		before = *r
		err := change(r)
		after = *r
		return err
	})
	if err != nil {
		return Outcome{}, err
	}
	v.CheckRecord(name)
	v.Bridges.Invalidate() // they were only planned
	outcome, err := s.converge(ctx, v, s.loader.Source)
	if outcome.Errors = nil; err != nil || !w.Known() || carriedOut(w) {
		return outcome, err
	}
	s.log.Emit(Event{Phase: Held, Name: name, Kind: w.Kind, Text: "the " + s.config.Command + " did not succeed, and leaves no hold"})
	return outcome, executor.Amend(ctx, name, func(r *plan.Record) error {
		switch {
		case r.Holds != after.Holds: // another refit has moved on
		case r.Target.Equal(after.Target):
			*r = before
		case r.Target.Equal(before.Target): // the earlier revision failed, and the one that it displaced is back
			r.RolledBackFrom = before.RolledBackFrom
		}
		return nil
	})
}

// hold changes a workload's holds, and notes that in the history.
func (s *Site) hold(ctx context.Context, name, action string, change func(*plan.Holds)) error {
	return s.executor(plan.Policy{}).Amend(ctx, name, func(r *plan.Record) error {
		change(&r.Holds)
		return s.store.Log(store.Entry{Time: time.Now(), Name: name, Action: action, By: s.config.Command, Outcome: store.Done})
	})
}
