package docker_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

func TestForeignObjectsAreNamedAndLeftAlone(t *testing.T) {
	s := newSite(t)
	s.docker("create", "--name", s.name+"-web", "--label=refit.site=other", "busybox:lab")
	s.refuses(s.revision("web", idle()), `belongs to site "other"`, "container_name")

	c := idle(s.volume("data", "/data"))
	s.docker("network", "create", s.name+"_default")
	s.docker("volume", "create", "--label=com.docker.compose.project=shop", s.name+"_data")
	s.refuses(s.revision("db", c), "network", "not made by refit", "external: true")
	c.Networks = []spec.Attachment{{Network: spec.Network{Name: s.name + "_default", Resource: spec.Resource{External: true}}}}
	s.refuses(s.revision("db", c), "volume", `Compose project "shop"`, "external: true")
	c.Mounts[0].Volume.External = true
	s.must(s.Remove(t.Context(), s.stage(s.revision("db", c))))

	if removed, err := s.Purge(t.Context(), true); len(removed) > 0 || err != nil {
		t.Errorf("Purge removed %v, %v", removed, err)
	}
	s.docker("volume", "rm", s.name+"_data")
	s.refuses(s.revision("db", c), "external volume", "does not exist")
	s.docker("network", "rm", s.name+"_default")
}

func TestAContainerFromACommitOfOursIsNotOurs(t *testing.T) {
	s := newSite(t)
	ours := s.stage(s.revision("web", idle()))
	clone := ours
	clone.ID = s.docker("create", s.docker("commit", ours.ID))
	if got := s.list(""); len(got) != 1 {
		t.Errorf("listed %+v", got)
	}
	s.failsWith(s.Remove(t.Context(), clone), "not made by refit")
}

func TestActivateFinishesAnInterruptedSwitch(t *testing.T) {
	s := newSite(t)
	old := s.start(s.revision("web", idle()))
	next := s.stage(s.revision("web", idle()))
	s.failsWith(s.Activate(t.Context(), next), "still runs")
	s.must(s.Stop(t.Context(), old))
	s.docker("rename", old.ID, s.name+"-web-refit-spare-aside")
	for _, inst := range []runtime.Instance{next, old} {
		s.must(s.Activate(t.Context(), inst))
		s.must(s.Activate(t.Context(), inst))
		s.equal(s.inspect(s.name+"-web", "{{.Id}} {{.State.Status}}"), inst.ID+" running")
		s.must(s.Stop(t.Context(), inst))
	}
}

func TestASharerGoesStaleWithItsOwnersNamespace(t *testing.T) {
	s := newSite(t)
	owner := s.start(s.revision("owner", idle()))
	byNetwork, byPID := idle(), idle()
	byNetwork.NetworkMode, byPID.PID = "container:"+s.name+"-owner", "container:"+s.name+"-owner"
	sharer := s.start(s.revision("sharer", byNetwork))
	if sharer.Stale != "" || !sharer.SharesNetwork || !reflect.DeepEqual(sharer.Addresses, owner.Addresses) {
		t.Fatalf("got %+v", sharer)
	}
	staged := s.stage(s.revision("debugger", byPID))

	await := s.watch()
	s.docker("restart", owner.ID)
	await("sharer")
	s.equal(s.observe(sharer).Stale, s.name+"-owner, whose namespace it shares, has started anew")
	s.start(s.revision("owner", idle()), owner)
	s.equal(s.observe(staged).Stale, "the container whose namespace it shares is gone")
}

func TestASharerThatCameAfterTheWatchBeganIsAnnouncedToo(t *testing.T) {
	s := newSite(t)
	await := s.watch()
	owner, byNetwork := s.start(s.revision("owner", idle())), idle()
	byNetwork.NetworkMode = "container:" + s.name + "-owner"
	s.start(s.revision("sharer", byNetwork))
	s.stage(s.revision("marker", idle()))
	await("marker") // the sharer's own events are past
	s.docker("restart", owner.ID)
	await("sharer")
}

