package incident

import (
	"strings"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/view"
	"refit/runtime"
)

// whyUnready says since when and why the current instance does not work, or returns no reason.
func (l *Ledger) whyUnready(w *view.Workload, now time.Time) (since time.Time, reason string) {
	switch state, record := w.Step.State, w.Record; {
	case FailsProbes(w) && (state == plan.StateUnready || state == plan.StatePaused):
		return record.Unready.Since, record.Unready.Reason
	case !l.pausedAt.IsZero() && !now.Before(l.pauseLimit(w)):
		return l.pausedAt, "it stays " + w.Condition(now)
	case state == plan.StateFailed: // it has crashed, and may have been refused another start
		return now, record.LastError
	case state == plan.StateStopped && record.NotReady == w.Current().ID && !record.Stopped: // it exits with 0 whenever it is started
		return now, record.LastError
	case state != plan.StateUnready:
		return now, ""
	case record.NotReady == w.Current().ID && record.LastError != "":
		return now, record.LastError
	}
	return now, HealthReason(w)
}

// notePause times a pause that neither an operation of the engine nor `refit pause` accounts for.
func (l *Ledger) notePause(w *view.Workload, now time.Time) {
	if w.Step.State != plan.StatePaused || plan.Operation(w.Instances) != "" || w.Step.Hold.Cause == plan.Operator && w.Record.RolledBackFrom == "" {
		l.pausedAt = time.Time{}
	} else if l.pausedAt.IsZero() {
		l.pausedAt = now
	}
}

// pauseLimit is when that pause becomes an outage. A brief one, as for a backup, is none.
func (l *Ledger) pauseLimit(w *view.Workload) time.Time {
	return l.pausedAt.Add(probe.Patience(w.RevisionOf(*w.Current()).Rules.Ready))
}

// HealthReason gives the last answer of a health check of the engine's that fails, or "".
func HealthReason(w *view.Workload) string {
	inst := w.Current()
	if inst == nil || inst.Health != runtime.Unhealthy {
		return ""
	}
	reason := "its health check fails"
	if lines := probe.LastLines(w.Redact(inst.HealthOutput)); len(lines) > 0 {
		reason += "; last answer: " + strings.TrimSpace(lines[len(lines)-1])
	}
	return reason
}

// FailsProbes reports whether Record.Unready is about the present start.
func FailsProbes(w *view.Workload) bool {
	inst, unready := w.Current(), w.Record.Unready
	return inst != nil && (inst.State == runtime.Running || plan.Suspended(*inst)) && unready.Instance == inst.ID && (inst.StartedAt.IsZero() || inst.StartedAt.Equal(unready.StartedAt))
}

// Probed reports whether the present start has been ready, has probes that go on, and has no other program at work on it.
func Probed(w *view.Workload) bool {
	state, inst, proof := w.Step.State, w.Current(), w.Record.Proof
	suspended := state == plan.StatePaused && plan.Suspended(*inst) && proof.Instance == inst.ID && proof.StartedAt.Equal(inst.StartedAt)
	if state != plan.StateReady && !suspended && (state != plan.StateUnready || !FailsProbes(w)) || plan.Operation(w.Instances) != "" {
		return false
	}
	rev := w.RevisionOf(*inst)
	return rev != nil && rev.Criteria == proof.Criteria && probe.Repeats(rev.Rules.Ready)
}
