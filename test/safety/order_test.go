package safety

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
)

func TestDependentsWaitAndSaySoWhileOthersGoOn_Long(t *testing.T) {
	s := newSite(t, `  db: {extends: service, ready: {timeout: 1h}}
  api: {extends: service, depends_on: [db]}
  metrics: {extends: service, depends_on: {db: {condition: started}}}`)
	s.Write("pages/db", "mute")
	s.Agent()
	s.AwaitSync("metrics")
	if api := s.awaitReason("api", "waiting for db"); api.State != "missing" {
		t.Errorf("api is %+v", api)
	}
	s.Write("pages/db", "fixed")
	s.AwaitSync("api")
}

func TestAContainerInAnothersNetworkIsReplacedWithIt_Long(t *testing.T) {
	s := newSite(t, `  web: {extends: service}
  sidecar: {extends: service, network_mode: "service:web", environment: {PORT: 81}, ready: {port: 81}}`)
	s.OK("deploy")
	s.Write("pages/web", "second")
	s.OK("deploy")
	s.expectPage("sidecar", "second")

	s.Write("pages/web", "crash")
	s.fails("rolled back")
	s.expectPage("sidecar", "second")

	s.Exits(0, []string{"rollback", "web"}, "sidecar was replaced with it")
	s.expectPage("sidecar", "first")
	s.Write("pages/web", "third")
	s.OK("deploy", "web")
	s.expectPage("sidecar", "third")
}

func TestASidecarComesBackWithItsRolledBackOwner_Long(t *testing.T) {
	s := newSite(t, `  web: {extends: service, ready: {port: null}}
  sidecar: {extends: service, network_mode: "service:web", environment: {PORT: 81}, ready: {port: 81}}`)
	s.OK("deploy")
	s.Write("pages/web", "crash")
	s.fails("rolled back", "1 failed (web)")
	s.expectPage("sidecar", "first")
}

func TestJobsRunWhenTheyShouldEvenIfTheStateIsLost_Long(t *testing.T) {
	s := newSite(t, `  bootstrap:
    {extends: service, ready: null, job: once, volumes: ["data:/data"], command: [sh, -c, "echo bootstrap >>/data/ran"]}
  migrate:
    extends: service
    ready: null
    job: on_change
    depends_on: [bootstrap]
    volumes: ["data:/data"]
    command: [sh, -c, "echo migrate $(cat /www/index.html) >>/data/ran; grep -qv crash /www/index.html"]
  api: {extends: service, volumes: ["data:/data"], depends_on: [migrate]}`)
	ran := "bootstrap\nmigrate first"
	expectRuns := func(more, state string) {
		t.Helper()
		ran += more
		if got := s.docker("exec", s.container("api"), "cat", "/data/ran"); got != ran || s.Status()["migrate"].State != state {
			t.Fatalf("ran %q, want %q and %s; the status is %+v", got, ran, state, s.Status())
		}
	}
	s.OK("deploy")
	expectRuns("", "completed")

	verify := s.untouched("api")
	if err := os.RemoveAll(s.State); err != nil {
		t.Fatal(err)
	}
	s.OK("deploy")
	expectRuns("", "completed")

	s.Write("page", "crash")
	s.fails("exited with code 1", "waiting for migrate")
	expectRuns("\nmigrate crash", "failed")
	verify()

	s.Write("page", "second")
	s.OK("deploy")
	expectRuns("\nmigrate second", "completed")
	s.expectPage("api", "second")
}

func TestAHungEngineCallHoldsUpNothingElse_Long(t *testing.T) {
	s := newSite(t, "  web: {extends: service}\n  canary: {extends: service}")
	s.OK("deploy")
	web := s.docker("inspect", "--format={{.Id}}", s.container("web"))
	hung, release := make(chan struct{}), make(chan struct{})
	hang := sync.OnceFunc(func() { close(hung); <-release })
	s.proxy().intercept(func(w http.ResponseWriter, r *http.Request, docker http.Handler) {
		if verb(r) == "stop" && strings.Contains(r.URL.Path, web) {
			hang()
		}
		docker.ServeHTTP(w, r)
	})
	s.Agent()
	s.Write("pages/web", "second")
	s.await(hung, "the call to stop web")
	s.roundTrip()

	waiter := s.Start("deploy", "web")
	waiter.Await("waiting for refit agent (pid")
	close(release)
	if result := waiter.Wait(); result.Code != 0 {
		t.Error(result)
	}
	s.expectPage("web", "second")
}

func TestAnAppThatExitsUntilItsDatabaseListensConverges(t *testing.T) {
	// The database listens only once the app has crashed twice.
	s := newSite(t, `  db:
    image: busybox:lab
    command: [sh, -c, 'until [ "$(wc -l </shared/tries)" -gt 2 ]; do sleep 0.1; done; exec httpd -f -h /etc']
    volumes: ["shared:/shared"]
    stop_grace_period: 0s
    ready: {stable: 0s}
  app:
    image: busybox:lab
    restart: always
    depends_on: [db]
    command: [sh, -c, 'echo >>/shared/tries; wget -q -O /dev/null db/hosts && exec httpd -f']
    volumes: ["shared:/shared"]
    stop_grace_period: 0s
    ready: {port: 80}`)
	s.OK("deploy")
	if app := s.Status()["app"]; !app.InSync || s.docker("inspect", "--format={{.RestartCount}}", s.container("app")) == "0" {
		t.Errorf("status says %+v, or it never crashed", app)
	}
}
