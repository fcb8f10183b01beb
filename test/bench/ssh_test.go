package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// sshSamples are of Ansible, which is slow and steady. refit gets three times as many.
const sshSamples = 3

// sshTool is a directory that one tool deploys to the three nodes. The tools share the nodes, so each
// has a port, a sysctl and a keyword of sshd's to itself.
type sshTool struct {
	dir                     string
	port                    int
	sysctlFile, sysctl      string
	sshdKeyword, containers string
	// deploy returns how long it took, and whether it says that it changed something.
	deploy func(b *testing.B) (took time.Duration, changed bool)
}

// sshEdits each put a number into one file. Once it is deployed, live shows that number on a node.
var sshEdits = []struct {
	name string
	edit func(b *testing.B, tool sshTool, number string)
	live func(tool sshTool, hosts *lab.SSHHosts, node *lab.Node) string
}{
	{"sysctl", func(b *testing.B, tool sshTool, number string) {
		substitute(b, filepath.Join(tool.dir, tool.sysctlFile), tool.sysctl+` = \d+`, tool.sysctl+" = "+number)
	}, func(tool sshTool, _ *lab.SSHHosts, node *lab.Node) string {
		return node.Sh("sysctl " + tool.sysctl)
	}},
	{"sshd", func(b *testing.B, tool sshTool, number string) {
		substitute(b, filepath.Join(tool.dir, "templates/sshd.conf.j2"), `\n(`+tool.sshdKeyword+`.*)?\z`, "\n"+tool.sshdKeyword+" EDIT="+number)
	}, func(_ sshTool, hosts *lab.SSHHosts, node *lab.Node) string {
		return hosts.Operator.Sh("ssh -v -S none " + node.Name + " env 2>&1 | grep EDIT= || true")
	}},
	{"nginx", func(b *testing.B, tool sshTool, number string) {
		substitute(b, filepath.Join(tool.dir, "nginx.conf"), `return 20.*;`, "return 200 "+number+";")
	}, func(tool sshTool, _ *lab.SSHHosts, node *lab.Node) string {
		return node.Sh(fmt.Sprintf("curl -ksS https://localhost:%d/up", tool.port))
	}},
}

// BenchmarkSSH deploys examples/web, a drop-in for sshd and a sysctl to three hosts, with refit and with Ansible.
func BenchmarkSSH(b *testing.B) {
	needAnsibleForDocker(b)
	site, hosts := rig.NewWebOverSSH(b)
	refit, ansible := refitOverSSH(hosts, site), ansibleOverSSH(b, hosts, site)
	together := func(count int) {
		site.Write("refit.d/rollout.yaml", fmt.Sprintf("rollout: {max_unavailable: %d}\n", count))
	}
	together(len(hosts.Nodes)) // as Ansible does by default

	b.Run("first", func(b *testing.B) {
		first := func(tool sshTool) []time.Duration {
			took, _ := tool.deploy(b)
			tool.expectSetUp(b, hosts.For(b))
			return []time.Duration{took}
		}
		compareRates(b, first(refit), first(ansible))
	})
	if b.Failed() {
		return
	}

	b.Run("nothing", func(b *testing.B) {
		idle := func(tool sshTool) time.Duration {
			took, changed := tool.deploy(b)
			if changed {
				b.Fatal("a run with nothing to do changed something")
			}
			return took
		}
		var ours, theirs []time.Duration
		for range sshSamples {
			ours, theirs = append(ours, idle(refit), idle(refit), idle(refit)), append(theirs, idle(ansible))
		}
		compareRates(b, ours, theirs)
	})

	number := 20000
	for _, file := range sshEdits {
		b.Run(file.name, func(b *testing.B) {
			hosts := hosts.For(b)
			change := func(tool sshTool) time.Duration {
				number++
				file.edit(b, tool, fmt.Sprint(number))
				took, changed := tool.deploy(b)
				if !changed {
					b.Fatal("the edit changed nothing")
				}
				for _, node := range hosts.Nodes {
					until(b, node.Name+" to show the edit", func() bool { return strings.Contains(file.live(tool, hosts, node), fmt.Sprint(number)) })
				}
				return took
			}
			var ours, oneByOne, unproven, theirs []time.Duration
			for range sshSamples {
				together(1)
				oneByOne = append(oneByOne, change(refit))
				together(len(hosts.Nodes))
				withoutProofs(site, func() { unproven = append(unproven, change(refit)) })
				ours, theirs = append(ours, change(refit), change(refit), change(refit)), append(theirs, change(ansible))
			}
			median := compareRates(b, ours, theirs)
			b.ReportMetric(median/report(b, "one-by-one", oneByOne), "ansible/one-by-one")
			b.ReportMetric(median/report(b, "unproven", unproven), "ansible/unproven")
		})
	}
}