func TestOnlyTheNewInstanceReturnsAfterAPowerCut(t *testing.T) {
	host := lab.NewHost(t)
	t.Setenv("DOCKER_HOST", host.DockerHost())
	s := newSerialSite(t)
	var want []string
	for name, policy := range map[string]string{"web": "always", "db": "on-failure"} {
		c := idle()
		c.Restart = policy
		old, next := s.start(s.revision(name, c)), s.stage(s.revision(name, c))
		s.must(s.Stop(t.Context(), next))
		s.must(s.Stop(t.Context(), old))
		s.must(s.Activate(t.Context(), next))
		s.equal(s.inspect(next.ID, "{{.HostConfig.RestartPolicy.Name}}"), policy)
		want = append(want, next.ID)
	}

	host.PowerCut()
	if _, err := s.List(t.Context(), ""); !errors.Is(err, runtime.ErrUnavailable) {
		t.Errorf("without an engine, List gave %v", err)
	}
	host.Boot()
	running := host.Run("docker", "ps", "--quiet", "--no-trunc")
	if len(strings.Fields(running)) != 2 || !strings.Contains(running, want[0]) || !strings.Contains(running, want[1]) {
		t.Errorf("running: %s, want %s", running, want)
	}
}

func TestTheDriverOutlastsARestartOfTheEngine(t *testing.T) {
	host := lab.NewHost(t)
	t.Setenv("DOCKER_HOST", host.DockerHost())
	s := newSerialSite(t)
	inst := s.start(s.revision("web", idle()))
	calls, ended := make(chan string, 64), make(chan error, 1)
	go func() { ended <- s.Watch(t.Context(), func(name string) { calls <- name }) }()
	<-calls

	host.StopDocker()
	if err := <-ended; !errors.Is(err, runtime.ErrUnavailable) {
		t.Errorf("Watch ended with %v", err)
	}
	s.failsWith(s.Remove(t.Context(), inst), "Docker is not running", "start it")
	host.StartDocker()
	s.equal(string(s.observe(inst).State), "running")
}

func TestAPortClashNamesTheHolder(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.Ports = []spec.Port{{HostIP: "127.4.0.1", Published: "18400", Target: 80, Protocol: "tcp"}}
	var err error
	for _, name := range []string{"first", "second"} {
		s.must(err)
		inst, stageErr := s.Stage(s.Context(), s.revision(name, c))
		s.must(stageErr)
		err = s.Activate(s.Context(), inst)
	}
	if want := "container " + s.name + "-first publishes port 18400"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

// The container is made by hand, with the labels that a refit of this format gave.
func TestLabelsOfFormat1AreRead(t *testing.T) {
	s := newSite(t)
	create := []string{"docker", "create", "--name", s.name + "-web"}
	for _, label := range []string{
		"site=" + s.name, "name=web", "hash=3fa9", "format=1", `facts={"image":"sha256:ab"}`, `claims=["port 80/tcp"]`,
		"container=" + s.name + "-web", "restart=always", "shares=false",
	} {
		create = append(create, "--label=refit."+label)
	}
	lab.Run(t, append(create, "--stop-signal=KILL", "--network=none", "busybox:lab", "sleep", "3600")...)

	instances, err := s.List(s.Context(), "web")
	s.must(err)
	want := runtime.Tag{Name: "web", Hash: "3fa9", Facts: runtime.Facts{"image": "sha256:ab"}, Claims: []string{"port 80/tcp"}}
	if len(instances) != 1 || !reflect.DeepEqual(instances[0].Tag, want) {
		t.Fatalf("got %+v, want the tag %+v", instances, want)
	}
	s.must(s.Activate(s.Context(), instances[0]))
	if policy := lab.Run(t, "docker", "inspect", "--format={{.HostConfig.RestartPolicy.Name}}", instances[0].ID); policy != "always" {
		t.Errorf("it was started with the restart policy %q", policy)
	}
}
