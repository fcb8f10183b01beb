package operations

import (
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
)

// An upgrade of an engine's package stops the engine for a while. Here that is longer than a start is given to become ready.
const readyTimeout = 10 * time.Second

func TestAnEngineThatIsDownForAnUpgradeFailsNoRevision_Long(t *testing.T) {
	t.Parallel()
	for name, engine := range map[string]struct {
		kind, daemonConfig string
		stop, start        func(*lab.Host)
		// starts is how often the new version runs: twice where the engine takes it down with itself.
		starts int
	}{
		"Docker":                   {"container", "", (*lab.Host).StopDocker, (*lab.Host).StartDocker, 2},
		"Docker with live-restore": {"container", `{"live-restore": true}`, (*lab.Host).StopDocker, (*lab.Host).StartDocker, 1},
		"libvirt":                  {"vm", "", (*lab.Host).StopLibvirt, func(h *lab.Host) { h.StartLibvirt() }, 1},
		"LXD":                      {"lxd", "", (*lab.Host).KillLXD, func(h *lab.Host) { h.StartLXD() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := hostFor(t, engine.kind)
			if engine.daemonConfig != "" {
				host.Run("sh", "-c", `echo "$0" >/etc/docker/daemon.json`, engine.daemonConfig)
				host.RestartDocker()
			}
			s := newGatedSite(t, host, engine.kind, "2m")
			s.Agent()
			s.awaitGate("one")
			s.openGate("one")
			s.AwaitSync("app")

			s.Write("version", "two")
			s.awaitGate("two")
			engine.stop(host)
			s.AwaitState("app", "unknown")
			// The timeout is no part of the hash. It is cut only now, so that a slow boot cannot use it up.
			s.Edit("refit.yaml", "timeout: 2m", "timeout: "+readyTimeout.String())
			time.Sleep(readyTimeout) // the length of the upgrade
			s.openGate("two")
			engine.start(host)

			s.AwaitSync("app")
			if history := s.OK("history", "app").Stdout; strings.Contains(history, "failed") || strings.Count(history, " replace ") != 1 {
				t.Errorf("want the edit's replacement and no failure, and the history is:\n%s", history)
			}
			if logs := s.OK("logs", "app").Stdout; strings.Count(logs, "waiting two") != engine.starts {
				t.Errorf("the new version was started %d times, want %d", strings.Count(logs, "waiting two"), engine.starts)
			}
		})
	}
}
