package plan

import (
	"slices"

	"refit/runtime"
)

// Operation names what another program is doing with one of the instances, or is "".
func Operation(instances []runtime.Instance) string {
	if i := slices.IndexFunc(instances, func(inst runtime.Instance) bool { return inst.Operation != "" }); i >= 0 {
		return instances[i].Operation
	}
	return ""
}

// operation holds a task that would disturb another program's operation.
func (p *planner) operation(w *Workload, t Task) Hold {
	name := Operation(w.Instances)
	if name == "" || !t.disturbs() {
		return Hold{}
	}
	p.steps[w.Name].awaitsOperation = true
	return Hold{Cause: Busy, Text: "waiting for " + name + " to end"}
}

// awaitOperations has an operation waited for if it holds up a task, or a dependent of the workload that it has paused.
func (p *planner) awaitOperations(needed map[string]bool) {
	for _, w := range p.Workloads {
		step, wait := p.steps[w.Name], Task{Op: Wait}
		holdsUp := step.awaitsOperation && step.Hold.Cause != OutOfScope || needed[w.Name] && step.State == StatePaused
		if !holdsUp || step.Task.Op != Idle || !w.Known() || Operation(w.Instances) == "" {
			continue
		}
		if hold := p.retry(w, wait); !hold.Held() {
			step.Task = wait
		} else if step.recheckAt(hold.Until); !p.Policy.Agent {
			step.Hold = hold
		}
	}
}
