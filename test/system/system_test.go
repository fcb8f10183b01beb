// Package system_test runs refit on lab hosts with systemd, and Debian's own sshd, chrony and sysctl.
package system_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 4)) }

// onOwnHost reports whether this is the run of the test inside a host of its own.
func onOwnHost(t *testing.T) bool {
	t.Parallel()
	return lab.BesideSystemd(t, "REFIT_TEST_BINARY="+rig.Binary)
}

func sh(t *testing.T, script string) string { t.Helper(); return lab.Run(t, "sh", "-ec", script) }

func expect(t *testing.T, script, want string) {
	t.Helper()
	if got := sh(t, script); got != want {
		t.Fatalf("`%s` gives\n%s\nwant\n%s", script, got, want)
	}
}

func args(line string) []string { return strings.Fields(line) }

func sshdAnswers(port int) bool {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(lab.Patience))
	greeting, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.HasPrefix(greeting, "SSH-2.0")
}

func awaitSSHD(t *testing.T, port int) {
	t.Helper()
	lab.Eventually(t, fmt.Sprint("sshd to answer on port ", port), func() bool { return sshdAnswers(port) })
}

const dropIn = "/etc/ssh/sshd_config.d/50-site.conf"

func sshd(keys, config string) string {
	return fmt.Sprintf("system:\n  sshd: {unit: ssh, %s files: {%s: {content: %q}}}\n", keys, dropIn, config+"\n")
}

// spyOnSystemctl has refit's calls of systemctl run the script first.
func spyOnSystemctl(t *testing.T, s *rig.Site, script string) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "systemctl"), []byte("#!/bin/sh\n"+script+"\nexec /usr/bin/systemctl \"$@\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	s.Env = append(s.Env, "PATH="+dir+":"+os.Getenv("PATH"))
}

func TestTheHostsOwnServices(t *testing.T) {
	if !onOwnHost(t) {
		return
	}
	t.Run("the example, from a typo to its removal", func(t *testing.T) { t.Parallel(); theExample(t) })
	t.Run("secrets", func(t *testing.T) { t.Parallel(); secretsStayHidden(t) })
}

func TestFilesAlone_Long(t *testing.T) {
	if !onOwnHost(t) {
		return
	}
	t.Run("the agent repairs an edit", func(t *testing.T) { t.Parallel(); agentRepairs(t) })
	t.Run("two workloads trade files", func(t *testing.T) { t.Parallel(); filesAreTraded(t) })
}

func theExample(t *testing.T) {
	// The distribution's sysctls are the machine's, which the lab cannot set.
	sh(t, "rm -f /etc/sysctl.d/* /usr/lib/sysctl.d/*; : >/etc/sysctl.conf; systemctl start ssh")
	s := rig.New(t)
	spyOnSystemctl(t, s, `echo "$*" >>/run/calls`)
	s.Spec(sshd("", "MaxAuthTriez 3"))
	s.Exits(1, args("deploy"), "Bad configuration option: MaxAuthTriez", "what the host had before was put back")
	if !sshdAnswers(22) {
		t.Fatal("a typo in the first revision has locked everybody out")
	}

	s.Remove("refit.yaml")
	if err := os.CopyFS(s.Dir, os.DirFS("../../examples/system")); err != nil {
		t.Fatal(err)
	}
	s.Edit("refit.yaml", "site: base", "site: "+s.Name)
	s.Edit("refit.yaml", "[time.cloudflare.com]", "[]")
	s.Write("chrony.conf.j2", "local stratum 7\n")
	sh(t, "echo 'MaxAuthTries 9' >"+dropIn)
	s.Exits(0, args("plan"), dropIn+" replaces the host's own file", "- MaxAuthTries 9", "+ MaxAuthTries 4")
	s.OK("deploy")
	expect(t, "sysctl -n net.core.somaxconn; chronyc -c tracking | cut -d, -f3; systemctl is-enabled ssh chrony", "8192\n7\nenabled\nenabled")

	const mainPID = "systemctl show -P MainPID ssh"
	before := sh(t, mainPID)
	s.Edit("sshd.conf.j2", "ClientAliveInterval", "Prot")
	s.Exits(1, args("deploy"), "Bad configuration option: Prot", "nothing was stopped")
	s.Edit("sshd.conf.j2", "Prot 60", "Port 22\nPort 2222")
	s.Exits(0, args("deploy"), "1 reloaded (sshd)")
	awaitSSHD(t, 2222)
	expect(t, mainPID, before)
	s.Exits(0, args("logs sshd"), "Reloaded ssh.service")

	sh(t, "rm -r "+s.State)
	s.OK("destroy", "--yes")
	expect(t, "cat "+dropIn+"; ls /etc/sysctl.d; systemctl is-active ssh chrony || true; systemctl is-enabled ssh || true", "MaxAuthTries 9\nactive\ninactive\ndisabled")
	expect(t, "grep -c 'stop ssh' /run/calls || true", "0")
	if !sshdAnswers(22) || sshdAnswers(2222) {
		t.Error("sshd does not run on the host's own config")
	}
}

