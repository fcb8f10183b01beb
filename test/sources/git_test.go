package sources

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// commit makes one of all that lies beside the directory, and returns its ID.
func (s *site) commit() string {
	s.t.Helper()
	return lab.Run(s.t, "sh", "-ec", `cd "$0/.."; export GIT_CONFIG_GLOBAL=/dev/null; git init -q; git add site
		git -c user.name=test -c user.email=test@localhost commit -qm edit; git rev-parse HEAD`, s.Dir)
}

const shared = `vars_files: [globals.yml]
presets: {idle: {command: [sleep, 1000], ready: {stable: 0s}}}
processes:
  direct: {extends: idle, environment: {N: "{{ workers }}"}}
  derived: {extends: idle, files: {conf: {content: "{{ double }}"}}}
  follower: {extends: idle, depends_on: {direct: {restart: true}}}
  dependent: {extends: idle, depends_on: [direct]}
  overriding: {extends: idle, vars: {workers: 1}, environment: {N: "{{ workers }}"}}
  unmoved: {extends: idle, environment: {MANY: "{{ workers > 1 }}"}}
  migrate: {command: ["true"], job: on_change, environment: {N: "{{ workers }}"}}
  bootstrap: {command: ["true"], job: once, environment: {N: "{{ workers }}"}}
`

func TestDiffNamesExactlyWhatDeployThenReplaces(t *testing.T) {
	s := newSite(t)
	s.Spec(shared)
	s.Write("globals.yml", "workers: 4\ndouble: '{{ workers * 2 }}'")
	s.commit()
	s.OK("deploy")
	s.Edit("globals.yml", "4", "8")

	var said struct{ Steps, Workloads []rig.Step }
	s.JSON(&said, "diff", "HEAD")
	s.JSON(&said, "deploy")
	names := func(steps []rig.Step) string {
		var replaced []string
		for _, step := range steps {
			if step.Action != "" {
				replaced = append(replaced, step.Action+" "+step.Name)
			}
		}
		return strings.Join(slices.Sorted(slices.Values(replaced)), ", ")
	}
	expect(t, "what diff names", names(said.Steps), "replace derived, replace direct, replace follower, replace migrate")
	expect(t, "what deploy did", names(said.Workloads), names(said.Steps))
}

func TestAReadOnlyBindFollowsTheCommits(t *testing.T) {
	lab.Docker(t)
	s := newSite(t)
	s.Spec(`containers: {web: {image: "busybox:lab", init: true, network_mode: none, command: [sleep, infinity], volumes: ["./html:/html:ro"], ready: {stable: 0s}}}`)
	s.Write("html/page", "one")
	s.commit()
	agent := s.Agent("--git", filepath.Dir(s.Dir), "--path", "site", "--interval", "100ms")
	serves := func(page string) func() bool {
		return func() bool {
			got, _ := exec.Command("docker", "exec", s.Name+"-web", "cat", "/html/page").Output() // it may be being replaced
			return string(got) == page
		}
	}
	lab.Eventually(t, "the first page", serves("one"))
	for _, text := range []string{"a", "b", "c"} {
		s.Write("README", text)
		agent.Await("checked out commit " + s.commit())
	}
	expect(t, "it keeps its checkout", serves("one")(), true)
	s.Write("html/page", "two")
	s.commit()
	lab.Eventually(t, "the second page", serves("two"))
	expect(t, "replacements", strings.Count(agent.Output(), "msg=replace"), 1)
}

func TestTheAgentFollowsWholeCommitsAndOutlastsTheRemote(t *testing.T) {
	s := newSite(t)
	const app = "processes: {app: {command: [sh, -c, 'cat a b; exec sleep 1000'], files: {a: {source: a}, b: {source: b}}, ready: {log: .}}}\n"
	write := func(text string) { s.Write("a", text); s.Write("b", text+"\n") }
	s.Spec(app)
	write("1")
	first, remote := s.commit(), filepath.Dir(s.Dir)
	follow := []string{"--git", remote, "--path", "site", "--interval", "100ms"}
	s.Env = append(s.Env, "REFIT_CONFIG=")
	t.Cleanup(func() { s.Env = s.Env[:len(s.Env)-1] })

	s.prints(1, "agent --path elsewhere --git "+remote, "has no folder elsewhere")
	agent := s.Agent(follow...)
	s.AwaitSync("app")
	s.prints(0, "status", "at commit "+first)

	write("2")
	second := s.commit()
	write("never committed")
	agent.Await("checked out commit " + second)
	s.AwaitSync("app")
	s.prints(0, "logs app", "22\n")
	history := s.prints(0, "history", "agent at commit "+first[:8], "agent at commit "+second[:8])
	expect(t, "replacements", strings.Count(history, "replace"), 1)

	write("2")
	s.Spec(app + "containers: {db: {image: db, volumes: ['./data:/data']}}")
	s.commit()
	agent.Await("would write to ./data in a checkout")
	s.Spec(app)
	last := s.commit()
	agent.Await("checked out commit " + last)
	checkouts, _ := filepath.Glob(filepath.Join(s.State, "_git/*/checkouts/[0-9a-f]*"))
	expect(t, "checkouts kept", len(checkouts), 2)

	agent.Signal(syscall.SIGKILL)
	agent.Wait()
	expect(t, "hiding the remote", os.Rename(remote+"/.git", remote+"/hidden"), nil)
	s.OK("stop", "app")
	s.OK("resume")
	agent = s.Agent(follow...)
	agent.Await("running on from the last checkout")
	s.AwaitSync("app")
	s.prints(0, "status", "at commit "+last, "cannot follow "+remote)

	expect(t, "restoring the remote", os.Rename(remote+"/hidden", remote+"/.git"), nil)
	agent.Await("the repository answers again")
}

func TestEveryCommandReadsASubmoduleOrSaysThatItIsNotFetched(t *testing.T) {
	s := newSite(t)
	s.Spec("processes: {app: {command: [sleep, 1000], files: {lib: {source: lib}}, ready: {stable: 0s}}}\n")
	git := func(script string) {
		lab.Run(t, "sh", "-ec", `cd "$0/.."; export GIT_CONFIG_GLOBAL=/dev/null
			git() { command git -c user.name=test -c user.email=test@localhost -c protocol.file.allow=always "$@"; }; `+script, s.Dir)
	}
	git(`git init -q lib; echo one > lib/a.conf; git -C lib add .; git -C lib commit -qm one
		git init -q; git submodule add -q ./lib site/lib`)
	s.commit()
	s.Write("lib/a.conf", "two\n")
	s.prints(0, "diff HEAD", "- one", "+ two")

	git("git submodule deinit -f site/lib")
	for _, command := range []string{"validate", "deploy", "diff HEAD"} {
		s.prints(1, command, `"lib" is a git submodule that has not been fetched`)
	}
}
