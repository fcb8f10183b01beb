// Package startfirst replaces an app behind a real nginx while a client keeps asking, with the whole program.
package startfirst

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 3)) }

// The proxy tries no second address, so that it hides no failure. The client prints each page, or why it failed.
// It looks the proxy up once, as an old aardvark-dns drops questions whenever any container starts or stops.
const stack = `containers:
  app:
    image: SITE:one
    pull_policy: never
    command: [httpd, -f, -h, /www]
    stop_signal: SIGKILL
    rollout: {order: start-first, drain: 1s}
    ready: {port: 80, path: /health}
  proxy:
    image: nginx:lab
    files:
      /etc/nginx/conf.d/default.conf: {content: "server { location / { proxy_pass http://SITE-app; proxy_next_upstream off; } }"}
    ready: {port: 80}
    reload: SIGHUP
    depends_on: {app: {reload: true}}
  client:
    image: busybox:lab
    command: [sh, /ask.sh]
    files:
      /ask.sh:
        content: |
          until proxy=$(nslookup -type=a proxy. | sed -n '/^Name/,$s/^Address: //p' | grep -m1 .); do sleep 0.1; done
          while sleep 0.02; do timeout 20 wget -qO- http://$proxy/ 2>&1 || echo failed; done
    init: true
    stop_signal: SIGKILL
    ready: {log: .}
    depends_on: [proxy]
`

type site struct {
	*rig.Site
	t      *testing.T
	engine string
	// seen is how many of the client's answers have been looked at.
	seen int
}

// newSite deploys the stack on the shared host's Docker.
func newSite(t *testing.T) *site {
	lab.Docker(t)
	t.Parallel()
	return (&site{Site: rig.New(t), t: t, engine: "docker"}).deployed()
}

// onEachEngine runs a test with the stack on a host of its own, once with Docker and once with Podman.
func onEachEngine(t *testing.T, test func(*site)) {
	lab.Docker(t)
	t.Parallel()
	for engine, newHost := range map[string]func(testing.TB) *lab.Host{"docker": lab.NewHost, "podman": lab.NewPodmanHost} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			s := &site{Site: rig.NewOn(t, newHost(t)), t: t, engine: engine}
			if engine == "podman" {
				s.Env = append(s.Env, "DOCKER_HOST=unix:///run/podman/podman.sock")
			}
			test(s.deployed())
		})
	}
}

func (s *site) deployed() *site {
	s.t.Helper()
	s.Spec(strings.ReplaceAll(stack, "SITE", s.Name))
	s.build("one", "touch health")
	s.OK("deploy")
	return s
}

// run runs the engine's own command.
func (s *site) run(args ...string) string {
	s.t.Helper()
	if args = append([]string{s.engine}, args...); s.Host != nil {
		return s.Host.Run(args...)
	}
	return lab.Run(s.t, args...)
}

// build makes an image whose page is its version, and runs a script beside that page.
func (s *site) build(version, script string) {
	s.t.Helper()
	s.run("run", "--name", s.Name, "--network=none", "busybox:lab", "sh", "-ec", fmt.Sprintf("mkdir /www; cd /www; echo %s >index.html; %s", version, script))
	s.run("commit", s.Name, "docker.io/library/"+s.Name+":"+version)
	s.run("rm", s.Name)
}

func (s *site) use(from, to string) { s.Edit("refit.yaml", s.Name+":"+from+"\n", s.Name+":"+to+"\n") }

// apps lists the names of the app's containers, in any state, without the site's.
func (s *site) apps() []string {
	s.t.Helper()
	names := s.run("ps", "--all", "--format={{.Names}}", "--filter=label=refit.site="+s.Name, "--filter=label=refit.name=app")
	return slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(names, s.Name+"-", "")))
}

// awaitSuccessor returns the name of a new container that runs beside the app's.
func (s *site) awaitSuccessor() (name string) {
	s.t.Helper()
	lab.Eventually(s.t, "a second instance", func() bool {
		name = s.run("ps", "--format={{.Names}}", "--filter=status=running", "--filter=name="+s.Name+"-app-refit-spare")
		return name != ""
	})
	return name
}

func (s *site) answers() []string {
	s.t.Helper()
	return strings.Split(s.run("logs", s.Name+"-client"), "\n")
}

// served waits for some more answers of the last version. Every answer since the last call must be one of the versions.
func (s *site) served(versions ...string) {
	s.t.Helper()
	answers := s.answers()
	enough := len(answers) + 5
	lab.Eventually(s.t, "answers of "+versions[len(versions)-1], func() bool {
		answers = s.answers()
		if i := slices.IndexFunc(answers[s.seen:], func(answer string) bool { return !slices.Contains(versions, answer) }); i >= 0 {
			s.t.Fatalf("want only %v, but the answers were %q", versions, slices.Compact(answers[s.seen:]))
		}
		return len(answers) >= enough && answers[len(answers)-1] == versions[len(versions)-1]
	})
	s.seen = len(answers)
}

// settled checks that one container is left, under its real name.
func (s *site) settled() {
	s.t.Helper()
	if apps := s.apps(); !slices.Equal(apps, []string{"app"}) {
		s.t.Fatalf("the app's containers are %v", apps)
	}
}
