package fleet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"refit/internal/checkout"
	"refit/internal/statefile"
)

// Assignment is what the fleet says to one host. It is kept on disk, for a boot without etcd and for commands.
type Assignment struct {
	Revision int `json:"revision"`
	// Checkout names the directory that it belongs to.
	Checkout string `json:"checkout"`
	Prune    bool   `json:"prune,omitempty"`
	// Trouble says why it may be out of date. Nothing new may begin then.
	Trouble    string               `json:"trouble,omitempty"`
	Directives map[string]Directive `json:"terms,omitempty"`
}

// Directive is the part of an Assignment about one workload, or about Bridges.
type Directive struct {
	Replicas bool `json:"replicas,omitempty"`
	// Undecided is set until the replicas of the present config have been placed.
	Undecided bool      `json:"undecided,omitempty"`
	Placement Placement `json:"placement,omitzero"`
	// PlacementVersion and Slot are 0 unless the host has one.
	PlacementVersion int64 `json:"placement_version,omitempty"`
	Slot             int64 `json:"slot,omitempty"`
	// Halted says why the rollout must not go on. With Resumed, the host is to forget its own failure.
	Halted  string `json:"halted,omitempty"`
	Resumed bool   `json:"resumed,omitempty"`
	// HaltedHash is the one that failed, if the workload has since been changed for some hosts.
	HaltedHash string `json:"halted_hash,omitempty"`
	// Started and Ready are true of its present config on at least one host.
	Started bool `json:"started,omitempty"`
	Ready   bool `json:"ready,omitempty"`
}

// NodeStatus is what a host's loop tells the fleet.
type NodeStatus struct {
	// Checkout is that of the Assignment that it answers.
	Checkout string
	Report
	// Workloads lacks the workloads that the host has nothing of.
	Workloads map[string]WorkloadStatus
}

// WorkloadStatus is the part of a NodeStatus about one workload, or Bridges. Versions tie it to the Directive that it answers.
type WorkloadStatus struct {
	// Unknown is set if the loop cannot tell its state. The rest is then empty.
	Unknown bool

	// Desired is set if the host is to run it.
	Desired   bool
	NeedsSlot bool
	// Pushed is that of its Row.
	Pushed bool
	Health Health
	// Release is a slot that the loop will no longer use.
	Release int64
	// Failure is the verdict against the desired config.
	Failure *Failure

	// Placement is the version to end, if Gone, or else to move on to Stage.
	Placement int64
	Gone      bool
	Stage     Stage

	Started, Ready bool
	// Addresses are those from pools that its instances have.
	Addresses []netip.Addr
}

// assignmentFile has the name that format 1 gave it.
const assignmentFile = "standing.json"

// AssignmentOf returns nil unless the directory is a fleet's.
func AssignmentOf(dir string) (*Assignment, error) {
	home, followed := checkout.HomeOf(dir, checkout.Fleet)
	if !followed {
		return nil, nil
	}
	assignment, err := statefile.Read[Assignment](home.Path(assignmentFile))
	if errors.As(err, new(*json.SyntaxError)) || errors.As(err, new(*json.UnmarshalTypeError)) { // the agent writes it again
		return &Assignment{Trouble: home.Path(assignmentFile) + " is damaged, so the host waits for its agent to reach etcd"}, nil
	}
	return &assignment, err
}

func (s schedule) assignment(host string) Assignment {
	m := s.manifest
	st := Assignment{Revision: s.head.value.Number, Checkout: s.head.value.checkout(), Prune: m.Prune, Directives: map[string]Directive{}}
	amend := func(name string, change func(*Directive)) {
		directive := st.Directives[name]
		change(&directive)
		st.Directives[name] = directive
	}
	for name, w := range m.Workloads {
		if w.Replicas > 0 {
			st.Directives[name] = Directive{Replicas: true, Undecided: s.scheduled.value < w.Since}
		}
	}
	for key, p := range s.placements {
		if key.second == host && p.value.Stage != Abandoned && p.value.Stage != Ended {
			amend(key.first, func(t *Directive) { t.Placement, t.PlacementVersion, t.Undecided = p.value, p.version, false })
		}
	}
	for key, held := range s.slots {
		if held.value.Host == host {
			amend(key.first, func(t *Directive) { t.Slot = held.version })
		}
	}
	for _, key := range sortedPairs(s.halts) {
		if s.halts[pair{key.first, host}].value.Resumed {
			amend(key.first, func(t *Directive) { t.Resumed = true })
		} else if s.halts[key].value.First && st.Directives[key.first].Slot == 0 { // a host's own halt ends as it takes the slot
			amend(key.first, func(t *Directive) { t.Halted = "waiting for " + key.second + " to try it again" })
		}
	}
	for name, key := range s.haltsInForce() {
		amend(name, func(t *Directive) {
			t.Halted = fmt.Sprintf("its rollout is halted, as %s failed on %s; push a fix, or `refit fleet resume`", Title(key.first), key.second)
			if halt := s.halts[key].value; !m.unchangedSince(key.first, halt.Revision) {
				t.HaltedHash = halt.Hash
			}
		})
	}
	for name, best := range s.dependencies {
		if best.value.Since == m.Workloads[name].Since {
			amend(name, func(t *Directive) { t.Started, t.Ready = true, best.value.Ready })
		}
	}
	return st
}

// standstill is the assignment of a host that is ahead of the head: its last, under which nothing new
// begins. Its replicas are as etcd has them, so that a fence still counts.
func (v *view) standstill(host string, last Assignment, taken Revision) Assignment {
	last.Revision, last.Checkout, last.Trouble = taken.Number, taken.checkout(), lossText(taken.Number, v.head.value)
	directives := map[string]Directive{}
	maps.Copy(directives, last.Directives)
	for key, p := range v.placements {
		if d, known := directives[key.first]; key.second == host && (p.value.Stage == Fenced || !known && p.value.counts()) {
			d.Replicas, d.Placement, d.PlacementVersion = true, p.value, p.version
			directives[key.first] = d
		}
	}
	last.Directives = directives
	return last
}

func sortedPairs[T any](all map[pair]T) []pair {
	return slices.SortedFunc(maps.Keys(all), func(a, b pair) int {
		return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.second, b.second))
	})
}
