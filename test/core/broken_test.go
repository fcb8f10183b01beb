package core

import (
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestAFixLandsWhateverStateTheContainerIsIn(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		config, keys string
		// spoil runs after the first deploy, and leaves the container in Docker's state.
		spoil func(*site)
		state string
	}{
		"crash-looping":   {config: "crash", state: "restarting"},
		"exited":          {config: "crash", keys: `restart: "no"`, state: "exited"},
		"never started":   {config: "one", keys: "user: nobody-of-this-name", state: "created"},
		"deaf to SIGTERM": {config: "deaf", keys: "stop_grace_period: 1s", state: "running"},
		"paused":          {config: "one", spoil: func(s *site) { s.docker("pause", s.container("app")) }, state: "paused"},
		"stopped":         {config: "one", spoil: func(s *site) { s.docker("stop", s.container("app")) }, state: "exited"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newDockerSite(t)
			s.configure(tt.config, "app")
			s.declare("containers:\n  app:\n    extends: container\n    " + tt.keys + "\n")
			s.Run("deploy")
			if tt.spoil != nil {
				tt.spoil(s)
			}
			lab.Eventually(t, "the container to be "+tt.state, func() bool { return s.inspect("app").State.Status == tt.state })

			s.services("container", "app")
			s.configure("fixed", "app")
			s.expectActions("reconfigure", "app replace")
			s.awaitStart("app", "fixed")
			expect(t, "containers", s.containers(), "app")
		})
	}
}

func TestAFixTakesOverFromAWaitThatWouldNotEnd_Long(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"deploy", "agent"} {
		t.Run(command, func(t *testing.T) {
			s := newDockerSite(t)
			s.configure("hang", "app")
			s.declare("containers: {app: {extends: container, ready: {timeout: 1h}}}\n")
			running := s.Start(command)
			s.awaitStart("app", "hang")

			s.configure("fixed", "app")
			s.AwaitSync("app")
			s.expectStarts("app", "hang", "fixed")
			if command == "deploy" {
				expect(t, "exit status", running.Wait().Code, 0)
			}
		})
	}
}

func TestDeployGivesACrashLoopOneFreshStartAndTheAgentNone(t *testing.T) {
	s := newDockerSite(t)
	s.services("container", "app", "canary")
	s.configure("crash", "app")
	s.Prints(1, "deploy")
	first := s.inspect("app").ID
	s.awaitBackOff("app", 3)

	s.Prints(1, "deploy", "one fresh start", "exit code 7", "cannot read my config")

	agent := s.agent()
	agent.Await("workload=app")
	restarts := s.inspect("app").RestartCount
	s.configure("two", "canary")
	s.AwaitSync("canary")
	s.awaitBackOff("app", restarts+1)
	expect(t, "state", s.Status()["app"].State, "crash-looping")
	expect(t, "the container", s.inspect("app").ID, first)
	expect(t, "the agent's reports", strings.Count(agent.Output(), "workload=app"), 1)

	var history struct{ Entries []struct{ Action string } }
	s.JSON(&history, "history", "app")
	var actions []string
	for _, entry := range history.Entries {
		actions = append(actions, entry.Action)
	}
	expect(t, "history", strings.Join(actions, " "), "create start")
}

func TestTheAgentBringsBackWhatWasStoppedByHand(t *testing.T) {
	s := newDockerSite(t)
	s.services("container", "stopped", "killed", "removed")
	s.OK("deploy")
	s.agent()

	s.docker("stop", s.container("stopped"))
	s.docker("kill", s.container("killed"))
	s.docker("rm", "--force", s.container("removed"))

	s.settle()
	for _, name := range []string{"stopped", "killed", "removed"} {
		s.expectStarts(name, "one", "one")
	}
}

func TestAPausedWorkloadStaysAsItWasLeftUntilResume_Long(t *testing.T) {
	s := newDockerSite(t)
	s.services("container", "app", "canary")
	s.OK("deploy")
	s.agent()

	s.OK("pause", "app")
	s.docker("rm", "--force", s.container("app"))
	s.configure("two", "canary")
	s.AwaitSync("canary")
	s.AwaitStatus("app", "missing and held", func(w rig.Workload) bool { return w.State == "missing" && strings.Contains(w.Reason, "paused") })
	s.expectStarts("app", "one")

	s.OK("resume", "app")
	s.settle()
	s.expectStarts("app", "one", "one")
}
