// Package event tells the operator what happens to workloads and bridges, and keeps their history.
package event

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"refit/agent/internal/store"
	"refit/spec"
)

// Event tells the operator what is happening to a workload or, without a Name, to the site.
type Event struct {
	Phase Phase
	Name  string
	Kind  spec.Kind
	// Action and Reasons describe the change that the event belongs to, if any.
	Action  string
	Reasons []string
	// From and To are hashes.
	From, To string
	// Condition is what is amiss with the instance being changed, such as "crash-looping, 10 restarts".
	Condition string
	Text      string
	// Output is the workload's last output, with a failure.
	Output []string
	// Notice is set on the one event that says that something of this kind has happened.
	Notice Notice
	// Cause says what led to the Notice, where Text says more or less than that.
	Cause string
}

// Notice is a kind of event that operators can be notified of.
type Notice string

// The notices.
const (
	// NoticeFailed is the verdict on a revision.
	NoticeFailed Notice = "failed"
	// NoticeRolledBack says that the last good revision is ready again after that.
	NoticeRolledBack Notice = "rolled_back"
	// NoticeUnready says that a good revision no longer works, and NoticeRecovered that it does again.
	NoticeUnready   Notice = "unready"
	NoticeRecovered Notice = "recovered"
	// NoticeChanged says that a change is done and, where it starts something, proved.
	NoticeChanged Notice = "changed"
)

// Phase is a kind of event.
type Phase int

// The phases.
const (
	// Working is progress, which the workload's next event outdates.
	Working Phase = iota
	// Changing announces an action.
	Changing
	Succeeded
	Failed
	// Held says why nothing is being done.
	Held
)

// Log is where one site's events go.
type Log struct {
	Store *store.Store
	// Command is the refit command that runs, for the history.
	Command string
	Now     func() time.Time
	// Report may be nil. It is never called concurrently.
	Report func(Event)
	mu     sync.Mutex
	notify atomic.Pointer[func(Event)]
}

// Emit reports an event, and notifies of it.
func (l *Log) Emit(e Event) {
	l.mu.Lock()
	if l.Report != nil {
		l.Report(e)
	}
	l.mu.Unlock()
	l.Notify(e)
}

// NotifyWith has later events go to notify as well, which must be safe for concurrent use and must not block.
func (l *Log) NotifyWith(notify func(Event)) (stop func()) {
	l.notify.Store(&notify)
	return func() { l.notify.CompareAndSwap(&notify, nil) }
}

// Notify is Emit for an event that is reported in another way.
func (l *Log) Notify(e Event) {
	if notify := l.notify.Load(); notify != nil {
		(*notify)(e)
	}
}

// Emitf reports an event about the whole site.
func (l *Log) Emitf(phase Phase, format string, args ...any) {
	l.Emit(Event{Phase: phase, Text: fmt.Sprintf(format, args...)})
}

// Record adds the event's change to the history. The caller holds the lock of the workload or bridge.
func (l *Log) Record(e Event, commit, outcome string) {
	l.warn(e, l.Store.Log(store.Entry{
		Time: l.Now(), Name: e.Name, Action: e.Action, By: l.Command, Commit: commit,
		From: e.From, To: e.To, Reasons: e.Reasons, Outcome: outcome, Error: e.problem(), Output: e.Output,
	}))
}

// Conclude gives the change that started e.To its outcome in the history.
func (l *Log) Conclude(e Event, outcome string) {
	l.warn(e, l.Store.Conclude(e.Name, e.To, outcome, e.problem(), e.Output...))
}

func (e Event) problem() string {
	if e.Phase == Failed {
		return e.Text
	}
	return ""
}

// warn reports a history that cannot be written, which is no reason to leave a change half done.
func (l *Log) warn(e Event, err error) {
	if err != nil {
		l.Emit(Event{Phase: Held, Name: e.Name, Kind: e.Kind, Text: "the history was not written: " + err.Error()})
	}
}
