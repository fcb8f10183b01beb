package network

import (
	"testing"
	"time"

	"refit/runtime"
)

// A bridge is updated when its last container leaves, which may be before its last VM does.
func TestABridgeThatIsUpdatedAndThenRemovedCountsAsRemoved(t *testing.T) {
	var b Bridges
	for _, step := range []struct{ action, want string }{{"create", "create"}, {"update", "create"}, {"remove", "remove"}} {
		change := runtime.BridgeChange{BridgeStep: runtime.BridgeStep{Name: "br0", Action: step.action}, Outcome: step.action + "d"}
		b.Accept(&Pass{changes: []runtime.BridgeChange{change}}, time.Time{})
		if got := b.Done["br0"].Action; got != step.want {
			t.Errorf("after %s it counts as %s, want %s", step.action, got, step.want)
		}
	}
}
