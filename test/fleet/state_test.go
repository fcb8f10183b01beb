package fleet

import (
	"os"
	"path/filepath"
	"testing"

	"refit/internal/lab"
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
