package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/view"
)

// observeTimeout is how long a Snapshot waits for the workloads that are being observed.
const observeTimeout = time.Second

// ErrAwaitingFleet is the answer of an agent that is sound, but has yet to get its first revision.
var ErrAwaitingFleet = errors.New("waiting for the fleet")

var (
	errStarting = errors.New("the agent is starting")
	errStopping = errors.New("the agent is stopping")
	errStuck    = errors.New("the agent's loop does not answer")
)

// Monitor answers questions about a running agent from its view, at the end of a turn.
type Monitor struct {
	onPass func(site string, took time.Duration)
	began  time.Time
	// Started is closed once the agent has set the bridges and asked each engine, or waits for a fleet.
	Started chan struct{}
	start   sync.Once
	asked   chan struct{}

	mu        sync.Mutex
	questions []*question
	// stopped is nil until the loop can answer, and noRevision is why there is none yet.
	stopped    <-chan struct{}
	noRevision error

	// The rest belongs to the loop.
	passBegan, lastSuccess time.Time
	tallies                map[string]*tally
}

type question struct {
	// snapshot is unset if any turn will do. One is put off while workloads are being observed, until due.
	snapshot bool
	due      time.Time
	answer   chan Snapshot
}

// NewMonitor returns one that calls onPass whenever the loop has finished reading the directory and asking the engines.
func NewMonitor(onPass func(site string, took time.Duration)) *Monitor {
	return &Monitor{onPass: onPass, began: time.Now(), Started: make(chan struct{}), asked: make(chan struct{}, 1), tallies: map[string]*tally{}}
}

// AwaitFleet counts as started, as the first push may be days away.
func (m *Monitor) AwaitFleet(why error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noRevision = why
	m.start.Do(func() { close(m.Started) })
}

// Asked receives when a question needs a turn. A nil Monitor is never asked.
func (m *Monitor) Asked() <-chan struct{} {
	if m == nil {
		return nil
	}
	return m.asked
}

// Ask waits for a turn of the loop. Without snapshot, it only finds out that the loop is alive.
func (m *Monitor) Ask(ctx context.Context, snapshot bool) (Snapshot, error) {
	q := &question{snapshot, time.Now().Add(observeTimeout), make(chan Snapshot, 1)}
	m.mu.Lock()
	stopped, noRevision := m.stopped, m.noRevision
	if stopped != nil {
		m.questions = append(m.questions, q)
	}
	m.mu.Unlock()
	if stopped == nil && noRevision != nil && !snapshot {
		return Snapshot{}, fmt.Errorf("%w: %w", ErrAwaitingFleet, noRevision)
	} else if stopped == nil {
		return Snapshot{}, errStarting
	}
	for due := time.After(observeTimeout); ; {
		select {
		case m.asked <- struct{}{}:
		default:
		}
		select {
		case <-due:
		case answer := <-q.answer:
			return answer, nil
		case <-stopped:
			return Snapshot{}, errStopping
		case <-ctx.Done():
			return Snapshot{}, errStuck
		}
	}
}

// TurnEnded times the passes, and answers the questions. The loop calls it with its own context.
func (m *Monitor) TurnEnded(ctx context.Context, v *view.Site) {
	switch now := v.Now(); {
	case v.Busy() && m.passBegan.IsZero():
		m.passBegan = now
	case !v.Busy() && !m.passBegan.IsZero():
		m.onPass(v.Name, now.Sub(m.passBegan))
		if m.passBegan = (time.Time{}); informed(v) {
			m.lastSuccess = now
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped == nil && v.Observed.AllAnswered() && !v.Bridges.Busy() {
		m.stopped = ctx.Done()
		m.start.Do(func() { close(m.Started) })
	}
	snapshot := sync.OnceValue(func() Snapshot { return m.snapshot(v) })
	m.questions = slices.DeleteFunc(m.questions, func(q *question) bool {
		switch {
		case !q.snapshot:
			close(q.answer)
		case time.Now().Before(q.due) && slices.ContainsFunc(v.Workloads(), func(w *view.Workload) bool { return w.Observing && w.Running == nil }):
			return false
		default:
			q.answer <- snapshot()
		}
		return true
	})
}

// informed reports whether the view knows both what is desired and what exists.
func informed(v *view.Site) bool {
	for kind := range v.Drivers {
		if v.Observed.Uses(kind) && !v.Observed.Reachable(kind) {
			return false
		}
	}
	return v.Desired.Err == nil && v.Desired.Blocked == nil && v.Bridges.Err() == nil
}
