package core

import (
	"syscall"
	"testing"

	"refit/internal/lab"
)

func TestASpecThatDoesNotParseChangesNothingAndTheLastValidOneIsKeptUp(t *testing.T) {
	s := newDockerSite(t)
	s.services("container", "app")
	s.OK("deploy")
	agent := s.agent()

	s.Edit("refit.yaml", "{extends: container}", "{extends: container")
	agent.Await("the directory is invalid")
	s.configure("two", "app")
	s.Prints(1, "deploy", "refit.yaml:", "invalid YAML")
	s.Prints(1, "status --exit-code", "refit.yaml:", "invalid YAML")
	s.expectStarts("app", "one")

	// Not even an agent that never saw the valid spec gives it up.
	agent.Signal(syscall.SIGTERM)
	agent.Wait()
	s.docker("rm", "--force", s.container("app"))
	s.agent()
	lab.Eventually(t, "app to come back", func() bool { return len(s.starts("app")) == 2 })

	s.Edit("refit.yaml", "{extends: container", "{extends: container}")
	s.settle()
	s.expectStarts("app", "one", "one", "two")
}

func TestATemplateThatFailsHoldsOnlyItsOwnWorkload(t *testing.T) {
	s := newSite(t)
	s.services("process", "app", "other")
	s.OK("deploy")

	s.configure("{{ misspelt }}", "app")
	s.configure("two", "other")
	s.Prints(1, "deploy", `app.conf:1:4: "misspelt" is undefined`)
	s.expectStarts("other", "one", "two")

	s.agent()
	s.configure("six", "other")
	s.AwaitSync("other")
	s.Prints(0, "status", `"misspelt" is undefined`)
	expect(t, "app's state", s.Status()["app"].State, "ready")
	s.expectStarts("app", "one")
}
