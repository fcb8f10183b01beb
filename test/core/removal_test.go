package core

import (
	"fmt"
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestARenamedContainerIsGoneBeforeItsSuccessorStarts(t *testing.T) {
	t.Parallel()
	for _, claim := range []string{"port", "volume"} {
		for _, command := range []string{"deploy", "agent"} {
			t.Run(claim+" under "+command, func(t *testing.T) {
				s := newDockerSite(t)
				keys := map[string]string{
					"port":   "ports: ['127.0.0.1:" + s.freePort() + ":80']",
					"volume": "volumes: ['data:/data'], network_mode: none",
				}[claim]
				// It is slow to stop, so a successor that did not wait would be first.
				s.Spec(fmt.Sprintf(`
containers:
  old:
    {image: busybox:lab, command: [sleep, "3600"], stop_grace_period: 1s, ready: {stable: 10ms}, %s}
`, keys))
				s.OK("deploy")
				next := s.watchEngine("die", "start")

				if command == "agent" {
					s.agent()
				}
				s.Edit("refit.yaml", "old:", "new:")
				if command == "deploy" {
					s.expectActions("deploy", "new create", "old remove")
				}
				for _, want := range []string{"die old", "start new"} {
					event := next()
					expect(t, "event", string(event.Action)+" "+event.Actor.Attributes["refit.name"], want)
				}
				s.settle()
				expect(t, "containers", s.containers(), "new")
			})
		}
	}
}

func TestADirectoryThatCannotBeThisHostsRemovesNothing(t *testing.T) {
	s := newDockerSite(t)
	s.services("container", "app")
	s.OK("deploy")
	agent := s.agent()
	before := s.life("app")

	s.sh("cp -R site whole")
	for _, accident := range []struct{ script, message string }{
		{"rm site/*", "is empty"},
		{"rm -r site", "does not exist"},
		{"cp -R whole site; echo 'hosts: {some-other-host: {}}' >> site/refit.yaml", "is not among hosts"},
	} {
		s.sh(accident.script)
		agent.Await(accident.message)
		s.Prints(1, "deploy --prune", accident.message)
		expect(t, "the container after "+accident.script, s.life("app"), before)
	}
}

func TestRemovalsThatLookLikeAnAccidentWaitForPrune_Long(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ others, accident, why string }{
		"no workloads left": {accident: "echo 'processes: {}' > site/refit.d/app.yaml", why: "no workloads left"},
		"its file missing":  {others: "processes: {other: {extends: process}}", accident: "rm site/refit.d/app.yaml", why: "refit.d/app.yaml"},
		"its file empty":    {others: "processes: {other: {extends: process}}", accident: ": > site/refit.d/app.yaml", why: "refit.d/app.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.configure("one", "app", "other")
			s.declare(tt.others)
			s.Write("refit.d/app.yaml", "processes: {app: {extends: process}}")
			s.OK("deploy")
			agent := s.agent()

			s.sh(tt.accident)
			agent.Await("deploy --prune")
			s.Prints(0, "deploy", tt.why, "deploy --prune")
			expect(t, "state", s.Status()["app"].State, "ready")

			s.expectActions("deploy --prune", "app remove")
			expect(t, "state", s.Status()["app"].State, "")
		})
	}
}

func TestTheLastWorkloadOfAKindIsRemovedLikeAnyOther_Long(t *testing.T) {
	s := newDockerSite(t)
	const box, task = "containers: {box: {extends: container}}\n", "processes: {task: {extends: process}}\n"
	s.configure("one", "box", "task")
	s.declare(box + task)
	s.OK("deploy")

	s.declare(box)
	s.expectActions("deploy", "task remove")
	s.declare(task)
	s.expectActions("reconfigure")
	s.expectActions("deploy", "box remove", "task create")
	expect(t, "containers", s.containers(), "")
}

func TestTheAgentRemovesWhatLeftTheDirectory(t *testing.T) {
	s := newDockerSite(t)
	s.services("container", "app", "other")
	s.OK("deploy")
	s.agent()

	s.Edit("refit.yaml", "app: {extends: container}", "app: {extends: container, enabled: false}")
	lab.Eventually(t, "app to be removed", func() bool { return s.containers() == "other" })
	s.expectStarts("other", "one")
}

func TestOtherOwnersContainersAreNamedAndNeverTouched(t *testing.T) {
	s := newDockerSite(t)
	neighbour := siteOn(t, nil)
	neighbour.configure("one", "app", "taken")
	neighbour.declare("containers:\n  app: {extends: container}\n  taken: {extends: container, container_name: " + s.container("taken") + "}\n")
	neighbour.OK("deploy")
	s.docker("run", "--detach", "--network", "none", "--name", s.container("manual"), "busybox:lab", "sleep", "3600")
	t.Cleanup(func() { s.docker("rm", "--force", s.container("manual")) })
	foreign := func() string { return neighbour.life("app") + s.life("taken") + s.life("manual") }
	before := foreign()

	s.services("container", "app", "taken", "manual")
	s.Prints(1, "deploy --prune", `site "`+neighbour.Name, s.container("manual"))
	s.expectStarts("app", "one")
	s.OK("destroy", "--yes", "--data")

	expect(t, "own containers", s.containers(), "")
	expect(t, "foreign containers", foreign(), before)
}

func TestVolumesOutlastReplacementRemovalAndDestroyWithoutData(t *testing.T) {
	s := newDockerSite(t)
	s.Spec(`
containers:
  db:
    image: busybox:lab
    network_mode: none
    command: [sh, -c, "echo $WORD | tee -a /named/log >> /anonymous/log; echo written; exec sleep 3600"]
    environment: {WORD: one}
    volumes: ["data:/named", /anonymous]
    stop_signal: SIGKILL
    ready: {log: written}
    enabled: true
`)
	s.OK("deploy")
	s.Edit("refit.yaml", "WORD: one", "WORD: two")
	s.expectActions("deploy", "db replace")
	s.Edit("refit.yaml", "enabled: true", "enabled: false")
	s.expectActions("deploy --prune", "db remove")
	s.OK("destroy", "--yes")
	s.Edit("refit.yaml", "enabled: false", "enabled: true")
	s.expectActions("deploy", "db create")

	written := s.docker("exec", s.container("db"), "cat", "/named/log", "/anonymous/log")
	expect(t, "the volumes", strings.Join(strings.Fields(written), " "), "one two two one two two")

	s.OK("destroy", "--yes", "--data")
	expect(t, "volumes", s.docker("volume", "ls", "--quiet", "--filter", "name="+s.Name), "")
}
