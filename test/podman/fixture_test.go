// Package podman tests the whole program on lab hosts that have Podman, and no Docker.
package podman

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

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 3)) }

// newHost has no trace of Docker's daemon.
func newHost(t *testing.T) *lab.Host {
	t.Helper()
	lab.Docker(t)
	t.Parallel()
	host := lab.NewPodmanHost(t)
	host.Sh("while daemon=$(command -v dockerd); do rm $daemon; done; rm -rf /var/lib/docker")
	return host
}

type site struct {
	*rig.Site
	t *testing.T
}

// newSite leaves it to refit to find the engine.
func newSite(t *testing.T, host *lab.Host) *site {
	s := &site{rig.NewOn(t, host), t}
	s.Env = append(s.Env, "DOCKER_HOST=")
	return s
}

// web makes the site one container, whose script is a mounted file.
func (s *site) web(script, settings string) {
	s.t.Helper()
	s.Spec(fmt.Sprintf(`containers:
  web:
    image: busybox:lab
    command: [sh, /run.sh]
    stop_signal: SIGKILL
    files: {/run.sh: {content: %q}}
    %s
`, script, strings.ReplaceAll(settings, "\n", "\n    ")))
}

// podman runs a command on the container web.
func (s *site) podman(args ...string) string {
	s.t.Helper()
	return s.Host.Run(append(append([]string{"podman"}, args...), s.Name+"-web")...)
}

func (s *site) inWeb(script string) string {
	s.t.Helper()
	return s.Host.Run("podman", "exec", s.Name+"-web", "sh", "-ec", script)
}

// containers lists the site's, in any state, each as "NAME STATE".
func (s *site) containers() string {
	s.t.Helper()
	var listed []struct {
		Names []string
		State string
	}
	if err := json.Unmarshal([]byte(s.Host.Run("podman", "ps", "--all", "--filter=label=refit.site="+s.Name, "--format=json")), &listed); err != nil {
		s.t.Fatal(err)
	}
	var lines []string
	for _, c := range listed {
		lines = append(lines, strings.TrimPrefix(c.Names[0], s.Name+"-")+" "+c.State)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func (s *site) expect(what, got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}
