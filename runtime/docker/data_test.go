package docker_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/spec"
)

func TestAnonymousAndImageVolumesOutlastRemoval(t *testing.T) {
	s := newSite(t)
	s.image(s.name, "true", "VOLUME /state/")
	c := idle(spec.Mount{Type: "volume", Target: "/cache"})
	c.Image = s.name
	inst := s.start(s.revision("db", c))
	s.sh(inst, "printf a > /state/f; printf b > /cache/f")
	s.must(s.Stop(t.Context(), inst))
	s.must(s.Remove(t.Context(), inst))
	s.equal(s.sh(s.start(s.revision("db", c)), "cat /state/f /cache/f"), "ab")
	s.equal(s.sh(s.start(s.revision("other", c)), "find /state /cache -type f"), "")
}

func TestCopiesAreWritableAndLeaveParentFoldersAlone(t *testing.T) {
	s := newSite(t)
	owned := spec.File{Path: "/tmp/new/app.conf", Content: []byte("x"), Mode: 0o640, Owner: &spec.Owner{UID: 33, GID: 34}, Copy: true}
	folder := spec.File{Path: "/srv", Folder: true, Mode: 0o750, Copy: true}
	inst := s.start(s.revision("web", idle(), file("/etc/mounted", ""), folder, file("/srv/a", "A"), owned))
	s.equal(s.sh(inst, "echo $(stat -c %a:%u:%g /tmp /tmp/new /tmp/new/app.conf /srv)"), "1777:0:0 755:0:0 640:33:34 750:0:0")
	s.equal(s.sh(inst, "echo B >> /srv/a; cat /srv/a"), "AB")
	s.equal(s.sh(inst, "touch /etc/mounted"), "touch: /etc/mounted: Read-only file system")
}

func TestACopyIntoAVolumeIsRefused(t *testing.T) {
	s := newSite(t)
	s.image(s.name, "true", "VOLUME /state")
	c := idle(s.volume("data", "/data"))
	c.Image = s.name
	for _, path := range []string{"/data/a", "/state/deep/a"} {
		s.refuses(s.revision("db", c, spec.File{Path: path, Mode: 0o644, Copy: true}), "cannot copy "+path)
	}
}

func TestChangedSettingsOfAVolumeOrNetworkAreRefused(t *testing.T) {
	s := newSite(t)
	c := idle(s.volume("data", "/data"))
	c.Networks = []spec.Attachment{{Network: spec.Network{Name: s.name + "_back"}}}
	s.stage(s.revision("db", c))
	c.Mounts[0].Volume.Driver, c.Networks[0].Network.Driver = "local", "bridge"
	s.stage(s.revision("db", c))

	c.Mounts[0].Volume.DriverOpts = map[string]string{"type": "tmpfs", "device": "tmpfs"}
	s.refuses(s.revision("db", c), "other settings", "docker volume rm "+s.name+"_data")
	c.Networks[0].Network.Internal = true
	s.refuses(s.revision("db", c), "other settings", "docker network rm "+s.name+"_back")
}

func TestACheckNeitherCreatesNorSeedsVolumes(t *testing.T) {
	s := newSite(t)
	s.image(s.name, "mkdir /new /empty /state; touch /new/a /empty/b /state/c", "VOLUME /state")
	empty := s.volume("empty", "/empty")
	empty.NoCopy = true
	s.stage(s.revision("holder", idle(empty)))
	c := idle(s.volume("new", "/new"), s.volume("empty", "/empty"), spec.Mount{Type: "bind", Source: "./made", Target: "/made", CreateHostPath: true})
	c.Image = s.name

	s.equal(s.check(s.revision("db", c), "echo $(find /new /empty /state -type f)"), "/new/a /state/c")
	s.equal(s.docker("volume", "ls", "--quiet", "--filter=label=refit.site="+s.name), empty.Source)
	if made, _ := filepath.Glob(s.dir + "/*"); len(made) > 0 || len(s.list("db")) > 0 {
		t.Errorf("the check left %v and %v", made, s.list("db"))
	}
}

func TestACheckSeesFilesMountedInsideAVolume(t *testing.T) {
	s := newSite(t)
	c := idle(s.volume("data", "/data"))
	inst := s.start(s.revision("db", c, file("/data/old.conf", "1")))
	s.sh(inst, "echo rows > /data/table")
	s.equal(s.check(s.revision("db", c, file("/data/old.conf", "2")), "cat /data/old.conf /data/table"), "2rows")
	s.equal(s.check(s.revision("db", c, file("/data/new.conf", "3")), "cat /data/new.conf"), "3")
	s.equal(s.sh(inst, "echo $(ls /data)"), "old.conf table")
}

