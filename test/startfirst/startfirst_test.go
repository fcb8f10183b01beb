package startfirst

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestANewImageCostsNoRequest(t *testing.T) {
	s := newSite(t)
	s.build("two", "touch health")
	s.use("one", "two")
	s.OK("deploy")
	s.served("one", "two")
	s.settled()
}

func TestNeitherABadImageNorItsFixNorARollbackCostsARequest_Long(t *testing.T) {
	onEachEngine(t, func(s *site) {
		s.build("unready", "true")
		s.build("crashing", "rm -r /www")
		s.build("two", "touch health")
		proxy := s.run("inspect", "--format={{.State.StartedAt}}", s.Name+"-proxy")

		s.use("one", "unready")
		s.Edit("refit.yaml", "/health}", "/health, timeout: 5s}")
		s.Exits(1, []string{"deploy"}, "404")
		s.served("one")
		s.settled()

		s.use("unready", "crashing")
		s.Edit("refit.yaml", ", timeout: 5s", "")
		s.Exits(1, []string{"deploy"}, "can't change directory")
		s.served("one")
		s.settled()

		s.use("crashing", "two")
		s.OK("deploy")
		s.served("one", "two")
		s.OK("rollback", "app")
		s.served("two", "one")
		s.settled()
		if now := s.run("inspect", "--format={{.State.StartedAt}}", s.Name+"-proxy"); now != proxy {
			s.t.Errorf("the proxy started at %s, and again at %s", proxy, now)
		}
	})
}

func TestAProxyThatIsReloadedMeanwhileDoesNotFindTheUnprovedInstance_Long(t *testing.T) {
	onEachEngine(t, func(s *site) {
		s.build("two", "true")
		s.use("one", "two")
		s.Agent()
		successor := s.awaitSuccessor()
		s.run("exec", s.Name+"-proxy", "nginx", "-s", "reload")
		s.served("one")
		s.run("exec", successor, "touch", "/www/health")
		lab.Eventually(s.t, "the old instance to go", func() bool { return len(s.apps()) == 1 })
		s.served("one", "two")
		s.settled()
	})
}

// deployUntilEvent kills a deploy at the engine's nth event about the app, or just after its end if there are fewer.
func (s *site) deployUntilEvent(n int) {
	s.t.Helper()
	events := exec.CommandContext(s.t.Context(), "docker", "events", "--since", time.Now().Format(time.RFC3339Nano),
		"--filter=label=refit.site="+s.Name, "--filter=label=refit.name=app")
	lines, err := events.StdoutPipe()
	if err == nil {
		err = events.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	deploy := s.Start("deploy")
	go func() {
		for scanner := bufio.NewScanner(lines); n > 0 && scanner.Scan(); {
			n--
		}
		deploy.Signal(syscall.SIGKILL)
	}()
	deploy.Wait()
	_, _ = events.Process.Kill(), events.Wait()
}

func TestAKillAtAnyStepCostsNoRequest_Long(t *testing.T) {
	steps := []string{"create", "start", "first rename", "second rename", "third rename", "kill", "die"}
	for _, undone := range []bool{false, true} {
		t.Run(fmt.Sprint("undone=", undone), func(t *testing.T) {
			s := newSite(t)
			s.build("two", "touch health")
			now, next := "one", "two"
			for i, step := range steps {
				t.Log("killed after", step)
				s.use(now, next)
				s.deployUntilEvent(i + 1)
				s.run("exec", s.Name+"-client", "nslookup", "-type=a", s.Name+"-app.")
				if undone {
					s.use(next, now)
				} else {
					now, next = next, now
				}
				s.OK("deploy")
				s.served(next, now)
				s.settled()
			}
		})
	}
}

func TestAPowerCutDuringTheOverlapEndsOnOneInstance_Long(t *testing.T) {
	onEachEngine(t, func(s *site) {
		reboot := func(deploy *rig.Process) {
			deploy.Signal(syscall.SIGKILL)
			s.Host.PowerCut()
			s.Host.Boot()
		}
		s.Quiet = true
		s.build("unready", "true")
		s.build("two", "touch health")

		s.use("one", "unready")
		deploy := s.Start("deploy")
		s.awaitSuccessor()
		s.Edit("refit.yaml", "/health}", "/health, timeout: 10s}")
		reboot(deploy)
		s.Exits(1, []string{"deploy"})
		s.settled()
		s.use("unready", "one")
		s.OK("deploy")
		if answers := s.answers(); strings.Contains(strings.Join(answers, " "), "unready") {
			s.t.Error("the instance that was never ready has answered")
		}
		s.seen = len(s.answers())
		s.served("one")

		s.use("one", "two")
		s.Edit("refit.yaml", ", timeout: 10s", "")
		s.Edit("refit.yaml", "drain: 1s", "drain: 1h")
		deploy = s.Start("deploy")
		s.served("one", "two")
		s.Edit("refit.yaml", "drain: 1h", "drain: 1s")
		reboot(deploy)
		s.OK("deploy")
		s.seen = len(s.answers())
		s.served("two")
		s.settled()
	})
}

func TestAStateFolderThatIsLostDuringTheOverlapEndsWithTheProxyOnTheNewInstance_Long(t *testing.T) {
	s := newSite(t)
	s.Quiet = true
	s.build("two", "true")
	s.use("one", "two")
	s.Edit("refit.yaml", "[httpd, -f, -h, /www]", `[sh, -c, "(sleep 3; touch /www/health) & exec httpd -f -h /www"]`)
	deploy := s.Start("deploy")
	s.awaitSuccessor()
	deploy.Signal(syscall.SIGKILL)
	deploy.Wait()
	if err := os.RemoveAll(s.State); err != nil {
		t.Fatal(err)
	}
	s.OK("deploy")
	s.settled()
	lab.Eventually(t, "the new page", func() bool { answers := s.answers(); return answers[len(answers)-1] == "two" })
}

func TestBackendsKeepTheirAddressesThroughChangesALostStateFolderAndAReboot_Long(t *testing.T) {
	onEachEngine(t, func(s *site) {
		s.Spec(`presets:
  backend: {image: "busybox:lab", command: [sleep, "3600"], stop_signal: SIGKILL, check: ["true"], ready: {exec: ["true"]}, environment: {V: one}}
containers: {a: {extends: backend}, b: {extends: backend}, c: {extends: backend}}
`)
		s.OK("deploy", "--prune")
		addresses := func() string {
			status := s.Status()
			return fmt.Sprint(status["a"].Addresses, status["b"].Addresses, status["c"].Addresses)
		}
		first := addresses()
		expectKept := func(through string) {
			if now := addresses(); now != first || strings.Contains(now, "[]") {
				s.t.Fatalf("%s has changed the addresses from %s to %s", through, first, now)
			}
		}
		s.Edit("refit.yaml", "V: one", "V: two")
		s.OK("deploy")
		expectKept("a replacement")

		s.Edit("refit.yaml", "sleep", "missing")
		s.Exits(1, []string{"deploy"})
		expectKept("a rollback")

		if err := os.RemoveAll(s.State); err != nil {
			s.t.Fatal(err)
		}
		s.Edit("refit.yaml", "missing", "sleep")
		s.Edit("refit.yaml", "V: two", "V: three")
		s.OK("deploy")
		expectKept("a lost state folder")

		s.Host.PowerCut()
		s.Host.Boot()
		s.OK("deploy")
		expectKept("a reboot")
	})
}
