package safety

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
)

// nginxSite runs Debian's nginx as the process web.
type nginxSite struct{ *site }

func newNginxSite(t *testing.T, reload string) nginxSite {
	s := nginxSite{newSite(t, "")}
	_, port, _ := strings.Cut(s.address, ":")
	s.Spec(fmt.Sprintf(`processes:
  web:
    command: [/usr/sbin/nginx, -p, ., -c, nginx.conf, -g, "daemon off;"]
    files: {nginx.conf: {source: nginx.conf}}
    reload: %s
    failure_logs: [error.log]
    ready: {port: %s, path: /, timeout: 2s}
`, reload, port))
	s.serve("return 200 first;")
	s.OK("deploy")
	return s
}

func (s nginxSite) serve(directives string) {
	s.Write("nginx.conf", fmt.Sprintf(`pid nginx.pid; error_log error.log; events {}
		http { access_log off; server { listen %s; %s } }`, s.address, directives))
}

// master is the pid of nginx's main process.
func (s nginxSite) master() string {
	s.t.Helper()
	return lab.Run(s.t, "sh", "-c", `cat "$0"/*/instances/web/*/files/nginx.pid`, s.State)
}

func (s nginxSite) awaitPage(want string) {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	lab.Eventually(s.t, "the page "+want, func() bool {
		response, err := client.Get("http://" + s.address)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return string(page) == want
	})
}

func (s nginxSite) expectMaster(want string) {
	s.t.Helper()
	if now := s.master(); now != want {
		s.t.Fatalf("nginx was process %s, and is now %s", want, now)
	}
}

func TestAProcessIsReloadedAndRolledBackWithoutARestart(t *testing.T) {
	s := newNginxSite(t, "SIGHUP")
	master := s.master()
	s.serve("return 200 second;")
	s.OK("deploy")
	s.awaitPage("second")
	s.expectMaster(master)

	s.serve("root /no/such/folder;")
	s.fails("| error.log: ", "/no/such/folder", "rolled back")
	s.awaitPage("second")
	s.expectMaster(master)
}

func TestAProcessIsReloadedThroughAKillOfRefitAndALostStateFolder_Long(t *testing.T) {
	gate := filepath.Join(t.TempDir(), "gate")
	s := newNginxSite(t, fmt.Sprintf(`{exec: [sh, -c, 'touch $0.reached; until [ -e $0 ]; do sleep 0.01; done; kill -HUP $(cat nginx.pid)', %s]}`, gate))
	master := s.master()
	s.serve("return 200 second;")
	deploy := s.Start("deploy")
	lab.Eventually(t, "the reload to begin", func() bool { _, err := os.Stat(gate + ".reached"); return err == nil })
	deploy.Signal(syscall.SIGKILL)
	deploy.Wait()
	if web := s.Status()["web"]; web.InSync {
		t.Fatalf("got %+v, though it has not been told", web)
	}
	lab.Run(t, "touch", gate)
	s.OK("deploy")
	s.awaitPage("second")
	s.expectMaster(master)

	lab.Run(t, "rm", "-r", s.State)
	if web := s.Status()["web"]; web.Running != web.Desired {
		t.Fatalf("got %+v without the state folder", web)
	}
	s.OK("deploy")
	s.serve("return 200 third;")
	s.Exits(0, []string{"deploy"}, "its working folder has been deleted", "1 replaced")
	s.awaitPage("third")
}

func TestAFailedStartQuotesWhatItAddedToALogFileOnAVolume(t *testing.T) {
	s := newSite(t, `  web:
    extends: service
    command: [sh, -c, 'cat /www/index.html >>/logs/error.log; echo >>/logs/error.log; grep -q crash /www/index.html || exec httpd -f -h /www']
    stop_signal: SIGKILL
    volumes: ["logs:/logs"]
    failure_logs: [/logs/error.log, /logs/missing.log]`)
	s.OK("deploy")
	s.Write("page", "crash")
	if said := s.fails("| /logs/error.log: crash").Output(); strings.Contains(said, "error.log: first") || strings.Contains(said, "missing.log") {
		t.Errorf("it quotes more than the new lines:\n%s", said)
	}
}
