// Package importing shows that what runs on Docker can be imported, and then deploys as the same thing.
package importing

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 4)) }

// site has no spec until it is imported.
type site struct {
	*rig.Site
	t *testing.T
	// origin is a folder for what the original containers mount.
	origin string
}

func newSite(t *testing.T) *site {
	t.Helper()
	lab.Docker(t)
	t.Parallel()
	var name string
	t.Cleanup(func() { // after the site is destroyed
		_ = exec.Command("docker", "network", "rm", name+"_default").Run() // not every test makes one
		_ = exec.Command("docker", "volume", "rm", name+"_data").Run()
	})
	s := &site{Site: rig.New(t), t: t, origin: t.TempDir()}
	name = s.Name
	s.Remove("refit.yaml")
	return s
}

func (s *site) docker(args ...string) string {
	s.t.Helper()
	return lab.Run(s.t, append([]string{"docker"}, args...)...)
}

// run starts a container that is not refit's.
func (s *site) run(name string, args ...string) {
	s.t.Helper()
	id := s.docker(slices.Concat([]string{"run", "--detach", "--name", name}, args)...)
	s.t.Cleanup(func() { _ = exec.Command("docker", "rm", "--force", id).Run() }) // the test may have removed it
}

// composeUp starts the project in origin. $REFIT_TEST_COMPOSE names another Compose than Debian's.
func (s *site) composeUp(flags ...string) {
	s.t.Helper()
	s.t.Cleanup(func() {
		left := s.docker("ps", "--all", "--quiet", "--filter", "label=com.docker.compose.project="+s.Name)
		_ = exec.Command("docker", append([]string{"rm", "--force", "--volumes"}, strings.Fields(left)...)...).Run() // none may be left
	})
	compose := cmp.Or(os.Getenv("REFIT_TEST_COMPOSE"), "/usr/bin/docker-compose")
	lab.Run(s.t, slices.Concat(
		[]string{"env", "--chdir", s.origin, "DOCKER_CONFIG=" + filepath.Join(s.origin, "docker"), compose, "--project-name", s.Name}, flags, []string{"up", "--detach"})...)
}

// container is the name of Compose's container for a service, or "".
func (s *site) container(service string) string {
	s.t.Helper()
	return s.docker("ps", "--all", "--format", "{{.Names}}",
		"--filter", "label=com.docker.compose.project="+s.Name, "--filter", "label=com.docker.compose.service="+service)
}

func (s *site) inspect(name string) (details container.InspectResponse) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(s.docker("inspect", "--format", "{{json .}}", name)), &details))
	return details
}

func (s *site) original(name, content string, mode os.FileMode) string {
	s.t.Helper()
	name = filepath.Join(s.origin, name)
	s.must(os.MkdirAll(filepath.Dir(name), 0o755))
	s.must(os.WriteFile(name, []byte(content), mode))
	s.must(os.Chmod(name, mode))
	return name
}

func (s *site) spec() string {
	s.t.Helper()
	data, err := os.ReadFile(s.Path("refit.yaml"))
	s.must(err)
	return string(data)
}

// deploy does not wait for the containers to stay up.
func (s *site) deploy(workloads ...string) {
	s.t.Helper()
	for _, name := range workloads {
		s.Edit("refit.yaml", "\n  "+name+":\n", "\n  "+name+":\n    ready: {exec: [\"true\"]}\n")
	}
	s.OK("deploy")
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
