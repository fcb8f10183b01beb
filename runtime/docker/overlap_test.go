package docker_test

import (
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

func (s *site) overlapper() runtime.Overlapper { return s.fullDriver.(runtime.Overlapper) }

// beside starts another instance of app.
func (s *site) beside(c *spec.Container) runtime.Instance {
	s.Helper()
	rev := s.revision("app", c)
	rev.Beside = true
	inst := s.stage(rev)
	s.must(s.overlapper().ActivateBeside(s.Context(), inst))
	return s.observe(inst)
}

func (s *site) promote(inst runtime.Instance) {
	s.Helper()
	s.must(s.overlapper().Promote(s.Context(), inst))
}

// resolves checks that a name gives the client the address of that instance alone.
func (s *site) resolves(client runtime.Instance, name string, inst runtime.Instance) {
	s.Helper()
	s.equal(s.sh(client, "nslookup -type=a "+name+` 2>/dev/null | sed -n '/^Name/,$s/^Address: //p' | sort -u`), inst.Addresses[0])
}

// crashing is a container that stays up until it has the file /crash, and then never again.
func crashing() *spec.Container {
	c := idle()
	c.Command = []string{"sh", "-c", "until test -e /crash; do sleep 0.05; done; exit 1"}
	return c
}

// crash sends such a container far enough into back-off for it to stay there for a while.
func (s *site) crash(inst runtime.Instance) {
	s.Helper()
	_, _ = s.Exec(s.Context(), inst, []string{"touch", "/crash"}) // which may end with the container
	lab.Eventually(s, "a long back-off", func() bool {
		now := s.observe(inst)
		return now.State == runtime.Restarting && now.Restarts >= 6
	})
}

func TestPromotionsOnPodman_Long(t *testing.T) {
	if inPodmanHost(t) {
		t.Run("name", TestTheContainersNameResolvesToThePromotedInstanceAlone)
		t.Run("own name", TestAContainerNamedAfterItsWorkloadIsNotFoundBeforeItsPromotion_Long)
	}
}

func TestTheContainersNameResolvesToThePromotedInstanceAlone(t *testing.T) {
	s := newSite(t)
	name := s.name + "-app"
	client, old := s.start(s.revision("client", idle())), s.start(s.revision("app", idle()))
	next := s.beside(idle())
	s.resolves(client, name, old)
	s.promote(next)
	s.resolves(client, name, next)
	s.promote(old)
	s.resolves(client, name, old)
	s.equal(s.inspect(name, "{{.Id}}"), old.ID)
}

func TestAContainerNamedAfterItsWorkloadIsNotFoundBeforeItsPromotion_Long(t *testing.T) {
	s := newSite(t)
	named := func() runtime.Revision {
		c := idle()
		c.ContainerName = s.name
		rev := s.revision(s.name, c)
		rev.Beside = len(s.list(s.name)) > 0
		return rev
	}
	client, old := s.start(s.revision("client", idle())), s.start(named())
	next := s.stage(named())
	s.must(s.overlapper().ActivateBeside(s.Context(), next))
	s.resolves(client, s.name, old)
	s.promote(next)
	s.resolves(client, s.name, s.observe(next))
}

func TestAPromotionThatWasCutShortKeepsTheNameAndCanGoEitherWay_Long(t *testing.T) {
	s := newSite(t)
	name := s.name + "-app"
	client, old := s.start(s.revision("client", idle())), s.start(s.revision("app", idle()))
	next := s.beside(idle())
	for _, winner := range []runtime.Instance{old, next} {
		s.docker("rename", next.ID, strings.ToUpper(name))
		s.docker("rename", old.ID, name+"-refit-spare-old")
		s.resolves(client, name, next)
		for _, inst := range s.list("app") {
			s.equal(inst.Stale, "")
		}
		s.promote(winner)
		s.resolves(client, name, winner)
		s.equal(s.inspect(name, "{{.Id}}"), winner.ID)
	}
}

func TestTheNameNeverFailsToResolveWhileItMoves_Long(t *testing.T) {
	s := newSite(t)
	old := s.start(s.revision("app", idle()))
	next := s.beside(idle())
	asking := idle()
	asking.Command = []string{"sh", "-c", "while :; do nslookup -type=a -retry=1 " + s.name + "-app. | grep -c ^Name; done >/answers"}
	client := s.start(s.revision("client", asking))
	for range 5 {
		s.promote(next)
		s.promote(old)
	}
	answered := s.sh(client, "wc -l </answers")
	lab.Eventually(t, "the end of the question that is open", func() bool { return s.sh(client, "wc -l </answers") != answered })
	s.equal(s.sh(client, "grep -q 1 /answers && grep -c 0 /answers"), "0")
}

func TestAnInstanceInBackOffNeitherGetsNorKeepsTheName_Long(t *testing.T) {
	s := newSite(t)
	name := s.name + "-app"
	client, old := s.start(s.revision("client", idle())), s.start(s.revision("app", crashing()))
	bad := s.beside(crashing())
	s.crash(bad)
	s.failsWith(s.overlapper().Promote(s.Context(), bad), "is restarting")
	s.resolves(client, name, old)

	next := s.beside(idle())
	s.crash(old)
	s.promote(next)
	s.resolves(client, name, next)
}
