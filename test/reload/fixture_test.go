// Package reload shows, with the real binary and nginx, that a container takes changed files without a restart.
package reload

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 3)) }

// nginxConf answers with a word from each of a single file, a folder and a watched file. The word "sick" fails the probe.
const nginxConf = `user nginx;
error_log stderr notice;
pid /tmp/nginx.pid;
events {}
http {
  access_log off;
  client_header_timeout 1h;
  server {
    listen 80;
    include /etc/nginx/parts/part.conf;
    include /certs/cert.conf;
    return {{ 500 if word == "sick" else 200 }} "{{ word }} $part $cert";
  }
}
`

// site has one container, web.
type site struct {
	*rig.Site
	t *testing.T
	// engine is the engine's command, and certs the watched folder.
	engine, certs string
}

// newSite deploys web with these further keys, on the shared Docker.
func newSite(t *testing.T, keys string) *site {
	lab.Docker(t)
	t.Parallel()
	return siteOn(t, nil, "docker", keys)
}

// onEachEngine gives the test a host of its own, with Docker and then with Podman.
func onEachEngine(t *testing.T, keys string, test func(*site)) {
	lab.Docker(t)
	t.Parallel()
	t.Run("Docker", func(t *testing.T) { test(siteOn(t, lab.NewHost(t), "docker", keys)) })
	t.Run("Podman", func(t *testing.T) { test(siteOn(t, lab.NewPodmanHost(t), "podman", keys)) })
}

func siteOn(t *testing.T, host *lab.Host, engine, keys string) *site {
	certs := t.TempDir()
	s := &site{Site: rig.NewOn(t, host), t: t, engine: engine, certs: certs}
	if engine == "podman" {
		s.Env = append(s.Env, "DOCKER_HOST=unix:///run/podman/podman.sock")
	}
	s.Spec(fmt.Sprintf(`vars_files: [words.yml]
rollout: {monitor: 0s}
presets:
  nginx:
    image: nginx:lab
    stop_signal: SIGKILL
    files:
      /etc/nginx/nginx.conf: {template: nginx.conf}
      /etc/nginx/parts: {source: parts}
    volumes: ["%[1]s:/certs:ro"]
    watch: [%[1]s/cert.conf]
    ready: {port: 80, path: /}
containers:
  web: {extends: nginx, %s}
`, certs, keys))
	s.Write("nginx.conf", nginxConf)
	s.set("one")
	s.renew("old")
	s.OK("deploy")
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) expect(what, got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s is %q, want %q", what, got, want)
	}
}

// set changes both of web's files.
func (s *site) set(word string) {
	s.Write("words.yml", "word: "+word+"\n")
	s.Write("parts/part.conf", "set $part "+word+";")
}

// renew puts a new watched file in place by a rename.
func (s *site) renew(word string) {
	s.t.Helper()
	next := filepath.Join(s.certs, "next")
	s.must(os.WriteFile(next, []byte("set $cert "+word+";"), 0o644))
	s.must(os.Rename(next, filepath.Join(s.certs, "cert.conf")))
}

func (s *site) sh(script string) string {
	s.t.Helper()
	if s.Host != nil {
		return s.Host.Sh(script)
	}
	return lab.Run(s.t, "sh", "-ec", script)
}

func (s *site) inspect(template string) string {
	s.t.Helper()
	return s.sh(fmt.Sprintf("%s inspect --format '%s' %s-web", s.engine, template, s.Name))
}

func (s *site) id() string { s.t.Helper(); return s.inspect("{{.Id}}") }

// start differs whenever web has been replaced, restarted or stopped.
func (s *site) start() string {
	s.t.Helper()
	return s.inspect("{{.Id}} {{.State.StartedAt}} {{.State.Status}}")
}

// page is empty while web does not answer.
func (s *site) page() string {
	s.t.Helper()
	return s.sh(fmt.Sprintf("%s exec %s-web wget -qO- 127.0.0.1 || true", s.engine, s.Name))
}

// serves waits, as nginx's old workers accept connections for a moment after a reload.
func (s *site) serves(want string) {
	s.t.Helper()
	lab.Eventually(s.t, "web to serve "+want, func() bool { return s.page() == want })
}

// crash returns what web serves once its engine has restarted it.
func (s *site) crash() (page string) {
	s.t.Helper()
	before := s.inspect("{{.State.StartedAt}}")
	s.sh("kill -KILL " + s.inspect("{{.State.Pid}}"))
	lab.Eventually(s.t, "the engine to restart web", func() bool {
		if s.inspect("{{.State.StartedAt}}") != before {
			page = s.page()
		}
		return page != ""
	})
	return page
}

func (s *site) plans(action string) {
	s.t.Helper()
	var actions []string
	for _, step := range s.Plan() {
		actions = append(actions, step.Action)
	}
	s.expect("the plan", strings.Join(actions, " "), action)
}

// history has the action and outcome of each entry, oldest first.
func (s *site) history() string {
	s.t.Helper()
	var history struct {
		Entries []struct{ Action, Outcome string }
	}
	s.JSON(&history, "history", "web")
	return fmt.Sprint(history.Entries)
}

func (s *site) expectInSync() {
	s.t.Helper()
	if w := s.Status()["web"]; !w.InSync || w.Running != w.Desired || w.State != "ready" {
		s.t.Fatalf("the status is %+v", w)
	}
}

// beginRequest leaves a request half sent, on a connection that nginx has accepted. finish returns its answer.
func (s *site) beginRequest() (finish func() string) {
	s.t.Helper()
	connection, err := net.Dial("tcp", net.JoinHostPort(s.Status()["web"].Addresses[0], "80"))
	s.must(err)
	s.t.Cleanup(func() { connection.Close() })
	answers := bufio.NewReader(connection)
	send := func(text string) string {
		s.t.Helper()
		_, err := io.WriteString(connection, text)
		s.must(err)
		response, err := http.ReadResponse(answers, nil)
		s.must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		s.must(err)
		return string(body)
	}
	const request = "GET / HTTP/1.1\r\nHost: web\r\n"
	send(request + "\r\n" + request)
	return func() string { s.t.Helper(); return send("\r\n") }
}
