// Package node is the host's side of a fleet. It turns the fleet's assignment into what the planner may
// do, and the view into the node status that the fleet is told.
package node

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/execute"
	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/internal/fleet"
	"refit/internal/wait"
)

// confirmTimeout is how long, after its start, the agent leaves stopped replicas alone while it tries to reach etcd.
const confirmTimeout = 10 * time.Second

// Member is the connection to the fleet, as fleet.Member is.
type Member interface {
	Run(ctx context.Context, last fleet.Assignment, hooks fleet.Hooks) error
	SetStatus(*fleet.NodeStatus)
}

// Config says how a node reaches its fleet and its host.
type Config struct {
	Host string
	// Member is nil for any command but the agent, which then goes by the stored assignment alone.
	Member   Member
	Executor *execute.Executor
	Log      *event.Log
	Leased   func() ([]netip.Addr, error)
}

// Node implements reconcile.Fleet.
type Node struct {
	Config
	// latest is the newest assignment. confirmed is set once etcd has answered, or has been waited for long enough.
	latest    atomic.Pointer[fleet.Assignment]
	confirmed atomic.Bool
	// mended is set until the loop has heard that what it loaded was damaged.
	mended atomic.Bool
	// present names the workloads that have instances. listed is closed once it is known.
	present atomic.Pointer[[]string]
	listed  chan struct{}

	// The rest belongs to the loop.
	assignment *fleet.Assignment
	// released has the last slot of each workload that was given up, and must not be used while etcd still shows it.
	released map[string]int64
	// resuming has the workloads whose failure is being forgotten, and whether that has ended.
	resuming       map[string]*atomic.Bool
	bridgesResumed time.Time
	reported       map[string]*reported
	offers         offers
	// alarm is the earliest turn that has been asked for.
	alarm time.Time
	// work is what Report returns.
	work []func(context.Context)
}

// New starts from the assignment that the host has stored.
func New(config Config, stored fleet.Assignment) *Node {
	n := &Node{Config: config, assignment: &stored, released: map[string]int64{}, resuming: map[string]*atomic.Bool{}, listed: make(chan struct{})}
	if config.Member != nil {
		stored.Trouble = "etcd has not answered yet"
	}
	n.latest.Store(&stored)
	n.confirmed.Store(config.Member == nil)
	return n
}

// Run keeps in touch with the fleet until the context ends.
func (n *Node) Run(ctx context.Context, changed func()) error {
	defer time.AfterFunc(confirmTimeout, func() { n.confirmed.Store(true); changed() }).Stop()
	mended := func() { n.mended.Store(true) }
	return n.Member.Run(ctx, *n.latest.Load(), fleet.Hooks{Leased: n.Leased, Present: n.awaitPresent, Mended: mended, Changed: func(next fleet.Assignment) {
		switch last := n.latest.Swap(&next); {
		case next.Trouble != "" && next.Trouble != last.Trouble:
			n.Log.Emitf(event.Held, "%s; running on, and beginning nothing new", next.Trouble)
		case next.Trouble == "" && last.Trouble != "":
			n.Log.Emitf(event.Succeeded, "in touch with the fleet as %s, at revision %d", n.Host, next.Revision)
		case next.Checkout != last.Checkout:
			n.Log.Emitf(event.Succeeded, "took revision %d", next.Revision)
		}
		changed()
	}})
}

// notePresent keeps what the member needs to show that this is the machine which had the name.
func (n *Node) notePresent(v *view.Site) {
	var names []string
	for _, w := range v.Workloads() {
		if len(w.Instances) > 0 {
			names = append(names, w.Name)
		}
	}
	if n.present.Swap(&names) == nil {
		close(n.listed)
	}
}

func (n *Node) awaitPresent(ctx context.Context) []string {
	select {
	case <-n.listed:
		return *n.present.Load()
	case <-ctx.Done():
		return nil
	}
}

// Update puts the latest assignment into the view.
func (n *Node) Update(v *view.Site) {
	if next := n.latest.Load(); next != n.assignment {
		n.take(v, next)
	}
	for name, ended := range n.resuming {
		if ended.Load() {
			delete(n.resuming, name)
			v.CheckRecord(name)
		}
	}
	a := n.assignment
	f := &view.Fleet{Revision: a.Revision, Checkout: a.Checkout, Trouble: a.Trouble, BridgesResumed: n.bridgesResumed}
	f.Prune, f.Workloads = a.Prune, make(map[string]plan.Admission, len(a.Directives))
	for name, d := range a.Directives {
		stage := d.Placement.Stage
		f.Workloads[name] = plan.Admission{
			Halted: d.Halted, HaltedHash: d.HaltedHash, HasSlot: d.Slot != 0 && d.Slot != n.released[name],
			Replicas: d.Replicas, Placed: d.PlacementVersion != 0, Runs: stage.Runs(), Undecided: d.Undecided,
			Unconfirmed: !n.confirmed.Load() && stage.Runs(), Started: d.Started, Ready: d.Ready,
			Released: stage == fleet.Leaving || stage == fleet.Fenced, Evicted: stage == fleet.Fenced || d.Placement.Failure != nil,
		}
	}
	f.Bridges, v.Fleet = f.Workloads[fleet.Bridges], f
}

// take makes a new assignment the one in force.
func (n *Node) take(v *view.Site, next *fleet.Assignment) {
	if next.Directives[fleet.Bridges].Resumed && !n.assignment.Directives[fleet.Bridges].Resumed {
		n.bridgesResumed = v.Now()
	}
	if n.assignment = next; next.Trouble == "" {
		n.confirmed.Store(true)
	}
	if n.mended.Swap(false) {
		for _, w := range v.Workloads() {
			v.Desired.Supersede(w.Name)
			v.Invalidate(w)
		}
		v.Desired.Invalidate()
	} else if !n.isCurrent(v) {
		v.Desired.Invalidate()
	}
	for kind := range v.Drivers { // one that was away may now be asked to take a replica
		if !v.Observed.Reachable(kind) && len(next.Directives) > 0 {
			v.Observed.InvalidateEngine(kind)
		}
	}
}

// isCurrent reports whether the view has the checkout that the assignment is for.
func (n *Node) isCurrent(v *view.Site) bool { return n.assignment.Checkout == v.Desired.Site.Commit }

// forgetFailure is the host's part of `fleet resume`.
func (n *Node) forgetFailure(w *view.Workload) {
	name := w.Name
	if n.resuming[name] != nil {
		return
	}
	w.Memo = plan.Memo{Since: w.Memo.Since, Resumed: true}
	ended := new(atomic.Bool)
	n.resuming[name], n.work = ended, append(n.work, func(ctx context.Context) {
		defer ended.Store(true)
		if err := n.Executor.Amend(ctx, name, func(r *plan.Record) error { r.Failures = nil; return nil }); err != nil {
			n.Log.Emit(event.Event{Phase: event.Held, Name: name, Text: "its failure cannot be forgotten: " + err.Error()})
			wait.Sleep(ctx, time.Second)
		}
	})
}
