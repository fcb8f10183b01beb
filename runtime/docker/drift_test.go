package docker_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/docker"
	"refit/spec"
)

func TestChangesByHandMakeAContainerStale(t *testing.T) {
	s := newSite(t)
	c := idle()
	back := spec.Network{Name: s.name + "_back", Subnets: []spec.Subnet{{Subnet: "10.78.0.0/24"}}}
	c.Networks = []spec.Attachment{{Network: spec.Network{Name: s.name + "_admin"}}, {Network: back, Aliases: []string{"sql"}, IPv4Address: "10.78.0.5"}}
	inst := s.start(s.revision("db", c))
	after := func(want string, command ...string) {
		t.Helper()
		await := s.watch()
		s.observe(inst)
		s.docker(append(command, inst.ID)...)
		await("db")
		s.equal(s.observe(inst).Stale, want)
	}
	disconnect := func() { after("it was disconnected from network "+back.Name, "network", "disconnect", back.Name) }
	disconnect()
	after("it has lost the name sql on network "+back.Name, "network", "connect", "--alias=db", back.Name)
	disconnect()
	after("it has lost its fixed address on network "+back.Name, "network", "connect", "--alias=db", "--alias=sql", back.Name)
	disconnect()
	after("", "network", "connect", "--alias=db", "--alias=sql", "--alias=more", "--ip=10.78.0.5", back.Name)
	after("", "network", "connect", "bridge")
	after("its restart policy was changed to no", "update", "--restart=no")
	after("", "pause")
}

func TestARenamedContainerIsStoppedBeforeItsSuccessorStartsAndIsKept(t *testing.T) {
	s := newSite(t)
	old := s.start(s.revision("db", idle()))
	await := s.watch()
	s.docker("rename", old.ID, s.name+"-mine")
	await("db")
	s.equal(s.observe(old).Stale, "it was renamed to "+s.name+"-mine")
	next := s.start(s.revision("db", idle()), old)
	s.equal(s.inspect(old.ID, "{{.Name}} {{.State.Status}}"), "/"+s.name+"-mine exited")

	s.docker("start", old.ID)
	defer s.docker("rm", "--force", old.ID)
	if got := s.list(""); len(got) != 1 || got[0].ID != next.ID {
		t.Errorf("listed %+v, want only the successor", got)
	}
}

func TestAJobIsNotRunAgainForAChangeByHand(t *testing.T) {
	s := newSite(t)
	inst := s.start(s.job("migrate", idle()))
	s.docker("network", "disconnect", s.name+"_default", inst.ID)
	s.equal(s.observe(inst).Stale, "")
}

func TestAPruneBetweenStageAndActivateIsNoVerdict(t *testing.T) {
	s := newSite(t)
	rev := s.revision("web", idle())
	for _, kind := range []string{"container", "network"} {
		inst := s.stage(rev)
		s.docker(kind, "prune", "--force", "--filter=label=refit.site="+s.name)
		err := s.Activate(t.Context(), inst)
		if s.failsWith(err, "docker "+kind+" prune"); !errors.Is(err, runtime.ErrUnavailable) {
			t.Errorf("%v would not be tried again", err)
		}
	}
	left := s.list("web")[0]
	s.equal(left.Stale, "its network "+s.name+"_default was removed")
	s.equal(string(s.start(rev, left).State), "running")
}

func TestTheHealthCommandIsTheSpecsOrTheImages(t *testing.T) {
	s := newSite(t)
	s.image(s.name, "true", "HEALTHCHECK --interval=5m CMD test -e /ok")
	for want, check := range map[string]*spec.Healthcheck{
		`["/bin/sh" "-c" "test -e /ok"]`: {Retries: 2},
		`["cat" "/a b"]`:                 {Test: []string{"CMD", "cat", "/a b"}},
		`[]`:                             {Test: []string{"NONE"}},
	} {
		c := idle()
		c.Image, c.Healthcheck = s.name, check
		s.equal(fmt.Sprintf("%q", s.observe(s.stage(s.revision("web", c))).HealthCommand), want)
	}
}

func TestNONEInPlaceOfACommandTurnsTheHealthCheckOff(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.Healthcheck = &spec.Healthcheck{Test: []string{"CMD-SHELL", "NONE"}}
	inst := s.stage(s.revision("web", c))
	s.equal(lab.Run(t, "docker", "inspect", "--format={{.Config.Healthcheck.Test}}", inst.ID), "[NONE]")
}

func TestAPauseLeavesAContainerHealthy(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.Healthcheck = &spec.Healthcheck{Test: []string{"CMD", "true"}, Interval: time.Second}
	inst := s.start(s.revision("web", c))
	lab.Eventually(t, "healthy", func() bool { return s.observe(inst).Health == runtime.Healthy })
	s.docker("commit", inst.ID)
	s.equal(string(s.observe(inst).Health), "healthy")
}

// An agent begins to watch and to list at the same moment, and each of the two makes a connection.
func TestANewAgentNoticesADisconnection(t *testing.T) {
	s := newSite(t)
	inst := s.start(s.revision("db", idle()))
	agent := *s
	agent.fullDriver = docker.New(runtime.Site{Name: s.name}).(fullDriver)
	var listings sync.WaitGroup
	for range 8 {
		listings.Go(func() { _, _ = agent.List(t.Context(), "") })
	}
	await := agent.watch()
	listings.Wait()
	agent.list("")
	s.docker("network", "disconnect", s.name+"_default", inst.ID)
	await("db")
}
