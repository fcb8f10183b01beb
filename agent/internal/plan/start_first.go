package plan

import (
	"fmt"
	"slices"
	"time"

	"refit/runtime"
)

// previous returns the old instance of a change that starts first, for as long as it runs, and else nil.
func (w *Workload) previous() *runtime.Instance {
	if w.Record.Previous == "" {
		return w.unrecordedPrevious()
	}
	return w.best(func(inst runtime.Instance) bool { return inst.ID == w.Record.Previous && Active(inst) })
}

// unrecordedPrevious finds it after the record has been lost: it runs beside an instance of the desired revision.
func (w *Workload) unrecordedPrevious() *runtime.Instance {
	if w.Record.Target.Hash != "" || w.Desired == nil || !w.Desired.Rules.StartFirst {
		return nil
	}
	if next := w.InstanceOf(w.Desired); next == nil || !Active(*next) {
		return nil
	}
	return w.best(func(inst runtime.Instance) bool { return Active(inst) && !w.Desired.Equal(RefOf(inst)) })
}

// OldServes reports whether such a change is under way, and its new instance has not taken over.
func (r Record) OldServes() bool {
	return r.Previous != "" && (!r.Attempt.IsZero() || r.Proof.Instance == r.Previous || r.Proof.Instance == "")
}

// startsBeside reports whether inst is the new instance of such a change, and has yet to pass or fail.
func (w *Workload) startsBeside(inst runtime.Instance) bool {
	r := w.Record
	return r.OldServes() && r.Previous != inst.ID && r.NotReady != inst.ID && inst.State != runtime.Created && r.Target.Equal(RefOf(inst))
}

// draining reports whether inst is the old instance, and its successor has taken over.
func (w *Workload) draining(inst runtime.Instance) bool {
	r := w.Record
	return inst.ID == r.Previous && !r.OldServes() && !r.Target.Equal(RefOf(inst))
}

// named returns the instance that others reach under the workload's name, or nil.
func (w *Workload) named() *runtime.Instance {
	if old := w.previous(); old != nil && (w.Record.OldServes() || w.Record.Previous == "") {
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

// holdDrain keeps the old instance running until the dependents that ask for it have been reloaded, and then for the
// drain. The agent waits with a hold, so that it goes on watching the new instance. A command waits in the task.
func (p *planner) holdDrain(w *Workload, step *Step) {
	began, hold := p.dependentsLeft(w, step.Task.Instance.ID)
	drain := step.Task.Goal.Rules.Drain
	if !began.After(p.Now) { // or else the clock was set back
		step.Task.Wait = max(0, drain-p.Now.Sub(began))
	}
	if !hold.Held() && p.Policy.Agent && step.Task.Wait > 0 {
		hold = Hold{Cause: Draining, Text: fmt.Sprintf("the old instance gets %s to finish its work", drain), Until: began.Add(drain)}
	}
	if hold.Held() {
		step.recheckAt(hold.Until)
		step.Task, step.Hold = Task{}, firstHold(step.Hold, hold)
	}
}

// overlap holds a newer change that starts first, and so would remove an old instance that a dependent still uses.
func (p *planner) overlap(w *Workload, t Task) (hold Hold) {
	old, current := w.previous(), w.Current()
	if t.Action == Replace && t.Op != Fetch && t.Goal.Rules.StartFirst && old != nil && w.draining(*old) && w.serves(*current, p.Now) {
		_, hold = p.dependentsLeft(w, current.ID)
	}
	return hold
}

// dependentsLeft returns since when all work goes to w's new instance, and a hold if a dependent has yet to be reloaded.
func (p *planner) dependentsLeft(w *Workload, instance string) (since time.Time, hold Hold) {
	since = w.Record.Proof.Time
	for _, dependent := range p.Workloads {
		for _, link := range dependent.rules().DependsOn {
			if link.Name != w.Name || !reloads(link) {
				continue
			}
			if p.awaitsReload(dependent, w.Name, instance) {
				hold = Hold{Cause: Draining, Text: fmt.Sprintf("the old instance runs on until %s has been reloaded", dependent.Name)}
			} else if reloaded := dependent.Record.Proof.Time; reloaded.After(since) {
				since = reloaded
			}
		}
	}
	return since, hold
}

// awaitsReload reports whether w may still send work to another instance of its dependency than that one.
func (p *planner) awaitsReload(w *Workload, dependency, instance string) bool {
	known, follows := w.Record.Follows[dependency]
	atWork := slices.Contains([]State{StateReady, StateStarting, StateUnknown}, p.steps[w.Name].State)
	return follows && (atWork || w.Record.Reloading.Instance != "" && !w.Record.Stopped) && (known != instance || !w.Record.Attempt.IsZero())
}
