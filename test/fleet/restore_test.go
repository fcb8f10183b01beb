package fleet

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

var wipes = flag.Int("wipes", 5, "how often to wipe etcd and push at once")

const (
	webOnly  = threeHosts + "processes:\n  web: {extends: process}\n"
	webAndDB = webOnly + "  db: {extends: process, placement: {replicas: 1}}\n"
)

// withReplica has web on every host and db on one, at revision 1.
func withReplica(t *testing.T) (s *site, holder string) {
	s = local(t)
	s.spec(webAndDB)
	s.Write("web", "1")
	s.Write("db", "1")
	s.join()
	return s, only(t, "hosts with the replica", s.hostsOf("db"))
}

// change pushes a config for web, and expects that alone to happen.
func (s *site) change(config string) {
	s.t.Helper()
	s.Write("web", config)
	s.fleet(0, "push --no-wait")
	s.expectOnlyWeb(config, all)
}

func (s *site) expectOnlyWeb(config string, hosts []string) {
	s.t.Helper()
	var news, want []string
	for _, host := range hosts {
		want = append(want, "down web "+host, "up web "+host+" "+config)
	}
	s.AwaitFleet("web to run "+config, func(st rig.FleetStatus) bool {
		for _, line := range s.news() {
			news = append(news, strings.Join(line, " "))
		}
		return len(news) >= len(want) && len(st.Pending)+len(st.Slots) == 0
	})
	if len(hosts) == len(s.Nodes) {
		s.AwaitInSync()
	}
	expect(s.t, "what happened", slices.Sorted(slices.Values(news)), slices.Sorted(slices.Values(want)))
	expect(s.t, "what else happened", s.news(), nil)
}

// awaitAhead waits until the hosts have told etcd that they have a later revision, and expects nothing else of them.
func (s *site) awaitAhead(revision int, hosts ...string) {
	s.t.Helper()
	status := s.AwaitFleet("the hosts to be ahead", func(st rig.FleetStatus) bool {
		return len(st.Problems) == len(hosts) && len(st.Of("web")) >= len(hosts)
	})
	for _, host := range status.Hosts {
		if slices.Contains(hosts, host.Name) {
			expect(s.t, "the revision of "+host.Name, host.Revision, revision)
			expect(s.t, "that it is in sync", host.InSync, false)
		}
	}
	expect(s.t, "what happened", s.news(), nil)
}

// addresses dumps those that etcd has, with their holders.
func (s *site) addresses() string {
	return s.Etcd.Ctl("get", "--prefix", "/refit/1/"+s.Name+"/agents/addresses/")
}

// keys dumps etcd, without the keys that hosts write by the clock.
func (s *site) keys() []string {
	lines := strings.Split(s.Etcd.Ctl("get", "--prefix", "/refit"), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, `{"machine"`) })
}

func TestAFleetRunsOnThroughARestoreAndAWipeOfEtcd(t *testing.T) {
	s := local(t)
	s.spec(webOnly)
	s.Write("web", "1")
	s.join()
	snapshot := s.Etcd.Snapshot()
	s.spec(webAndDB)
	s.Write("db", "1")
	s.join()
	holder := s.Node(only(t, "hosts with the replica", s.hostsOf("db")))

	t.Log("a restore")
	s.Etcd.Restore(snapshot).Start()
	s.awaitAhead(2, all...)
	const why = "etcd has gone back to revision 1, so the host stays on revision 2 until the next `refit fleet push`"
	s.fleet(1, "status --exit-code", why, "0 of 3 hosts in sync")
	holder.Running.Await(why)
	holder.StopAgent()
	holder.StartAgent()
	holder.Running.Await(why)
	holder.Exits(0, []string{"status", "--host", holder.HostName}, why)
	s.change("2")
	expect(t, "the revision", s.Overview().Revision.Number, 3)
	s.fleet(1, "rollback", "etcd has lost revision 2")

	t.Log("a wipe, and a push before the hosts are back")
	s.wipeAndPush("3")
	expect(t, "hosts with the replica", s.hostsOf("db"), []string{holder.HostName})
}

func (s *site) signalAgents(signal syscall.Signal) {
	for _, n := range s.Nodes {
		n.Running.Signal(signal)
	}
}

func (s *site) wipeAndPush(config string) {
	s.t.Helper()
	s.signalAgents(syscall.SIGSTOP)
	s.Etcd.Wipe().Start()
	s.Write("web", config)
	s.fleet(0, "push --no-wait", "published revision 1 ")
	s.signalAgents(syscall.SIGCONT)
	s.expectOnlyWeb(config, all)
}

