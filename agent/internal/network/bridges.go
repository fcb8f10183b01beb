// Package network keeps a site's bridges as the directory says, and leases the addresses on them.
package network

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/runtime"
	"refit/spec"
)

// Bridges is what is known of a site's bridges. They all change in one pass, and one is under way at
// most. It is not safe for concurrent use.
type Bridges struct {
	// Manager is nil where there can be no bridges.
	Manager runtime.Bridges
	Leases  *Leases
	Log     *event.Log
	// Verify are TCP endpoints that every change must leave in reach.
	Verify []string

	// List has the bridges after the last pass. If that failed with Err, it has that for each declared one.
	List []Bridge
	Err  error
	// Done has the first change that this run of refit made to each, or its removal.
	Done map[string]runtime.BridgeChange

	// last is the latest pass that has ended, and running the one under way.
	last    Pass
	running *Pass
	// inputs has, for each bridge, what a pass would be given now. Under "" is what concerns them all.
	inputs map[string]string
	// stale is set when the host's links may have changed.
	stale bool
	// repeats slows the passes down while each has to change something.
	repeats plan.Streak
}

// Desired is what a pass works towards.
type Desired struct {
	Bridges []spec.Bridge
	// Invalid says that the directory cannot tell, so that the last good config stands in for Bridges.
	Invalid bool
	Commit  string
	// Users maps a bridge to the workloads that are on it, or are to be, sorted by name.
	Users  map[string][]runtime.BridgeUser
	Policy plan.Policy
	Paused bool
	Fleet  *plan.Fleet
	// Resumed is when a fleet asked for failed changes to be tried again, or zero.
	Resumed time.Time
}

// Pass is one run over all bridges. The caller runs Plan or Apply, on any goroutine, and then calls Accept.
type Pass struct {
	// Outdated is set if a change was left out because the directory no longer says the same.
	Outdated bool

	// first is set for the one that follows at once on the first load.
	first   bool
	owner   *Bridges
	desired Desired
	want    runtime.WantedBridges
	inputs  map[string]string
	gate    plan.Hold
	steps   []runtime.BridgeStep
	changes []runtime.BridgeChange
	err     error
}

// Invalidate notes that the host's links may have changed.
func (b *Bridges) Invalidate() { b.stale = true }

// Next returns a pass if anything has happened since the last, and otherwise nil.
func (b *Bridges) Next(d Desired, now time.Time) *Pass {
	if b.Manager == nil {
		return nil
	}
	p := &Pass{first: b.last.inputs == nil, owner: b, desired: d, gate: d.Policy.BridgeGate(d.Fleet)}
	p.want = runtime.WantedBridges{
		Bridges: d.Bridges, Invalid: d.Invalid, Users: d.Users, Gate: p.gate.Text, Verify: b.Verify, Guest: b.Leases.HolderOf,
		Prune: d.Policy.Prune && !d.Policy.Destroy, Retry: d.Policy.Names, RetryBefore: d.Policy.Began, Refresh: d.Policy.Names,
		Hold: func(name, action string, repair bool) string {
			needed := slices.ContainsFunc(d.Users[name], func(u runtime.BridgeUser) bool { return d.Policy.Covers(u.Name) })
			return d.Policy.BridgeHold(name, plan.Action(action), repair, needed, d.Paused).Text
		},
	}
	if d.Fleet != nil && d.Policy.Agent {
		p.want.Prune, p.want.RetryBefore = d.Fleet.Prune, d.Resumed
		for _, step := range b.last.steps {
			if !d.Resumed.IsZero() { // to be named also waives the check of the last good config's endpoints
				p.want.Retry = append(p.want.Retry, step.Name)
			}
		}
	}

	p.inputs = map[string]string{"": fmt.Sprint(d.Invalid, d.Paused, p.gate, p.want.Prune, p.want.RetryBefore)}
	for name, users := range d.Users {
		p.inputs[name] = fmt.Sprint(users)
	}
	for _, bridge := range d.Bridges {
		p.inputs[bridge.Name] += bridge.Hash()
	}
	b.inputs = p.inputs
	if b.running != nil || maps.Equal(b.inputs, b.last.inputs) && (!b.stale || now.Before(b.repeats.Next)) {
		return nil
	}
	b.running, b.stale = p, false
	return p
}

// RetryAt is when a pass that is being put off becomes due, or zero.
func (b *Bridges) RetryAt() time.Time {
	if !b.stale || b.running != nil {
		return time.Time{}
	}
	return b.repeats.Next
}

// Plan finds out what Apply would do, and changes nothing.
func (p *Pass) Plan() { p.steps, p.err = p.owner.Manager.Plan(p.want) }

// Apply changes the bridges. Before it does more than repair one, it asks declared what the directory
// says by now, as another refit may have applied a newer edit. That reports false if the directory cannot tell.
func (p *Pass) Apply(ctx context.Context, declared func() ([]spec.Bridge, bool)) {
	check := sync.OnceFunc(func() {
		now, valid := declared()
		p.Outdated = !valid && !p.first || valid && !slices.EqualFunc(now, p.want.Bridges, func(a, b spec.Bridge) bool { return a.Hash() == b.Hash() })
	})
	want := p.want
	want.Hold = func(name, action string, repair bool) string {
		if held := p.want.Hold(name, action, repair); held != "" || repair || p.gate.Held() {
			return held
		}
		if check(); p.Outdated {
			return plan.NewerRevision.Text
		}
		return ""
	}
	p.steps, p.err = p.owner.Manager.Set(ctx, want, p.report)
	for _, b := range p.list() {
		if b.Fault != "" && !b.Reported && ctx.Err() == nil { // the loop reports it as a hold
			p.owner.Log.Notify(event.Event{Phase: event.Failed, Name: b.Name, Kind: spec.KindBridge, Action: b.Action, To: b.Desired, Text: b.Fault})
		}
	}
}

