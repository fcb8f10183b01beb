package plan

import (
	"time"

	"refit/internal/wait"
)

// backoff spaces the retries of errors, and the repeats of a change that keeps being undone.
var backoff = wait.Backoff{First: time.Second, Max: time.Minute}

// Memo is what one run of refit remembers of a workload, until its next edit.
type Memo struct {
	// Since is the time of that edit.
	Since time.Time
	// Vanished is set when the workload left the directory during this run.
	Vanished bool
	// Resumed is set when a fleet has asked for a failed revision to be tried again.
	Resumed bool
	done    map[taskKey]doneTask
	errors  map[taskKey]retryableError
}

type doneTask struct {
	Streak
	follows map[string]string
}

// retryableError is a task's latest error. The agent tries again after a while; other commands give up.
type retryableError struct {
	text    string
	output  []string
	count   int
	retryAt time.Time
	// follows is the task's. The error may have been the fault of those instances.
	follows map[string]string
}

// Streak counts repeats of a change that followed each other closely.
type Streak struct {
	length int
	// Next is the earliest time for another.
	Next time.Time
}

// Extend counts one more. The first few need no delay.
func (s Streak) Extend(now time.Time) Streak {
	const free = 3
	if now.Sub(s.Next) > backoff.Max {
		s.length = 0
	}
	if s.length, s.Next = s.length+1, now; s.length > free {
		s.Next = now.Add(backoff.Delay(s.length - free - 1))
	}
	return s
}

type taskKey struct {
	op      Op
	goal    string
	desired bool
	reload  bool
}

func (t Task) key() taskKey {
	switch {
	case t.Goal == nil:
		return taskKey{op: t.Op}
	case t.Op == Fetch: // which changes the facts
		return taskKey{op: t.Op, goal: t.Goal.Hash}
	}
	return taskKey{op: t.Op, goal: t.Goal.withoutAddresses().ID(), desired: t.Op == Switch && !t.Fallback, reload: t.Op == Switch && t.Action == Reload}
}

// errorKey is the same for a start and its wait, so that a start that crashed puts off the next one.
func (t Task) errorKey() taskKey {
	key := t.key()
	if key.op == Await {
		key.op = Switch
	}
	key.desired = false
	return key
}

// Succeeded notes that a task ran to its end.
func (m *Memo) Succeeded(t Task, now time.Time) {
	if m.done == nil {
		m.done = map[taskKey]doneTask{}
	}
	m.done[t.key()] = doneTask{m.done[t.key()].Extend(now), t.Follows}
	if t.Op != Switch || t.Action == Reload { // a start has yet to prove itself
		delete(m.errors, t.errorKey())
	}
}

// Failed notes a task's error, and doubles the delay before the next try.
func (m *Memo) Failed(t Task, text string, output []string, now time.Time) {
	if m.errors == nil {
		m.errors = map[taskKey]retryableError{}
	}
	count := m.errors[t.errorKey()].count
	m.errors[t.errorKey()] = retryableError{text, output, count + 1, now.Add(backoff.Delay(count)), t.Follows}
}

// errorOf finds a task's latest error. It is asked of every workload at every turn, so it makes no key unless it has to.
func (m *Memo) errorOf(t Task) (last retryableError, found bool) {
	if len(m.errors) > 0 {
		last, found = m.errors[t.errorKey()]
	}
	return last, found
}

// ForgetErrors ends every back-off.
func (m *Memo) ForgetErrors() { m.errors = nil }

// did reports whether this run has done the task before.
func (m *Memo) did(t Task) bool { return m.done[t.key()].length > 0 }

// nextStart is the earliest time for another start or reload such as t, as what is desired or in its place.
func (m *Memo) nextStart(t Task) time.Time {
	t.Fallback = false
	desired := m.done[t.key()]
	t.Fallback = true
	fallback := m.done[t.key()]
	if fallback.Next.After(desired.Next) {
		return fallback.Next
	}
	return desired.Next
}
