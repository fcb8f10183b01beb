package plan

import (
	"slices"

	"refit/runtime"
)

// This file is about an instance whose files were changed on the host. It is unready, and yet its service may work as before.

// onlyEdited reports whether the workload would be ready but for that. Any other change than its repair then waits as for a healthy one.
func (p *planner) onlyEdited(w *Workload) bool {
	if w.Current() == nil || len(w.Current().Edited) == 0 {
		return false
	}
	inst := *w.Current()
	inst.Stale = ""
	return w.serves(inst, p.Now)
}

// rewritten returns the instance without the edits, if a reload of the goal would undo them all.
func (p transition) rewritten(inst runtime.Instance) runtime.Instance {
	reload := p.goal.Rules.Reload
	if len(inst.Edited) > 0 && reload != nil && inst.Reloadable && !slices.ContainsFunc(inst.Edited, func(path string) bool { return !reload.Covers(path) }) {
		inst.Stale = ""
	}
	return inst
}

// renewal returns what to do with an instance that has reasonsToRenew.
func (p transition) renewal(inst runtime.Instance) Action {
	if inst = p.rewritten(inst); len(p.reasonsToRenew(inst)) == 0 && p.w.serves(inst, p.Now) {
		return Reload
	}
	return Replace
}
