// Package reconcile is the loop that brings a host in line with a directory. Events say what may have
// changed; each turn then asks for what is not known, has the planner decide, and starts the tasks.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/event"
	"refit/agent/internal/execute"
	"refit/agent/internal/incident"
	"refit/agent/internal/network"
	"refit/agent/internal/observed"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/report"
	"refit/agent/internal/view"
	"refit/internal/wait"
	"refit/spec"
)

// Config is all that a loop works with. Its clock is the view's.
type Config struct {
	View     *view.Site
	Executor *execute.Executor
	Log      *event.Log
	// Source is watched for edits, unless it is nil.
	Source desired.Source

	// The rest is for the agent only.
	Rescan time.Duration
	// PullInterval is how often to look for newer images, or 0 for never.
	PullInterval time.Duration
	// WatchRecords is the store's Watch.
	WatchRecords func(ctx context.Context, directory string, changed func(name string)) error
	// Fleet and Monitor may be nil.
	Fleet   Fleet
	Monitor *report.Monitor
}

// Fleet is the host's side of a fleet. The loop calls Update and Report from its own goroutine.
type Fleet interface {
	// Run keeps in touch until the context ends, and calls changed when Update has news. An error ends the agent.
	Run(ctx context.Context, changed func()) error
	// Update puts the latest assignment into the view.
	Update(v *view.Site)
	// Report tells the fleet what the view says. It returns slow work, for the loop to run beside it.
	Report(v *view.Site) []func(context.Context)
}

// message is an event for the loop: a signal, or one of the types below.
type message interface{ isMessage() }

// signal says that something may have changed.
type signal int

const (
	directoryChanged signal = iota
	linksChanged
	fleetChanged
	rescanDue
)

type (
	// In these, an empty name stands for any workload of the engine, or for the site's pause.
	engineChanged struct {
		kind spec.Kind
		name string
	}
	recordChanged struct{ name string }

	// These say that work beside the loop has ended.
	retryDue  struct{ kind spec.Kind }
	loaded    struct{ snapshot desired.Snapshot }
	answered  struct{ query *observed.Query }
	passed    struct{ pass *network.Pass }
	taskEnded struct {
		workload  *view.Workload
		record    plan.Record
		err       error
		cancelled bool
	}
	probesEnded struct{ name string }

	probeFailed struct {
		name   string
		answer error
	}
)

func (signal) isMessage()        {}
func (engineChanged) isMessage() {}
func (recordChanged) isMessage() {}
func (retryDue) isMessage()      {}
func (loaded) isMessage()        {}
func (answered) isMessage()      {}
func (passed) isMessage()        {}
func (taskEnded) isMessage()     {}
func (probesEnded) isMessage()   {}
func (probeFailed) isMessage()   {}

// loop belongs to one goroutine. Whatever can block runs beside it, and sends a message when it ends.
type loop struct {
	Config
	ctx     context.Context
	stop    context.CancelCauseFunc
	inbox   chan message
	helpers sync.WaitGroup

	// tasks counts those under way.
	tasks     int
	announcer *report.Announcer
	// watching has what is being watched, and retrying the engines that are to be asked again.
	watching map[spec.Kind]bool
	retrying map[spec.Kind]bool
	// These are by workload, for the agent. reported is closed once the incidents that were last found have been.
	probers  map[string]*prober
	ledgers  map[string]*incident.Ledger
	reported map[string]chan struct{}
	// failingPulls says of each image of the last round of pulls whether that failed.
	failingPulls map[image]bool
}

// Run turns until nothing is left to do, which for the agent is never. A switch that has begun ends before it returns.
func Run(ctx context.Context, config Config) error {
	l := &loop{
		Config: config, inbox: make(chan message, 128),
		announcer: report.NewAnnouncer(config.Log), watching: map[spec.Kind]bool{}, retrying: map[spec.Kind]bool{},
		probers: map[string]*prober{}, ledgers: map[string]*incident.Ledger{}, reported: map[string]chan struct{}{},
	}
	l.ctx, l.stop = context.WithCancelCause(ctx)
	defer l.helpers.Wait()
	defer l.stop(nil)
	if l.View.Policy.Agent {
		l.announcer.Directory(l.View, l.View.Desired.Snapshot)
		l.startAgent()
	}
	for {
		recheck := l.turn()
		if !l.View.Policy.Agent && l.tasks == 0 && !l.View.Busy() {
			return nil
		}
		if !l.wait(recheck) {
			return cmp.Or(ctx.Err(), context.Cause(l.ctx))
		}
	}
}