// From the second wipe on, the push also has the number of the revision that the hosts run.
func TestAReplicaStaysThroughEveryWipeAndQuickPush_Long(t *testing.T) {
	s, holder := withReplica(t)
	for round := range *wipes {
		switch config := fmt.Sprint("after", round); round % 3 {
		case 0:
			s.Etcd.Wipe().Start()
			s.change(config)
		case 1:
			s.wipeAndPush(config)
		case 2:
			s.Etcd.Ctl("del", "--prefix", "/refit")
			s.change(config)
		}
		expect(t, "hosts with the replica", s.hostsOf("db"), []string{holder})
	}
}

func TestAHostThatIsDownDuringAWipeKeepsItsReplicaAndItsName_Long(t *testing.T) {
	s, holder := withReplica(t)
	s.Node(holder).StopAgent()
	s.Etcd.Wipe().Start()
	s.awaitAhead(1, except(holder)...)
	s.Exits(0, []string{"fleet", "status", "-c", t.TempDir()}, "etcd has no revision", "etcd has lost every revision", holder+": it is silent")

	before := s.keys()
	s.fleet(1, "rollback", "none to return to")
	s.fleet(1, "resume", "`refit fleet push` first")
	s.fleet(1, "drain "+except(holder)[0], "`refit fleet push` first")
	expect(t, "the keys", s.keys(), before)

	s.Write("web", "2")
	s.Push(0, "published revision 2 ")
	s.expectOnlyWeb("2", except(holder))
	s.AddNode().Exits(1, []string{"agent", "--host", holder}, "has replicas or a slot")
	s.Nodes = s.Nodes[:3]
	s.Node(holder).StartAgent()
	s.expectOnlyWeb("2", []string{holder})
	expect(t, "hosts with the replica", s.hostsOf("db"), []string{holder})
}

func TestARestoreUndoesNoMoveFenceDrainOrHalt_Long(t *testing.T) {
	s, first := withReplica(t)
	others := except(first)
	s.fleet(0, "drain "+others[0])
	snapshot := s.Etcd.Snapshot()
	s.fleet(0, "drain --undo "+others[0])
	s.fleet(0, "drain "+others[1])
	s.Node(first).StopAgent()
	s.fleet(0, "fence --yes "+first)
	expect(t, "the move", s.news(), story{{"up", "db", others[0], "1"}})

	t.Log("the head is the same, and etcd's revision is bumped")
	reached := s.Etcd.NextRevision()
	s.Etcd.Restore(snapshot).Bump(reached).Start()
	s.AwaitFleet("the hosts to return", func(st rig.FleetStatus) bool {
		return st.Of("db")[others[0]].State == "ready" && st.Contact(first) == "silent"
	})
	s.fleet(0, "status", others[0]+"  connected  ", others[1]+"  connected, drained")
	s.Node(first).StartAgent()
	s.AwaitInSync()
	expect(t, "what happened", s.news(), story{{"down", "db", first}})

	t.Log("a halt outlasts a second restore")
	s.Write("web", "broken")
	s.Push(1, "the rollout is halted")
	only(t, "hosts that took it", s.news().hosts("down", "web"))
	s.Etcd.Restore(snapshot).Start()
	s.AwaitFleet("the hosts to be ahead", func(st rig.FleetStatus) bool { return len(st.Problems) == 4 })
	s.Push(1, "published revision 3 ", "the rollout is halted")
	expect(t, "what happened", s.news(), nil)
	s.fleet(0, "drain --undo --no-wait "+others[1])
	expect(t, "that a host is drained", strings.Contains(s.fleet(0, "status").Stdout, "drained"), false)
}

func TestOnlyAnOperatorTakesAFleetBackToARestoredRevision_Long(t *testing.T) {
	s, _ := withReplica(t)
	early := s.Etcd.Snapshot()
	s.change("2")
	s.change("3")
	late := s.Etcd.Snapshot()

	s.Etcd.Restore(early).Start()
	s.awaitAhead(3, all...)
	s.fleet(1, "rollback", "name one that `refit fleet history` lists")
	s.fleet(0, "rollback 1", "published revision 4 ")
	s.expectOnlyWeb("1", all)

	s.Etcd.Restore(late).Start()
	s.awaitAhead(4, all...)
	s.change("3") // the files of the restored head

	t.Log("a push before the hosts are back gets a number that they have had")
	s.signalAgents(syscall.SIGSTOP)
	s.Etcd.Restore(early).Start()
	s.Write("web", "4")
	s.fleet(0, "push --no-wait", "published revision 2 ")
	s.signalAgents(syscall.SIGCONT)
	s.expectOnlyWeb("4", all)

	s.Etcd.Restore(late).Start()
	s.awaitAhead(2, all...)

	t.Log("a push of the restored head's files, before the hosts are back")
	s.signalAgents(syscall.SIGSTOP)
	s.Etcd.Restore(early).Start()
	s.Write("web", "1")
	s.fleet(0, "push --no-wait", "revision 1 already has these files")
	s.signalAgents(syscall.SIGCONT)
	s.expectOnlyWeb("1", all)
}

