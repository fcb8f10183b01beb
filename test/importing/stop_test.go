package importing

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestAStopFromOutsideIsNoVerdictOnAContainerWithoutARestartPolicy(t *testing.T) {
	s := newSite(t)
	// It is ready only from its second start on.
	s.Spec(`containers: {app: {image: "busybox:lab", restart: "no", network_mode: none, stop_grace_period: 0s, ready: {log: again}, volumes: [/data],
    command: [sh, -c, "test -e /data/ran && echo again; touch /data/ran; echo up; sleep 600"]}}`)
	deploy := s.Start("deploy")
	deploy.Await("waiting for it to be ready")
	lab.Eventually(t, "its start", func() bool { return s.docker("logs", s.Name+"-app") == "up" })
	s.docker("stop", s.Name+"-app")
	if result := deploy.Wait(); strings.Contains(result.Output(), "exited with code") {
		t.Errorf("the stop was held against it: %s", result)
	}
	s.OK("deploy")
}
