package lab

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// SSHHosts is an operator's host and the nodes that it reaches by SSH, as lab/sshhosts describes them.
type SSHHosts struct {
	// Operator is where to run ssh, with OperatorHome in the environment.
	Operator *Host
	// Nodes are node1, node2 and so on.
	Nodes []*Node
}

// OperatorHome keeps what the operator's programs save out of the machine's home folder.
const OperatorHome = "HOME=/var/root"

// Node is a host with systemd and sshd that sees none of the test's files.
type Node struct {
	Name, Address string
	operator      *Host
}

// NewSSHHosts boots the hosts and deletes them when the test ends. It skips as Docker does.
// If images of lab/images are named, such as "nginx", each node has Docker and those.
func NewSSHHosts(t testing.TB, nodes int, images ...string) *SSHHosts {
	t.Helper()
	Docker(t)
	s := &SSHHosts{Operator: &Host{t: t, name: Site(t)}}
	t.TempDir() // as in newHost
	t.Cleanup(func() { Run(t, sshScript(), "down", s.Operator.name) })
	Run(t, append([]string{sshScript(), "up", s.Operator.name, strconv.Itoa(nodes)}, images...)...)
	for i := range nodes {
		s.Nodes = append(s.Nodes, &Node{Name: fmt.Sprint("node", 1+i), Address: fmt.Sprint("10.0.0.", 11+i), operator: s.Operator})
	}
	return s
}

// For returns the same hosts for a subtest, which a failed command then ends.
func (s *SSHHosts) For(t testing.TB) *SSHHosts {
	sub := &SSHHosts{Operator: &Host{t: t, name: s.Operator.name}}
	for _, node := range s.Nodes {
		sub.Nodes = append(sub.Nodes, &Node{Name: node.Name, Address: node.Address, operator: sub.Operator})
	}
	return sub
}

// Sh runs a script as root at the node's console, so without SSH, and returns its trimmed standard output.
// A failure ends the test.
func (n *Node) Sh(script string) string {
	n.operator.t.Helper()
	return output(n.operator.t, n.console(script))
}

// Try is Sh for a script that may fail. It returns both streams.
func (n *Node) Try(script string) (string, error) {
	printed, err := n.console(script).CombinedOutput()
	return strings.TrimSpace(string(printed)), err
}

func (n *Node) console(script string) *exec.Cmd {
	return exec.Command(sshScript(), "on", n.operator.name, n.Name, "sh", "-ec", script)
}

// Unplug pulls the node's cable, so that packets are lost and neither end is told.
func (n *Node) Unplug() {
	n.operator.t.Helper()
	n.operator.Run("ip", "link", "set", n.Name, "nomaster")
}

// Plug undoes Unplug.
func (n *Node) Plug() {
	n.operator.t.Helper()
	n.operator.Sh("ip link set " + n.Name + " master lan; ip neighbour flush dev lan")
}

func sshScript() string { return filepath.Join(filepath.Dir(script()), "sshhosts") }
