package safety

import (
	"net"
	"strings"
	"testing"
)

func TestEachProbeWaitsForItsOwnSign(t *testing.T) {
	for name, probe := range map[string]struct{ keys, sign, awaited string }{
		"port":   {"ready: {port: 81}", "httpd -p 81", "connection refused"},
		"path":   {"ready: {port: 80, path: /up}", "touch /www/up", "HTTP 404"},
		"exec":   {"ready: {port: null, exec: [ls, /up]}", "touch /up", "No such file"},
		"log":    {`ready: {port: null, log: "^up \\d+$"}`, "echo up 42 >/proc/1/fd/1", "no such line"},
		"health": {"ready: null, healthcheck: {test: ls /up, interval: 300ms, retries: 1000}", "touch /up", "its health check"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "  web: {extends: service, "+probe.keys+"}")
			deploy := s.Start("deploy")
			s.awaitReason("web", probe.awaited)
			s.docker("exec", s.container("web"), "sh", "-c", probe.sign)
			if result := deploy.Wait(); result.Code != 0 {
				t.Error(result)
			}
		})
	}
}

func TestATimeoutNamesWhatWasAwaited(t *testing.T) {
	s := newSite(t, `  web: {extends: service, ready: {path: /up, timeout: 1h}}`)
	s.OK("deploy", "--no-wait")
	s.awaitReason("web", "HTTP 404")
	s.Edit("refit.yaml", "timeout: 1h", "timeout: 2s")
	s.fails("not ready after 2s", "GET /up", "HTTP 404", "read first")
}

func TestACrashEndsTheWaitAtOnceAndAFirstDeployStays(t *testing.T) {
	s := newSite(t, `  web: {extends: service, ready: {timeout: 1h}}`)
	s.Write("page", "crash")
	s.fails("read crash")
	if status := s.Status()["web"]; status.State != "crash-looping" || status.Running != status.Desired || status.LastGood != "" {
		t.Errorf("its status is %+v", status)
	}
}

func TestOutputOfAnEarlierStartProvesNothing(t *testing.T) {
	s := newSite(t, `  web:
    image: busybox:lab
    command: [sh, -c, "test -e /ran && echo again || echo up; touch /ran; exec sleep 3600"]
    stop_signal: KILL
    ready: {log: "^up$"}`)
	s.OK("deploy")
	s.docker("stop", s.container("web"))
	s.Edit("refit.yaml", `"^up$"`, `"^up$", timeout: 2s`)
	s.fails("not ready after 2s")
}

func TestAnotherProgramsAnswerProvesNothing(t *testing.T) {
	s := newSite(t, `  web: {extends: service, network_mode: host, environment: {PORT: "{{ address }}"}, ready: {port: 18301, timeout: 2s}}`)
	foreign, err := net.Listen("tcp", strings.Replace(s.address, "18300", "18301", 1))
	if err != nil {
		t.Fatal(err)
	}
	defer foreign.Close()
	s.fails("another program listens there")

	s.Edit("refit.yaml", "port: 18301, timeout: 2s", "port: 18300")
	s.OK("deploy")
}

func TestDockersPortProxyProvesNothing(t *testing.T) {
	s := newSite(t, `  web: {extends: service, ports: ["{{ address }}:80"], ready: {host: "{{ address.split(':')[0] }}", port: 18300, timeout: 2s}}`)
	s.Write("page", "mute")
	s.fails("not ready after 2s")

	s.Write("page", "first")
	s.Edit("refit.yaml", ", timeout: 2s", "")
	s.OK("deploy")
}

func TestTheNewestEditEndsAWait_Long(t *testing.T) {
	for _, command := range []string{"deploy", "agent"} {
		t.Run(command, func(t *testing.T) {
			s := newSite(t, `  web: {extends: service, ready: {timeout: 1h}}`)
			s.Write("page", "mute")
			refit := s.Start(command)
			s.awaitTrial("web")
			s.Write("page", "fixed")
			s.AwaitSync("web")
			s.expectPage("web", "fixed")
			if command == "deploy" && refit.Wait().Code != 0 {
				t.Error(refit.Wait())
			}
		})
	}
}