func secretsStayHidden(t *testing.T) {
	s, key := rig.New(t), filepath.Join(t.TempDir(), "key")
	_, public, _ := strings.Cut(s.OK("secret", "keygen", "--out", key).Stderr, "Public key: ")
	s.Write("refit.d/recipients.yaml", "recipients: "+public)
	encrypt := exec.Command(rig.Binary, "secret", "encrypt", "-c", s.Dir)
	encrypt.Stdin, encrypt.Env = strings.NewReader("new-sesame\n"), []string{"GORACE=atexit_sleep_ms=0"}
	sealed, err := encrypt.Output()
	if err != nil {
		t.Fatal(err)
	}
	s.Write("words.yml", "word: "+string(sealed))
	s.Env = append(s.Env, "REFIT_IDENTITY="+key)
	sh(t, "cd /etc; echo 'say old-sesame' >had.conf; echo 'say own-sesame' >private.conf; chmod 644 had.conf; chmod 600 private.conf")
	s.Spec(`vars_files: [words.yml]
system:
  app:
    files: {/etc/had.conf: {content: "say {{ word }}"}, /etc/new.conf: {content: "say {{ word }}"}, /etc/private.conf: {content: plain}}
`)
	for _, command := range []string{"plan", "deploy"} {
		if output := s.OK(command).Output(); strings.Contains(output, "sesame") {
			t.Errorf("%s shows a secret:\n%s", command, output)
		}
	}
	expect(t, "cd /etc; stat -c %a had.conf new.conf private.conf; cat new.conf", "640\n600\n600\nsay new-sesame")

	other := rig.New(t)
	other.Spec("system: {rival: {files: {/etc/new.conf: {content: b}}}}")
	other.Exits(1, args("plan"), "/etc/new.conf belongs to the workload app of site "+s.Name)
}

func agentRepairs(t *testing.T) {
	s := rig.New(t)
	s.Spec("system: {motd: {files: {/etc/site/motd: {content: ours}}}}")
	s.OK("deploy")
	sh(t, "echo mine >/etc/site/motd")
	s.Exits(0, args("status"), "unready", "/etc/site/motd was edited on the host")
	s.Agent("--rescan", "1h")
	repaired := func() bool { return sh(t, "cat /etc/site/motd 2>&1 || true") == "ours" }
	lab.Eventually(t, "the repair", repaired)
	expect(t, "cat /var/lib/refit-system/"+s.Name+"/_edited/motd/*/etc/site/motd", "mine")
	s.AwaitState("motd", "ready")
	sh(t, "rm -r /etc/site")
	lab.Eventually(t, "the repair that only an event calls for", repaired)
}

func filesAreTraded(t *testing.T) {
	s := rig.New(t)
	sh(t, "echo host >/etc/one")
	const spec = "system: {a: {files: {/etc/%s: {content: a}}}, b: {files: {/etc/%s: {content: b}}}}"
	s.Spec(fmt.Sprintf(spec, "one", "two"))
	s.OK("deploy")
	s.Spec(fmt.Sprintf(spec, "two", "one"))
	s.OK("deploy")
	expect(t, "cat /etc/one /etc/two", "ba")
	s.OK("destroy", "--yes")
	expect(t, "cat /etc/one; ls /etc/two 2>/dev/null || true", "host")
}

func TestATypoLocksNobodyOut_Long(t *testing.T) {
	if !onOwnHost(t) {
		return
	}
	for _, host := range []struct{ name, setUp string }{
		{"Debian's unit", "systemctl start ssh"},
		{"a unit that tests nothing", `mkdir /etc/systemd/system/ssh.service.d
			printf '[Service]\nExecStartPre=\nExecReload=\nExecReload=/bin/kill -HUP $MAINPID\n' >/etc/systemd/system/ssh.service.d/bare.conf
			systemctl daemon-reload`},
		{"a socket", "rm -r /etc/systemd/system/ssh.service.d; systemctl daemon-reload; systemctl stop ssh; systemctl start ssh.socket"},
	} {
		sh(t, host.setUp)
		for _, keys := range []string{"", "reload: true,", "check: [sshd, -t],", "reload: true, ready: {port: 22},"} {
			t.Run(host.name+" with "+keys, func(t *testing.T) {
				s := rig.New(t)
				for _, config := range []string{"MaxAuthTriez 1", "MaxAuthTries 2", "MaxAuthTriez 3", "MaxAuthTries 4"} {
					if host.name == "a socket" {
						sh(t, "systemctl stop ssh 2>&1")
					}
					if s.Spec(sshd(keys, config)); strings.Contains(config, "Triez") {
						s.Exits(1, args("deploy"), "Bad configuration option")
					} else {
						s.OK("deploy")
					}
					if !sshdAnswers(22) {
						t.Fatalf("after %q, sshd does not answer", config)
					}
					expect(t, "grep -rl Triez /etc/ssh || true", "")
				}
			})
		}
	}
}

