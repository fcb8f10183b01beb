package fleet

import (
	"os"
	"path/filepath"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestAHostWhoseFleetFilesAreDamagedOrGoneRejoinsWithItsReplica(t *testing.T) {
	s, holder := withReplica(t)
	n := s.Node(holder)
	home := filepath.Join(n.State, "_fleet", s.Name)
	damage := func(names ...string) {
		for _, name := range names {
			must(t, os.WriteFile(filepath.Join(home, name), []byte(`{"format": 1, "da`), 0o600))
		}
	}
	for what, harm := range map[string]func(){
		"member.json is damaged": func() { damage("member.json") },
		"member.json is deleted": func() { must(t, os.Remove(filepath.Join(home, "member.json"))) },
		"every file is damaged":  func() { damage("member.json", "seen.json", "standing.json") },
		"a template is damaged":  func() { damage("site/web") },
		"refit.yaml is damaged":  func() { damage("site/refit.yaml") },
		"the link is deleted":    func() { must(t, os.Remove(filepath.Join(home, "site"))) },
		"_fleet is deleted":      func() { must(t, os.RemoveAll(filepath.Dir(home))) },
	} {
		t.Log(what)
		n.StopAgent()
		harm()
		n.StartAgent()
		n.Running.Await("in touch with the fleet")
		s.AwaitInSync()
		expect(t, "what happened", s.news(), nil)
	}

	t.Log("_fleet is deleted under the agent")
	must(t, os.Rename(filepath.Dir(home), filepath.Join(t.TempDir(), "gone")))
	s.change("2")
	lab.Eventually(t, "member.json to be back", func() bool { _, err := os.Stat(filepath.Join(home, "member.json")); return err == nil })
}

func TestAHostThatHasLostItsStateFolderIsKnownByItsReplica_Long(t *testing.T) {
	s := docker(t)
	s.spec(threeHosts + "containers: {db: {extends: container, placement: {replicas: 1}}}")
	s.Write("db", "1")
	s.join()
	n := s.Node(only(t, "hosts with the replica", s.hostsOf("db")))
	n.StopAgent()
	must(t, os.RemoveAll(n.State))
	n.StartAgent()
	n.Running.Await("in touch with the fleet")
	s.AwaitInSync()
	expect(t, "hosts with the replica", s.hostsOf("db"), []string{n.HostName})
}

// replace gives a stopped host's name to a new machine, waits for its replica there, and stops its agent.
func (s *site) replace(old *rig.Node) {
	s.t.Helper()
	s.fleet(0, "fence --yes --no-wait "+old.HostName)
	successor := s.AddNode()
	successor.HostName = old.HostName
	successor.StartAgent()
	successor.Running.Await("msg=ready")
	successor.StopAgent()
}

func TestAFencedMachineDoesNotTakeItsNameBackFromItsSuccessor(t *testing.T) {
	for what, wipe := range map[string]bool{"etcd lasts": false, "etcd is wiped before the fence": true} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, rig.NewLocalFleet(t))
			if wipe { // etcd's revision is then to stay below the one that the old machine remembers
				for range 60 {
					s.Etcd.NextRevision()
				}
			}
			s.StartNodes(2)
			s.spec("hosts: {node1: {}, node2: {}}\nprocesses: {db: {extends: process, placement: {hosts: [node1], replicas: 1}}}")
			s.Write("db", "1")
			s.join()
			old := s.Nodes[0]
			if old.StopAgent(); wipe {
				s.Etcd.Wipe().Start()
				s.Nodes[1].Running.Await("etcd has lost every revision")
				s.fleet(0, "push --no-wait")
			}
			s.replace(old)
			old.StartAgent()
			old.Running.Await("another machine was in the fleet as node1")
		})
	}
}
