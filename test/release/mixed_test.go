package release

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// mixedSite needs a leader for the replica, and has every host wait for it as a dependency.
const mixedSite = `hosts: {node1: {}, node2: {}, node3: {}, node4: {}}
processes:
  web: {extends: process, depends_on: [replica]}
  replica: {extends: process, placement: {replicas: 1}}
`

// mixedFleet has two agents of each binary. node1 leads, and node3 has the same binary.
type mixedFleet struct {
	*rig.Fleet
	t       *testing.T
	journal *journal
}

func newMixedFleet(t *testing.T, leads, other, pushes string) mixedFleet {
	f := mixedFleet{Fleet: rig.NewLocalFleet(t), t: t}
	f.Binary, f.journal = pushes, newJournal(t, f.Site, mixedSite)
	f.OK("fleet", "push", "--no-wait")
	for i, binary := range []string{leads, other, leads, other} {
		node := f.AddNode()
		node.Binary = binary
		if node.StartAgent(); i == 0 {
			f.AwaitFleet("node1 to lead", func(s rig.FleetStatus) bool { return len(s.Of("replica")) == 1 })
		}
	}
	f.AwaitInSync()
	f.journal.read()
	return f
}

// rollOut expects every host to take the page, with as many down at once as are allowed at most.
func (f mixedFleet) rollOut(page string, allowed int) {
	f.t.Helper()
	f.Write("refit.d/rollout.yaml", fmt.Sprintf("rollout: {max_unavailable: %d}", allowed))
	f.Write("pages/web", page)
	f.Push(0, "4 of 4 hosts in sync")
	all, err := os.ReadFile(f.journal.path)
	must(f.t, err)
	down := 0
	for line := range strings.Lines(string(all[f.journal.seen:])) {
		if line != "web down\n" {
			down--
		} else if down++; down > allowed {
			f.t.Fatalf("%d hosts were down at once:\n%s", down, all[f.journal.seen:])
		}
	}
	f.journal.expect("a push", slices.Concat(slices.Repeat([]string{"web down"}, 4), slices.Repeat([]string{"web up " + page}, 4))...)
}

// failOn has a bad change reach one host first, and expects it to halt the others, in the eyes of both binaries.
func (f mixedFleet) failOn(first *rig.Node) {
	f.t.Helper()
	others := slices.DeleteFunc(slices.Clone(f.Nodes), func(n *rig.Node) bool { return n == first })
	for _, n := range others {
		n.OK("pause", "web", "--host", n.HostName)
	}
	f.Write("pages/web", "crash")
	f.Push(1, "the rollout is halted")
	f.AwaitFleet("the rollback", func(s rig.FleetStatus) bool { return len(s.Slots) == 0 })
	f.journal.read()
	for _, n := range others {
		n.OK("resume", "web", "--host", n.HostName)
	}
	f.AwaitFleet("the others to be halted", func(s rig.FleetStatus) bool {
		return !slices.ContainsFunc(others, func(n *rig.Node) bool {
			return !strings.Contains(s.Of("web")[n.HostName].Reason, "failed on "+first.HostName)
		})
	})
	for _, n := range f.Nodes[:2] {
		n.Exits(1, []string{"fleet", "status", "--exit-code"}, "the rollout is halted")
	}
	f.journal.expect("a halt")
}

func TestAReleasesAgentsAndTodaysShareOneSlot(t *testing.T) {
	lab.Docker(t)
	eachRelease(t, func(t *testing.T, r release) { newMixedFleet(t, r.binary, rig.Binary, rig.Binary).rollOut("second", 1) })
}

func TestAMixedFleetRollsOutAndHaltsWhicheverLeadsOrPushes_Long(t *testing.T) {
	lab.Docker(t)
	eachRelease(t, func(t *testing.T, r release) {
		for name, binaries := range map[string][3]string{
			"the release leads and pushes": {r.binary, rig.Binary, r.binary}, "the release leads": {r.binary, rig.Binary, rig.Binary},
			"today's leads and pushes": {rig.Binary, r.binary, rig.Binary}, "today's leads": {rig.Binary, r.binary, r.binary},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				f := newMixedFleet(t, binaries[0], binaries[1], binaries[2])
				f.rollOut("second", 2)
				f.failOn(f.Nodes[0])
				f.rollOut("third", 1)
				f.failOn(f.Nodes[1])
				f.rollOut("fourth", 1)
			})
		}
	})
}
