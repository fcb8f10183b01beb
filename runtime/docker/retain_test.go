package docker_test

import (
	"strings"
	"testing"

	"refit/runtime"
)

// upgraded returns the revision of an image whose tag has moved on. The image has the label owner=SITE.
func (s *site) upgraded(workload, version string) runtime.Revision {
	c := idle()
	c.Image = s.name
	s.image(s.name, "echo "+version+" > /version", "LABEL owner="+s.name)
	defer s.docker("tag", "busybox:lab", s.name)
	return s.revision(workload, c)
}

func TestARetainedImageOutlastsAPlainPrune(t *testing.T) {
	s := newSite(t)
	prune := func(flags string) { s.docker("image", "prune", flags, "--filter=label=owner="+s.name) }
	first, second, other := s.upgraded("web", "1"), s.upgraded("web", "2"), s.upgraded("web-2", "3")
	s.must(s.Retain(t.Context(), "web-2", []runtime.Tag{other.Tag}))
	s.must(s.Retain(t.Context(), "web", []runtime.Tag{first.Tag, second.Tag}))
	s.must(s.Retain(t.Context(), "web", []runtime.Tag{second.Tag}))
	prune("-f")
	s.failsWith(s.Retained(t.Context(), first), s.name+" stood for", "no longer on this host", "load or build it again")
	s.must(s.Retained(t.Context(), other))
	inst := s.start(second)
	s.equal(s.sh(inst, "cat /version"), "2")

	prune("-af")
	s.failsWith(s.Retained(t.Context(), other), "no longer on this host")
	s.refuses(other, "no longer on this host")
	s.must(s.Retain(t.Context(), "web-2", []runtime.Tag{other.Tag}))

	s.must(s.Retain(t.Context(), "web", nil)) // its container keeps the tag for now
	s.must(s.Stop(t.Context(), inst))
	s.must(s.Remove(t.Context(), inst))
	removed, err := s.Purge(t.Context(), false)
	if s.must(err); !strings.Contains(strings.Join(removed, " "), "image tag refit.invalid/") {
		t.Errorf("Purge removed %q", removed)
	}
	s.failsWith(s.Retained(t.Context(), second), "no longer on this host")
}

func TestADeletedImageIsPulledAgainByItsDigest_Long(t *testing.T) {
	s, server := newSiteWithRegistry(t)
	c := idle()
	c.Image = server + "/app:1"
	publish := func(version string) runtime.Revision {
		s.image(c.Image, "echo "+version+" > /version", "VOLUME /state")
		s.docker("push", c.Image)
		return s.revision("web", c)
	}
	old := publish("1")
	s.must(s.Remove(t.Context(), s.stage(old)))
	next := publish("2")
	s.docker("rmi", "--force", old.Facts[runtime.FactImage])

	s.must(s.Retained(t.Context(), old))
	s.docker("logout", server)
	s.failsWith(s.Retained(t.Context(), old), "no longer on this host", server+" does not offer it")
	s.docker("login", "--username=ann", "--password=secret", server)
	s.equal(s.sh(s.start(old), "cat /version"), "1")
	s.equal(s.revision("web", c).Facts[runtime.FactImage], next.Facts[runtime.FactImage])
}