// report logs a change. It is called under the host's lock, which also guards the bridge's history.
func (p *Pass) report(change runtime.BridgeChange) {
	p.changes = append(p.changes, change)
	log, e := p.owner.Log, event.Event{
		Phase: event.Changing, Name: change.Name, Kind: spec.KindBridge, Action: change.Action,
		Reasons: change.Reasons, From: change.Running, To: change.Desired,
	}
	switch {
	case change.Err != nil:
		e.Phase, e.Text = event.Failed, change.Err.Error()
		log.Conclude(e, store.Failed)
	case change.Outcome != "":
		e.Phase, e.Text, e.Notice = event.Succeeded, change.Outcome, event.NoticeChanged
		log.Conclude(e, store.Done)
	default:
		log.Record(e, p.desired.Commit, store.Started)
	}
	log.Emit(e)
}

// Accept takes the result of a pass.
func (b *Bridges) Accept(p *Pass, now time.Time) {
	b.last, b.running, b.List, b.Err = *p, nil, p.list(), p.err
	// Something may be undoing each change, and each change raises an event.
	if b.repeats = b.repeats.Extend(now); len(p.changes) == 0 {
		b.repeats = plan.Streak{}
	}
	if b.Done == nil {
		b.Done = map[string]runtime.BridgeChange{}
	}
	for _, change := range p.changes {
		if _, earlier := b.Done[change.Name]; change.Outcome != "" && (!earlier || plan.Action(change.Action) == plan.Remove) {
			b.Done[change.Name] = change
		}
	}
}

// Wanted is what the last pass worked towards.
func (b *Bridges) Wanted() runtime.WantedBridges { return b.last.want }

// Busy reports whether a pass is under way.
func (b *Bridges) Busy() bool { return b.running != nil }

// Outdated reports whether the last pass left a change out, because the directory had to be read again.
func (b *Bridges) Outdated() bool { return b.last.Outdated }

// Settled reports whether the last pass was for what is desired now.
func (b *Bridges) Settled() bool {
	return !b.Busy() && !b.Outdated() && maps.Equal(b.inputs, b.last.inputs)
}

// Bridge is one bridge after the last pass, with a state and a hold as a workload has.
type Bridge struct {
	runtime.BridgeStep
	State    plan.State
	Hold     plan.Hold
	External bool
	// Reported is set if the pass met the fault itself, and so has reported it.
	Reported bool
}

// Kind is what reports show in place of a workload's kind.
func (Bridge) Kind() spec.Kind { return spec.KindBridge }

func (p *Pass) list() []Bridge {
	steps := p.steps
	if p.err != nil {
		steps = nil
		for _, declared := range p.want.Bridges {
			steps = append(steps, runtime.BridgeStep{Name: declared.Name, Desired: declared.Hash(), Fault: p.err.Error()})
		}
		if steps == nil {
			steps = []runtime.BridgeStep{{Name: "bridges", Fault: p.err.Error()}}
		}
	}
	bridges := make([]Bridge, len(steps))
	for i, step := range steps {
		bridges[i] = Bridge{
			BridgeStep: step, State: p.stateOf(step), Hold: p.holdOf(step),
			External: slices.ContainsFunc(p.want.Bridges, func(d spec.Bridge) bool { return d.Name == step.Name && d.External }),
			Reported: slices.ContainsFunc(p.changes, func(c runtime.BridgeChange) bool { return c.Name == step.Name && c.Err != nil }),
		}
	}
	return bridges
}

// Named returns one bridge, or the zero Bridge.
func (b *Bridges) Named(name string) Bridge {
	if i := slices.IndexFunc(b.List, func(bridge Bridge) bool { return bridge.Name == name }); i >= 0 {
		return b.List[i]
	}
	return Bridge{}
}

func (p *Pass) stateOf(step runtime.BridgeStep) plan.State {
	switch {
	case p.err != nil:
		return plan.StateUnknown
	case step.Sound:
		return plan.StateReady
	case step.Usable:
		return plan.StateUnready
	case step.Fault != "":
		return plan.StateFailed
	}
	return plan.StateMissing
}

func (p *Pass) holdOf(step runtime.BridgeStep) plan.Hold {
	switch {
	case step.Fault != "":
		return plan.Hold{Cause: plan.Failed, Text: step.Fault}
	case step.Held == "":
		return plan.Hold{}
	case step.Gated:
		return p.gate
	case p.Outdated:
		return plan.NewerRevision
	}
	return plan.Hold{Cause: plan.Guarded, Text: step.Held, On: step.After}
}

// Unusable says, of each bridge that a workload must wait for, why.
func (b *Bridges) Unusable() map[string]string {
	unusable := map[string]string{}
	for name, inputs := range b.inputs {
		switch bridge := b.Named(name); {
		case inputs != b.last.inputs[name]:
			unusable[name] = "is being set up"
		case b.Err != nil:
			unusable[name] = "could not be looked at"
		case bridge.Name == "" || bridge.Usable:
		case bridge.Fault != "":
			unusable[name] = "could not be made"
		case bridge.Action == "":
			unusable[name] = "is external and does not exist; make it first"
		default:
			unusable[name] = "does not exist yet"
		}
	}
	return unusable
}