func TestNginxChecksItsConfigAgainstRunningUpstreams(t *testing.T) {
	s := newSite(t)
	s.start(s.revision("api", idle()))
	// The check must also work when the container whose network it would share is not there.
	for upstream, want := range map[string]string{"api": "test is successful", "typo": `host not found in upstream "typo"`} {
		c := &spec.Container{Image: "nginx:lab", NetworkMode: "container:" + s.name + "-absent"}
		conf := file("/etc/nginx/conf.d/default.conf", "server { location / { proxy_pass http://"+upstream+"; } }")
		result, err := s.Check(t.Context(), s.revision("web", c, conf), []string{"nginx", "-t"}, lab.Patience)
		if err != nil || !strings.Contains(result.Output, want) || (result.ExitCode == 0) != (upstream == "api") {
			t.Errorf("got %+v, %v; want %q", result, err, want)
		}
	}
}

func TestAMissingCheckCommandFailsTheCheck(t *testing.T) {
	s := newSite(t)
	result, err := s.Check(t.Context(), s.revision("web", idle()), []string{"absent"}, lab.Patience)
	if err != nil || result.ExitCode != 127 || !strings.Contains(result.Output, `"absent"`) {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestACheckMayWriteItsLogToAVolumeAndChangesNothing(t *testing.T) {
	s := newSite(t)
	c := idle(s.volume("logs", "/logs"), spec.Mount{Type: "bind", Source: s.dir, Target: "/bound"})
	inst := s.start(s.revision("web", c))
	s.sh(inst, "echo old > /logs/log; chown -R 33 /logs /bound")
	c.User = "33"
	rev := s.revision("web", c)
	s.equal(s.check(rev, "set -e; echo new >> /logs/log; touch /logs/pid /bound/pid; echo $(cat /logs/log)"), "old new")
	s.equal(s.check(rev, "touch /logs/pid && echo bad config; false"), `touch: /logs/pid: Read-only file system
(it was run again, with a throw-away layer over its read-only volumes)
bad config`)
	s.equal(s.sh(inst, "echo $(cat /logs/log; find /logs /bound -type f)"), "old /logs/log")
	s.equal(s.docker("volume", "ls", "--quiet", "--filter=label=refit.site="+s.name), c.Mounts[0].Source)
}

func TestACheckThatCanHaveNoLayerSaysThatItsMountsWereReadOnly(t *testing.T) {
	s := newSite(t)
	s.must(os.WriteFile(s.dir+"/log", nil, 0o644))
	rev := s.revision("web", idle(spec.Mount{Type: "bind", Source: "./log", Target: "/log"}))
	if got := s.check(rev, "touch /log"); !strings.Contains(got, "were read-only for this check") {
		t.Errorf("got %q", got)
	}
}

func TestAMountInsideAReadOnlyMountNeedsAPlaceThere(t *testing.T) {
	s := newSite(t)
	bound := idle(spec.Mount{Type: "bind", Source: s.dir, Target: "/app", ReadOnly: true})
	s.refuses(s.revision("web", bound, file("/app/a.conf", "x")), "cannot mount /app/a.conf", "create "+s.dir+"/a.conf")
	volume := idle(spec.Mount{Type: "volume", Source: s.name + "_etc", Target: "/etc", ReadOnly: true})
	s.refuses(s.revision("web", volume, file("/etc/a.conf", "x")), "cannot mount /etc/a.conf", s.name+"_etc/_data/a.conf")
	folder := spec.File{Path: "/app", Folder: true, Mode: 0o755}
	s.refuses(s.revision("web", idle(s.volume("data", "/app/data")), folder), "cannot mount /app/data", "add data to that folder")
	if left := s.list("web"); len(left) > 0 {
		t.Errorf("the refusals left %+v", left)
	}

	s.must(os.WriteFile(s.dir+"/a.conf", nil, 0o644))
	s.equal(s.sh(s.start(s.revision("web", bound, file("/app/a.conf", "x"))), "cat /app/a.conf"), "x")
	s.stage(s.revision("seeded", volume, file("/etc/passwd", "x")))
}
