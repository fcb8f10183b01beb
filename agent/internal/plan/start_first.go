package plan

import (
	"fmt"
	"slices"

	"refit/runtime"
	"refit/spec"
)

// previous returns the old instance of a change that starts first, for as long as it runs, and else nil.
func (w *Workload) previous() *runtime.Instance {
	if w.Record.Previous == "" {
		return nil
	}
	return w.best(func(inst runtime.Instance) bool { return inst.ID == w.Record.Previous && Active(inst) })
}

// startsBeside reports whether inst is the new instance of such a change, and has yet to pass or fail.
func (w *Workload) startsBeside(inst runtime.Instance) bool {
	r := w.Record
	return r.Previous != "" && r.Previous != inst.ID && !r.Attempt.IsZero() && inst.State != runtime.Created && r.Target.Equal(RefOf(inst))
}

// draining reports whether inst is the old instance, and its successor has taken over.
func (w *Workload) draining(inst runtime.Instance) bool {
	r := w.Record
	return inst.ID == r.Previous && r.Attempt.IsZero() && !r.Target.Equal(RefOf(inst))
}

// named returns the instance that others reach under the workload's name, or nil.
func (w *Workload) named() *runtime.Instance {
	if old := w.previous(); old != nil && !w.Record.Attempt.IsZero() {
		return old
	}
	return w.Current()
}

// startFirst turns a task that would stop an instance that serves into one that starts another beside it.
func (p transition) startFirst(t Task) Task {
	old := p.w.named()
	if !p.goal.Rules.StartFirst || old == nil || old.Kind != p.goal.Kind || !p.w.serves(*old, p.Now) {
		return t
	}
	if t.Action == Replace || t.Action == Start && t.Instance.ID != old.ID {
		t.Action, t.Beside = Replace, old
	}
	return t
}

// holdDrains keeps each old instance running until the dependents that ask for it have been reloaded.
func (p *planner) holdDrains() {
	for _, w := range p.Workloads {
		for _, link := range w.rules().DependsOn {
			if step := p.steps[link.Name]; step != nil && step.Task.Op == Drain && p.awaitsReload(w, link, step.Task.Instance.ID) {
				step.Task = Task{}
				step.Hold = firstHold(step.Hold, Hold{Cause: Draining, Text: fmt.Sprintf("the old instance runs on until %s has been reloaded", w.Name)})
			}
		}
	}
}

// awaitsReload reports whether w may still send work to another instance of its dependency than that one.
func (p *planner) awaitsReload(w *Workload, link spec.Dependency, instance string) bool {
	known, follows := w.Record.Follows[link.Name]
	atWork := slices.Contains([]State{StateReady, StateStarting, StateUnknown}, p.steps[w.Name].State)
	return reloads(link) && follows && atWork && (known != instance || !w.Record.Attempt.IsZero())
}
