//go:build long

package fleet

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

var (
	faults = flag.Int("faults", 20, "how many faults to inject")
	seed   = flag.Uint64("seed", 1, "which")
)

// TestAFleetSoaksUpRandomFaults pushes a change in each round, and injects a fault while that rolls out.
func TestAFleetSoaksUpRandomFaults(t *testing.T) {
	s, random := docker(t), rand.New(rand.NewPCG(*seed, 0))
	s.spec(threeHosts + `bridges: {br0: {ports: [eth0], pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.101}}}
containers:
  web: {extends: container}
  replica: {extends: container, interfaces: [{bridge: br0, address: auto}], placement: {replicas: 2}}`)
	s.Write("web", "0")
	s.Write("replica", "0")
	s.join()
	s.snapshot = s.Etcd.Snapshot()

	good, counts := map[string]string{"web": "0", "replica": "0"}, map[string]int{}
	for round := 1; round <= *faults; round++ {
		name, bad, node := []string{"web", "replica"}[random.IntN(2)], random.IntN(4) == 0, s.Nodes[random.IntN(3)]
		fault := fleetFaults[random.IntN(len(fleetFaults))]
		if bad && fault.moves {
			name = "web" // a replica that is built anew has nothing to roll back to
		}
		t.Logf("fault %d: %s, on %s, in a change of %s (bad: %t)", round, fault.name, node.HostName, name, bad)
		counts[fault.name]++
		placed, held := s.hostsOf("replica"), s.addresses()

		if s.Write(name, "broken"); !bad {
			good[name] = fmt.Sprint(round)
			s.Write(name, good[name])
		}
		s.insist("push --no-wait")
		fault.inject(s, node)
		var news story
		if bad {
			s.AwaitFleet("the rollout to halt", func(st rig.FleetStatus) bool { return len(st.Problems) > 0 && len(st.Pending)+len(st.Slots) == 0 })
			if news = s.news(); len(news.hosts("failed", name)) > 1 && !fault.moves {
				t.Fatalf("the bad change reached more than one host: %v", news)
			}
			s.Write(name, good[name])
			s.insist("push --no-wait")
		}
		s.AwaitInSync()
		if news = append(news, s.news()...); !fault.moves && !fault.downs && news.mostDown(name) > 1 {
			t.Fatalf("two hosts were down at once: %v", news)
		}
		if !fault.moves {
			expect(t, "hosts with a replica", s.hostsOf("replica"), placed)
			expect(t, "the holders of addresses", s.addresses(), held)
		}
		s.expectRunning("web", good["web"], 3)
		s.expectRunning("replica", good["replica"], 2)
		expect(t, "addresses in etcd", len(strings.Fields(s.Etcd.Ctl("get", "--prefix", "--keys-only", "/refit/1/"+s.Name+"/agents/addresses/"))), 2)
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%4d  %s", counts[name], name)
	}
}

var fleetFaults = []struct {
	name string
	// downs is set if the fault itself takes workloads down, and moves if it moves replicas.
	downs, moves bool
	inject       func(*site, *rig.Node)
}{
	{name: "kill -9 of an agent", inject: func(_ *site, n *rig.Node) {
		n.Running.Signal(syscall.SIGKILL)
		n.Running.Wait()
		n.StartAgent()
	}},
	{name: "a partition", inject: func(s *site, n *rig.Node) {
		n.Partition()
		s.awaitSilence(n.HostName)
		n.Heal()
	}},
	{name: "the loss of etcd's leader, and a compaction", inject: func(s *site, _ *rig.Node) {
		s.Etcd.Kill(s.Etcd.Leader())
		s.Etcd.Start().Compact()
	}},
	{name: "the loss of etcd's quorum", inject: func(s *site, _ *rig.Node) {
		s.Etcd.Kill(0)
		s.Etcd.Kill(1)
		s.fleet(1, "status")
		s.Etcd.Start()
	}},
	{name: "a restore of etcd", inject: func(s *site, _ *rig.Node) {
		earlier := s.snapshot
		s.snapshot = s.Etcd.Snapshot() // so the next restore is to a history that this one abandons
		s.Etcd.Restore(earlier).Start()
		s.AwaitFleet("a host to say that it is ahead", func(st rig.FleetStatus) bool {
			return slices.ContainsFunc(st.Problems, func(f rig.Finding) bool { return strings.HasPrefix(f.Text, "etcd has gone back") })
		})
		s.insist("push --no-wait")
	}},
	{name: "a wipe of etcd, and a push at once", inject: func(s *site, _ *rig.Node) {
		s.Etcd.Wipe().Start()
		s.insist("push --no-wait")
	}},
	{name: "a power cut", downs: true, inject: func(_ *site, n *rig.Node) {
		n.Host.PowerCut()
		n.Boot()
		n.StartAgent()
	}},
	{name: "a power cut and a fence", moves: true, inject: func(s *site, n *rig.Node) {
		n.Host.PowerCut()
		s.insist("fence --no-wait --command true " + n.HostName)
		n.Boot()
		n.StartAgent()
	}},
	{name: "a drain", moves: true, inject: func(s *site, n *rig.Node) {
		s.insist("drain --no-wait --leave-data " + n.HostName)
		s.AwaitFleet("it to be empty", func(st rig.FleetStatus) bool { return st.Of("replica")[n.HostName].Name == "" })
		s.insist("drain --no-wait --undo " + n.HostName)
	}},
}

func (s *site) insist(line string) {
	s.t.Helper()
	lab.Eventually(s.t, "fleet "+line, func() bool { return s.Run(strings.Fields("fleet "+line)...).Code == 0 })
}

// expectRunning asks the engines.
func (s *site) expectRunning(name, config string, count int) {
	s.t.Helper()
	var configs []string
	for _, n := range s.Nodes {
		configs = append(configs, strings.Fields(n.Host.Sh("for id in $(docker ps -aq --filter label=refit.name="+name+"); do docker exec $id cat /config; echo; done"))...)
	}
	expect(s.t, "the configs of "+name, configs, slices.Repeat([]string{config}, count))
}
