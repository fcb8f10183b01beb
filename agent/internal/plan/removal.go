package plan

import (
	"fmt"
	"slices"
	"time"

	"refit/spec"
)

// removalDelay outlasts an editor or a sync that empties a file before filling it.
const removalDelay = 10 * time.Second

// decideDeparting plans the workloads that a valid directory leaves out. They come with dependencies first.
func (p *planner) decideDeparting(departing []*Workload) {
	if len(departing) == 0 {
		return
	}
	successors := p.successors()
	leaving, existing := p.countLeaving()
	// usedBy names a departing dependent, which goes first.
	usedBy := map[string]string{}

	for _, w := range slices.Backward(departing) {
		step := p.steps[w.Name]
		switch {
		case len(w.Instances) == 0 && w.Record.Empty() && !w.Leased:
			continue
		case len(w.Instances) == 0 && !w.Manual(): // only its record or its address is left
		case p.Policy.Destroy:
			step.Change = because(Remove, Destroying)
		case p.admission(w).Released:
			step.Change = because(Remove, Unplaced)
		default:
			step.Change = because(Remove, Undeclared)
		}
		if step.Action == Remove && w.rules().Job == spec.JobOnce {
			step.Reasons = append(step.Reasons, Reason{Code: RunForgotten})
		}
		task := Task{Op: Delete, Change: step.Change}
		step.Hold = firstHold(p.outOfScope(w), p.operatorHold(w), p.blocked(w, task), p.pruneGuard(w, leaving, existing),
			p.running(w, task), p.handover(w, successors[w]), p.retry(w, task), goesAfter(usedBy[w.Name]), p.operation(w, task))
		if !step.Hold.Held() {
			step.Hold = p.slotToStop(w)
		}
		step.recheckAt(step.Hold.Until)

		switch {
		case !step.Hold.Held():
			step.Task = task
		case step.Hold.Cause == Guarded && step.Hold.Until.IsZero() && step.Hold.On == "":
			step.Task = p.whileGuarded(w, step, isMass(leaving, existing) || p.OtherDirectory != "")
		case step.Hold.Queued() || step.Hold.Cause == Halted:
			step.Task = p.whileGuarded(w, step, false)
		}
		if p.Policy.Covers(w.Name) {
			p.decideRuns(w, step)
		}
		if step.Action == Remove && (!step.Hold.Held() || step.Hold.Cause == Dependency || step.Hold.Cause == Busy || step.Hold.Cause == Running || step.Hold.Queued()) {
			for _, dep := range w.rules().DependsOn {
				usedBy[dep.Name] = w.Name
			}
		}
	}
}

func (p *planner) whileGuarded(w *Workload, step *Step, lasting bool) Task {
	if guard := (Task{Op: Guard}); lasting && !w.Record.Guarded && !p.retry(w, guard).Held() {
		return guard
	}
	if !p.Policy.Agent {
		return Task{}
	}
	return p.underHold(w, step)
}

func (p *planner) countLeaving() (leaving, existing int) {
	for _, w := range p.Workloads {
		if w.Current() != nil || w.Manual() && w.Kept != nil {
			existing++
			if w.Absent() && !p.admission(w).Released {
				leaving++
			}
		}
	}
	return leaving, existing
}

func isMass(leaving, existing int) bool { return leaving > 2 && 2*leaving > existing }

func (p *planner) outOfScope(w *Workload) Hold {
	switch {
	case !p.AllAnswered:
		return Hold{Cause: Observing, Text: "not every engine has answered yet"}
	case !p.Policy.Covers(w.Name):
		return notNamed
	case p.Policy.ExistingOnly:
		return notRemoved
	case w.Memo.Vanished && !p.Policy.Agent:
		return Hold{Cause: Guarded, Text: "it left the directory while this command ran; deploy again to remove it"}
	}
	return Hold{}
}

// pruneGuard holds removals that look like an accident.
func (p *planner) pruneGuard(w *Workload, leaving, existing int) Hold {
	var why string
	switch file := w.Record.DefinedIn; {
	case p.Policy.Prune || p.Fleet != nil && p.Fleet.Prune || p.admission(w).Released || w.Current() == nil && !w.Manual():
		return Hold{}
	case p.Declared == 0:
		why = "the directory has no workloads left"
	case file != "" && !slices.Contains(p.SpecFiles, file):
		why = file + ", which defined it, is missing or empty"
	case p.OtherDirectory != "":
		why = "it may belong to " + p.OtherDirectory
	case isMass(leaving, existing):
		why = fmt.Sprintf("%d of %d workloads would go at once", leaving, existing)
	case w.Record.Guarded:
		why = "its removal looked like an accident"
	default:
		return Hold{}
	}
	command := "deploy"
	if p.Fleet != nil {
		command = "fleet push"
	}
	return Hold{Cause: Guarded, Text: fmt.Sprintf("not removed, as %s; `refit %s --prune` removes it", why, command)}
}

// handover times a removal: at the moment that a successor can start, or else after the delay.
func (p *planner) handover(w *Workload, successor *Step) Hold {
	due := w.Memo.Since.Add(removalDelay)
	switch {
	case successor != nil && successor.Hold.Cause == Claimed:
	case successor != nil:
		return Hold{Cause: Guarded, On: successor.Name, Text: fmt.Sprintf("kept until %s can take over from it", successor.Name)}
	case p.Policy.Agent && p.Fleet == nil && p.Now.Before(due): // a push is never half written
		return Hold{Cause: Guarded, Until: due, Text: fmt.Sprintf("to be removed once it has been out of the directory for %s", removalDelay)}
	}
	return Hold{}
}

func goesAfter(dependent string) Hold {
	if dependent == "" {
		return Hold{}
	}
	return Hold{Cause: Dependency, On: dependent, Text: fmt.Sprintf("waiting for %s, which depends on it, to go first", dependent)}
}