func TestPoolAddressesStayWithTheirHoldersWhenEtcdLosesThem_Long(t *testing.T) {
	s := docker(t)
	const bridge = threeHosts + "bridges: {br0: {ports: [eth0], pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.101}}}\ncontainers:\n"
	on := func(name, host string) string {
		s.Write(name, "1")
		return "  " + name + ": {extends: container, interfaces: [{bridge: br0, address: auto}], placement: {hosts: [" + host + "]}}\n"
	}
	s.spec(bridge + on("a", "node1") + on("b", "node2"))
	s.join()
	snapshot := s.Etcd.Snapshot()
	s.spec(bridge + on("a", "node1"))
	s.join()
	s.spec(bridge + on("a", "node1") + on("c", "node3"))
	s.join()
	held := s.addresses()
	s.Node("node3").Host.PowerCut()

	for _, lose := range []func() *lab.Etcd{func() *lab.Etcd { return s.Etcd.Restore(snapshot) }, s.Etcd.Wipe} {
		lose().Start()
		s.AwaitFleet("the hosts to be ahead", func(st rig.FleetStatus) bool { return len(st.Problems) == 2 })
		expect(t, "the addresses", s.addresses(), held)
	}
	s.spec(bridge + on("a", "node1") + on("c", "node3") + on("d", "node2"))
	s.Push(1, "every address is taken")
	expect(t, "what happened", s.news(), nil)
}

func TestAnOrderThatIsRefusedChangesNoKey(t *testing.T) {
	s, holder := withReplica(t)
	s.Node(holder).StopAgent()
	s.awaitSilence(holder)
	s.AwaitFleet("the fleet to be at rest", func(st rig.FleetStatus) bool { return len(st.Pending) == 0 })
	s.Write("web", "{{ missing }}")
	before := s.keys()
	for _, line := range []string{
		"push", "push --site other", "push --timeout 0", "rollback", "rollback 7", "rollback x", "resume nothing", "drain nobody", "drain --undo nobody",
		"drain " + holder, "fence nobody --command true", "fence " + holder, "fence --command false " + holder, "fence --yes " + except(holder)[0],
	} {
		if result := s.Run(strings.Fields("fleet " + line)...); result.Code == 0 {
			t.Errorf("%s is not refused: %s", line, result)
		}
		expect(t, "the keys after "+line, s.keys(), before)
	}
}

// A first push can land between the look at the list of sites and the search for others.
func TestTheListOfSitesIsNotTakenForASite(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewLocalFleet(t))
	s.Etcd.Ctl("put", "/refit/1/_sites/not.one", "")
	s.Etcd.Ctl("put", "/refit/1/shop/agents/recalled", "{}")
	s.Exits(1, []string{"fleet", "status", "-c", t.TempDir()}, "nothing has been pushed yet for shop")
}

func TestAHostSaysWhatToDoIfEtcdRefusesToTakeBackSoMuch_Long(t *testing.T) {
	t.Parallel()
	control := lab.NewBareHost(t)
	s := newSite(t, rig.FleetOn(t, control, lab.NewEtcd(t, control, "http://127.0.0.1", 1, "--max-txn-ops", "30").Start()).StartNodes(1))
	s.spec("")
	s.join()
	for i := range 30 {
		s.Etcd.Ctl("put", fmt.Sprintf("/refit/1/%s/agents/addresses/10.0.0.%d", s.Name, i), `{"host":"other","workload":"db"}`)
	}
	held := s.addresses()
	lab.Eventually(t, "the host to store them", func() bool {
		seen, _ := os.ReadFile(filepath.Join(s.Nodes[0].State, "_fleet", s.Name, "seen.json"))
		return strings.Contains(string(seen), "10.0.0.29")
	})
	s.Etcd.Wipe().Start()
	s.Nodes[0].Running.Await("raise etcd's --max-txn-ops")

	s.Etcd.Stop()
	s.Etcd = lab.NewEtcd(t, control, "http://127.0.0.1", 1).Start()
	s.Nodes[0].Running.Await("etcd has lost every revision")
	expect(t, "the addresses", s.addresses(), held)
}
