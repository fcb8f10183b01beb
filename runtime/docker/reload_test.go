package docker_test

import (
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/docker"
	"refit/spec"
)

const podmanSocket = "unix:///run/podman/podman.sock"

func engineCommand() string {
	if os.Getenv("DOCKER_HOST") == podmanSocket {
		return "podman"
	}
	return "docker"
}

// inPodmanHost runs the test again in a host with Podman, and reports whether this is that run. A reload needs the
// engine's PID namespace.
func inPodmanHost(t *testing.T) bool {
	if engineCommand() == "podman" {
		return true
	}
	t.Parallel()
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	again := lab.NewPodmanHost(t).Command(t.Context(), "env", "DOCKER_HOST="+podmanSocket, os.Args[0],
		"-test.run=^"+t.Name()+"$/"+subtests, "-test.parallel="+flag.Lookup("test.parallel").Value.String())
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func (s *site) reloader() runtime.Reloader { return s.fullDriver.(runtime.Reloader) }

// reloadable is a revision of web whose Dir is a symlink.
func (s *site) reloadable(c *spec.Container, files ...spec.File) runtime.Revision {
	rev := s.revision("web", c, files...)
	link := filepath.Join(s.TempDir(), "files")
	s.must(os.Symlink(rev.Dir, link))
	rev.Dir, rev.Reloadable = link, true
	return rev
}

// changed is the revision with another hash, and other bytes in its only file.
func changed(rev runtime.Revision, content string) runtime.Revision {
	rev.Hash, rev.Files = content, []spec.File{file(rev.Files[0].Path, content)}
	return rev
}

func (s *site) refusesRewrite(inst runtime.Instance, rev runtime.Revision, text string) {
	s.Helper()
	err := s.reloader().Rewrite(s.Context(), inst, rev)
	if s.failsWith(err, text); !errors.Is(err, runtime.ErrRefused) {
		s.Errorf("%v is no refusal", err)
	}
	if now := s.observe(inst); now.Hash != inst.Hash || !maps.Equal(now.Facts, inst.Facts) {
		s.Errorf("a refusal changed the tag to %+v", now.Tag)
	}
}

func TestReloadsOnPodman_Long(t *testing.T) {
	if inPodmanHost(t) {
		t.Run("files", TestRewriteIsRefusedWhereTheContainerWouldNotSeeTheFiles)
		t.Run("watched", TestRewriteIsRefusedWhereAWatchedMountWasReplaced)
		t.Run("note", TestADamagedNoteOfAReloadMakesTheContainerStale)
	}
}

func TestRewriteIsRefusedWhereTheContainerWouldNotSeeTheFiles(t *testing.T) {
	s := newSite(t)
	c := idle()
	c.Image, c.ReadOnly, c.User = s.name, true, "1000"
	s.docker("run", "--name", s.name, "--network=none", "busybox:lab", "sh", "-c", "mkdir /real && ln -s /real /linked")
	lab.Run(t, engineCommand(), "commit", s.name, s.name)
	s.docker("rm", s.name)
	rev := s.reloadable(c, file("/linked/app.conf", "one"))
	inst, onHost := s.start(rev), filepath.Join(rev.Dir, "linked/app.conf")
	s.must(os.WriteFile(onHost, []byte("two"), 0o644))
	s.must(s.reloader().Rewrite(t.Context(), inst, changed(rev, "two")))
	inst = s.observe(inst)
	s.equal(inst.Hash, "two")

	s.must(os.Remove(onHost))
	s.must(os.WriteFile(onHost, []byte("tw"), 0o644))
	s.refusesRewrite(inst, changed(rev, "tw"), "an earlier copy of /linked/app.conf")

	s.must(s.Stop(t.Context(), inst))
	s.refusesRewrite(inst, changed(rev, "tw"), "is stopped")
	s.must(s.Activate(t.Context(), inst))
	s.refusesRewrite(inst, changed(rev, "tw"), "has started anew")
	s.failsWith(s.reloader().Signal(t.Context(), inst, "SIGHUP"), "has started anew")
}

func TestRewriteIsRefusedWhereAWatchedMountWasReplaced(t *testing.T) {
	s := newSite(t)
	at := func(name string) string { return filepath.Join(s.dir, name) }
	onHost := func(script string) { lab.Run(t, "sh", "-ec", `cd "$0"; `+script, s.dir) }
	onHost("mkdir certs archive live data; touch certs/a archive/1 archive/2; ln -s ../archive/1 live/cert")
	bind := func(name string) spec.Mount { return spec.Mount{Type: "bind", Source: at(name), Target: "/" + name} }
	rev := s.reloadable(idle(bind("certs"), bind("live/cert"), bind("data")))
	inst := s.start(rev)
	renewed := func(watched, digest string) runtime.Revision {
		next := rev
		next.Facts = runtime.Facts{runtime.FactImage: rev.Facts[runtime.FactImage], "watch:" + at(watched): digest}
		return next
	}

	onHost("echo new >certs/b; mv certs/b certs/a; echo new >archive/1; mv data data.old; mkdir data")
	s.must(s.reloader().Rewrite(t.Context(), inst, renewed("certs/a", "1")))
	s.must(s.reloader().Rewrite(t.Context(), inst, renewed("live", "1")))
	inst = s.observe(inst)

	onHost("mv certs certs.old; mkdir certs")
	s.refusesRewrite(inst, renewed("certs/a", "2"), at("certs")+" was replaced on the host")
	onHost("ln -sf ../archive/2 live/cert")
	s.refusesRewrite(inst, renewed("live", "2"), at("live/cert")+" was replaced on the host")
	s.refusesRewrite(inst, renewed("archive", "2"), at("live/cert")+" was replaced on the host")
	s.must(s.reloader().Rewrite(t.Context(), inst, renewed("live", "1"))) // the bytes are those that it has
}

func TestADamagedNoteOfAReloadMakesTheContainerStale(t *testing.T) {
	s := newSite(t)
	rev := s.reloadable(idle())
	inst := s.start(rev)
	s.must(s.reloader().Rewrite(t.Context(), inst, rev))
	note := "/var/lib/docker/containers/" + inst.ID + "/refit-tag.json"
	if engineCommand() == "podman" {
		note = lab.Run(t, "podman", "inspect", "--format={{.StaticDir}}", inst.ID) + "/refit-tag.json"
	}
	s.must(os.WriteFile(note, []byte(`{"format": 1, "data": {"name": "web", "hash": "stored", "facts": {"watch:/a": "9d"}}}`), 0o600))
	now := s.observe(inst)
	s.equal(now.Hash+" "+now.Facts["watch:/a"]+now.Stale, "stored 9d")

	s.must(os.Truncate(note, 5))
	s.equal(s.observe(inst).Stale, "the note of its latest reload cannot be read")
	s.must(errors.Join(s.Stop(t.Context(), inst), s.Remove(t.Context(), inst)))
	if _, err := os.Stat(note); err == nil {
		t.Error("the note outlasted its container")
	}
}

func TestAnImageOfAReloadableContainerMakesNoneReloadable(t *testing.T) {
	s := newSite(t)
	s.docker("commit", s.stage(s.reloadable(idle())).ID, s.name)
	c := idle()
	c.Image = s.name
	if inst := s.observe(s.stage(s.revision("copy", c))); inst.Reloadable || inst.Dir != "" {
		t.Errorf("%+v was not staged to be reloadable", inst)
	}
}

func TestTheEngineResolvesTheSymlinkAtEachStartUnderSELinuxToo(t *testing.T) {
	s := newSite(t).saying(system.Info{SecurityOptions: []string{"name=selinux"}})
	rev := s.reloadable(idle(), file("/app.conf", "one"))
	inst := s.stage(rev)
	s.equal(s.inspect(inst.ID, "{{.HostConfig.Binds}}"), "["+rev.Dir+"/app.conf:/app.conf:ro,z]")
	s.must(os.Remove(rev.Dir))
	s.must(os.Symlink(s.revision("web", idle(), file("/app.conf", "two")).Dir, rev.Dir))
	s.must(s.Activate(t.Context(), inst))
	s.equal(s.sh(inst, "cat /app.conf"), "two")
}

func TestAReloadableContainerIsUnknownWhileTheEngineDoesNotSayWhereItsNoteLies(t *testing.T) {
	for status, want := range map[int]runtime.State{http.StatusInternalServerError: runtime.Unknown, http.StatusForbidden: runtime.Running} {
		engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Api-Version", "1.41"); strings.HasSuffix(r.URL.Path, "/info") {
				w.WriteHeader(status)
				return
			}
			_ = json.NewEncoder(w).Encode([]container.Summary{{
				ID: "1", Names: []string{"/shop-web"}, State: "running", Status: "Up 2 hours",
				Labels: map[string]string{
					"refit.site": "shop", "refit.name": "web", "refit.container": "shop-web",
					"refit.facts": `{"image":"sha256:ab"}`, "refit.reload": `{"dir":"/state/files","image":"sha256:ab"}`,
				},
			}})
		}))
		defer engine.Close()
		got, err := docker.NewAt("tcp://"+engine.Listener.Addr().String(), runtime.Site{Name: "shop"}).List(t.Context(), "")
		if err != nil || len(got) != 1 || got[0].State != want || got[0].Dir != "/state/files" {
			t.Errorf("after the status %d, listed %+v with the error %v; want it %s", status, got, err, want)
		}
	}
}

func TestAReloadIsRefusedFromAnotherPIDNamespace_Long(t *testing.T) {
	t.Parallel()
	s := (&site{T: t, name: lab.Site(t)}).at(lab.NewHost(t).DockerHost())
	rev := s.reloadable(idle())
	inst := s.start(rev)
	s.refusesRewrite(inst, rev, "PID namespace")
	if err := s.reloader().Signal(t.Context(), inst, "SIGCONT"); !errors.Is(err, runtime.ErrRefused) {
		t.Errorf("got the error %v, want a refusal", err)
	}
}
