package operations

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMetricsAndTheLogFollowAChangeThatIsRolledBack(t *testing.T) {
	s := newSite(t)
	s.listen()
	// Changes run beside passes, so the workload can be ready before the first one ends.
	s.awaitMetrics(`refit_pass_duration_seconds_count [1-9]\d*`, `refit_last_success_timestamp_seconds 1\.\d+e\+09`)
	scrape := s.awaitMetrics("refit_workload_in_sync 1", "refit_workload_ready 1", "refit_workload_starts_total 1", "refit_workload_rollbacks_total 0", "refit_engine_up 1")
	matches(t, scrape, `refit_workload_state\{kind="process",site="`+s.Name+`",state="ready",workload="app"\} 1`)
	for _, file := range []string{"packaging/prometheus/alerts.yml", "docs/monitoring.md"} {
		text, err := os.ReadFile("../../" + file)
		must(t, err)
		for _, name := range regexp.MustCompile(`\brefit_[a-z_]+`).FindAllString(string(text), -1) {
			if !strings.HasPrefix(name, "refit_job_") { // which the test of a job's metrics has
				matches(t, scrape, "# TYPE "+name+" ")
			}
		}
	}
	if _, served := s.request(http.MethodGet, "/status"); served != s.OK("status", "-o", "json").Stdout {
		t.Errorf("/status differs from `status -o json`:\n%s", served)
	}

	s.Write("run", "echo broken; exit 1\n")
	s.awaitMetrics("refit_workload_in_sync 0", "refit_workload_ready 1", "refit_workload_rollbacks_total 1", "refit_workload_failures_total 1", "refit_workload_held 0")
	matches(t, s.agent.Output(), `msg=replace workload=app kind=process action=replace hash=.* reason="run changed`)
	matches(t, s.agent.Output(), `msg=replace workload=app .* reason="rolling back to the last good revision"`)

	s.OK("stop", "app")
	s.awaitMetrics("refit_workload_ready 0", "refit_workload_held 1", "refit_workload_rollbacks_total 1")
	s.OK("pause")
	s.awaitMetrics("refit_paused 1")
}

func TestAFailedRunShowsInTheMetrics(t *testing.T) {
	s := newSite(t)
	s.Write("refit.d/job.yaml", `processes: {backup: {job: manual, schedule: "@yearly", command: ["false"]}}`)
	s.listen()
	s.awaitMetrics("refit_job_last_run_failed 0", `refit_job_next_run_timestamp_seconds [1-9].*`)
	s.Run("run", "backup")
	scrape := s.awaitMetrics("refit_job_last_run_failed 1", `refit_job_last_run_timestamp_seconds [1-9].*`, "refit_job_last_success_timestamp_seconds 0")
	for _, file := range []string{"packaging/prometheus/alerts.yml", "docs/monitoring.md"} {
		text, err := os.ReadFile("../../" + file)
		must(t, err)
		for _, name := range regexp.MustCompile(`\brefit_job_[a-z_]+`).FindAllString(string(text), -1) {
			matches(t, scrape, "# TYPE "+name+" ")
		}
	}
}

func TestRestartsAreCountedAcrossReplacements(t *testing.T) {
	s := newSite(t)
	s.Write("run", "echo $$ >$REFIT_DATA/pid; "+serves)
	s.listen()
	crash := func() {
		s.AwaitSync("app")
		lab.Run(t, "sh", "-c", `kill -KILL $(cat "$0")`, filepath.Join(s.State, s.Name, "engines/process/data/app/pid"))
	}
	crash()
	s.awaitMetrics("refit_workload_restarts_total 1", "refit_workload_ready 1")
	s.Edit("run", "3600", "3601")
	crash()
	s.awaitMetrics("refit_workload_restarts_total 2", "refit_workload_starts_total 2")
}

func TestNoPassSucceedsWithAnInvalidDirectoryOrASilentEngine(t *testing.T) {
	s := newSite(t)
	s.Spec("containers: {web: {image: nginx}}\n")
	before := s.Env
	t.Cleanup(func() { s.Env = before })
	s.Env = append(s.Env, "DOCKER_HOST=unix:///nonexistent/docker.sock")
	s.listen("--rescan", "50ms")
	s.awaitMetrics("refit_engine_up 0", "refit_last_success_timestamp_seconds 0", "refit_directory_errors 0", "refit_workload_ready 0")
	s.Spec("oops: 1\n")
	s.awaitMetrics("refit_directory_errors 1", "refit_last_success_timestamp_seconds 0")
	if code, body := s.request(http.MethodGet, "/healthz"); code != http.StatusOK {
		t.Errorf("the agent is alive, but /healthz says %d %s", code, body)
	}
}

func TestADirectoryThatStaysLockedCountsAsAnError(t *testing.T) {
	s := newSite(t)
	s.listen("--rescan", "50ms")
	s.awaitMetrics("refit_workload_in_sync 1", "refit_directory_errors 0")
	s.Write(".git/index.lock", "")
	s.awaitMetrics("refit_directory_errors 1")
	s.Remove(".git/index.lock")
	s.awaitMetrics("refit_directory_errors 0")
}

