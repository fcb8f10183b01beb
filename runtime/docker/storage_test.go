package docker_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/runtime"
	"refit/spec"
)

// storage has one line for each entry, without the site's name or folder.
func (s *site) storage(rev runtime.Revision) string {
	s.Helper()
	all, err := s.Storage(s.Context(), rev)
	s.must(err)
	var lines []string
	for _, found := range all {
		lines = append(lines, fmt.Sprintf("%s at %q, missing %t", found.Name, found.Path, found.Missing))
	}
	return strings.NewReplacer(s.dir, "DIR", s.name, "SITE").Replace(strings.Join(lines, "\n"))
}

func TestAVolumeThatWasRemovedIsMissing(t *testing.T) {
	s := newSite(t)
	s.image(s.name, "true", "VOLUME /state")
	c := idle(s.volume("data", "/data"), s.volume("data", "/again"), spec.Mount{Type: "volume", Target: "/cache"}, spec.Mount{Type: "tmpfs", Target: "/tmp"})
	c.Image = s.name
	rev := s.revision("db", c)
	s.must(s.Remove(t.Context(), s.stage(rev)))
	all, err := s.Storage(t.Context(), rev)
	if s.must(err); len(all) != 3 {
		t.Fatalf("got %+v, want a named, an anonymous and the image's volume", all)
	}
	for _, found := range all {
		name := strings.TrimPrefix(found.Name, "volume ")
		if found.Missing || found.Path != s.inspect(name, "{{.Mountpoint}}") {
			t.Errorf("got %+v", found)
		}
		s.docker("volume", "rm", name)
	}
	s.equal(fmt.Sprint(strings.Count(s.storage(rev), "missing true")), "3")

	s.equal(s.storage(s.job("migrate", c)), `volume SITE_data at "", missing true`)
	s.equal(s.storage(s.revision("web", idle())), "")
}

func TestOnlyBindMountsThatHoldDataAreStorage(t *testing.T) {
	s := newSite(t)
	s.must(os.Mkdir(filepath.Join(s.dir, "data"), 0o755))
	s.must(os.WriteFile(filepath.Join(s.dir, "file"), nil, 0o644))
	socket, err := net.Listen("unix", filepath.Join(s.dir, "socket"))
	s.must(err)
	defer socket.Close()
	c := idle()
	for i, source := range []string{"./data", s.dir + "/absent", "./file", "./socket", "/dev/null", "/run/absent", "/sys/fs/cgroup"} {
		c.Mounts = append(c.Mounts, spec.Mount{Type: "bind", Source: source, Target: fmt.Sprint("/m", i), CreateHostPath: true})
	}
	s.equal(s.storage(s.revision("db", c)), `bind mount ./data at "DIR/data", missing false
bind mount DIR/absent at "DIR/absent", missing true
bind mount ./file at "", missing false`)
}

func TestAVolumeThatOnlyNamesOtherStorageIsJudgedByThat(t *testing.T) {
	s := newSite(t)
	c := idle(s.volume("bound", "/a"), s.volume("disk", "/b"), s.volume("memory", "/c"))
	c.Mounts[0].Volume.DriverOpts = map[string]string{"type": "none", "o": "bind", "device": s.dir}
	c.Mounts[1].Volume.DriverOpts = map[string]string{"type": "ext4", "device": s.dir + "/disk"}
	c.Mounts[2].Volume.DriverOpts = map[string]string{"type": "tmpfs", "device": "tmpfs"}
	s.equal(s.storage(s.revision("db", c)), `volume SITE_bound at "DIR", missing false
volume SITE_disk at "", missing false`)
}
