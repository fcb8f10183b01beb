//go:build long

package hosts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// stoppingSite has a web that depends on db. On its stop_signal, each takes a while, and then notes on a mount what the router says.
const stoppingSite = `site: %[1]s
processes:
  db:
    command: [sh, serve, %[1]s-db, "0"]
    files: &files
      serve:
        content: |
          trap 'sleep $2; echo "$1 $(busybox wget -qO- http://10.0.0.1:22) $(systemctl is-active refit)" >>/mnt/data/stops; exit' USR1
          echo up
          sleep infinity & wait
    stop_signal: SIGUSR1
    stop_grace_period: 5m
    ready: {log: up, timeout: 5m}
  web:
    command: [sh, serve, %[1]s-web, "5"]
    files: *files
    stop_signal: SIGUSR1
    stop_grace_period: 5m
    ready: {log: up, timeout: 5m}
    depends_on: [db]
`

func TestARebootStopsProcessesInOrderAndBringsThemBack(t *testing.T) {
	h := newHost(t, netplan)
	h.write("/etc/refit/refit.yaml", fmt.Sprintf(stoppingSite, "agent"))
	h.write("/etc/refit-login/refit.yaml", fmt.Sprintf(stoppingSite, "login"))
	h.Sh(`mkdir -p /srv/data /mnt/data; echo '/srv/data /mnt/data none bind' >>/etc/fstab; systemctl daemon-reload; mount /mnt/data
		systemctl enable --now refit`)
	if said, err := h.SSH(t.Context(), "sudo refit deploy -c /etc/refit-login").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	h.prints("cat /proc/$(pgrep --newest --full '^refit-supervisor web.*/login/')/cgroup", "session-")
	h.awaits("refit status --exit-code && echo converged", "converged")

	h.Reboot()
	stops := strings.Split(h.Sh("cat /srv/data/stops"), "\n")
	for _, site := range []string{"agent", "login"} {
		web, db := slices.Index(stops, site+"-web router inactive"), slices.Index(stops, site+"-db router inactive")
		if web < 0 || db < web {
			t.Errorf("want the web of site %s to stop before its db, both with the network and without the agent; they noted %q", site, stops)
		}
	}
	h.awaits("refit status --exit-code && echo converged", "converged")
	h.prints("refit deploy -c /etc/refit-login", "2 started")
	said := h.Sh("refit history; refit history -c /etc/refit-login; journalctl --unit refit --unit refit-processes --output cat")
	if t.Log(said); strings.Contains(strings.ToLower(said), "fail") || strings.Contains(said, "level=ERROR") {
		t.Error("the reboot counts as a failure")
	}
}
