package docker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/system"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/docker"
	"refit/spec"
)

// at is the same site, on the engine at another address.
func (s *site) at(address string) *site {
	there := *s
	there.fullDriver = docker.NewAt(address, runtime.Site{Name: s.name, ConfigDir: s.dir, StateDir: s.TempDir(), RunDir: s.TempDir()}).(fullDriver)
	return &there
}

// saying is the same site, on an engine that describes itself so. The lab can have no snap and no SELinux.
func (s *site) saying(info system.Info) *site {
	engine := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://"))
		}},
	}
	info.Name, _ = os.Hostname()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/info") {
			_ = json.NewEncoder(w).Encode(info)
		} else {
			engine.ServeHTTP(w, r)
		}
	}))
	s.Cleanup(proxy.Close)
	return s.at("tcp://" + proxy.Listener.Addr().String())
}

func (s *site) warnsOf(cause, fix string) {
	s.Helper()
	findings, err := s.fullDriver.(runtime.Examiner).Examine(s.Context(), runtime.Exam{})
	s.must(err)
	if !slices.ContainsFunc(findings, func(f runtime.Finding) bool {
		return f.Verdict == runtime.Warning && strings.Contains(f.Text, cause) && strings.Contains(f.Fix, fix)
	}) {
		s.Errorf("no warning of %q with the fix %q in %+v", cause, fix, findings)
	}
}

func TestUnderSELinuxOnlyMountedFilesAreRelabelled(t *testing.T) {
	s := newSite(t)
	rev := s.revision("web", idle(spec.Mount{Type: "bind", Source: s.dir, Target: "/own"}, s.volume("data", "/data")), file("/etc/a.conf", "a"))
	unlabelled := s.start(rev)
	s.equal(s.inspect(unlabelled.ID, "{{.HostConfig.Binds}}"), "[]")

	s = s.saying(system.Info{SecurityOptions: []string{"name=seccomp,profile=builtin", "name=selinux"}})
	s.equal(s.observe(unlabelled).Stale, "")
	s.equal(s.inspect(s.stage(rev).ID, "{{.HostConfig.Binds}}"), fmt.Sprintf("[%s/etc/a.conf:/etc/a.conf:ro,z]", rev.Dir))
}

func TestAnEngineThatCannotReachTheStateFolderIsExplained(t *testing.T) {
	s := newSite(t)
	for _, engine := range []struct {
		info       system.Info
		cause, fix string
	}{
		{system.Info{DockerRootDir: "/var/snap/docker/common/var-lib-docker"}, "snap cannot see the state folder", "/var/snap/docker/common/refit"},
		{system.Info{SecurityOptions: []string{"name=rootless"}}, "rootless Docker cannot read", "run refit as the user that runs Docker"},
	} {
		s := s.saying(engine.info)
		rev := s.revision("web", idle(), file("/etc/a.conf", "a"))
		rev.Dir = "/var/lib/refit/unseen"
		s.refuses(rev, engine.cause, engine.fix)
		s.warnsOf(engine.cause, engine.fix)
	}
}

func TestARootlessEngineGetsNoInterfaces(t *testing.T) {
	s := newSite(t).saying(system.Info{SecurityOptions: []string{"name=rootless"}})
	c := idle()
	c.Interfaces = []spec.Interface{{Bridge: "br0", Address: "10.0.0.7/24"}}
	s.refuses(s.revision("web", c), "rootless Docker cannot reach the host's bridges", "runs as root")
	s.warnsOf("`ready: {port}` cannot reach", "`exec`")
}

func privateFile(uid int) spec.File {
	return spec.File{Path: "/etc/key", Content: []byte("key"), Mode: 0o600, Owner: &spec.Owner{UID: uid, GID: uid}}
}

func TestUnderUsernsRemapAFileThatNobodyCouldReadIsRefused(t *testing.T) {
	s := newSite(t).saying(system.Info{SecurityOptions: []string{"name=userns"}, DockerRootDir: "/var/lib/docker/200000.200000"})
	s.refuses(s.revision("web", idle(), privateFile(33)), "could not read /etc/key", "userns-remap", "`delivery: copy`", "add 200000")
	s.warnsOf("userns-remap", "add 200000")
}

func TestUnderUsernsRemapBothWaysOutWork_Long(t *testing.T) {
	s := newSite(t)
	host := lab.NewHost(t)
	host.Sh(`docker save busybox:lab >/run/busybox.tar; echo daemon:200000:65536 | tee /etc/subuid >/etc/subgid
		echo '{"userns-remap": "daemon"}' >/etc/docker/daemon.json`)
	host.RestartDocker()
	host.Sh("docker load </run/busybox.tar")
	s = s.at(host.DockerHost())
	s.refuses(s.revision("web", idle(), privateFile(33)), "add 200000")

	copied, user := privateFile(33), idle()
	copied.Copy, user.User = true, "33"
	for name, key := range map[string]spec.File{"copied": copied, "shifted": privateFile(200033)} {
		rev := s.revision(name, user, file("/etc/a.conf", "public "), key)
		s.must(os.Chown(rev.Dir+key.Path, key.Owner.UID, key.Owner.GID))
		s.equal(s.sh(s.start(rev), "cat /etc/a.conf /etc/key"), "public key")
	}
}
