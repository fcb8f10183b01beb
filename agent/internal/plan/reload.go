package plan

import (
	"slices"
	"strings"
	"time"

	"refit/runtime"
)

// Reloading is a start that has been given other files or a signal, or is about to be.
type Reloading struct {
	Instance  string    `json:"instance"`
	StartedAt time.Time `json:"started_at"`
	// Doubtful is set if it began on another revision's reload that had not passed, and which may have harmed the instance.
	Doubtful bool `json:"doubtful,omitempty"`
	// Refused says why it has to be replaced after all.
	Refused string `json:"refused,omitempty"`
}

// SameStart reports whether inst still runs on the start that the reload began on.
func (r Reloading) SameStart(inst runtime.Instance) bool {
	up := inst.State == runtime.Running || inst.State == runtime.Paused
	return up && sameStart(inst, r.Instance, r.StartedAt)
}

// nextReload is what the record says once the task has begun.
func (r Record) nextReload(t Task) Reloading {
	doubtful := r.Reloading.Instance == t.Instance.ID && (r.Reloading.Doubtful || !r.Target.Equal(t.Goal.Ref))
	return Reloading{Instance: t.Instance.ID, StartedAt: t.Instance.StartedAt, Doubtful: doubtful}
}

// WatchedFilesFailed reports whether a revision has failed that saw other watched files than Target did.
func (r Record) WatchedFilesFailed() bool {
	for _, f := range r.Failures {
		for name, digest := range r.Target.Facts {
			if strings.HasPrefix(name, runtime.FactWatch) && f.Facts[name] != digest {
				return true
			}
		}
	}
	return false
}

// watchesFailedFiles reports whether the host still has those watched files.
func (w *Workload) watchesFailedFiles() bool {
	return w.Record.WatchedFilesFailed() && (w.Desired == nil || w.Record.FailureOf(w.Desired) != nil)
}

// RefusesReload is the record once inst has turned out to need a replacement.
func (w *Workload) RefusesReload(inst runtime.Instance, why string) Record {
	r := w.Record
	r.Reloading = Reloading{Instance: inst.ID, StartedAt: inst.StartedAt, Refused: why}
	return r
}

// reloadOrReplace returns the change that takes current to the goal, which it differs from for these reasons.
func (p transition) reloadOrReplace(current runtime.Instance, reasons Reasons) Change {
	if !p.goal.Reloads {
		return Change{Replace, reasons}
	}
	reasons, current = slices.Clone(reasons), p.rewritten(current)
	switch renew := p.reasonsToRenew(current); {
	case len(renew) > 0:
		return Change{Replace, append(reasons, renew...)}
	case !p.w.serves(current, p.Now):
		return Change{Replace, append(reasons, Reason{NoReload, "it is not ready"})}
	case !current.Reloadable:
		return Change{Replace, append(reasons, Reason{NoReload, "it was started without `reload`; the next change can be"})}
	}
	return Change{Reload, reasons}
}

// afterReloadBegan returns the change for an instance whose reload was cut off or has failed. It may have
// read any of its files, so only another reload or a replacement makes sure what it runs.
func (p transition) afterReloadBegan(current runtime.Instance) Change {
	began, reasons := p.w.Record.Reloading, Reasons{{Code: Interrupted}}
	arrived := p.goal.Equal(RefOf(current))
	if !arrived {
		reasons = slices.Clone(p.differences(current))
	} else if p.w.Record.RollingBack {
		reasons = Reasons{{Code: RollingBack}}
	}
	switch renew := p.reasonsToRenew(current); {
	case began.Refused != "":
		return Change{Replace, append(reasons, Reason{NoReload, began.Refused})}
	case !began.SameStart(current):
		return Change{Replace, append(reasons, Reason{NoReload, "it has stopped since its last reload began"})}
	case len(renew) > 0:
		return Change{Replace, append(reasons, renew...)}
	case p.goal.Rules.Reload == nil, !arrived && (!p.goal.Reloads || !current.Reloadable):
		return Change{Replace, reasons}
	case current.State == runtime.Paused && !p.w.Record.Target.Equal(p.goal.Ref):
		return Change{Replace, reasons}
	case current.State == runtime.Paused, p.fallback && arrived && !p.w.Record.RollingBack && p.w.Record.FailureOf(p.goal) != nil:
		return Change{} // until it runs again, or for as long as on_failure keeps it
	}
	return Change{Reload, reasons}
}

// withDependencies returns the change that shows inst the new instances of its dependencies with reload: true.
func (p transition) withDependencies(inst runtime.Instance) Change {
	names := p.replacedDependencies(reloads, false)
	if len(names) == 0 && !p.fallback {
		names = p.replacedDependencies(reloads, true) // so that a plan shows it
	}
	var reasons Reasons
	for _, name := range names {
		// A program that cannot read a watched file keeps its config, so it would lose the old instance and not find the new.
		if p.w.watchesFailedFiles() && p.fallback && p.byName[name].previous() != nil {
			return Change{}
		}
		reasons = append(reasons, Reason{ReloadsWith, name})
	}
	switch r := p.w.Record; {
	case len(reasons) == 0 || inst.State == runtime.Paused:
		return Change{}
	case p.steps[p.w.Name].State == StateStarting && len(r.Good) == 0 && r.Attempt.IsZero():
		return Change{} // its record was lost, and its probes come first
	case p.w.serves(inst, p.Now):
		return Change{Reload, reasons}
	case p.fallback && !p.following:
		return Change{}
	}
	return Change{Replace, append(reasons, Reason{NoReload, "it is not ready"})}
}
