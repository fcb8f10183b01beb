package runtime

import (
	"context"
	"net/netip"
	"time"

	"refit/spec"
)

// Bridges manages one site's bridges. It is no Driver, as all of them change in one transaction.
type Bridges interface {
	// Plan gives the state of each, and what Set would do. It changes nothing.
	Plan(want WantedBridges) ([]BridgeStep, error)
	// Set makes the changes under a lock that the whole host shares, and returns what Plan then would.
	Set(ctx context.Context, want WantedBridges, report func(BridgeChange)) ([]BridgeStep, error)
	// Watch calls changed when the host's links may have changed, as a Watcher does for instances.
	Watch(ctx context.Context, changed func()) error
	// Holder describes what answers for the address on the bridge, other than the MAC own, or returns "".
	Holder(ctx context.Context, bridge string, address netip.Addr, own string) (string, error)
	// MACHolder does the same for a MAC that the bridge has seen lately.
	MACHolder(bridge, mac string) (string, error)
}

// WantedBridges is what the directory and the command ask for.
type WantedBridges struct {
	Bridges []spec.Bridge
	// Invalid says that the directory cannot tell; the last good config then stands in for Bridges.
	Invalid bool
	// Users maps a bridge to the workloads that have an interface on it, or are to have one.
	Users map[string][]BridgeUser
	// Prune allows removing a bridge that has ports.
	Prune bool
	// Retry names bridges whose change is tried again, if it was undone before RetryBefore.
	Retry       []string
	RetryBefore time.Time
	// Refresh names bridges that take up edits of their ports' config in the host's network manager.
	Refresh []string
	// Gate, if set, holds every action that follows an edit and has no other obstacle.
	Gate string
	// Verify are TCP endpoints that every change must leave in reach.
	Verify []string
	// Guest names the workload, of any site, that has a lease on the address, or returns "".
	Guest func(bridge string, address netip.Addr) string
	// Hold says why the command must leave an action undone, or returns "". A repair follows no edit.
	Hold func(bridge, action string, repair bool) string
}

// BridgeUser is a workload on a bridge.
type BridgeUser struct {
	Name string
	Kind spec.Kind
}

// BridgeStep is the state of one bridge.
type BridgeStep struct {
	Name string
	// Usable is set when guests can join it, and Sound when it is as its Running config says.
	Usable, Sound bool
	// Desired, Running and LastGood are hashes, or empty.
	Desired, Running, LastGood string
	Addresses                  []string
	// Action is "create", "update", "remove" or empty.
	Action  string
	Reasons []string
	// Held says why that is left undone on purpose, and Fault why it cannot be done.
	Held, Fault string
	// Gated is set if all that holds it is the Gate.
	Gated bool
	// After names a workload, if all that holds it is that such workloads are on it.
	After string
	// Note is what else there is to say of its state.
	Note string
}

// BridgeChange is reported when a change begins, and again with its Outcome or Err.
type BridgeChange struct {
	BridgeStep
	Outcome string
	Err     error
}
