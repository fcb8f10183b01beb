package plan

import (
	"fmt"
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

// monitorCrashes is how many crashes fail a revision in its monitor period. A single one may be chance.
const monitorCrashes = 2

// Monitor is the time in which a revision that has become ready can still fail.
type Monitor struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Restarts is the engine's count from which crashes are counted, and Crashes has those before refit last started it.
	Restarts int `json:"restarts,omitempty"`
	Crashes  int `json:"crashes,omitempty"`
}

// Open reports whether now lies in that time.
func (m Monitor) Open(now time.Time) bool { return !now.Before(m.Since) && now.Before(m.Until) }

// crashes counts those of the monitored revision, which inst runs.
func (m Monitor) crashes(inst runtime.Instance) int {
	crashes := m.Crashes + max(0, inst.Restarts-m.Restarts)
	if inst.State == runtime.Exited {
		crashes++
	}
	return crashes
}

// monitored returns the current instance if its revision is in its monitor period, and else nil.
func (w *Workload) monitored(now time.Time) *runtime.Instance {
	r, inst := w.Record, w.Current()
	if inst != nil && w.unready(*inst) {
		now = r.Unready.Since // when its probes began to fail
	} else if inst != nil && inst.Health == runtime.Unhealthy && !inst.SilentSince.IsZero() {
		now = inst.SilentSince
	}
	if inst == nil || w.Kept == nil || !r.Monitor.Open(now) || !r.LastGood().Equal(r.Target) || !r.Target.Equal(RefOf(*inst)) {
		return nil
	}
	return inst
}

// CrashedInMonitor reports whether the revision that runs is in its monitor period, and has crashed since it became ready.
func (w *Workload) CrashedInMonitor(now time.Time) bool {
	inst := w.monitored(now)
	return inst != nil && (w.Record.Monitor.crashes(*inst) > 0 || inst.State == runtime.Restarting)
}

// monitor returns the task that fails a revision in its monitor period, or none.
func (p *planner) monitor(w *Workload) Task {
	if t := p.givenVerdict(w); t.Op != Idle {
		return t
	}
	inst := w.monitored(p.Now)
	if inst == nil || w.Record.Stopped || p.paused(w) || inst.State == runtime.Paused && !Suspended(*inst) || inst.Operation != "" || p.dependencyDisturbed(w, *inst) {
		return Task{}
	}
	t := Task{Op: Fail, Goal: w.Kept, Fallback: true, Instance: inst}
	if old := w.previous(); old != nil && w.draining(*old) {
		t.Beside = old
	}
	switch crashes := w.Record.Monitor.crashes(*inst); {
	case crashes >= monitorCrashes, crashes > 0 && t.Beside != nil: // the old instance is not given up for one that has crashed
		if t.Verdict = "it crashed"; crashes > 1 {
			t.Verdict += fmt.Sprintf(" %d times", crashes)
		}
		if inst.ExitCode != 0 || inst.Ending != "" {
			t.Verdict += " (" + inst.HowItEnded() + ")"
		}
	case inst.State != runtime.Running && !Suspended(*inst), p.mayBeRebooting(w, *inst):
		return Task{}
	case w.unready(*inst):
		t.Verdict = w.Record.Unready.Reason
	case inst.Health == runtime.Unhealthy:
		t.Verdict = "its health check began to fail"
	case crashes > 0 && w.Record.NotReady == inst.ID && w.Record.Proof.Criteria == w.Kept.Criteria:
		t.Verdict = "it crashed, and did not become ready again"
	default:
		return Task{}
	}
	if p.retry(w, t).Held() {
		return Task{}
	}
	t.Verdict = fmt.Sprintf("%s after it became ready, %s", p.Now.Sub(w.Record.Monitor.Since).Round(time.Second), t.Verdict)
	return t
}

// givenVerdict returns the task that fails a revision for the Verdict of the policy, or none.
func (p *planner) givenVerdict(w *Workload) Task {
	if p.Policy.Verdict == "" || !p.Policy.named(w.Name) {
		return Task{}
	}
	r, inst := w.Record, w.Current()
	if inst == nil || w.Kept == nil || w.Desired == nil || !w.Desired.Equal(r.Target) || !r.LastGood().Equal(r.Target) {
		return Task{}
	}
	t := Task{Op: Fail, Goal: w.Kept, Fallback: true, Instance: inst, Verdict: p.Policy.Verdict}
	if p.retry(w, t).Held() {
		return Task{}
	}
	return t
}

// dependencyDisturbed reports whether a dependency has been down in the monitor period, and so may be at fault.
// It is not for the crash of a run that began well after it was ready again.
func (p *planner) dependencyDisturbed(w *Workload, inst runtime.Instance) bool {
	return slices.ContainsFunc(w.Kept.Rules.DependsOn, func(link spec.Dependency) bool {
		dep := p.byName[link.Name]
		if dep == nil || dep.isJob() || dep.Current() == nil {
			return false
		}
		crashedSince := inst.State != runtime.Running && inst.StartedAt.After(dep.Record.Proof.Time.Add(probedSettling))
		return !p.steps[dep.Name].State.Good() || dep.Current().StartedAt.After(w.Record.Monitor.Since) && !crashedSince
	})
}
