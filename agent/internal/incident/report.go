package incident

import (
	"context"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/renderers"
	"refit/runtime"
)

const (
	// engineTimeout bounds the wait for an instance's details or output, which must not hold up its repair.
	engineTimeout = 2 * time.Second
	// lateAfter is the age at which a line of the log says when a crash was.
	lateAfter = 5 * time.Second
)

// SubjectOf returns a workload's current instance, which it must have, for use beside the loop.
func SubjectOf(v *view.Site, w *view.Workload) probe.Subject {
	inst, desired, kept := w.Current(), w.Spec.Content, w.KeptContent
	subject := probe.Subject{
		Driver: v.Drivers[inst.Kind], Instance: *inst,
		Redact: func(text string) string { return renderers.Redactor(desired, kept)(text) },
	}
	if rev := w.RevisionOf(*inst); rev != nil {
		subject.Rules = rev.Rules
	}
	return subject
}

// Detailed returns the instance with what a listing of the whole site has left out, if the engine tells.
func Detailed(ctx context.Context, s probe.Subject) runtime.Instance {
	if s.Instance.State != runtime.Running || !s.Instance.StartedAt.IsZero() {
		return s.Instance
	}
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	instances, _ := s.Driver.List(ctx, s.Instance.Name)
	for _, inst := range instances {
		if inst.ID == s.Instance.ID {
			return inst
		}
	}
	return s.Instance
}

// Complete adds the instance's last lines.
func (i *Incident) Complete(ctx context.Context, s probe.Subject) {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	switch i.Action {
	case store.Crash:
		i.Output = probe.CrashOutput(ctx, s)
	case store.Unready:
		i.Output = probe.LastOutput(ctx, s)
	}
	i.Error = s.Redact(i.Error)
}

// Event returns the incident's line of the log, if it has one.
func (i Incident) Event(s probe.Subject, now time.Time) (e event.Event, has bool) {
	e = event.Event{Phase: event.Failed, Name: i.Name, Kind: s.Instance.Kind, To: i.To, Output: i.Output, Notice: i.Notice}
	switch i.Action {
	case store.Crash:
		e.Text = i.crashText(now)
	case store.Unready:
		e.Text, e.Cause = "unready: "+i.Error, i.Error
	default:
		e.Phase, e.Text, e.Cause = event.Succeeded, "ready again; "+i.Reasons[0], i.Reasons[0]
	}
	return e, e.Text != ""
}

// Unrecorded returns the crashes of a workload that its ledger lacks as one entry, or nil. It is for when no agent runs.
func (l Ledger) Unrecorded(ctx context.Context, s probe.Subject, now time.Time) *store.Entry {
	crashes := l.countCrashes(s.Instance)
	if crashes == 0 {
		return nil
	}
	// Whether they are a loop is left to an agent, which can report it.
	l.run.InRow = 0
	i := l.crash(s.Instance, crashes, now)
	i.Name, i.To, i.Run = s.Instance.Name, s.Instance.Hash, &l.run
	i.Complete(ctx, s)
	return &i.Entry
}
