//go:build linux

package bridge

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

// Like the links, these go with a reboot.
var (
	lockPath   = filepath.Join(runtime.HostRunDir, "bridges.lock")
	ledgerPath = filepath.Join(runtime.HostRunDir, "bridges.json")
	// pendingPath links to the journal of the transaction under way.
	pendingPath = filepath.Join(runtime.HostRunDir, "pending")
)

// ledger is what the kernel cannot tell about this boot's bridges.
type ledger struct {
	Bridges map[string]entry `json:"bridges,omitempty"`
	// Sides maps a bridge to the sites that have containers on it.
	Sides map[string][]string `json:"sides,omitempty"`
}

type entry struct {
	Site   string      `json:"site"`
	Config spec.Bridge `json:"config"`
	// Ports are by the name of the link that is in the bridge.
	Ports map[string]loan `json:"ports,omitempty"`
	// Delegation is set if a network manager makes the bridge.
	Delegation *delegation `json:"delegation,omitempty"`
}

// loan is what a port had before it joined, and gets back when it leaves.
type loan struct {
	Addresses []address `json:"addresses,omitempty"`
	Routes    []route   `json:"routes,omitempty"`
	MTU       int       `json:"mtu"`
	Up        bool      `json:"up,omitempty"`
}

func (l ledger) clone() ledger {
	copied := ledger{Bridges: map[string]entry{}, Sides: map[string][]string{}}
	maps.Copy(copied.Sides, l.Sides)
	for name, e := range l.Bridges {
		ports := map[string]loan{}
		maps.Copy(ports, e.Ports)
		e.Ports, e.Delegation = ports, e.Delegation.clone()
		copied.Bridges[name] = e
	}
	return copied
}

// record is what a site remembers across boots.
type record struct {
	// Good has each bridge's last config that was not undone.
	Good     map[string]spec.Bridge `json:"good,omitempty"`
	Failures []failure              `json:"failures,omitempty"`
	// Identities are by the MAC of a port. They serve at a boot in which it is bridged before it has its lease.
	Identities map[string]identity `json:"identities,omitempty"`
}

// failure is a change that was undone.
type failure struct {
	Bridge string `json:"bridge"`
	// Hash is that of the config, or empty for a removal.
	Hash string `json:"hash"`
	// With has the wanted hashes of the others that were changed with it. Any of them may be the cause.
	With   map[string]string `json:"with,omitempty"`
	Time   time.Time         `json:"time"`
	Reason string            `json:"reason"`
}

// blaming adds the failures, each with the reason.
func (r record) blaming(failures []failure, reason string, when time.Time) record {
	r.Failures = slices.Clone(r.Failures)
	for _, f := range failures {
		f.Time, f.Reason = when, reason
		r.Failures = append(slices.DeleteFunc(r.Failures, func(old failure) bool { return old.Bridge == f.Bridge && old.Hash == f.Hash }), f)
	}
	return r
}
