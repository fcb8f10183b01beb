package node

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/network"
	"refit/agent/internal/plan"
	"refit/agent/internal/report"
	"refit/agent/internal/view"
	"refit/internal/fleet"
	"refit/runtime"
	"refit/spec"
)

// buildTimeout is how long a new replica may meet retryable errors before it is placed elsewhere.
const buildTimeout = 5 * time.Second

// reported is what the node remembers of a workload while the directory says the same of it.
type reported struct {
	key    string
	row    fleet.Row
	health fleet.Health
	// firstError is when its build first met a retryable error.
	firstError time.Time
}

// Report gives the member the status of the whole host, once the view is of the assigned revision.
func (n *Node) Report(v *view.Site) []func(context.Context) {
	n.work = nil
	if !v.Observed.AllAnswered() {
		return nil
	}
	if n.notePresent(v); !n.isCurrent(v) || !n.offersKnown(v) {
		return n.work
	}
	status := &fleet.NodeStatus{
		Checkout: n.assignment.Checkout, Workloads: map[string]fleet.WorkloadStatus{},
		Report: fleet.Report{Revision: n.assignment.Revision, Offers: n.offersOf(v)},
	}
	if v.Desired.Err != nil {
		status.Error = desired.Summary(v.Desired.Err)
	}
	status.Rows, status.Workloads[fleet.Bridges] = n.bridges(v)
	busy, before := false, n.reported
	n.reported = make(map[string]*reported, len(before))
	for _, w := range v.Workloads() {
		r := before[w.Name]
		if r == nil || r.key != w.Spec.Key {
			r = &reported{key: w.Spec.Key, health: fleet.Health{Revision: n.assignment.Revision}}
		}
		n.noteHealth(r, w, v.Now())
		// A row stays as it was while the workload is being observed, so that a rescan writes nothing to etcd.
		if n.reported[w.Name] = r; r.row.Name == "" || !w.Observing || w.Running != nil {
			r.row = n.row(v, w)
		}
		if status.Workloads[w.Name] = n.workload(v, w); w.Spec.Kind != "" || len(w.Instances) > 0 || w.Leased || !w.Record.Empty() {
			status.Rows, busy = append(status.Rows, r.row), busy || r.row.Progress == fleet.Working
		}
	}
	for name, d := range n.assignment.Directives {
		if name != fleet.Bridges && v.Workload(name) == nil {
			status.Workloads[name] = n.gone(v, name, d, busy)
		}
	}
	n.Member.SetStatus(status)
	return n.work
}

// gone is the status of a workload that the host has nothing of. A removal keeps its slot until the host
// has settled, as a successor may yet fail.
func (n *Node) gone(v *view.Site, name string, d fleet.Directive, busy bool) fleet.WorkloadStatus {
	if !busy {
		n.released[name] = d.Slot
	}
	status := fleet.WorkloadStatus{Release: n.released[name]}
	if v.Observed.Reachable(d.Placement.Kind) {
		status.Placement, status.Gone = d.PlacementVersion, true
	}
	return status
}

func (n *Node) workload(v *view.Site, w *view.Workload) fleet.WorkloadStatus {
	step, d, idle := w.Step, n.assignment.Directives[w.Name], w.Running == nil
	if w.Known() && idle && step.State.Good() && !step.Hold.Retrying() && !awaitsDrain(v, w) {
		n.released[w.Name] = d.Slot
	}
	if !w.Known() || w.Invalid != "" && d.Placement.Stage != fleet.Building {
		return fleet.WorkloadStatus{Unknown: true}
	}
	current := w.Desired != nil && step.Action == ""
	status := fleet.WorkloadStatus{
		Desired: !w.Absent(), NeedsSlot: step.NeedsSlot && (idle || w.Running.Op == plan.Await), Release: n.released[w.Name],
		Pushed: n.reported[w.Name].row.Pushed(), Health: n.reported[w.Name].health,
		Ready: current && step.State.Good(), Started: current && (step.State.Good() || w.Current() != nil && w.Current().State == runtime.Running),
	}
	if f := w.Record.FailureOf(w.Desired); f != nil {
		status.Failure = &fleet.Failure{Hash: f.Hash, Reason: f.Reason, Output: f.Output, Config: fleet.ConfigOf(w.Spec.Content)}
		if d.Resumed && idle {
			n.forgetFailure(w)
		}
	}
	if w.Absent() {
		return status
	}
	for _, inst := range w.Instances {
		status.Addresses = append(status.Addresses, network.Addresses(runtime.Tag{Facts: inst.Facts})...)
	}
	switch stage := d.Placement.Stage; {
	case !stage.Runs():
	case !d.Replicas: // it now runs on every host that it is placed on
		status.Placement, status.Gone = d.PlacementVersion, true
	case stage == fleet.Built:
	case step.State.Good(), len(w.Record.Good) > 0:
		status.Placement, status.Stage = d.PlacementVersion, fleet.Built
	default:
		if status.Failure = cmp.Or(status.Failure, n.buildFailure(v, w)); status.Failure != nil {
			status.Placement, status.Stage = d.PlacementVersion, fleet.Leaving
		}
	}
	return status
}

// awaitsDrain reports whether an old instance waits for its drain to end, or for work under way such as a dependent's reload.
// Any other wait may last, and is no reason to keep a slot: the new instance serves.
func awaitsDrain(v *view.Site, w *view.Workload) bool {
	atWork := func(other *view.Workload) bool { return other.Running != nil || other.Observing }
	return w.Step.Hold.Cause == plan.Draining && (!w.Step.Hold.Until.IsZero() || slices.ContainsFunc(v.Workloads(), atWork))
}