func TestAnAgentThatCannotReachItsFleetStartsButIsNotHealthy(t *testing.T) {
	s := newSite(t)
	systemd, err := net.ListenPacket("unixgram", "@"+s.Name)
	must(t, err)
	defer systemd.Close()
	notEtcd := httptest.NewServer(http.NotFoundHandler())
	defer notEtcd.Close()
	agent := exec.Command(rig.Binary, "agent", "--state", s.State, "--etcd", notEtcd.Listener.Addr().String(), "--listen", "127.0.0.1:0")
	agent.Env = append(lab.Env(), "NOTIFY_SOCKET=@"+s.Name, "WATCHDOG_USEC=150000")
	var log lab.Transcript
	agent.Stderr = &log
	must(t, agent.Start())
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()

	must(t, systemd.SetDeadline(time.Now().Add(lab.Patience)))
	for _, want := range []string{"READY=1", "WATCHDOG=1"} {
		message := make([]byte, 256)
		n, _, err := systemd.ReadFrom(message)
		must(t, err)
		matches(t, string(message[:n]), want)
	}
	s.url = urlIn(log.String())
	code, body := s.request(http.MethodGet, "/healthz")
	matches(t, fmt.Sprint(code, " ", body), "503 waiting for the fleet: ")
}

func TestTheListenerOnlyReadsAndShowsNoSecret(t *testing.T) {
	const secret = "hunter2hunter2"
	s := newSite(t)
	key := filepath.Join(t.TempDir(), "key")
	_, public, _ := strings.Cut(s.OK("secret", "keygen", "--out", key).Stderr, "Public key: ")
	s.Spec(app + "vars_files: [vars.yml]\nrecipients: " + public)
	s.Write("vars.yml", "word: "+secret+"\n")
	s.OK("secret", "encrypt", "--file", s.Path("vars.yml"))
	// The last is where a long line is cut.
	s.Write("run", "echo {{ word }}; echo {{ word }} | tr a-z A-Z; printf %0243d{{ word }}%0400d 0 0; exit 1\n")
	s.listen("--identity", key, "-o", "json")

	scrape := s.awaitMetrics("refit_workload_failures_total 1")
	_, status := s.request(http.MethodGet, "/status")
	matches(t, status, `"name": "app"`)
	if strings.Contains(strings.ToLower(scrape+status), secret) || strings.Contains(s.agent.Output(), secret[:6]) {
		t.Errorf("the secret shows:\n%s%s%s", scrape, status, s.agent.Output())
	}
	for line := range strings.Lines(s.agent.Output()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	for request, want := range map[string]int{"POST /status": 405, "DELETE /metrics": 405, "GET /debug/pprof/": 404, "GET /": 200} {
		method, path, _ := strings.Cut(request, " ")
		if got, _ := s.request(method, path); got != want {
			t.Errorf("%s: got %d, want %d", request, got, want)
		}
	}
	s.Exits(1, []string{"agent", "--listen", strings.TrimPrefix(s.url, "http://")}, "address already in use")
	s.Exits(2, []string{"agent", "--listen", "9477"}, "HOST:PORT")
}

// The loop reads the site's pause itself, so a pipe in that file's place hangs it as a dead disk would.
func TestTheWatchdogIsFedOnlyWhileTheLoopTurns(t *testing.T) {
	s := newSite(t)
	systemd, err := net.ListenPacket("unixgram", "@"+s.Name)
	must(t, err)
	defer systemd.Close()
	hear := func(patience time.Duration) string {
		message := make([]byte, 256)
		must(t, systemd.SetDeadline(time.Now().Add(patience)))
		n, _, _ := systemd.ReadFrom(message) // silence is an answer
		return string(message[:n])
	}
	awaitMessage := func(want string) {
		t.Helper()
		lab.Eventually(t, want, func() bool { return hear(time.Second) == want })
	}
	const limit = 150 * time.Millisecond
	s.Env = append(s.Env, "NOTIFY_SOCKET=@"+s.Name, fmt.Sprint("WATCHDOG_USEC=", limit.Microseconds()))
	s.listen("--rescan", "50ms")
	matches(t, hear(lab.Patience), "^READY=1$")
	awaitMessage("WATCHDOG=1")
	s.AwaitSync("app")

	pause := filepath.Join(s.State, s.Name, "records/_pause.json")
	must(t, syscall.Mkfifo(pause, 0o600))
	pipe, err := os.OpenFile(pause, os.O_WRONLY, 0) // which returns once the loop is reading it
	must(t, err)
	must(t, os.Remove(pause))
	lab.Eventually(t, "the watchdog to starve", func() bool { return hear(3*limit) == "" })
	if code, body := s.request(http.MethodGet, "/healthz"); code != http.StatusServiceUnavailable {
		t.Errorf("the loop hangs, but /healthz says %d %s", code, body)
	}

	must(t, pipe.Close())
	awaitMessage("WATCHDOG=1")
	s.agent.Signal(syscall.SIGTERM)
	awaitMessage("STOPPING=1")
	if result := s.agent.Wait(); result.Code != 0 {
		t.Error(result)
	}
}
