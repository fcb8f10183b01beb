package operations

import (
	"path"
	"strings"
	"syscall"
	"testing"
)

// Docker and LXC write on into a file that was renamed, where their own commands do not look either. So their logs take only copytruncate.

func TestAProbeAndAFollowerReadOnAcrossLogrotate(t *testing.T) {
	rotateDuringStarts(t, "process/copytruncate", "process/create", "process/nocreate", "container/copytruncate")
}

func TestAProbeAndAFollowerReadAConsoleOnAcrossLogrotate_Long(t *testing.T) {
	rotateDuringStarts(t, "lxd/copytruncate", "vm/copytruncate", "vm/create")
}

// rotateDuringStarts takes pairs of a kind of workload and a method of logrotate.
func rotateDuringStarts(t *testing.T, pairs ...string) {
	t.Parallel()
	for _, pair := range pairs {
		t.Run(pair, func(t *testing.T) {
			t.Parallel()
			kind, method, _ := strings.Cut(pair, "/")
			rotateDuringStart(newGatedSite(t, hostFor(t, kind), kind, "2m"), method)
		})
	}
}

// rotateDuringStart rotates the log while `deploy` waits for a line of it, and `logs -f` follows it.
func rotateDuringStart(s *gatedSite, method string) {
	deploy := s.Start("deploy")
	s.awaitGate("one")
	follower := s.Start("logs", "-f", "app")
	follower.Await("waiting one")

	s.Host.Logrotate(method, map[string]string{
		"container": "/var/lib/docker/containers/*/*-json.log",
		"process":   path.Join(s.State, s.Name, "engines/process/logs/*/*.log"),
		"lxd":       "/var/log/lxd/*/console.log",
		"vm":        "/var/log/libvirt/qemu/*.console",
	}[s.kind])
	s.openGate("one")

	if result := deploy.Wait(); result.Code != 0 {
		s.t.Fatal(result)
	}
	follower.Await("serving one")
	follower.Signal(syscall.SIGINT)
	if followed := follower.Wait().Stdout; strings.Count(followed, "waiting one") != 1 || strings.Count(followed, "serving one") != 1 {
		s.t.Errorf("want each line once, and logs -f printed:\n%s", followed)
	}
}
