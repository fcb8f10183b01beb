package reload

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestAReloadOutlastsACrashAndAPowerCut_Long(t *testing.T) {
	onEachEngine(t, "reload: SIGHUP", func(s *site) {
		id := s.id()
		reload := func(word string) {
			s.set(word)
			s.OK("deploy")
			s.serves(word + " " + word + " old")
		}
		reload("two")
		s.expect("the page after a crash", s.crash(), "two two old")
		s.OK("deploy")

		reload("three")
		s.Host.PowerCut()
		s.Host.Boot()
		if s.engine == "podman" { // which leaves starts at boot to refit
			s.OK("deploy")
		}
		s.serves("three three old")
		s.OK("deploy")
		s.expectInSync()

		reload("four")
		s.expect("the container", s.id(), id)
	})
}

// mountNoFolder leaves web with single files. A lost state folder empties a mounted folder, which replaces any container.
func (s *site) mountNoFolder() {
	s.Edit("refit.yaml", "parts: {source: parts}", "parts/part.conf: {source: parts/part.conf}")
	s.OK("deploy")
}

func TestAReloadOutlastsTheStateFolder_Long(t *testing.T) {
	onEachEngine(t, "reload: SIGHUP", func(s *site) {
		s.mountNoFolder()
		s.set("two")
		s.OK("deploy")
		start := s.start()

		s.must(os.RemoveAll(s.State))
		s.Env = append(s.Env, "REFIT_RUN=/run/another")
		s.OK("deploy")
		s.expectInSync()
		s.expect("the start", s.start(), start)
		s.expect("the page after a crash", s.crash(), "two two old")

		// It now holds files that are gone, so only a new container can see the next ones.
		s.must(os.RemoveAll(s.State))
		s.OK("deploy")
		s.set("three")
		s.OK("deploy")
		s.serves("three three old")
		s.expectInSync()
	})
}

func TestAnotherStateFolderKnowsOfAReload_Long(t *testing.T) {
	s := newSite(t, "reload: SIGHUP")
	s.mountNoFolder()
	s.set("two")
	s.OK("deploy")
	start := s.start()
	s.State += "-other"
	s.OK("deploy")
	s.expectInSync()
	s.expect("the start", s.start(), start)

	// This is what its labels say.
	s.set("one")
	s.OK("deploy")
	s.serves("one one old")
}

// deployUntilCall kills a deploy when it makes its nth call to Docker, and reports whether it got that far.
func (s *site) deployUntilCall(n int32) bool {
	dir, err := os.MkdirTemp("", "proxy") // a test's own folder is too long a path for a socket
	s.must(err)
	defer func() { s.must(os.RemoveAll(dir)) }()
	listener, err := net.Listen("unix", filepath.Join(dir, "docker.sock"))
	s.must(err)
	direct := s.Env
	s.Env = append(s.Env, "DOCKER_HOST=unix://"+listener.Addr().String())
	deploy := s.Start("deploy")
	s.Env = direct

	var calls atomic.Int32
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			if r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker"; calls.Add(1) == n {
				deploy.Signal(syscall.SIGKILL)
			}
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://"))
		}},
	}}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	deploy.Wait()
	return calls.Load() >= n
}

func TestAReloadThatIsKilledAtAnyStepIsFinishedByTheNextRun_Long(t *testing.T) {
	for _, then := range []string{"nothing", "a crash", "the edit is undone"} {
		t.Run(then, func(t *testing.T) {
			s := newSite(t, "reload: SIGHUP")
			s.Quiet = true
			start, old := s.start(), "one"
			for n, reached := int32(1), true; reached; n++ {
				word := fmt.Sprint("word", n)
				s.set(word)
				if reached = s.deployUntilCall(n); !reached && n < 5 {
					t.Fatalf("a reload took only %d calls", n-1)
				}
				t.Logf("killed at call %d", n)
				switch then {
				case "a crash":
					if page := s.crash(); page != old+" "+old+" old" {
						s.expect("the page", page, word+" "+word+" old")
					}
				case "the edit is undone":
					word = old
					s.set(word)
				}
				s.OK("deploy")
				s.serves(word + " " + word + " old")
				s.expectInSync()
				if old = word; then != "a crash" {
					s.expect("the start", s.start(), start)
				}
			}
			s.expect("the page after a crash", s.crash(), old+" "+old+" old")
		})
	}
}
