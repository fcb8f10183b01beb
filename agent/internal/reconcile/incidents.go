package reconcile

import (
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/incident"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/spec"
)

// noteIncidents looks at a workload that has no task under way. It returns the slow work of reporting what is new, or nil,
// and when to look again. That work comes before the next task, which may remove the output.
func (l *loop) noteIncidents(w *view.Workload) (report func(), recheck time.Time) {
	v := l.View
	if !v.Policy.Agent {
		return l.saveCrashes(w), recheck
	}
	if l.ledgers[w.Name] == nil {
		l.ledgers[w.Name] = incident.Read(v.Store, w.Name)
	}
	found, recheck := l.ledgers[w.Name].Notice(w, v.Now())
	if len(found) == 0 {
		return nil, recheck
	}
	if l.Monitor != nil {
		l.Monitor.Noticed(w.Name, found)
	}
	subject, after, done := incident.SubjectOf(v, w), l.reported[w.Name], make(chan struct{})
	l.reported[w.Name] = done
	return func() {
		defer close(done)
		if after != nil {
			<-after // so that they stay in order
		}
		for _, i := range found {
			if i.Complete(l.ctx, subject); l.ctx.Err() != nil {
				return // the next agent finds it again
			}
			if e, has := i.Event(subject, v.Now()); has {
				l.Log.Emit(e)
			}
			l.record(i.Entry, subject.Instance.Kind)
		}
	}, recheck
}

// saveCrashes keeps those that no agent saw, if a command is about to make the engine forget them.
func (l *loop) saveCrashes(w *view.Workload) func() {
	if op := w.Step.Task.Op; op != plan.Switch && op != plan.Delete || !incident.Watched(w) {
		return nil
	}
	v, subject := l.View, incident.SubjectOf(l.View, w)
	return func() {
		if _, running := l.Executor.Locks.RunningAgent(); running {
			return
		}
		subject.Instance = incident.Detailed(l.ctx, subject)
		if crash := incident.Read(v.Store, subject.Instance.Name).Unrecorded(l.ctx, subject, v.Now()); crash != nil {
			l.record(*crash, subject.Instance.Kind)
		}
	}
}

// record adds an incident to the history under the workload's lock.
func (l *loop) record(entry store.Entry, kind spec.Kind) {
	entry.By = l.Log.Command
	err := l.Executor.Amend(l.ctx, entry.Name, func(*plan.Record) error { return l.Executor.Store.Log(entry) })
	if err != nil && l.ctx.Err() == nil {
		l.Log.Emit(event.Event{Phase: event.Held, Name: entry.Name, Kind: kind, Text: "the history was not written: " + err.Error()})
	}
}
