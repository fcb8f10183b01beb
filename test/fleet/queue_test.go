package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/crowd"
	"refit/test/internal/rig"
)

func TestARolloutCostsEachHostTheSameInALargerFleet(t *testing.T) {
	t.Parallel()
	costWith := func(hosts int) crowd.Cost {
		c := crowd.New(t, crowd.Options{Hosts: hosts, MaxUnavailable: "25%", Replacement: 10 * time.Millisecond})
		c.Write("config", "second")
		cost := c.CostPerHost(func() { c.Push(0) })
		if down := c.MostDown(); down < 1 || down > hosts/4 {
			t.Errorf("%d of %d hosts were down at once", down, hosts)
		}
		return cost
	}
	small, large := costWith(4), costWith(24)
	for _, what := range []string{"events", "ranges", "txns", "sent-B"} {
		if large[what] > 1.5*small[what] {
			t.Errorf("%s for each host: %.0f among 4, and %.0f among 24", what, small[what], large[what])
		}
	}
}

// queue is a rollout that has stopped at its first host, while the others wait for the one slot.
type queue struct {
	*site
	gate string
	// coordinator waits too, behind the two waiters.
	coordinator, holder *rig.Node
	waiters             []*rig.Node
}

func newQueue(t *testing.T) *queue {
	t.Parallel()
	q := &queue{site: newSite(t, rig.NewLocalFleet(t)), gate: filepath.Join(t.TempDir(), "gate")}
	q.open()
	q.spec("hosts: {node1: {}, node2: {}, node3: {}, node4: {}}\nprocesses: {web: {extends: process, ready: {exec: [test, -e, " + q.gate + "], timeout: 10m}}}")
	q.Write("web", "1")
	q.StartNodes(1).OK("fleet", "push", "--no-wait")
	q.awaitKeys("agents/coordinator/", 1)
	q.StartNodes(3)
	q.join()
	q.snapshot = q.Etcd.Snapshot()

	// The coordinator asks last, so that it is not the holder.
	q.coordinator = q.Nodes[0]
	q.on(q.coordinator, "pause")
	must(t, os.Remove(q.gate))
	q.Write("web", "2")
	q.fleet(0, "push --no-wait")
	q.holder = q.Node(q.AwaitFleet("a slot to be taken", func(st rig.FleetStatus) bool { return len(st.Slots["web"]) == 1 }).Slots["web"][0])
	q.waiters = slices.DeleteFunc(slices.Clone(q.Nodes[1:]), func(n *rig.Node) bool { return n == q.holder })
	q.awaitKeys(requests, 2)
	q.on(q.coordinator, "resume")
	q.awaitKeys(requests, 3)
	return q
}

const requests = "live/agents/unshared/requests/"

func (q *queue) open() { must(q.t, os.WriteFile(q.gate, nil, 0o644)) }

func (q *queue) on(n *rig.Node, command string) { n.OK(command, "web", "--host", n.HostName) }

func (s *site) key(end string) string { return "/refit/1/" + s.Name + "/" + end }

func (s *site) awaitKeys(folder string, count int) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprint(count, " keys in ", folder), func() bool {
		return len(strings.Fields(s.Etcd.Ctl("get", "--prefix", "--keys-only", s.key(folder)))) == count
	})
}

// expectRollout opens the gate. Just those hosts must then change.
func (q *queue) expectRollout(nodes ...*rig.Node) {
	q.t.Helper()
	q.open()
	var hosts []string
	for _, n := range nodes {
		hosts = append(hosts, n.HostName)
	}
	var news story
	q.AwaitFleet("the rollout to end", func(st rig.FleetStatus) bool {
		news = append(news, q.news()...)
		return len(news.hosts("up", "web")) >= len(hosts) && len(st.Pending)+len(st.Slots) == 0
	})
	expect(q.t, "hosts that took it", news.hosts("down", "web"), slices.Sorted(slices.Values(hosts)))
}

