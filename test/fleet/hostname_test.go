package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"refit/test/internal/rig"
)

const renamed = "node1.example.com"

// withOneReplica has one host, whose agent stop ends.
func withOneReplica(t *testing.T) (s *site, node *rig.Node, stop func()) {
	t.Parallel()
	s = newSite(t, rig.NewLocalFleet(t).StartNodes(1))
	s.spec("")
	s.join()
	s.spec("processes: {web: {extends: process, placement: {replicas: 1}}}")
	s.Write("web", "1")
	s.Push(0)
	s.news()
	node = s.Nodes[0]
	return s, node, func() { node.Running.Signal(syscall.SIGTERM); node.Running.Wait() }
}

func TestAHostWithANewNameKeepsItsReplicaUntilThatIsConfirmed(t *testing.T) {
	s, node, stop := withOneReplica(t)
	for _, stored := range []bool{true, false} {
		stop()
		if !stored { // then etcd knows the machine
			must(t, os.Remove(filepath.Join(node.State, s.Name, "site.json")))
		}
		node.Running = node.Start("agent", "--host", renamed)
		node.Running.Await("stays in the fleet as node1, not " + renamed)
		node.Running.Await("in touch with the fleet as node1,")
		expect(t, "hosts", len(s.AwaitInSync().Hosts), 1)
		expect(t, "what happened", s.news(), nil)
	}
	status := node.OK("status", "--host", renamed)
	expect(t, "status says so", strings.Contains(status.Stdout+status.Stderr, "stays in the fleet as node1"), true)
	node.Exits(1, []string{"deploy", "--host", renamed, "--rename-host"}, "only its agent can change that")

	stop()
	node.Running = node.Start("agent", "--host", renamed, "--rename-host")
	s.AwaitFleet("the new name to join", func(st rig.FleetStatus) bool { return st.Contact(renamed) == "connected" })
	s.OK("fleet", "fence", "node1", "--yes")
	s.AwaitFleet("the replica to be placed again", func(st rig.FleetStatus) bool { return st.Of("web")[renamed].State == "ready" })
}

func TestAHostThatStartsWithoutEtcdOrAStoredNameAsksBeforeItJoins_Long(t *testing.T) {
	s, node, stop := withOneReplica(t)
	stop()
	s.Etcd.Stop()
	must(t, os.Remove(filepath.Join(node.State, s.Name, "site.json")))
	node.Running = node.Start("agent", "--host", renamed)
	node.Running.Await("watching")
	s.Etcd.Start()
	node.Running.Await("the fleet knows this machine as node1")
	node.Running.Wait()

	node.Running = node.Start("agent", "--host", renamed)
	node.Running.Await("in touch with the fleet as node1,")
	expect(t, "hosts", len(s.AwaitInSync().Hosts), 1)
	expect(t, "what happened", s.news(), nil)
}
