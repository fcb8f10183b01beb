package plan

import "fmt"

// decideRestart plans a workload for a command that restarts some. Its goal is always the kept revision.
func (p *planner) decideRestart(w *Workload) {
	step := p.steps[w.Name]
	if w.Kept == nil {
		step.Hold = notNamed
		return
	}
	task := transition{planner: p, w: w, goal: w.Kept, fallback: true, following: true}.task()
	due := p.restartDue(w)
	switch held := w.Record.Stopped && !due || p.paused(w); {
	case !p.Policy.Covers(w.Name):
		if task.Op == Await && !held && !p.retry(w, task).Held() {
			step.Task = task // in case a dependent needs it
		}
		step.Hold = notNamed
		return
	case held:
		if step.Hold = p.operatorHold(w); task.Following() {
			step.Change = task.Change
		}
		return
	}

	task.Restarting = true
	check := Task{Op: Check, Goal: w.Kept, Change: task.Change, Fallback: true, Restarting: true}
	if due && task.Op == Switch && w.Kept.Checked && !w.Memo.did(check) {
		task = check // what it reads from the host may have changed since it started
	}
	step.Change = task.Change
	for _, hold := range []func(*Workload, Task) Hold{p.retry, p.repeat, p.judged, p.dependencies, p.earlierRestarts, p.bridges, p.operation, p.overlap, p.parallel} {
		if step.Hold = hold(w, task); step.Hold.Held() {
			return
		}
	}
	step.Task = task
	p.takeTurn(w, step)
}

// restartDue reports whether the command has yet to restart the workload. A new instance from another refit counts as that restart.
func (p *planner) restartDue(w *Workload) bool {
	id, named := p.Policy.Restarts[w.Name]
	if !named {
		return false
	}
	start := Task{Op: Switch, Goal: w.Kept, Fallback: true}
	if _, failed := w.Memo.errors[start.errorKey()]; w.Memo.did(start) || failed && w.Record.Previous != "" {
		return false // what is left of a second instance is cleaned up
	}
	return w.Current() == nil || w.Current().ID == id
}

// judged holds a second wait for a start that another refit has found fault with.
func (p *planner) judged(w *Workload, t Task) Hold {
	if r := w.Record; t.Op == Await && r.Attempt.IsZero() && r.NotReady == t.Instance.ID {
		return Hold{Cause: Failed, Text: r.LastError}
	}
	return Hold{}
}

// earlierRestarts holds a restart until those of its indirect dependencies are over too.
func (p *planner) earlierRestarts(w *Workload, t Task) Hold {
	if !t.Reasons.has(Restarted) {
		return Hold{}
	}
	for _, dep := range p.dependenciesFirst(w) {
		if step := p.steps[dep.Name]; dep != w && p.Policy.named(dep.Name) && (step.Action.starts() || !step.State.Good()) {
			return Hold{Cause: Dependency, On: dep.Name, Text: fmt.Sprintf("waiting for %s to be ready after its restart", dep.Name)}
		}
	}
	return Hold{}
}

// restarting reports whether the operator's restart has yet to pass or fail.
func (r Record) restarting() bool { return r.Restarting && !r.Attempt.IsZero() }

// RestartsBeside reports whether the task belongs to a restart of a good revision whose old instance still serves.
func (r Record) RestartsBeside(t Task) bool {
	return r.restarting() && t.Beside != nil && r.OldServes() && !r.OnTrial(t.Goal)
}