// buildFailure is what has kept a new replica from starting for too long, or nil.
func (n *Node) buildFailure(v *view.Site, w *view.Workload) *fleet.Failure {
	hold, r := w.Step.Hold, n.reported[w.Name]
	if hold.Cause == plan.Failed && r.firstError.IsZero() {
		r.firstError = v.Now()
	}
	if hold.Cause == plan.Invalid || hold.Cause == plan.Bridge && v.Bridges.Err == nil && v.Bridges.Named(hold.On).Fault != "" ||
		hold.Cause == plan.Failed && v.Now().Sub(r.firstError) > buildTimeout {
		_, hash := w.Hashes()
		return &fleet.Failure{Hash: hash, Reason: hold.Text, Output: hold.Output}
	}
	return nil
}

// row is the workload's line in `fleet status`.
func (n *Node) row(v *view.Site, w *view.Workload) fleet.Row {
	row := fleet.Row{Name: w.Name, Kind: w.Kind, State: string(w.Step.State), Progress: n.progress(w)}
	row.Running, row.Desired = w.Hashes()
	if current := w.Current(); current != nil {
		row.Addresses = current.Addresses
	}
	switch task := w.Running; {
	case task == nil && n.reported[w.Name].health.State == fleet.Crashed:
		row.Reason = "it crashed after it was ready; watching it until its monitor period ends"
	case task == nil && row.Progress != fleet.Done:
		row.Reason = report.JoinReasons(w.Condition(v.Now()), w.Step.Hold.Text, w.Record.LastError)
	case task == nil:
	case task.Op == plan.Fetch:
		row.Reason = "pulling"
	case task.Op == plan.Check:
		row.Reason = "checking"
	case task.Op == plan.Await:
		row.Reason = "waiting for it to be ready"
	case task.Action != "":
		row.Reason = string(task.Action) + ": " + report.JoinReasons(task.Reasons.Texts()...)
	}
	if state, reason := report.DescribeRuns(v, w); state != "" {
		if row.State, row.Manual = state, true; row.Progress == fleet.Done {
			row.Reason = reason
		}
	}
	return row
}

func (n *Node) progress(w *view.Workload) fleet.Progress {
	step := w.Step
	// Repairs of what keeps failing never end, so nobody should wait for them.
	futile := step.Hold.Held() && w.Record.Attempt.IsZero() && w.Record.LastError != ""
	switch cause := step.Hold.Cause; {
	case w.Running != nil && !futile, w.Observing && w.Running == nil, n.reported[w.Name].health.State == fleet.Crashed:
		return fleet.Working
	case cause == plan.Draining && !step.Hold.Until.IsZero():
		return fleet.Working
	case cause == plan.Failed && n.assignment.Directives[w.Name].Placement.Stage == fleet.Building:
		return fleet.Working // until it is placed elsewhere
	case step.NeedsSlot, step.Hold.Queued(), cause == plan.Halted:
		return fleet.Queued
	case cause == plan.Dependency, cause == plan.Claimed, cause == plan.Bridge, cause == plan.Guarded && step.Hold.On != "",
		cause == plan.Parallel, cause == plan.Draining:
		return fleet.Waiting
	case cause == plan.HeldBack: // the failure that holds it is the problem
		return fleet.Held
	case step.Hold.Fault():
		return fleet.Failed
	case step.Hold.Held() && (step.Action != "" || !step.State.Good()):
		return fleet.Held
	case step.State.Good():
		return fleet.Done
	}
	return fleet.Failed
}

// bridges returns their rows, and the status of the one rollout that they share.
func (n *Node) bridges(v *view.Site) (rows []fleet.Row, status fleet.WorkloadStatus) {
	const settingUp = "being set up"
	d, settled := n.assignment.Directives[fleet.Bridges], v.Bridges.Settled()
	for _, b := range v.Bridges.List {
		line := report.BridgeStatus(b)
		row := fleet.Row{
			Name: b.Name, Kind: line.Kind, State: line.State, Progress: fleet.Done, Desired: b.Desired, Running: b.Running,
			Addresses: line.Addresses, Reason: strings.ReplaceAll(line.Reason, "refit deploy --prune", "refit fleet push --prune"),
		}
		switch {
		case !settled:
			row.Progress, row.Reason = fleet.Working, settingUp
		case b.Hold.Fault() || !b.Usable && b.Action == "":
			row.Progress = fleet.Failed
		case b.Hold.Queued() || b.Hold.Cause == plan.Halted:
			row.Progress, status.NeedsSlot = fleet.Queued, b.Hold.Cause == plan.Slot
		case b.Hold.On != "":
			row.Progress = fleet.Waiting
		case b.Hold.Held():
			row.Progress = fleet.Held
		}
		if b.Hold.Fault() && b.Desired != b.LastGood && !d.Resumed && status.Failure == nil {
			status.Failure = &fleet.Failure{Hash: b.Desired, Reason: b.Name + ": " + b.Fault, Config: fleet.ConfigOfBridges(v.Desired.Site.Bridges)}
		}
		rows = append(rows, row)
	}
	for _, b := range v.Desired.Site.Bridges {
		if v.Bridges.Manager != nil && !slices.ContainsFunc(rows, func(row fleet.Row) bool { return row.Name == b.Name }) {
			rows = append(rows, fleet.Row{Name: b.Name, Kind: spec.KindBridge, State: string(plan.StateUnknown), Progress: fleet.Working, Reason: settingUp})
		}
	}
	if status.Unknown = !settled || v.Bridges.Err != nil || v.Desired.Err != nil; !status.Unknown && v.Fleet.Bridges.HasSlot {
		n.released[fleet.Bridges], n.bridgesResumed = d.Slot, time.Time{}
	}
	status.Desired, status.Release = true, n.released[fleet.Bridges]
	return rows, status
}