// turn does all that can be done now, and returns when time alone calls for another, or zero.
func (l *loop) turn() time.Time {
	v := l.View
	if l.Fleet != nil {
		l.Fleet.Update(v)
	}
	v.Refresh()
	l.observe()
	recheck := v.Decide()

	l.storeDigestKey()
	for _, w := range v.Workloads() {
		if recheck = plan.Earliest(recheck, l.dispatch(w)); v.Policy.Agent {
			l.probe(w)
		}
	}
	if v.Policy.Agent {
		l.forgetRemoved()
		v.Desired.ShareWaits(l.Executor.Locks.Dir)
	}
	// A command with nothing to do is over before it needs events.
	if v.Policy.Agent || l.tasks > 0 {
		l.watch()
	}

	if l.Monitor != nil {
		l.Monitor.TurnEnded(l.ctx, v, l.ledgers)
	}
	if l.Fleet != nil {
		for _, work := range l.Fleet.Report(v) {
			l.spawn(func() message { work(l.ctx); return fleetChanged })
		}
	}
	return plan.Earliest(recheck, v.Bridges.RetryAt())
}

// observe starts the load, the queries and the pass over the bridges that are due.
func (l *loop) observe() {
	v := l.View
	if v.Desired.BeginLoad() {
		l.spawn(func() message { return loaded{v.Load()} })
	}
	for _, q := range v.Queries() {
		l.spawn(func() message { q.Run(l.ctx); return answered{q} })
	}
	if pass := v.BridgePass(); pass != nil {
		l.spawn(func() message {
			pass.Apply(l.ctx, func() ([]spec.Bridge, bool) {
				now := v.Load()
				// The source's watch now takes this load for the loop's.
				l.send(directoryChanged)
				return now.Site.Bridges, now.Err == nil
			})
			return passed{pass}
		})
	}
}

// dispatch starts the task that the planner has for a workload, or cancels one that has become pointless.
// It returns when the workload's incidents call for another turn, or zero.
func (l *loop) dispatch(w *view.Workload) (recheck time.Time) {
	switch {
	case w.Running != nil && w.Obsolete():
		w.Running.Cancel() // which does not end a switch that has begun to stop something
	case w.Running == nil && !w.Observing:
		var report func()
		if report, recheck = l.noteIncidents(w); l.View.Policy.Agent {
			l.announcer.Workload(l.View, w)
		}
		if w.Step.Task.Op != plan.Idle {
			l.start(w, w.Step.Task, report)
		} else if report != nil {
			l.helpers.Go(report)
		}
	}
	return recheck
}

// start runs a task beside the loop, after first unless that is nil.
func (l *loop) start(w *view.Workload, task plan.Task, first func()) {
	ctx, cancel := context.WithCancel(l.ctx)
	w.Running, l.tasks = &view.Task{Task: task, Cancel: cancel, Changed: make(chan struct{}, 1)}, l.tasks+1
	request := execute.Request{
		Task: task, Workload: w.Workload, Content: w.Spec.Content, Kept: w.KeptContent,
		Commit: l.View.Desired.Site.Commit, Changed: w.Running.Changed,
	}
	if task.Fallback {
		request.Content = w.KeptContent
	}
	if len(w.Record.Good) == 0 {
		request.PendingJobs = l.View.PendingJobs()
	}
	if task.Op == plan.Switch && !task.Fallback {
		request.Job = l.View.JobToReview(w)
	}
	if (task.Op == plan.Switch || task.Op == plan.Prepare) && len(w.Spec.Pools) > 0 {
		request.Pools, request.Reserved = w.Spec.Pools, l.View.ReservedFrom(w)
	}
	l.spawn(func() message {
		defer cancel()
		if first != nil {
			first()
		}
		record, err := l.Executor.Run(ctx, request)
		return taskEnded{w, record, err, ctx.Err() != nil}
	})
}

// wait handles messages until another turn is due, and then all that are waiting. It reports false if the loop is over.
func (l *loop) wait(recheck time.Time) bool {
	var due <-chan time.Time
	if !recheck.IsZero() {
		due = time.After(recheck.Sub(l.View.Now()))
	}
	for needsTurn := false; !needsTurn; {
		select {
		case <-l.ctx.Done():
			return false
		case <-due:
			needsTurn = true
		case <-l.Monitor.Asked():
			needsTurn = true
		case m := <-l.inbox:
			needsTurn = l.handle(m)
		}
	}
	for range len(l.inbox) {
		l.handle(<-l.inbox)
	}
	return l.ctx.Err() == nil
}

