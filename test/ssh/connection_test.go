package ssh

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func anUnreachableHostIsNamed(t *testing.T, hosts *lab.SSHHosts) {
	s := newExample(t, hosts)
	s.Edit(hostsFile, "node2: {}", `node2: {ssh: "node2:2222"}`)
	s.Edit(hostsFile, "8192", "9000")

	s.prints(1, "deploy", "node2: unreachable", "Connection refused")
	s.expectOnEach("sysctl -n net.core.somaxconn", "8192")
	s.expectResults(1, "status", "ok", "unreachable", "ok")
}

func TestAHostThatHasGoneSilentIsNamed_Long(t *testing.T) {
	s := newSystemOnly(t)
	s.prints(0, "deploy")
	s.Edit(hostsFile, "8192", "9000")
	s.Nodes[1].Unplug()

	// The first finds the connection that the deploy has kept, and the second has to make one.
	s.expectResults(1, "deploy", "not touched", "unreachable", "not touched")
	s.prints(1, "plan", "node2: unreachable")
	s.prints(0, "deploy --limit=!node2")
	s.expectOnEach("sysctl -n net.core.somaxconn", "9000", "8192", "9000")

	s.Nodes[1].Plug()
	s.expectResults(0, "deploy", "unchanged", "changed", "unchanged")
}

// Only node1 can reach the address by which the operator knows node2.
func TestAJumpHostComesFromTheUsersConfig_Long(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.NewSSHHosts(t, 3), `system: {from: {files: {/etc/jumped: {content: "yes"}}, apply: ["true"]}}`)
	s.Edit("refit.yaml", "node2: {}", "node2: {ssh: inner}")
	s.Nodes[0].Sh("ip address add 10.0.1.11/24 dev eth0")
	s.Nodes[1].Sh("ip address add 10.0.1.12/24 dev eth0")
	const config = "/etc/ssh/ssh_config.d/inner.conf"
	s.Operator.Sh(`printf 'Host inner\n HostName 10.0.1.12\n HostKeyAlias node2\n' >` + config)
	s.prints(1, "deploy --limit=node2", "node2: unreachable")

	s.Operator.Sh("echo ' ProxyJump node1' >>" + config)
	s.prints(0, "deploy --limit=node2")
	s.expectOnEach("cat /etc/jumped 2>/dev/null || echo no", "no", "yes", "no")
}

// A cut comes between the operator and node1 while that is changing. It returns once the command has ended.
type cut func(s *site, deploy *rig.Process)

// endLogins kills the processes of sshd that serve connections.
func endLogins(s *site, deploy *rig.Process) {
	s.Nodes[0].Sh(`for login in $(ps -o pid= --ppid "$(systemctl show --value --property=MainPID ssh.service)"); do
		kill -KILL $login $(ps -o pid= --ppid $login -o comm= | awk '$2 ~ /^sshd/ {print $1}') || true; done`)
	s.expectLost(deploy)
}

func (s *site) expectLost(deploy *rig.Process) {
	s.t.Helper()
	if result := deploy.Wait(); result.Code != 1 || !strings.Contains(result.Output(), "node1: the connection was lost") {
		s.t.Errorf("want a failure that names node1, but %s", result)
	}
}

func TestACutChangeIsFinishedOrRolledBack_Long(t *testing.T) {
	for name, cut := range map[string]cut{
		"the login ends": endLogins,
		"the operator's refit is killed": func(_ *site, deploy *rig.Process) {
			deploy.Signal(syscall.SIGKILL)
			deploy.Wait()
		},
		"the cable is pulled": func(s *site, deploy *rig.Process) {
			s.Nodes[0].Unplug()
			s.expectLost(deploy)
			s.Nodes[0].Plug()
		},
		"everything in sshd's unit is killed": func(s *site, deploy *rig.Process) {
			s.Nodes[0].Sh("systemctl kill --signal=KILL ssh.service; systemctl restart ssh.service")
			s.expectLost(deploy)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts := lab.NewSSHHosts(t, 3)
			hosts.Operator.Sh("echo ServerAliveInterval 2 >/etc/ssh/ssh_config.d/alive.conf")
			survivesCuts(t, hosts, cut)
		})
	}
}

// survivesCuts cuts a good change and a bad one, each while the host is held in the middle of it.
func survivesCuts(t *testing.T, hosts *lab.SSHHosts, cut cut) {
	s := newSite(t, hosts, `
system:
  app:
    files: {/etc/cut.conf: {source: cut.conf}}
    apply: [sh, -ec, 'touch /run/applying; while [ -e /run/hold ]; do sleep 0.02; done; grep good /etc/cut.conf >/run/new; mv /run/new /run/applied']
    ready: {timeout: 5m}
`)
	s.Write("cut.conf", "good 1")
	s.prints(0, "deploy")
	node := s.Nodes[0]
	succeeds := func(script string) func() bool {
		return func() bool { _, err := node.Try(script); return err == nil }
	}
	for i, content := range []string{"good 2", "bad"} {
		node.Sh("rm /run/applying; touch /run/hold")
		s.Write("cut.conf", content)
		deploy := s.Start("deploy", "--ssh")
		lab.Eventually(t, "node1 to be in the middle of the change", succeeds("test -e /run/applying"))
		cut(s, deploy)
		node.Sh("rm /run/hold")

		// The first deploy ended as ready, and so do the good change and the way back from the bad one.
		done := fmt.Sprintf("refit history --config /var/lib/refit/_ssh/%s/site | grep -c ' ready ' | grep -x %d", s.Name, 2+i)
		lab.Eventually(t, "node1 to have done with it", succeeds(done))
		s.expectOnEach("cat /run/applied /etc/cut.conf", "good 2\ngood 2", "good 1\ngood 1", "good 1\ngood 1")
	}
	s.Write("cut.conf", "good 2")
	s.prints(0, "deploy")
	s.expectOnEach("cat /run/applied", "good 2")
}
