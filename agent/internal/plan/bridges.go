package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"refit/runtime"
)

// bridges holds a start until its bridges are there.
func (p *planner) bridges(_ *Workload, t Task) Hold {
	if t.Op != Switch && t.Op != StartRun && (t.Op != Prepare || t.Action == "") {
		return Hold{}
	}
	for _, name := range t.Goal.Bridges {
		if why := p.Unusable[name]; why != "" {
			return Hold{Cause: Bridge, On: name, Text: fmt.Sprintf("waiting for the bridge %s, which %s", name, why)}
		}
	}
	if !p.AllAnswered && len(t.Goal.withoutAddresses().Facts) < len(t.Goal.Facts) {
		return Hold{Cause: Bridge, Text: "not every engine has said yet which addresses are in use"}
	}
	return Hold{}
}

// withoutAddresses leaves out the addresses from pools. They are chosen by the switch, and freed if that
// fails, so they cannot tell one try from another.
func (r Ref) withoutAddresses() Ref {
	r.Facts = maps.Clone(r.Facts)
	maps.DeleteFunc(r.Facts, func(name, _ string) bool { return strings.HasPrefix(name, runtime.FactAddress) })
	return r
}

func (r Ref) sameTry(other Ref) bool {
	return r.Hash == other.Hash && r.withoutAddresses().Equal(other.withoutAddresses())
}

func union[T ~string](a, b []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Bridges names those that the workload is on, is to be on, or may be rolled back to.
func (w *Workload) Bridges() []string {
	names := w.Record.Bridges
	for _, rev := range []*Revision{w.Desired, w.Kept} {
		if rev != nil && rev.Bridges != nil {
			names = union(names, rev.Bridges)
		}
	}
	return names
}

// BridgeHold returns the hold on an action on a bridge. For the sake of a workload that needs it, a
// bridge that the command does not cover is made or repaired, but never changed.
func (p Policy) BridgeHold(name string, action Action, repair, needed, paused bool) Hold {
	switch {
	case p.Agent && paused:
		return sitePaused
	case p.Destroy && action == Create:
		return Hold{Cause: OutOfScope, Text: string(Destroying)}
	case needed && repair:
	case p.ExistingOnly && action == Create:
		return notCreated
	case p.ExistingOnly && action == Remove:
		return notRemoved
	case !p.Covers(name) && (!needed || action != Create):
		return notNamed
	}
	return Hold{}
}

// BridgeGate returns a fleet's hold on edits of the bridges, which share one rollout.
func (p Policy) BridgeGate(f *Fleet) Hold {
	switch {
	case f == nil || p.Destroy || len(p.Names) > 0:
		return Hold{}
	case f.Bridges.HasSlot:
		return firstHold(f.Closed, f.Bridges.halt())
	}
	return firstHold(f.Closed, f.Bridges.halt(), awaitingSlot)
}
