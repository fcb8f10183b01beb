package plan

import (
	"cmp"
	"fmt"
	"slices"

	"refit/runtime"
)

// Install is the operator's word that a disk may be erased for one workload.
type Install struct {
	Servers []runtime.Server
	// Stakes is the Revision.Stakes that the operator was shown.
	Stakes string
	// Again installs a revision that could run without that.
	Again bool
	// Tried is set once the one attempt has ended, and Error if that failed.
	Tried bool
	Error string
}

// Installs reports whether the change writes an image.
func (c Change) Installs() bool { return c.Reasons.has(NeedsInstall) || c.Reasons.has(Reinstalled) }

// Verb is the action as operators see it. To the planner, an install creates or replaces.
func (c Change) Verb() string {
	if c.Installs() {
		return "install"
	}
	return string(c.Action)
}

// installation returns the task that installs the desired revision, if that is needed, was asked for, or has failed in this command.
func (p transition) installation() (t Task, due bool) {
	order := p.Policy.Installs[p.w.Name]
	t = Task{Op: Switch, Goal: p.goal, Change: Change{Action: Create}, Follows: p.dependencyInstances()}
	if current := p.w.Current(); current != nil && current.State != runtime.Created {
		t.Action, t.Reasons = Replace, slices.Clone(p.w.Changes)
	}
	switch {
	case p.goal.NeedsInstall != "":
		t.Reasons = append(t.Reasons, Reason{NeedsInstall, p.goal.NeedsInstall})
	case order != nil && (order.Again && !order.Tried || order.Error != ""):
		t.Reasons = append(t.Reasons, Reason{Code: Reinstalled})
	default:
		return Task{}, false
	}
	if order != nil {
		t.Confirmed = order.Servers
	}
	return t, true
}

// unconfirmed holds an install, unless the operator has confirmed this very one and it has not been tried.
func (p *planner) unconfirmed(w *Workload, t Task) Hold {
	switch order := p.Policy.Installs[w.Name]; {
	case !t.Installs():
		return Hold{}
	case order != nil && order.Error != "":
		return Hold{Cause: Failed, Text: order.Error}
	case order == nil || order.Tried:
		return Hold{Cause: Uninstalled, Text: string(NeedsInstall) + w.Desired.NeedsInstall + "; " + w.HowToInstall()}
	case order.Stakes != w.Desired.Stakes:
		return Hold{Cause: Uninstalled, Text: "its image or its servers have changed since the install was confirmed, so nothing was written; run the command again"}
	}
	return Hold{}
}

// HowToInstall is the next step for a workload that needs an install.
func (w *Workload) HowToInstall() string {
	text := fmt.Sprintf("`refit deploy --install %s` installs it, and erases a disk", w.Name)
	if slices.ContainsFunc(w.Instances, Active) {
		text += "; until then it takes no other edit"
	}
	return text
}

// BeforeInstall is the record to write before an install stops anything. The target stays, so that it comes back if nothing is written.
func (w *Workload) BeforeInstall() Record {
	r := w.AfterInstall()
	r.Kind, r.Stopped, r.RolledBackFrom = cmp.Or(r.Kind, w.Kind), false, ""
	if current := w.Current(); current != nil && w.CanResume(current.ID) {
		r.Reinstalling = current.ID
	} else {
		r.Erased = r.Good
	}
	return r
}

// AfterInstall is the record once the instances tell whether an install has taken the place of the one before.
func (w *Workload) AfterInstall() Record {
	r := w.Record
	if r.Reinstalling != "" && !w.CanResume(r.Reinstalling) {
		r.Erased = r.Good
	}
	r.Reinstalling = ""
	return r
}

// CanResume reports whether the workload has this instance, as one that has run and can be started again.
func (w *Workload) CanResume(id string) bool {
	return slices.ContainsFunc(w.Instances, func(inst runtime.Instance) bool { return inst.ID == id && inst.State != runtime.Created })
}
