package core

import (
	"os"
	"syscall"
	"testing"

	"refit/internal/lab"
)

func TestEditsThatMeanTheSameRestartNothing(t *testing.T) {
	s := newDockerSite(t)
	s.Write("base.ini", "[a]\nb = c\n")
	s.configure("{% for key, value in table.items() %}{{ key }}={{ value }} {% endfor %}", "app")
	const files = "    files: {/etc/app/merged: {merge: [base.ini, {path: override.ini, optional: true}]}}\n"
	const table = "  table: {e: 1, d: 2, c: 3, b: 4, a: 5, f: 6, g: 7, h: 8, i: 9}\n"
	s.declare("vars:\n" + table + `
containers:
  app:
    extends: container
    shm_size: 1GiB
    environment: {A: 1, B: two}
` + files)
	s.OK("deploy")
	before := s.life("app")

	s.declare(`
# The same, in other words.
containers:
  app:
    environment: [B=two, "A=1"]
    shm_size: 1024MiB
    extends: "container"
` + files + "vars:\n  unused: 1\n" + table)
	s.Write("override.ini", "[a]\nb = c\n")
	s.sh("touch site/*")
	s.expectActions("deploy")

	moved := s.Dir + "-moved"
	must(t, os.Rename(s.Dir, moved))
	s.Dir = moved
	s.expectActions("deploy")

	expect(t, "the container", s.life("app"), before)
	s.expectStarts("app", "e=1 d=2 c=3 b=4 a=5 f=6 g=7 h=8 i=9")
}

func TestWhatDockerFillsInOrRewritesIsNoChange(t *testing.T) {
	s := newDockerSite(t)
	s.Spec(`
networks:
  back: {}
containers:
  bare: {image: nginx:lab, ready: {port: 80}}
  full:
    image: docker.io/library/busybox:lab
    command: sleep 3600
    stop_signal: 9
    ports: ["127.0.0.1::80", "127.0.0.1::53/udp"]
    expose: [8000-8002]
    networks: [default, back]
    volumes: [/anonymous, "named:/named:ro"]
    tmpfs: /scratch
    cap_add: [net_admin]
    cap_drop: [CAP_MKNOD]
    security_opt: ["no-new-privileges:true"]
    ulimits: {nofile: 1024}
    extra_hosts: ["db=127.0.0.2"]
    restart: on-failure:3
    healthcheck: {test: "true", interval: 500ms}
`)
	s.expectActions("deploy", "bare create", "full create")
	before := s.life("bare") + s.life("full")

	s.Prints(0, "plan --exit-code", "nothing to do, 2 unchanged")
	s.expectActions("deploy")
	expect(t, "the containers", s.life("bare")+s.life("full"), before)
}

func TestWorkloadsOutliveTheAgentAndItsSuccessorKeepsThem(t *testing.T) {
	s := newDockerSite(t)
	s.configure("one", "box", "task", "canary")
	s.declare("containers: {box: {extends: container}}\nprocesses: {task: {extends: process}, canary: {extends: process}}\n")
	s.OK("deploy")

	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGKILL} {
		agent := s.agent()
		s.configure(signal.String(), "canary")
		s.awaitStart("canary", signal.String())
		s.settle()
		agent.Signal(signal)
		if result := agent.Wait(); signal != syscall.SIGKILL && result.Code != 0 {
			t.Error(result)
		}
	}
	s.OK("status", "--exit-code")
	s.expectStarts("box", "one")
	s.expectStarts("task", "one")
}

func TestARestartOfDockerReplacesNothingAndTheAgentGoesOn_Long(t *testing.T) {
	t.Parallel()
	host := lab.NewHost(t)
	s := siteOn(t, host)
	s.services("container", "app")
	s.agent()
	s.settle()
	before := host.Run("docker", "ps", "--all", "--quiet")

	host.StopDocker()
	expect(t, "state without an engine", s.Status()["app"].State, "unknown")
	host.StartDocker()
	s.settle()
	expect(t, "containers", host.Run("docker", "ps", "--all", "--quiet"), before)

	host.Run("docker", "rm", "--force", before)
	s.settle()
	s.configure("two", "app")
	s.awaitStart("app", "two")
}
