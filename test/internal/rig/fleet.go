package rig

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"refit/internal/lab"
)

// Fleet is an operator's directory on a control host, which also runs etcd, and the agents that follow it.
type Fleet struct {
	*Site
	Etcd  *lab.Etcd
	Nodes []*Node
}

// Node is one host of a Fleet. Its Site has no directory.
type Node struct {
	*Site
	fleet *Fleet
	// HostName is node1, node2 and so on. Address is that of its eth0.
	HostName, Address string
	Running           *Process
}

// NewLocalFleet has one etcd member, and no nodes yet. Those that are added share the control host, and so run only processes.
func NewLocalFleet(t testing.TB) *Fleet {
	t.Helper()
	control := lab.NewBareHost(t)
	return FleetOn(t, control, lab.NewEtcd(t, control, "http://127.0.0.1", 1).Start())
}

// FleetOn is NewLocalFleet for an etcd of the caller's own.
func FleetOn(t testing.TB, control *lab.Host, etcd *lab.Etcd) *Fleet {
	f := &Fleet{Site: NewOn(t, control), Etcd: etcd}
	f.Env = []string{"REFIT_ETCD=" + strings.Join(etcd.Endpoints, ",")}
	return f
}

// NewFleet has three etcd members at 10.0.0.1, and on that link three hosts with Docker, whose agents run.
func NewFleet(t testing.TB) *Fleet {
	t.Helper()
	control := lab.NewBareHost(t)
	control.Sh(`ip link add lan address 02:00:00:00:00:01 up type bridge; ip address add 10.0.0.1/24 dev lan
		nft 'add table inet lab; add set inet lab cut { type ipv4_addr; }; add chain inet lab in { type filter hook input priority 0; }'
		nft 'add rule inet lab in ip saddr @cut meta l4proto tcp drop'`)
	f := FleetOn(t, control, lab.NewEtcd(t, control, "http://10.0.0.1", 3).Start())
	hosts := make([]*lab.Host, 3)
	var booting sync.WaitGroup
	for i := range hosts {
		booting.Go(func() { hosts[i] = lab.NewHost(t) })
	}
	if booting.Wait(); t.Failed() {
		t.FailNow()
	}
	for _, host := range hosts {
		n := f.AddNode()
		n.Host = host
		n.plug()
		n.StartAgent()
	}
	return f
}

// AddNode does not start its agent.
func (f *Fleet) AddNode() *Node {
	number, root := len(f.Nodes)+1, f.t.TempDir()
	n := &Node{fleet: f, HostName: fmt.Sprint("node", number), Address: fmt.Sprint("10.0.0.", 10+number), Site: &Site{
		t: f.t, Name: f.Name, State: filepath.Join(root, "state"), Host: f.Host,
		Env: append(slices.Clone(f.Env), fmt.Sprint("REFIT_RUN=/run/refit-node", number)),
	}}
	f.Nodes = append(f.Nodes, n)
	return n
}

// StartNodes adds some, and starts their agents.
func (f *Fleet) StartNodes(count int) *Fleet {
	for range count {
		f.AddNode().StartAgent()
	}
	return f
}

// Node finds one by its name.
func (f *Fleet) Node(name string) *Node {
	f.t.Helper()
	i := slices.IndexFunc(f.Nodes, func(n *Node) bool { return n.HostName == name })
	if i < 0 {
		f.t.Fatalf("there is no node %q", name)
	}
	return f.Nodes[i]
}

// StartAgent does not wait, as there may be nothing to follow yet.
func (n *Node) StartAgent() { n.Running = n.Start("agent", "--host", n.HostName) }

// StopAgent ends the agent as its unit would, and waits for that.
func (n *Node) StopAgent() {
	n.Running.Signal(syscall.SIGTERM)
	n.Running.Wait()
}

func (n *Node) plug() {
	control := n.fleet.Host
	control.Sh("ip link delete " + n.HostName + " 2>/dev/null || true")
	n.Host.Cable("eth0", control, n.HostName)
	control.Sh("ip link set " + n.HostName + " master lan up")
	n.Host.Sh(fmt.Sprintf("ip link set eth0 address 02:00:00:00:00:%s up; ip address add %s/24 dev eth0", n.Address[len("10.0.0."):], n.Address))
}

// Boot follows a power cut, and does not start the agent.
func (n *Node) Boot() { n.Host.Boot(); n.plug() }

// Partition keeps the node from etcd, until Heal.
func (n *Node) Partition() { n.fleet.Host.Sh("nft add element inet lab cut '{ " + n.Address + " }'") }

// Heal ends a Partition.
func (n *Node) Heal() { n.fleet.Host.Sh("nft delete element inet lab cut '{ " + n.Address + " }'") }

// FleetStatus is `fleet status -o json`. It is spelt out here, so that a renamed field fails a test.
type FleetStatus struct {
	Revision struct {
		Number int `json:"number"`
	} `json:"revision"`
	Hosts []struct {
		Name      string     `json:"name"`
		Contact   string     `json:"contact"`
		InSync    bool       `json:"in_sync"`
		Revision  int        `json:"revision"`
		Workloads []Workload `json:"workloads"`
	} `json:"hosts"`
	Slots    map[string][]string `json:"slots"`
	Problems []Finding           `json:"problems"`
	Pending  []Finding           `json:"pending"`
}

// Finding is one entry of a FleetStatus' lists.
type Finding struct {
	Workload string `json:"workload"`
	Host     string `json:"host"`
	Text     string `json:"text"`
}

// Of maps the connected hosts that have the workload to it.
func (s FleetStatus) Of(name string) map[string]Workload {
	found := map[string]Workload{}
	for _, host := range s.Hosts {
		for _, w := range host.Workloads {
			if w.Name == name && host.Contact == "connected" {
				found[host.Name] = w
			}
		}
	}
	return found
}

// Contact is that of a host.
func (s FleetStatus) Contact(name string) string {
	for _, host := range s.Hosts {
		if host.Name == name {
			return host.Contact
		}
	}
	return ""
}

// Overview returns the fleet's status.
func (f *Fleet) Overview() (status FleetStatus) {
	f.t.Helper()
	f.JSON(&status, "fleet", "status")
	return status
}

// AwaitFleet waits until the status meets a condition, and returns it.
func (f *Fleet) AwaitFleet(what string, condition func(FleetStatus) bool) (last FleetStatus) {
	f.t.Helper()
	met := false
	defer func() {
		if !met {
			f.t.Logf("the last status was %+v", last)
		}
	}()
	lab.Eventually(f.t, what, func() bool {
		last = FleetStatus{}
		result := f.Run("fleet", "status", "-o", "json")
		met = result.Code == 0 && json.Unmarshal([]byte(result.Stdout), &last) == nil && condition(last)
		return met
	})
	return last
}

// AwaitInSync waits until every node is, with nothing wrong or under way.
func (f *Fleet) AwaitInSync() FleetStatus {
	f.t.Helper()
	return f.AwaitFleet("every host to be in sync", func(s FleetStatus) bool {
		synced := 0
		for _, host := range s.Hosts {
			if host.InSync {
				synced++
			}
		}
		return synced == len(f.Nodes) && len(s.Problems)+len(s.Pending)+len(s.Slots) == 0
	})
}

// Push must end with the exit status, and print each of wanted.
func (f *Fleet) Push(code int, wanted ...string) Result {
	f.t.Helper()
	return f.Exits(code, []string{"fleet", "push", "--timeout", (2 * lab.Patience).String()}, wanted...)
}
