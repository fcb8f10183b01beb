package plan

import (
	"fmt"
	"slices"
)

// countChanges finds the changes under way that max_parallel bounds, and the failures that hold others back.
func (p *planner) countChanges() {
	if p.MaxParallel == 0 {
		return
	}
	p.heldBack = map[string]string{}
	for _, w := range p.Workloads {
		r := w.Record
		if w.Limited || r.changing() && !r.Paused && !r.Stopped && !w.Absent() || p.inDoubt(w) {
			p.changing = append(p.changing, w.Name)
		}
		for _, f := range r.Failures {
			if f.CameWith == nil || !f.Of(w.Desired) && w.Known() {
				continue
			}
			spared := p.dependenciesFirst(w) // as another try of the failed revision would wait for them
			for name, edit := range f.CameWith {
				if other := p.byName[name]; other != nil && !slices.Contains(spared, other) && other.Edit == edit {
					p.heldBack[name] = w.Name
				}
			}
		}
	}
}

// changing reports whether a change that counts against max_parallel has yet to end.
func (r Record) changing() bool { return r.Limited && (!r.Attempt.IsZero() || r.RollingBack) }

// inDoubt reports whether the desired revision has crashed in its monitor period. The agent counts that as a change
// under way until it has the verdict, so that the next ones wait for it.
func (p *planner) inDoubt(w *Workload) bool {
	return p.MaxParallel > 0 && p.Policy.Agent && w.Desired != nil && w.Desired.Equal(w.Record.Target) && w.CrashedInMonitor(p.Now)
}

// limits reports whether the task changes a workload that works, under max_parallel.
func (p *planner) limits(w *Workload, t Task) bool {
	return p.MaxParallel > 0 && t.Op == Switch && t.displaces() && !w.isJob() && p.works(w)
}

// parallel holds such a change while too many are under way, and after the failure of one that it came with.
func (p *planner) parallel(w *Workload, t Task) Hold {
	if t.Op == Check { // status and plan see no further than that
		t.Op = Switch
	}
	// One whose own revision has failed is tried again only when the operator asks for it.
	switch failed := p.heldBack[w.Name]; {
	case !p.limits(w, t) || w.Limited:
	case failed != "" && !p.Policy.named(w.Name) && w.Record.FailureOf(w.Desired) == nil:
		return Hold{Cause: HeldBack, Text: fmt.Sprintf(
			"held, as its change came with that of %s, which failed; mend that, or `refit deploy %s` goes ahead", failed, w.Name)}
	case len(p.changing) >= p.MaxParallel:
		return Hold{Cause: Parallel, Text: fmt.Sprintf("waiting for its turn, as max_parallel is %d", p.MaxParallel)}
	}
	return Hold{}
}

// takeTurn counts a change that nothing holds.
func (p *planner) takeTurn(w *Workload, step *Step) {
	if step.Task.Limited = p.limits(w, step.Task); step.Task.Limited && !w.Limited {
		p.changing = append(p.changing, w.Name)
	}
}

// shareQueue tells each task which changes have yet to begin.
func (p *planner) shareQueue() {
	if p.MaxParallel == 0 {
		return
	}
	queue := map[string]string{}
	for _, w := range p.Workloads {
		step := p.steps[w.Name]
		if step.Task.Queue = queue; w.Desired != nil && !step.Task.Limited && (!w.Known() || step.Action.changes()) {
			queue[w.Name] = w.Edit
		}
	}
}
