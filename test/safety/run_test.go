package safety

import (
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
)

const published = `
  web:
    extends: service
    hostname: shop
    ports: ["{{ address }}:80"]
    labels: {proxy: backend}
    healthcheck: {test: ["CMD", "true"]}`

// runs lists the containers of `refit run`, in any state.
func (s *site) runs() []string {
	s.t.Helper()
	return strings.Fields(s.docker("ps", "--all", "--quiet", "--filter=name="+s.container("web")+"-refit-run-"))
}

func TestARunStandsApartFromItsWorkloadAndIsAlwaysRemoved(t *testing.T) {
	s := newSite(t, published)
	s.OK("deploy")
	waiting := []string{"run", "web", "--", "sh", "-c", "echo waiting; exec sleep 3600"}
	run := s.Start(waiting...)
	run.Await("waiting")
	id := s.runs()[0]
	got := s.docker("inspect", `--format={{.HostConfig.PortBindings}} {{.Config.Labels.proxy}} {{.Config.Healthcheck.Test}}`, id)
	if got != "map[] <no value> [NONE]" {
		t.Errorf("its ports, label and health check are %s", got)
	}
	if names := s.docker("inspect", `--format={{range .NetworkSettings.Networks}}{{range .Aliases}} {{.}} {{end}}{{end}}`, id); strings.Contains(" "+names+" ", " web ") || strings.Contains(names, "shop") {
		t.Errorf("it answers to %s", names)
	}

	s.Write("page", "second")
	s.OK("deploy")
	if got := s.docker("exec", id, "sh", "-c", "cat /www/index.html; echo; wget -qO- web"); got != "first\nsecond" {
		t.Errorf("after a replacement, its own file and the workload's page are %q", got)
	}
	run.Signal(syscall.SIGINT)
	if result := run.Wait(); result.Code != 130 || len(s.runs()) > 0 {
		t.Errorf("an interrupt left %v, with %s", s.runs(), result)
	}

	run = s.Start(waiting...)
	run.Await("waiting")
	run.Signal(syscall.SIGKILL)
	run.Wait()
	if len(s.runs()) != 1 {
		t.Fatal("the kill left nothing to remove")
	}
	if result := s.OK("deploy"); len(s.runs()) > 0 {
		t.Errorf("a deploy left %v, with %s", s.runs(), result)
	}
}

func TestAnAgentLeavesARunAloneAndRemovesItOnceItsRefitIsKilled_Long(t *testing.T) {
	s := newSite(t, published)
	s.Agent()
	s.AwaitSync("web")
	run := s.Start("run", "web", "--", "sh", "-c", "echo waiting; exec sleep 3600")
	run.Await("waiting")
	s.Write("page", "second")
	lab.Eventually(t, "the new page", func() bool { return s.get() == "second" })
	s.docker("exec", s.runs()[0], "cat", "/www/index.html")
	run.Signal(syscall.SIGKILL)
	lab.Eventually(t, "the run to be removed", func() bool { return len(s.runs()) == 0 })
}
