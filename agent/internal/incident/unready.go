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
func whyUnready(w *view.Workload, now time.Time) (since time.Time, reason string) {
	switch state, record := w.Step.State, w.Record; {
	case state == plan.StateFailed: // it has crashed, and may have been refused another start
		return now, record.LastError
	case state != plan.StateUnready:
		return now, ""
	case FailsProbes(w):
		return record.Unready.Since, record.Unready.Reason
	case record.NotReady == w.Current().ID && record.LastError != "":
		return now, record.LastError
	}
	return now, HealthReason(w)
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
	return inst != nil && inst.State == runtime.Running && unready.Instance == inst.ID && (inst.StartedAt.IsZero() || inst.StartedAt.Equal(unready.StartedAt))
}

// Probed reports whether the present start has been ready, has probes that go on, and has no other program at work on it.
func Probed(w *view.Workload) bool {
	if state := w.Step.State; state != plan.StateReady && (state != plan.StateUnready || !FailsProbes(w)) || plan.Operation(w.Instances) != "" {
		return false
	}
	rev := w.RevisionOf(*w.Current())
	return rev != nil && rev.Criteria == w.Record.Proof.Criteria && probe.Repeats(rev.Rules.Ready)
}
