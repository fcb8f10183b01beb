package docker_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/versions"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

func TestAPortThatDockerLeakedIsNoVerdict_Long(t *testing.T) {
	host := lab.NewHost(t)
	t.Setenv("DOCKER_HOST", host.DockerHost())
	s := newSerialSite(t)
	if versions.GreaterThanOrEqualTo(s.docker("version", "--format={{.Server.APIVersion}}"), "1.48") {
		t.Skip("from version 28, Docker publishes ports after the step that this test holds up")
	}
	c := idle()
	c.Ports = []spec.Port{{HostIP: "127.0.0.1", Published: "18401", Target: 80, Protocol: "tcp"}}
	// The engine reads /etc/group after it has published the port, and a FIFO holds it up there.
	s.image("stalls", "rm /etc/group; mkfifo /etc/group", "ENV A=1")
	stalled := s.docker("create", "--publish=127.0.0.1:18401:80", "stalls")
	start := host.Command(t.Context(), "docker", "start", stalled)
	s.must(start.Start())
	lab.Eventually(t, "the port is published", func() bool { return strings.Contains(host.Run("ss", "-ltn"), ":18401") })
	host.Run("docker", "network", "create", "later") // this takes longer than the engine needs to store the port
	host.PowerCut()
	_ = start.Wait() // it ended with the host
	host.Boot()

	t.Setenv("DOCKER_HOST", host.DockerHost())
	s = newSerialSite(t)
	inst := s.stage(s.revision("web", c))
	err := s.Activate(t.Context(), inst)
	if s.failsWith(err, "port 18401", "restart dockerd to free it"); !errors.Is(err, runtime.ErrUnavailable) {
		t.Errorf("%v would not be tried again", err)
	}
	without := s.stage(s.revision("web", idle()))
	if err := s.Activate(t.Context(), inst); err == nil || errors.Is(err, runtime.ErrUnavailable) {
		t.Errorf("with a revision that does without the port, %v would not be rolled back", err)
	}
	s.must(s.Remove(t.Context(), without))
	host.RestartDocker()
	s.must(s.Activate(t.Context(), inst))
}
