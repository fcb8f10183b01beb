package ssh

import (
	"regexp"
	"strings"
	"testing"

	"refit/internal/lab"
)

// TestThreeHosts is one story, as booting the hosts and sending refit take longer than most of its steps.
func TestThreeHosts(t *testing.T) {
	hosts := lab.NewSSHHosts(t, 3, "nginx")
	for _, step := range []struct {
		name string
		run  func(*testing.T, *lab.SSHHosts)
	}{
		{"OneDeploySetsUpTheExample", oneDeploySetsUpTheExample},
		{"ABadChangeTouchesOneHost", aBadChangeTouchesOneHost},
		{"ATypoForSSHDLocksNobodyOut", func(t *testing.T, hosts *lab.SSHHosts) { newExample(t, hosts).survivesTypos(keysOnly) }},
		{"AValidConfigThatRefusesTheOperatorIsRolledBack", func(t *testing.T, hosts *lab.SSHHosts) { newExample(t, hosts).survivesRefusal(keysOnly) }},
		{"AnUnreachableHostIsNamed", anUnreachableHostIsNamed},
		{"DependenciesOrderTheHosts", dependenciesOrderTheHosts},
		{"SecretsAreSentEncrypted", secretsAreSentEncrypted},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, hosts) }) {
			return
		}
	}
}

func oneDeploySetsUpTheExample(t *testing.T, hosts *lab.SSHHosts) {
	s := newExample(t, hosts)
	s.expectOnEach("command -v refit || echo none", "none")

	s.expectActions("deploy", "sshd create", "sysctl create", "web create")

	s.expectLogins(keysOnly)
	s.expectOnEach("head -n 1 "+dropIn, "# node1 takes keys only.", "# node2 takes keys only.", "# node3 takes keys only.")
	s.expectOnEach("sysctl -n net.core.somaxconn", "8192")
	expect(t, "the pages", s.pages(), greetings("Hello"))
	s.expectActions("deploy")

	status := s.prints(0, "status --exit-code")
	expect(t, "headers in "+status, strings.Count(status, "HOST "), 1)
	expect(t, "rows in "+status, len(regexp.MustCompile(`(?m)^node[123] +(sshd|sysctl|web) +\w+ +ready `).FindAllString(status, -1)), 9)

	s.Edit(hostsFile, "8192", "9000")
	plan := s.prints(3, "plan --exit-code", "sysctl on node1, node2, node3", "+ net.core.somaxconn = 9000")
	expect(t, "diffs in "+plan, strings.Count(plan, "= 9000"), 1)
	s.expectOnEach("cat /etc/sysctl.d/60-site.conf", "net.core.somaxconn = 8192")
}

func aBadChangeTouchesOneHost(t *testing.T, hosts *lab.SSHHosts) {
	s := newExample(t, hosts)
	const life = "docker inspect --format='{{.Id}} {{.State.StartedAt}}' front-web"
	before := strings.Split(s.onEach(life), ", ")

	// This passes `nginx -t`, and then ends at once.
	s.Edit("refit.yaml", "    reload: SIGHUP\n", "    reload: SIGHUP\n    command: [nginx, -v]\n")
	s.expectResults(1, "deploy", "rolled back", "not touched", "not touched")

	after := strings.Split(s.onEach(life), ", ")
	for i, node := range s.Nodes {
		expect(t, node.Name+" has had its container replaced", after[i] != before[i], i == 0)
	}
	expect(t, "the pages", s.pages(), greetings("Hello"))
}

// survivesTypos misspells a keyword, first with the example's check and then without it. Logins must stay as they are.
func (s *site) survivesTypos(methods string) {
	const files, reloads = "cat /etc/ssh/sshd_config.d/* 2>&1 || true", "systemctl show --property=MainPID --property=ExecReload ssh.service"
	before, untouched := s.onEach(files), strings.Split(s.onEach(reloads), ", ")
	s.Edit(sshdFile, "MaxAuthTries", "MaxAuthTrys")

	s.prints(1, "deploy sshd", "node1", "Bad configuration option: MaxAuthTrys")
	expect(s.t, "sshd after a failed check", s.onEach(reloads), strings.Join(untouched, ", "))
	expect(s.t, "its files", s.onEach(files), before)

	s.Edit(hostsFile, "    check: [sshd, -t]\n", "")
	s.prints(1, "deploy sshd", "node1", "MaxAuthTrys")
	s.expectLogins(methods)
	expect(s.t, "sshd's files after a failed change", s.onEach(files), before)
	for i, now := range strings.Split(s.onEach(reloads), ", ") {
		expect(s.t, s.Nodes[i].Name+" has had sshd touched", now != untouched[i], i == 0)
	}
}

// survivesRefusal misspells a user, which sshd finds no fault with.
func (s *site) survivesRefusal(methods string) {
	s.Edit(sshdFile, "MaxAuthTries 4", "AllowUsers admni")
	s.prints(1, "deploy sshd", "a new login fails", "Permission denied", "node2  not touched")
	s.expectOnEach("grep -rl admni /etc/ssh || true", "")
	s.expectLogins(methods)
}

func TestAFirstDeployThatRefusesTheOperatorIsUndone_Long(t *testing.T) {
	newSystemOnly(t).survivesRefusal(keysAndPasswords)
}

func TestATypoInTheFirstDeployLocksNobodyOut_Long(t *testing.T) {
	for name, reload := range map[string]string{"reload": "true", "restart": "~"} {
		t.Run(name, func(t *testing.T) {
			s := newSystemOnly(t)
			s.Edit(hostsFile, "reload: true", "reload: "+reload)
			s.survivesTypos(keysAndPasswords)

			s.Edit(sshdFile, "MaxAuthTrys", "MaxAuthTries")
			s.prints(0, "deploy")
			s.expectLogins(keysOnly)
		})
	}
}

// Debian's unit stops sshd before it tests the config, and does not start it again.
func TestATypoThatRestartsSSHDLocksNobodyOut_Long(t *testing.T) {
	s := newSystemOnly(t)
	s.Edit(hostsFile, "    reload: true\n", "")
	s.prints(0, "deploy")
	s.survivesTypos(keysOnly)
}

// This passes `sshd -t`. systemd calls the reload a success, and sshd ends a moment later.
func TestAnAddressThatSSHDCannotBindLocksNobodyOut_Long(t *testing.T) {
	s := newSystemOnly(t)
	s.prints(0, "deploy")

	s.Edit(sshdFile, "MaxAuthTries 4", "ListenAddress 10.0.0.99")
	s.expectResults(1, "deploy", "rolled back", "not touched", "not touched")
	s.expectLogins(keysOnly)
}

func TestRemovalLeavesTheHostsAsTheyWere_Long(t *testing.T) {
	s := newSystemOnly(t)
	s.onEach("echo 'MaxAuthTries 5' >" + dropIn)
	s.prints(0, "plan", "- MaxAuthTries 5", "+ MaxAuthTries 4")
	s.expectOnEach("ls -d /usr/local/*/*refit* /usr/local/bin/.refit* /var/lib/refit /tmp/* 2>/dev/null || true", "")
	s.prints(0, "deploy")

	s.Write(hostsFile, "hosts: {node1: {}, node2: {}, node3: {}}\n")
	s.expectActions("deploy --prune", "sshd remove", "sysctl remove")
	s.expectOnEach("cat "+dropIn+"; ls /etc/sysctl.d", "MaxAuthTries 5")
	s.expectLogins(keysAndPasswords)
}