func TestAKilledRefitNeverLeavesSSHDStopped_Long(t *testing.T) {
	if !onOwnHost(t) {
		return
	}
	sh(t, "systemctl start ssh; echo 'Port 22' >"+dropIn)
	s := rig.New(t)
	// The spy kills its parent if that is the refit that this test has started, and not a script that systemctl runs.
	spyOnSystemctl(t, s, `if [ -e /run/left -a /proc/$PPID/exe -ef `+rig.Binary+` ]; then n=$(($(cat /run/left) - 1)); echo $n >/run/left; [ $n != 0 ] || { kill -KILL $PPID; exit 1; }; fi`)
	for _, command := range [][]string{{"deploy"}, {"restart", "sshd"}, {"destroy", "--yes"}} {
		for call, killed := 1, true; killed; call++ {
			s.Spec(sshd("", "Port 22\nPort 2001"))
			s.OK("deploy")
			if command[0] == "deploy" {
				s.Spec(sshd("", "Port 22\nPort 2002"))
			}
			sh(t, fmt.Sprintf("echo %d >/run/left", call))
			result := s.Run(command...)
			sh(t, "rm /run/left")
			if killed = result.Code == -1; !killed && (result.Code != 0 || call < 4) {
				t.Fatalf("with a kill at call %d, %s", call, result)
			}
			if !sshdAnswers(22) {
				t.Fatalf("sshd is down after %s was killed at its call %d", command[0], call)
			}
			s.OK(command...)
			got := []bool{sshdAnswers(2001), sshdAnswers(2002)}
			if want := []bool{command[0] == "restart", command[0] == "deploy"}; !slices.Equal(got, want) {
				t.Fatalf("after %s was killed at its call %d and run again, sshd's ports answer %v", command[0], call, got)
			}
		}
	}
	expect(t, "cat "+dropIn+"; systemctl is-enabled ssh || true", "Port 22\ndisabled")
}

func TestAUnitOutlastsAPowerCut_Long(t *testing.T) {
	t.Parallel()
	host := lab.NewSystemdHost(t)
	s := rig.NewOn(t, host)
	s.Write("../refit", "#!/bin/sh\nexec booted "+rig.Binary+" \"$@\"\n")
	s.Binary = s.Path("../refit")
	host.Run("chmod", "+x", s.Binary)
	s.Spec(sshd("ready: {port: 2222},", "Port 2222"))
	s.OK("deploy")
	host.PowerCut()
	host.Boot()
	s.Exits(0, args("deploy"), "1 unchanged")

	s.OK("stop", "sshd")
	if state := host.Sh("booted systemctl is-active ssh || true"); state != "inactive" {
		t.Errorf("after `refit stop`, the unit is %s", state)
	}
	s.OK("deploy", "sshd")
	s.AwaitState("sshd", "ready")
}

func TestAShutdownFailsNoNewRevision_Long(t *testing.T) {
	if !onOwnHost(t) {
		return
	}
	s := rig.New(t)
	s.Spec(sshd("", "MaxAuthTries 3"))
	s.OK("deploy")
	// This shutdown stops sshd, and then never gets further.
	sh(t, `cd /etc/systemd/system
		printf '[Unit]\nDefaultDependencies=no\nBefore=shutdown.target\n[Service]\nType=oneshot\nExecStart=/bin/sleep 3600\n' >slow.service
		printf '[Unit]\nDefaultDependencies=no\nWants=shutdown.target slow.service\n' >end.target
		systemctl start --no-block --job-mode=replace-irreversibly end.target`)
	defer sh(t, "systemctl kill slow") // or the removal of the site would wait for it
	lab.Eventually(t, "sshd to stop", func() bool { return sh(t, "systemctl is-active ssh || true") == "inactive" })
	s.Agent()
	s.AwaitState("sshd", "paused")
	s.Exits(0, args("status"), "paused for the host's shutdown")
	expect(t, "cat "+dropIn+"; systemctl is-enabled ssh", "MaxAuthTries 3\nenabled")
}