// withoutProofs has refit do no more than the play meanwhile: it watches nothing after a reload, and
// leaves it to nginx's own command to turn a bad config down.
func withoutProofs(site *rig.Site, work func()) {
	edits := [][3]string{
		{"refit.d/hosts.yaml", "ready: {port: 22}", "ready: {port: 22, stable: 0s}"},
		{"refit.yaml", "path: /up}", "path: /up, stable: 0s}"},
		{"refit.yaml", "check: [nginx, -t]\n    reload: SIGHUP", "reload: {exec: [nginx, -s, reload]}"},
	}
	for _, edit := range edits {
		site.Edit(edit[0], edit[1], edit[2])
	}
	work()
	for _, edit := range edits {
		site.Edit(edit[0], edit[2], edit[1])
	}
}

// compareRates reports both medians, and how many times as fast refit is. It returns Ansible's median.
func compareRates(b *testing.B, refit, ansible []time.Duration) float64 {
	b.Helper()
	return compare(b, "ansible", ansible, "refit", refit)
}

func refitOverSSH(hosts *lab.SSHHosts, site *rig.Site) sshTool {
	action := regexp.MustCompile(`"action": *"\w`)
	return sshTool{
		dir: site.Dir, port: 8443, containers: "shop-", sshdKeyword: "VersionAddendum",
		sysctlFile: "refit.d/hosts.yaml", sysctl: "net.core.somaxconn",
		deploy: func(b *testing.B) (time.Duration, bool) {
			took, printed := timedOn(b, hosts, site.Dir, rig.Binary, "deploy", "--ssh", "--output=json")
			return took, action.MatchString(printed)
		},
	}
}

func ansibleOverSSH(b *testing.B, hosts *lab.SSHHosts, site *rig.Site) sshTool {
	const sysctl = "net.ipv4.tcp_max_syn_backlog"
	dir, changes := b.TempDir(), regexp.MustCompile(`changed=[1-9]`)
	must(b, os.CopyFS(dir, os.DirFS("testdata/ssh")))
	for _, name := range []string{"nginx.conf", "postgresql.conf", "templates/sshd.conf.j2"} {
		write(b, filepath.Join(dir, name), read(b, site.Path(name)))
	}
	write(b, filepath.Join(dir, "sysctl.conf"), sysctl+" = 8192\n")
	return sshTool{
		dir: dir, port: 8444, containers: "play-", sshdKeyword: "SetEnv", sysctlFile: "sysctl.conf", sysctl: sysctl,
		deploy: func(b *testing.B) (time.Duration, bool) {
			took, printed := timedOn(b, hosts, dir, "ansible-playbook", "play.yml")
			return took, changes.MatchString(printed)
		},
	}
}

// timedOn runs a command as the operator. A shell there times it, which leaves out the cost of entering the lab host.
func timedOn(b *testing.B, hosts *lab.SSHHosts, dir string, command ...string) (took time.Duration, printed string) {
	b.Helper()
	const timer = `began=$EPOCHREALTIME; "$@" && echo && echo $began $EPOCHREALTIME`
	printed = hosts.For(b).Operator.Run(append([]string{"env", "--chdir=" + dir, lab.OperatorHome, "LC_ALL=C.UTF-8", "bash", "-c", timer, "-"}, command...)...)
	var began, ended float64
	_, err := fmt.Sscan(printed[strings.LastIndex(printed, "\n")+1:], &began, &ended)
	must(b, err)
	return time.Duration((ended - began) * float64(time.Second)), printed
}

// expectSetUp looks at what the tool has done. The edits show that sshd reads its file.
func (tool sshTool) expectSetUp(b *testing.B, hosts *lab.SSHHosts) {
	for _, node := range hosts.Nodes {
		until(b, "a page from the app and its database on "+node.Name, func() bool {
			page, _ := node.Try(fmt.Sprintf("curl -ksS https://localhost:%d", tool.port))
			return strings.HasPrefix(page, "Hello, visitor")
		})
		const want = "8192\n3"
		if got := node.Sh("sysctl -n " + tool.sysctl + "; docker ps -q --filter name=^" + tool.containers + " | wc -l"); got != want {
			b.Fatalf("%s: the sysctl and the number of containers are %q, want %q", node.Name, got, want)
		}
	}
}
