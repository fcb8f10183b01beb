// Package incident finds the crashes of a good revision, and the times when it stops and starts working. It
// keeps them in the history, which is also how the next refit knows what has been reported.
package incident

import (
	"cmp"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/runtime"
)

// Ledger is what is known of one workload's incidents.
type Ledger struct {
	// LastCrash is the latest crash, and Outage the incident since which it has not worked. Either may be nil.
	LastCrash, Outage *store.Entry
	// run is the latest one that was seen.
	run store.Run
	// pausedAt is when this agent first saw the present pause, or zero.
	pausedAt time.Time
}

// Read gets a workload's ledger from its history. One that cannot be read counts as empty, and `history` reports it.
func Read(s *store.Store, name string) *Ledger {
	l := &Ledger{}
	entries, _ := s.History(name)
	for _, entry := range entries {
		l.Add(entry)
	}
	return l
}

// Add takes the next entry of the history.
func (l *Ledger) Add(entry store.Entry) {
	if entry.Run != nil {
		l.run = *entry.Run
	}
	switch entry.Action {
	case store.Crash:
		if l.LastCrash = &entry; entry.Outcome == store.CrashLooping {
			l.Outage = cmp.Or(l.Outage, &entry)
		}
	case store.Unready:
		l.Outage = &entry
	case store.Recovered:
		l.Outage = nil
	case string(plan.Remove):
		if entry.Outcome == store.Done {
			*l = Ledger{}
		}
	}
}

// CrashOf returns the latest crash if it was that instance's, and otherwise nil.
func (l *Ledger) CrashOf(inst *runtime.Instance) *store.Entry {
	if l.LastCrash == nil || inst == nil || l.LastCrash.Run == nil || l.LastCrash.Run.Instance != inst.ID {
		return nil
	}
	return l.LastCrash
}

// Incident is a history entry that has yet to be completed with the instance's output.
type Incident struct {
	store.Entry
	Notice event.Notice
	// Crashes is how many it adds.
	Crashes int
}

// Notice compares a workload that has been observed with the ledger, and returns what is new, which it then
// counts as known. It also returns when time alone may bring more, or zero.
func (l *Ledger) Notice(w *view.Workload, now time.Time) (found []Incident, recheck time.Time) {
	inst := w.Current()
	if l.notePause(w, now); !Watched(w) {
		return nil, recheck
	}
	note := func(i Incident) {
		i.Name, i.To, i.Run = w.Name, inst.Hash, new(l.run)
		l.Add(i.Entry)
		found = append(found, i)
	}
	crashes := l.countCrashes(*inst)
	if l.countRow(*inst, crashes, w.Record.Proof, now); crashes > 0 {
		note(l.crash(*inst, crashes, now))
	}
	if l.run.InRow > 0 && inst.State == runtime.Running {
		recheck = inst.StartedAt.Add(plan.LoopUptime)
	}
	if !l.pausedAt.IsZero() && now.Before(l.pauseLimit(w)) {
		recheck = l.pauseLimit(w)
	}
	if l.run.InRow > 1 && l.pausedAt.IsZero() {
		return found, recheck // until it has stayed up, a start that passes or fails may be only a turn of a loop
	}
	switch since, reason := l.whyUnready(w, now); {
	case l.Outage == nil && reason != "":
		note(Incident{Notice: event.NoticeUnready, Entry: store.Entry{Time: since, Action: store.Unready, Outcome: store.Failed, Error: reason}})
	case l.Outage != nil && w.Step.State == plan.StateReady:
		down := "it did not work for " + max(0, now.Sub(l.Outage.Began())).Round(time.Second).String()
		note(Incident{Notice: event.NoticeRecovered, Entry: store.Entry{Time: now, Action: store.Recovered, Outcome: store.Ready, Reasons: []string{down}}})
	}
	return found, recheck
}

// Watched reports whether the workload is a service on its last good revision, or on one that failed in its monitor
// period and was not rolled back. A job's failure, and that of a revision on trial, are the verdict of a task.
func Watched(w *view.Workload) bool {
	inst := w.Current()
	if !w.Known() || inst == nil || inst.State == runtime.Unknown {
		return false
	}
	r, ref, rev := w.Record, plan.RefOf(*inst), w.RevisionOf(*inst)
	kept := r.Target.Equal(ref) && r.Proof.Instance == inst.ID && r.FailureOf(rev) != nil
	return (kept || r.LastGood().Equal(ref)) && rev != nil && rev.Rules.Job == ""
}
