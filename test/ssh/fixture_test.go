// Package ssh tests `--ssh` on three hosts with real systemd and sshd, which start with no refit.
package ssh

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 2)) }

const (
	hostsFile = "refit.d/hosts.yaml"
	sshdFile  = "templates/sshd.conf.j2"
	dropIn    = "/etc/ssh/sshd_config.d/50-site.conf"
)

// These are the ways to log in that Debian's sshd offers, and those that the example leaves.
const (
	keysAndPasswords = "publickey,password"
	keysOnly         = "publickey"
)

// site is a directory on the operator's host.
type site struct {
	*rig.Site
	*lab.SSHHosts
	t *testing.T
}

// newExample is a copy of examples/ssh.
func newExample(t *testing.T, hosts *lab.SSHHosts) *site {
	hosts = hosts.For(t)
	return &site{rig.NewOverSSH(t, hosts), hosts, t}
}

// newSite has a name of its own, the three hosts, and body.
func newSite(t *testing.T, hosts *lab.SSHHosts, body string) *site {
	s := newExample(t, hosts)
	s.Name = lab.Site(t)
	s.Remove("")
	s.Spec("hosts: {node1: {}, node2: {}, node3: {ssh: root@node3}}\n" + body)
	return s
}

// newSystemOnly is examples/ssh without its container, on hosts of its own without Docker.
func newSystemOnly(t *testing.T) *site {
	t.Parallel()
	s := newExample(t, lab.NewSSHHosts(t, 3))
	s.Spec("")
	return s
}

// prints runs a command with --ssh, which must exit with code and print each of wanted.
func (s *site) prints(code int, command string, wanted ...string) string {
	s.t.Helper()
	return s.Exits(code, append(strings.Fields(command), "--ssh"), wanted...).Output()
}

// outcome is the JSON of a command.
type outcome struct {
	Hosts     []struct{ Result string }
	Workloads []struct{ Host, Name, Action string }
}

func (s *site) outcome(code int, command string) (printed outcome) {
	s.t.Helper()
	result := s.Exits(code, append(strings.Fields(command), "--ssh", "--output=json"))
	s.must(json.Unmarshal([]byte(result.Stdout), &printed))
	return printed
}

// expectResults runs a command, and takes what it must say of each host.
func (s *site) expectResults(code int, command string, want ...string) {
	s.t.Helper()
	var got []string
	for _, host := range s.outcome(code, command).Hosts {
		got = append(got, host.Result)
	}
	expect(s.t, "the results of "+command, strings.Join(got, ", "), strings.Join(want, ", "))
}

// expectActions runs a command that succeeds. Each of wanted is "WORKLOAD ACTION", and must happen on every host.
func (s *site) expectActions(command string, wanted ...string) {
	s.t.Helper()
	var got, want []string
	for _, item := range s.outcome(0, command).Workloads {
		if item.Action != "" {
			got = append(got, item.Host+" "+item.Name+" "+item.Action)
		}
	}
	for _, node := range s.Nodes {
		for _, action := range wanted {
			want = append(want, node.Name+" "+action)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		s.t.Fatalf("%s: got %q, want %q", command, got, want)
	}
}

// onEach returns what a script prints at each node's console, with ", " between them.
func (s *site) onEach(script string) string {
	s.t.Helper()
	var printed []string
	for _, node := range s.Nodes {
		printed = append(printed, node.Sh(script))
	}
	return strings.Join(printed, ", ")
}

// expectOnEach takes what the script prints on each node, or one text for all.
func (s *site) expectOnEach(script string, want ...string) {
	s.t.Helper()
	if len(want) == 1 {
		want = slices.Repeat(want, len(s.Nodes))
	}
	expect(s.t, script, s.onEach(script), strings.Join(want, ", "))
}

// expectLogins makes a new connection to each node, which must be offered these ways to log in.
func (s *site) expectLogins(methods string) {
	s.t.Helper()
	for _, node := range s.Nodes {
		// The key exchange is the quickest one.
		said := s.Operator.Sh("ssh -v -S none -o BatchMode=yes -o KexAlgorithms=curve25519-sha256 " + node.Name + " hostname 2>&1")
		if !strings.Contains(said, "Authentications that can continue: "+methods+"\r\n") {
			s.t.Errorf("%s does not offer %s:\n%s", node.Name, methods, said)
		}
	}
}

// pages are what each node serves to the operator, with ", " between them.
func (s *site) pages() string {
	s.t.Helper()
	return strings.ReplaceAll(s.Operator.Sh(`for node in node1 node2 node3; do busybox wget -qO- -Y off "http://$node:8080"; done`), "\n", ", ")
}

func greetings(word string) string {
	return fmt.Sprintf("%[1]s from node1, %[1]s from node2, %[1]s from node3", word)
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
