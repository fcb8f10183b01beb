package report

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/runtime"
	"refit/spec"
)

// Snapshot is what a running agent knows at one moment.
type Snapshot struct {
	// Status lacks the workloads' output, and what only a probe or an engine could add.
	Status Status
	// Activity is by the name of the workload. A bridge has none.
	Activity map[string]Activity
	// Engines says of each that the site uses whether its last listing succeeded.
	Engines map[spec.Kind]bool
	// LastSuccess is the end of the last pass with a valid directory and an answer from each of those, or zero.
	LastSuccess time.Time
}

// Activity counts what has happened to a workload since the agent started.
type Activity struct {
	// Restarts follow a crash, whoever made them. Starts are the agent's, of a new instance or a stopped one.
	Restarts, Starts, Failures, Rollbacks int
	// Held is set while the operator, a window or the removal guard keeps a change from it.
	Held bool
}

// tally is an Activity, with the instance whose restarts were counted last.
type tally struct {
	Activity
	instance string
	// restarts is negative while the engine has not given that instance's count.
	restarts int
	at       time.Time
}

func (m *Monitor) tallyOf(name string) *tally {
	if m.tallies[name] == nil {
		m.tallies[name] = &tally{at: m.began}
	}
	return m.tallies[name]
}

// TaskEnded counts a task. The workload still has the instances that the task was decided on.
func (m *Monitor) TaskEnded(w *view.Workload, task plan.Task, err error) {
	switch t := m.tallyOf(w.Name); {
	case errors.Is(err, context.Canceled):
	case err != nil:
		t.Failures++
	case task.Op == plan.Switch:
		t.Starts++
		if task.Action == plan.Start && task.Instance != nil && task.Instance.State == runtime.Exited {
			t.Restarts++
		}
		displaced := slices.ContainsFunc(w.Instances, func(inst runtime.Instance) bool { return !task.Goal.Equal(plan.RefOf(inst)) })
		if task.Fallback && displaced && w.Record.FailureOf(w.Desired) != nil {
			t.Rollbacks++
		}
	}
}

// countRestarts turns the engine's count, which begins anew at each start and may be left out, into one that only rises.
func (t *tally) countRestarts(inst runtime.Instance, now time.Time) {
	if inst.ID != t.instance {
		inherited := t.instance == "" && !inst.StartedAt.IsZero() && inst.StartedAt.Before(t.at)
		t.instance, t.restarts = inst.ID, 0
		if inherited || inst.StartedAt.IsZero() && inst.State == runtime.Running {
			t.restarts = -1
		}
	}
	switch {
	case inst.StartedAt.IsZero():
		t.at = now
		return
	case t.restarts < 0 && inst.StartedAt.Before(t.at): // they are all from before
	case t.restarts < 0:
		t.Restarts += min(inst.Restarts, 1)
	case inst.Restarts < t.restarts:
		t.Restarts += inst.Restarts
	default:
		t.Restarts += inst.Restarts - t.restarts
	}
	t.restarts, t.at = inst.Restarts, now
}

func (m *Monitor) snapshot(v *view.Site) Snapshot {
	status, workloads := overview(v, os.Getpid())
	snapshot := Snapshot{Activity: map[string]Activity{}, Engines: map[spec.Kind]bool{}, LastSuccess: m.lastSuccess}
	for _, w := range workloads {
		line := workloadStatus(v, w, w.Step.State, "", nil)
		line.Output = nil // a program may print a secret in a form that refit cannot mask
		status.Workloads = append(status.Workloads, line)
		t := m.tallyOf(w.Name)
		if current := w.Current(); current != nil {
			t.countRestarts(*current, v.Now())
		}
		t.Held = w.Step.Hold.Held() && !w.Step.Hold.Fault()
		snapshot.Activity[w.Name] = t.Activity
	}
	maps.DeleteFunc(m.tallies, func(name string, _ *tally) bool { return v.Workload(name) == nil })
	for kind := range v.Drivers {
		if v.Observed.Uses(kind) {
			snapshot.Engines[kind] = v.Observed.Reachable(kind)
		}
	}
	status.Errors = append(status.Errors, spec.Problems(v.Desired.Blocked)...)
	snapshot.Status = status
	return snapshot
}
