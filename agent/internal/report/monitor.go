package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/incident"
	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/runtime"
	"refit/spec"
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

// AwaitFleet notes that there is no revision yet. That counts as started, as the first push may be days away.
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
func (m *Monitor) TurnEnded(ctx context.Context, v *view.Site, ledgers map[string]*incident.Ledger) {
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
	snapshot := sync.OnceValue(func() Snapshot { return m.snapshot(v, ledgers) })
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
	return v.Desired.Err == nil && v.Desired.Blocked == nil && v.Bridges.Err == nil
}

// Snapshot is what a running agent knows at one moment.
type Snapshot struct {
	// Status lacks the workloads' output, and what only a probe or an engine could add.
	Status Status
	// Activity is by the name of the workload. A bridge has none.
	Activity map[string]Activity
	// Engines says of each that the site uses whether its last listing succeeded.
	Engines map[spec.Kind]bool
	// LastSuccess is the end of the last pass with a valid directory and an answer from each of those, or zero.
	LastSuccess time.Time
}

// Activity counts what has happened to a workload since the agent started.
type Activity struct {
	// Restarts follow a crash, whoever made them. Starts are the agent's, of a new instance or a stopped one.
	Restarts, Starts, Failures, Rollbacks int
	Reloads                               int
	// Crashes are those of a good revision. Outages are the times that one stopped working.
	Crashes, FailedProbes, Outages int
	// Held is set while the operator, a window or the removal guard keeps a change from it.
	Held bool
}

// tally is an Activity, with the instance whose restarts were counted last.
type tally struct {
	Activity
	instance string
	// restarts is negative while the engine has not given that instance's count.
	restarts int
	at       time.Time
}

func (m *Monitor) tallyOf(name string) *tally {
	if m.tallies[name] == nil {
		m.tallies[name] = &tally{at: m.began}
	}
	return m.tallies[name]
}

// TaskEnded counts a task. The workload still has the instances that the task was decided on.
func (m *Monitor) TaskEnded(w *view.Workload, task plan.Task, err error) {
	switch t := m.tallyOf(w.Name); {
	case errors.Is(err, context.Canceled):
	case err != nil:
		t.Failures++
	case task.Op == plan.StartRun:
		t.Starts++
	case task.Op == plan.Switch:
		if task.Action == plan.Reload {
			t.Reloads++
		} else {
			t.Starts++
		}
		if task.Action == plan.Start && task.Instance != nil && task.Instance.State == runtime.Exited {
			t.Restarts++
		}
		displaced := slices.ContainsFunc(w.Instances, func(inst runtime.Instance) bool { return !task.Goal.Equal(plan.RefOf(inst)) })
		if task.Fallback && displaced && w.Record.FailureOf(w.Desired) != nil {
			t.Rollbacks++
		}
	}
}

// ProbeFailed counts a probe of a workload that had been ready.
func (m *Monitor) ProbeFailed(name string) { m.tallyOf(name).FailedProbes++ }

// Noticed counts a workload's new incidents.
func (m *Monitor) Noticed(name string, found []incident.Incident) {
	t := m.tallyOf(name)
	for _, i := range found {
		if t.Crashes += i.Crashes; i.Notice == event.NoticeUnready {
			t.Outages++
		}
	}
}

// countRestarts turns the engine's count, which begins anew at each start and may be left out, into one that only rises.
func (t *tally) countRestarts(inst runtime.Instance, now time.Time) {
	if inst.ID != t.instance {
		inherited := t.instance == "" && !inst.StartedAt.IsZero() && inst.StartedAt.Before(t.at)
		t.instance, t.restarts = inst.ID, 0
		if inherited || inst.StartedAt.IsZero() && inst.State == runtime.Running {
			t.restarts = -1
		}
	}
	switch {
	case inst.StartedAt.IsZero():
		t.at = now
		return
	case t.restarts < 0 && inst.StartedAt.Before(t.at): // they are all from before
	case t.restarts < 0:
		t.Restarts += min(inst.Restarts, 1)
	case inst.Restarts < t.restarts:
		t.Restarts += inst.Restarts
	default:
		t.Restarts += inst.Restarts - t.restarts
	}
	t.restarts, t.at = inst.Restarts, now
}

func (m *Monitor) snapshot(v *view.Site, ledgers map[string]*incident.Ledger) Snapshot {
	status, workloads := overview(v, os.Getpid())
	snapshot := Snapshot{Activity: map[string]Activity{}, Engines: map[spec.Kind]bool{}, LastSuccess: m.lastSuccess}
	for _, w := range workloads {
		line := workloadStatus(v, w, w.Step.State, "", nil)
		line.addIncidents(w, ledgers[w.Name])
		if line.Output = nil; line.LastCrash != nil { // a program may print a secret in a form that refit cannot mask
			line.LastCrash.Output = nil
		}
		status.Workloads = append(status.Workloads, line)
		t := m.tallyOf(w.Name)
		if current := w.Current(); current != nil {
			t.countRestarts(*current, v.Now())
		}
		t.Held = w.Step.Hold.Held() && !w.Step.Hold.Fault()
		snapshot.Activity[w.Name] = t.Activity
	}
	maps.DeleteFunc(m.tallies, func(name string, _ *tally) bool { return v.Workload(name) == nil })
	for kind := range v.Drivers {
		if v.Observed.Uses(kind) {
			snapshot.Engines[kind] = v.Observed.Reachable(kind)
		}
	}
	status.Errors = append(status.Errors, spec.Problems(v.Desired.Blocked)...)
	snapshot.Status = status
	return snapshot
}