// handle updates the view. A turn goes over every workload, so it reports whether one is needed.
func (l *loop) handle(m message) (needsTurn bool) {
	v := l.View
	switch m := m.(type) {
	case signal:
		switch m {
		case directoryChanged:
			v.Desired.Invalidate()
		case linksChanged:
			v.Bridges.Invalidate()
		case rescanDue:
			v.InvalidateAll()
		case fleetChanged: // the turn asks the fleet
		}
	case engineChanged:
		return l.engineChanged(m)
	case recordChanged:
		return v.CheckRecord(m.name)
	case retryDue:
		delete(l.retrying, m.kind)
		v.Observed.InvalidateEngine(m.kind)
	case loaded:
		l.announcer.Directory(v, m.snapshot)
		if m.snapshot.Err == nil && !reflect.DeepEqual(m.snapshot.Site.Hardware, v.Desired.Site.Hardware) {
			v.Observed.InvalidateEngine(spec.KindMachine) // a BMC may answer now
		}
		if v.Desired.EndLoad(m.snapshot); v.Bridges.Outdated() && !m.snapshot.Busy {
			v.Bridges.Invalidate()
		}
	case answered:
		v.Accept(m.query)
		if kind := m.query.Kind; m.query.Err != nil && v.Policy.Agent && v.Observed.Uses(kind) && !l.retrying[kind] {
			l.retrying[kind] = true
			l.spawn(func() message { wait.Sleep(l.ctx, retryDelay); return retryDue{kind} })
		}
	case passed:
		if v.Bridges.Accept(m.pass, v.Now()); m.pass.Outdated {
			v.Desired.Invalidate()
		}
		if v.Policy.Agent {
			l.announcer.Bridges(v)
		}
	case taskEnded:
		l.taskEnded(m)
	case probeFailed:
		l.probeFailed(m)
		return false
	case pullsDue:
		l.startPulls()
		return false
	case pullsEnded:
		l.pullsEnded(m)
	case probesEnded:
		l.probers[m.name].cancel = nil
		v.CheckRecord(m.name)
	}
	return true
}

// engineChanged wakes the waits. Beyond that, it concerns only the agent, and not for its own tasks.
func (l *loop) engineChanged(m engineChanged) (needsTurn bool) {
	for _, w := range l.View.Workloads() {
		if w.Running != nil && (m.name == "" || m.name == w.Name) {
			select {
			case w.Running.Changed <- struct{}{}:
			default:
			}
		}
	}
	switch w := l.View.Workload(m.name); {
	case !l.View.Policy.Agent || w != nil && w.Running != nil:
		return false
	case w == nil:
		l.View.Observed.InvalidateEngine(m.kind)
	default:
		l.View.Invalidate(w)
		l.View.InvalidateFollowers(w.Name)
	}
	return true
}

// taskEnded remembers how a task went, and has all that it may have changed observed again.
func (l *loop) taskEnded(m taskEnded) {
	v, w, task := l.View, m.workload, m.workload.Running
	outdated := errors.Is(m.err, execute.ErrOutdated)
	switch verdict, isVerdict := errors.AsType[*probe.Failure](m.err); {
	case outdated:
		v.CheckRecord("")
	case task.Op == plan.Switch && task.Installs(): // which no edit brings a second time
		order := v.Policy.Installs[w.Name]
		if order.Tried = true; m.err != nil {
			order.Error = m.err.Error()
		} else {
			w.Memo.Succeeded(task.Task, v.Now())
		}
	case task.Edited || m.cancelled && m.err != nil:
	case m.err == nil:
		w.Memo.Succeeded(task.Task, v.Now())
	case isVerdict:
		w.Memo.Failed(task.Task, m.err.Error(), verdict.Output, v.Now())
	default:
		w.Memo.Failed(task.Task, m.err.Error(), nil, v.Now())
	}
	if m.err == nil && task.Action != "" && task.Op != plan.Fetch && task.Op != plan.Check && !v.Policy.Agent {
		w.Done = append(w.Done, task.Task)
	}
	w.Running, w.Record, l.tasks = nil, m.record, l.tasks-1
	if l.Monitor != nil && !outdated {
		l.Monitor.TaskEnded(w, task.Task, m.err)
	}

	v.Invalidate(w)
	switch task.Op {
	case plan.Fetch:
		v.Observed.InvalidateEngine(task.Goal.Kind) // others may use the image
	case plan.Switch, plan.Prepare:
		w.Leased = w.Leased || len(task.Goal.Bridges) > 0
		v.InvalidateFollowers(w.Name)
	case plan.Delete:
		w.Leased = w.Leased && m.err != nil
		v.Bridges.Invalidate() // it may have been a bridge's last guest
	default:
	}
}

// storeDigestKey stores the key for digests of secrets, once for each snapshot. Commands that only read skip it.
func (l *loop) storeDigestKey() {
	if key := l.View.Desired.DigestKey; key != "" {
		l.View.Desired.DigestKey = ""
		if err := l.View.Store.KeepDigestKey(key); err != nil {
			l.Log.Emitf(event.Held, "the key for secrets' digests was not stored: %v", err)
		}
	}
}

// spawn runs work beside the loop, and sends what it returns.
func (l *loop) spawn(work func() message) { l.helpers.Go(func() { l.send(work()) }) }

// send delivers a message, unless the loop is over.
func (l *loop) send(m message) {
	select {
	case l.inbox <- m:
	case <-l.ctx.Done():
	}
}