func TestWaitersThatHangOrChangeTheirMindsHoldNobodyUp_Long(t *testing.T) {
	q := newQueue(t)
	q.on(q.waiters[0], "pause")
	q.awaitKeys(requests, 2)
	q.waiters[1].Running.Signal(syscall.SIGSTOP)
	defer q.waiters[1].Running.Signal(syscall.SIGCONT)
	q.expectRollout(q.holder, q.coordinator)
}

func TestARolloutGoesOnWhenItsCoordinatorDies_Long(t *testing.T) {
	q := newQueue(t)
	q.coordinator.Running.Signal(syscall.SIGKILL)
	q.expectRollout(append(q.waiters, q.holder)...)
}

func TestARolloutGoesOnAfterEtcdIsRestartedAndCompacted_Long(t *testing.T) {
	q := newQueue(t)
	q.signalAgents(syscall.SIGSTOP)
	q.Etcd.Stop()
	q.Etcd.Start().Compact()
	q.signalAgents(syscall.SIGCONT)
	q.expectRollout(q.Nodes...)
}

func TestAHostTakesNoSlotOnAnInvitationFromBeforeAPushOrACrash_Long(t *testing.T) {
	q := newQueue(t)
	q.coordinator.Running.Signal(syscall.SIGSTOP) // the test answers in its place
	defer q.coordinator.Running.Signal(syscall.SIGCONT)
	for i, n := range q.waiters {
		asOf := 1
		if i == 1 {
			asOf = q.Etcd.NextRevision()
			q.Etcd.Ctl("put", q.key("live/agents/unshared/trouble/web"), `"node1"`)
		}
		q.Etcd.Ctl("put", "--ignore-lease", q.key(requests+n.HostName+"/web"), fmt.Sprintf(`{"pushed":true,"slot":"%d","as_of":%d}`, 1+i, asOf))
		q.on(n, "pause")
		q.awaitKeys(requests+n.HostName+"/", 0)
	}
	expect(t, "the holders", q.Overview().Slots["web"], []string{q.holder.HostName})
}

func TestASlotOutlastsALossInEtcdWhetherItsHolderIsThereOrSilent_Long(t *testing.T) {
	q := newQueue(t)
	awaitHolder := func(ahead int) {
		t.Helper()
		status := q.AwaitFleet("the hosts to be ahead", func(st rig.FleetStatus) bool { return len(st.Problems) == ahead })
		expect(t, "the holders", status.Slots["web"], []string{q.holder.HostName})
	}
	q.Etcd.Restore(q.snapshot).Start()
	awaitHolder(4)
	q.fleet(0, "push --no-wait")

	q.holder.StopAgent()
	lab.Eventually(t, "a host to remember the slot", func() bool {
		seen, _ := os.ReadFile(filepath.Join(q.coordinator.State, "_fleet", q.Name, "seen.json"))
		return strings.Contains(string(seen), "kept/web/0")
	})
	q.Etcd.Wipe().Start()
	awaitHolder(3)
	q.Push(1, "went silent while it had a slot")
	q.holder.StartAgent()
	q.expectRollout(q.Nodes...)
	q.awaitKeys("live/agents/kept/", 0)
}

func TestADamagedKeyThatTheCoordinatorReadsIsNoLossInEtcd_Long(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t))
	s.spec("processes: {web: {extends: process}}")
	s.Write("web", "1")
	s.OK("fleet", "push", "--no-wait")
	s.Etcd.Ctl("put", s.key("hosts/gone/report"), "{")
	s.StartNodes(1).Nodes[0].Running.Await("is damaged")
	s.Etcd.Ctl("del", s.key("hosts/gone/report"))
	s.AwaitInSync()
	s.Write("web", "2")
	s.Push(0, "1 of 1 host in sync")
	expect(t, "the note of a loss", strings.TrimSpace(s.Etcd.Ctl("get", s.key("live/agents/recovery"))), "")
}
