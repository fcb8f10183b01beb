package plan

import (
	"fmt"

	"refit/runtime"
	"refit/spec"
)

// Fleet is what a fleet allows this host. It never holds a repair, nor a command that names a workload.
type Fleet struct {
	// Closed holds all that is new while the host has no current assignment.
	Closed Hold
	// Prune allows removals that look like an accident.
	Prune     bool
	Workloads map[string]Admission
	Bridges   Admission
}

// Admission is what a fleet allows one workload on this host.
type Admission struct {
	// Halted says why its rollout must not go on. HaltedHash, if set, is the only hash that this keeps from a broken instance.
	Halted, HaltedHash string
	HasSlot            bool
	// Replicas is set if the fleet places it, Placed if this host has a placement, and Runs if that is to run.
	Replicas, Placed, Runs bool
	// Unconfirmed is a replica that may have been given to another host while this one was away.
	Unconfirmed bool
	// Undecided may yet be placed here, so it is not removed.
	Undecided bool
	// Released is a replica that the fleet has taken off this host. If Evicted, it serves nobody, and goes without a slot.
	Released, Evicted bool
	// Started and Ready are true of its present config on at least one host.
	Started, Ready bool
}

func (a Admission) halt() Hold {
	if a.Halted == "" {
		return Hold{}
	}
	return Hold{Cause: Halted, Text: a.Halted}
}

func (p *planner) admission(w *Workload) Admission {
	if p.Fleet == nil {
		return Admission{}
	}
	return p.Fleet.Workloads[w.Name]
}

// exempt reports whether the workload can change without a fleet's permission.
func (p *planner) exempt(w *Workload) bool {
	return p.Fleet == nil || p.Policy.Destroy || p.Policy.named(w.Name)
}

// needsAdmission reports whether the task would bring about what the host has not been admitted to yet.
func (p *planner) needsAdmission(w *Workload, t Task) bool {
	if t.Op != Check && t.Op != Switch && t.Op != Prepare || p.exempt(w) {
		return false
	}
	return !w.Record.Target.Equal(t.Goal.Ref) || p.renewsHealthy(w, t)
}

// renewsHealthy reports whether the task replaces what works with the same revision, which is no repair.
func (p *planner) renewsHealthy(w *Workload, t Task) bool {
	return !p.exempt(w) && t.Action == Replace && p.steps[w.Name].State.Good() && t.Goal.Equal(RefOf(*w.Current()))
}

func (p *planner) halt(w *Workload, t Task) Hold {
	a := p.admission(w)
	if !p.needsAdmission(w, t) || a.HaltedHash != "" && a.HaltedHash != t.Goal.Hash && p.broken(w) {
		return Hold{}
	}
	return a.halt()
}

// slot holds a change until the host has a rollout slot. It is the last of the holds, so that a slot is only taken for what can begin at once.
func (p *planner) slot(w *Workload, t Task) Hold {
	switch {
	case !p.needsAdmission(w, t):
		return Hold{}
	case p.Fleet.Closed.Held():
		return p.Fleet.Closed
	case w.Current() == nil && w.Record.Target.Hash == "", p.broken(w):
		return Hold{} // nothing is taken down
	}
	return p.askForSlot(w)
}

// broken reports whether the workload has nothing to lose. It leaves out what is merely down or starting, as everything is after a reboot.
func (p *planner) broken(w *Workload) bool {
	state, r := p.steps[w.Name].State, w.Record
	if state.Good() || p.onlyEdited(w) {
		return false
	}
	inst := w.Current()
	unhealthy := inst != nil && (inst.Stale != "" || inst.Health == runtime.Unhealthy || w.unready(*inst))
	neverGood := r.Target.Hash != "" && len(r.Good) == 0
	// The last error may be the engine's or the disk's, so a running instance counts only if it failed its probes.
	erred := r.LastError != "" && (inst == nil || inst.State != runtime.Running || inst.ID == r.NotReady)
	return state == StateCrashLooping || unhealthy || neverGood || erred || r.FailureOf(w.Kept) != nil
}

// slotToStop holds a removal, or a stop that makes way for another workload.
func (p *planner) slotToStop(w *Workload) Hold {
	switch {
	case p.exempt(w) || w.Current() == nil || p.admission(w).Evicted:
		return Hold{}
	case p.Fleet.Closed.Held():
		return p.Fleet.Closed
	case p.admission(w).Undecided && w.Absent():
		return Hold{Cause: Slot, Text: "waiting for its replicas to be placed"}
	case p.admission(w).Halted != "":
		return p.admission(w).halt()
	}
	return p.askForSlot(w)
}

func (p *planner) askForSlot(w *Workload) Hold {
	if p.admission(w).HasSlot {
		return Hold{}
	}
	p.steps[w.Name].NeedsSlot = true
	if !p.Policy.Agent {
		return Hold{Cause: Slot, Text: fmt.Sprintf("left to the agent and its rollout; `refit deploy %s` does it now, without a slot", w.Name)}
	}
	return awaitingSlot
}

// remote holds a new revision for a dependency on other hosts. A repair never waits for one.
func (p *planner) remote(w *Workload, t Task, dep spec.Dependency) Hold {
	if !p.needsAdmission(w, t) || dep.Optional {
		return Hold{}
	}
	if best := p.Fleet.Workloads[dep.Name]; best.Ready || best.Started && dep.Condition == spec.ConditionStarted {
		return Hold{}
	}
	return Hold{Cause: Dependency, Text: fmt.Sprintf("waiting for %s to be ready on another host", dep.Name)}
}
