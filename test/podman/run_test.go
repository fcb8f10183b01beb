package podman

import (
	"syscall"
	"testing"
)

func TestARunDoesNotBlockTheWorkloadWhoseNetworkItWouldShare_Long(t *testing.T) {
	s := newSite(t, newHost(t))
	s.Spec(`containers:
  db: {image: busybox:lab, command: [sleep, "3600"], stop_signal: SIGKILL}
  sidecar: {image: busybox:lab, command: [sleep, "3601"], stop_signal: SIGKILL, network_mode: "service:db"}
`)
	s.OK("deploy")
	run := s.Start("run", "sidecar", "--", "sh", "-c", "echo waiting; exec sleep 3600")
	run.Await("waiting")
	s.Edit("refit.yaml", "3600", "3602")
	s.OK("deploy")
	run.Signal(syscall.SIGINT)
	run.Wait()
}
