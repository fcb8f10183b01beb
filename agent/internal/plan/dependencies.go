package plan

import (
	"fmt"
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

// dependenciesFirst orders the workloads and all that they depend on. Stored revisions of different ages
// can form a cycle, which is cut anywhere.
func (p *planner) dependenciesFirst(workloads ...*Workload) []*Workload {
	order := make([]*Workload, 0, len(workloads))
	seen := make(map[*Workload]bool, len(workloads))
	var visit func(*Workload)
	visit = func(w *Workload) {
		if w == nil || seen[w] {
			return
		}
		seen[w] = true
		for _, dep := range w.rules().DependsOn {
			visit(p.byName[dep.Name])
		}
		order = append(order, w)
	}
	for _, w := range workloads {
		visit(w)
	}
	return order
}

// dependencies holds a start, and its check, until what it depends on is there. A pull need not wait.
func (p *planner) dependencies(w *Workload, t Task) Hold {
	if t.Op != Check && t.Op != Switch && t.Op != StartRun || p.Policy.Skips(w) {
		return Hold{}
	}
	for _, dep := range t.Goal.Rules.DependsOn {
		if t.onlyFollows() && !slices.Contains(t.Reasons, Reason{ReloadsWith, dep.Name}) {
			continue
		}
		other := p.byName[dep.Name]
		if other == nil || other.Absent() {
			if hold := p.remote(w, t, dep); hold.Held() {
				return hold
			}
		} else if why := p.lacking(w, t, other, dep); why != "" {
			return Hold{Cause: Dependency, On: dep.Name, Text: fmt.Sprintf("waiting for %s, which %s", dep.Name, why)}
		}
	}
	return Hold{}
}

// lacking says what keeps dep from serving w's task, or "".
func (p *planner) lacking(w *Workload, t Task, dep *Workload, link spec.Dependency) string {
	step := p.steps[dep.Name]
	repair := (t.Fallback || w.Record.LastGood().Equal(t.Goal.Ref)) && !t.displaces()
	preparing := step.Task.Op == Fetch || step.Task.Op == Check
	switch {
	case link.Restart && step.Action.starts() && (!step.Hold.Held() || step.Hold.Cause == Parallel):
		return "is about to change" // which would restart even a repaired dependent
	case t.onlyFollows() && (dep.named() == nil || dep.named().ID == w.Record.Follows[dep.Name]):
		return "is about to change"
	case dep.named() != dep.Current() && repair:
		return "" // its old instance serves
	case dep.named() != dep.Current():
		return "is starting"
	case repair && dep.isJob() && len(dep.Record.Good) > 0:
		return ""
	case step.Task.Op == Switch, !repair && preparing:
		return "is about to change"
	case !meets(step.State, link.Condition):
		return "is " + string(step.State)
	case repair || !step.Action.changes():
		return ""
	case dep.isJob():
		return "has yet to run"
	case slices.Contains([]Cause{Dependency, Claimed, Bridge, Busy, Parallel, Draining}, step.Hold.Cause),
		step.Hold.Queued() && !p.broken(w):
		return "is itself waiting"
	case step.Hold.afterFailure() && p.works(w) && !w.Record.LastGood().Equal(t.Goal.Ref):
		// A working dependent may need the change that its dependency lacks; a broken one has nothing to lose.
		return "could not take its own change"
	}
	return ""
}

// works reports whether the workload does its job, or is only restarting or paused on its last good revision.
func (p *planner) works(w *Workload) bool {
	state := p.steps[w.Name].State
	return state.Good() || (state == StateStarting || state == StatePaused) && !w.isJob() && w.Record.LastGood().Equal(RefOf(*w.Current()))
}

func meets(state State, condition spec.Condition) bool {
	return state.Good() || condition == spec.ConditionStarted && (state == StateStarting || state == StateUnready)
}

// probedSettling is how long a dependency may still refuse its clients after it has passed a probe.
const probedSettling = 10 * time.Second

// dependenciesSettled is when the workload's crashes can no longer be put down to a dependency that is still
// starting. One with no probe may need all of the workload's timeout. One that the workload has been ready with needs none.
func (p transition) dependenciesSettled(own runtime.Instance) (settled time.Time) {
	for _, link := range p.goal.Rules.DependsOn {
		dep := p.byName[link.Name]
		if dep == nil || dep.isJob() || dep.Current() == nil || !dep.Current().StartedAt.After(p.w.Record.Proof.StartedAt) {
			continue
		}
		inst, ready := dep.Current(), dep.rules().Ready
		end := inst.StartedAt.Add(p.goal.Rules.Ready.Timeout)
		if probed := ready.Port != 0 || ready.Log != "" || len(ready.Exec) > 0 || inst.Health != ""; probed && dep.proved(*inst) {
			end = Earliest(end, own.StartedAt.Add(probedSettling))
		}
		if end.After(settled) {
			settled = end
		}
	}
	return settled
}

// dependencyInstances maps each dependency with restart or reload to its present instance.
func (p transition) dependencyInstances() map[string]string {
	var instances map[string]string
	for _, dep := range p.goal.Rules.DependsOn {
		if !dep.Restart && !dep.Reload {
			continue
		}
		id := p.w.Record.Follows[dep.Name]
		if other := p.byName[dep.Name]; other != nil && !other.unknown().Held() && other.named() != nil {
			id = other.named().ID
		}
		if id != "" {
			if instances == nil {
				instances = map[string]string{}
			}
			instances[dep.Name] = id
		}
	}
	return instances
}

// follows returns Record.Follows with any new dependency added, so that turning restart: true on restarts nothing.
// It is reloaded with a new one that started after it did, as it may know an earlier instance of that.
func (p transition) follows() map[string]string {
	follows, own := p.dependencyInstances(), p.w.Current()
	for _, link := range p.goal.Rules.DependsOn {
		if follows[link.Name] == "" {
			continue
		}
		if id, known := p.w.Record.Follows[link.Name]; known {
			follows[link.Name] = id
		} else if reloads(link) && own != nil && p.byName[link.Name].named().StartedAt.After(own.StartedAt) {
			follows[link.Name] = earlierInstance
		}
	}
	return follows
}

// earlierInstance stands in Record.Follows for one whose ID is not known.
const earlierInstance = "earlier"

func restarts(link spec.Dependency) bool { return link.Restart }
func reloads(link spec.Dependency) bool  { return link.Reload && !link.Restart }

// replacedDependencies lists the wanted ones that have been replaced and, with coming, those that are about to be.
func (p transition) replacedDependencies(wanted func(spec.Dependency) bool, coming bool) []string {
	var names []string
	now, then := p.dependencyInstances(), p.follows()
	for _, dep := range p.goal.Rules.DependsOn {
		step := p.steps[dep.Name]
		if !wanted(dep) || step == nil {
			continue
		}
		imminent := coming && (step.Action == Replace || step.Action == Create) && slices.Contains([]Cause{Free, Dependency, Parallel}, step.Hold.Cause)
		if then[dep.Name] != "" && (imminent || now[dep.Name] != then[dep.Name]) {
			names = append(names, dep.Name)
		}
	}
	return names
}
