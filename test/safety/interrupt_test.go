package safety

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"refit/internal/lab"
)

// interruptAt runs deploy, and signals it once Docker has carried out its nth change but not yet
// said so. It reports whether deploy got that far.
func (s *site) interruptAt(p *proxy, n int32, signal syscall.Signal) (reached bool, code int) {
	var calls atomic.Int32
	started := make(chan func(syscall.Signal), 1)
	p.intercept(func(w http.ResponseWriter, r *http.Request, docker http.Handler) {
		if verb(r) == "" || calls.Add(1) != n {
			docker.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		docker.ServeHTTP(answer, r)
		(<-started)(signal)
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w) // refit may be dead
	})
	defer p.clear()
	deploy := s.Start("deploy")
	started <- deploy.Signal
	code = deploy.Wait().Code
	return calls.Load() >= n, code
}

func TestAChangeThatIsKilledAtAnyStepIsFinishedByTheNextRun(t *testing.T) {
	for _, page := range []string{"good", "crash"} {
		t.Run(page, func(t *testing.T) {
			s := newSite(t, `  web: {extends: service, ports: ["{{ address }}:80"]}`)
			s.OK("deploy")
			proxy := s.proxy()
			for n, reached := int32(1), true; reached; n++ {
				want := fmt.Sprint(page, n)
				s.Write("page", want)
				if reached, _ = s.interruptAt(proxy, n, syscall.SIGKILL); !reached && n < 4 {
					t.Fatalf("a replacement took only %d calls", n-1)
				}
				if page == "crash" {
					want = "first"
					s.fails("crash")
				} else {
					s.OK("deploy")
				}
				if all := s.all(); len(all) != 1 || all[0] != s.container("web") || s.get() != want {
					t.Fatalf("killed at call %d: %q exist, and %q is served", n, all, s.get())
				}
			}
		})
	}
}

func TestCtrlCLeavesNothingStoppedHalfway(t *testing.T) {
	s := newSite(t, `  web: {extends: service, ready: {timeout: 1h}}`)
	s.OK("deploy")
	proxy := s.proxy()
	for n := int32(1); n <= 4; n++ {
		s.Write("page", fmt.Sprint("mute ", n))
		if reached, code := s.interruptAt(proxy, n, syscall.SIGINT); !reached || code != 130 {
			t.Fatalf("at call %d: reached %t, exit status %d", n, reached, code)
		}
		if state := s.docker("inspect", "--format={{.State.Status}}", s.container("web")); state != "running" {
			t.Fatalf("interrupted at call %d, it is %s", n, state)
		}
	}
}

func TestAWaitResumesAfterAPowerCutAndCanStillRollBack_Long(t *testing.T) {
	lab.Docker(t)
	t.Parallel()
	host := lab.NewHost(t)
	s := siteOn(t, host, `  web: {extends: service, ready: {timeout: 1h}}`)
	s.OK("deploy")
	s.Write("page", "mute")
	s.Agent()
	s.awaitTrial("web")

	host.PowerCut()
	host.Boot()
	s.Agent()
	s.awaitTrial("web")
	s.docker("exec", s.container("web"), "killall", "sleep")
	s.awaitRolledBack("web")
	s.expectPage("web", "first")
	if all := s.all(); len(all) != 1 {
		t.Errorf("%q exist", all)
	}
}

func TestTwoDeploysAndTheAgentMakeOneReplacement(t *testing.T) {
	s := newSite(t, `  web: {extends: service}`)
	s.OK("deploy")
	var creations atomic.Int32
	s.proxy().intercept(func(w http.ResponseWriter, r *http.Request, docker http.Handler) {
		if verb(r) == "create" {
			creations.Add(1)
		}
		docker.ServeHTTP(w, r)
	})
	s.Agent()
	for round := range int32(3) {
		s.Write("page", fmt.Sprint("round ", round))
		first, second := s.Start("deploy"), s.Start("deploy")
		if a, b := first.Wait(), second.Wait(); a.Code != 0 || b.Code != 0 || creations.Load() != round+1 {
			t.Fatalf("%d creations in %d rounds\n%s\n%s", creations.Load(), round+1, a, b)
		}
	}
}
