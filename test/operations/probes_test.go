package operations

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

const servesHTTP = `echo $$ >$REFIT_DATA/pid
exec python3 -uS -c '
import socket
listener = socket.create_server(("127.0.0.1", %d))
print("listening")
while True:
    try:
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
    except OSError:
        pass
'
`

func TestAServiceThatHangsOrCrashesIsReportedAndRestarted(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the service needs python3")
	}
	s := newSite(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	must(t, listener.Close())
	s.Spec(fmt.Sprintf(`processes:
  app:
    command: [sh, run]
    files: {run: {template: run}}
    ready: {port: %d, path: /, interval: 100ms, failures: 1}
    rollout: {monitor: 0s}
    stop_signal: SIGKILL
    on_unready: report
`, port))
	s.Write("run", fmt.Sprintf(servesHTTP, port))
	signal := func(name string) {
		lab.Run(t, "sh", "-c", `kill -$1 $(cat "$0")`, filepath.Join(s.State, s.Name, "engines/process/data/app/pid"), name)
	}
	s.listen()
	s.AwaitSync("app")

	signal("STOP")
	s.awaitMetrics("refit_workload_ready 0", `refit_workload_outages_total [1-9]`, `refit_workload_probe_failures_total [1-9]\d*`, `refit_workload_unready_since_timestamp_seconds 1\.\d+e\+09`)
	lab.Eventually(t, "status to show the probe's answer", func() bool { return strings.Contains(s.OK("status").Stdout, "last answer: none within 1s") })
	s.Exits(1, []string{"status", "--exit-code"}, "paused", "not working since", "listening")
	matches(t, s.agent.Output(), `level=ERROR msg="unready: .*" workload=app kind=process output=listening`)

	s.Edit("refit.yaml", "on_unready: report", "on_unready: restart")
	s.agent.Await("ready again")
	s.AwaitStatus("app", "it to be in sync", func(w rig.Workload) bool { return w.InSync })

	signal("KILL")
	s.awaitMetrics("refit_workload_crashes_total 1", "refit_workload_last_crash_exit_code 137", "refit_workload_ready 1")
	s.agent.Await("crashed: exited with code 137")
	lab.Eventually(t, "status to show the crash", func() bool { return strings.Contains(s.OK("status").Stdout, ": exited with code 137") })
	matches(t, s.OK("history").Stdout, `(?s) unready .*listening.* start .*on_unready says restart.* recovered .* crash .*exited with code 137.*listening`)
}
