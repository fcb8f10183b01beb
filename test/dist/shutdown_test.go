//go:build long

package dist

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"refit/internal/lab"
)

// processes has a site whose web depends on db. Each notes the signal that ends it, and web takes a while over that.
func processes(site string) string {
	return fmt.Sprintf(`site: %[1]s
processes:
  db:
    command: [sh, -c, "trap 'echo %[1]s-db >>/var/tmp/stops; exit' USR1; echo up; while :; do sleep 1; done"]
    stop_signal: SIGUSR1
    ready: {log: up}
  web:
    command: [sh, -c, "trap 'sleep 1; echo %[1]s-web >>/var/tmp/stops; exit' USR2; echo up; while :; do sleep 1; done"]
    stop_signal: SIGUSR2
    ready: {log: up}
    depends_on: [db]
`, site)
}

func (h host) write(path, text string) {
	h.t.Helper()
	h.Run("sh", "-ec", `mkdir -p "${0%/*}"; printf %s "$1" >"$0"`, path, text)
}

// prepareShutdown adds stand-ins for the network and for the last step of a shutdown.
func (h host) prepareShutdown() {
	h.t.Helper()
	h.write("/etc/systemd/system/links.service", `[Unit]
Wants=network.target
Before=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStop=sh -c 'echo network >>/var/tmp/stops'
`)
	h.write("/etc/systemd/system/last.service", `[Unit]
DefaultDependencies=no
Requires=shutdown.target
After=shutdown.target
[Service]
Type=oneshot
ExecStart=true
`)
	h.write("/etc/systemd/system/refit.service.d/note.conf", "[Service]\nExecStopPost=sh -c 'echo agent >>/var/tmp/stops'\n")
	h.Sh("booted systemctl daemon-reload; booted systemctl start links")
}

// shutDown returns what stopped, in order.
func (h host) shutDown() []string {
	h.t.Helper()
	return strings.Fields(h.Sh("install -m 666 /dev/null /var/tmp/stops; booted systemctl start last; cat /var/tmp/stops"))
}

func expectOrder(t *testing.T, stops []string, want ...string) {
	t.Helper()
	left := want
	for _, stop := range stops {
		if len(left) > 0 && stop == left[0] {
			left = left[1:]
		}
	}
	if len(left) > 0 {
		t.Errorf("these stopped: %q; want %q among them, in that order", stops, want)
	}
}

func TestAtShutdownTheProcessesOfEverySiteStopInOrder(t *testing.T) {
	h := newSystemdHost(t)
	h.prepareShutdown()
	for _, dir := range []string{"refit", "refit-elsewhere", "refit-login", "refit-user"} {
		h.write("/etc/"+dir+"/refit.yaml", processes(dir))
	}
	h.Sh(`cd /; echo REFIT_STATE=/var/lib/elsewhere >/etc/default/refit-elsewhere; install -d -o nobody /var/lib/nobody /run/nobody
		booted systemctl enable --now refit refit@elsewhere
		booted systemd-run --scope --unit session-1 refit deploy -c /etc/refit-login
		booted systemd-run --scope --unit session-2 --uid nobody env REFIT_RUN=/run/nobody refit deploy -c /etc/refit-user --state /var/lib/nobody`)
	h.awaits("booted refit status --exit-code && booted refit status --exit-code -c /etc/refit-elsewhere --state /var/lib/elsewhere && echo converged", "converged")

	stops := h.shutDown()
	t.Log(h.Sh("booted journalctl -u refit-processes --output cat"))
	expectOrder(t, stops, "agent", "refit-web")
	for _, site := range []string{"refit", "refit-elsewhere", "refit-login", "refit-user"} {
		expectOrder(t, stops, site+"-web", site+"-db", "network")
	}
	h.prints("booted systemctl show -p Result refit-processes", "success")

	h.PowerCut()
	h.Boot()
	h.startSystemd()
	h.awaits("booted refit status --exit-code && echo converged", "converged")
	h.prints("booted refit history", "not running")
	h.prints("booted refit history | grep -c fail || true", "0")
}

func TestAHostWithoutAnAgentStopsItsProcessesInOrderToo(t *testing.T) {
	h := newSystemdHost(t)
	h.write("/etc/refit/refit.yaml", processes("one"))
	h.PowerCut()
	h.Boot()
	h.startSystemd()
	h.prepareShutdown()
	h.Sh("booted refit deploy")
	expectOrder(t, h.shutDown(), "one-web", "one-db", "network")
}

// releasedDeb builds the package of the first release, which had no unit for the shutdown.
func releasedDeb(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	lab.Run(t, "sh", "-ec", `git -C "$0" archive e374511 | tar -x -C "$1"`, checkout(t), dir)
	if err := os.Symlink(filepath.Join(checkout(t), ".cache"), filepath.Join(dir, ".cache")); err != nil {
		t.Fatal(err)
	}
	lab.Run(t, "make", "-C", dir, "dist", "VERSION=0.0.0", "ARCHS="+runtime.GOARCH)
	return filepath.Join(dir, "dist", "refit_0.0.0_"+runtime.GOARCH+".deb")
}

func TestAnUpgradeFromTheFirstReleaseBringsTheOrderlyStop(t *testing.T) {
	h := host{lab.NewBareHost(t), t}
	h.startSystemd()
	h.Run("booted", "dpkg", "--install", releasedDeb(t))
	h.prepareShutdown()
	h.write("/etc/refit/refit.yaml", processes("one"))
	h.write("/etc/refit-login/refit.yaml", processes("login"))
	h.Sh("booted systemctl enable --now refit; booted systemd-run --scope --unit session-1 refit deploy -c /etc/refit-login")
	h.awaits("booted refit status --exit-code && echo converged", "converged")
	const supervisors = "booted pgrep --exact supervisor"
	before := h.Sh(supervisors)

	h.Run("booted", "dpkg", "--install", deb(t))
	if after := h.Sh(supervisors); after != before {
		t.Errorf("the upgrade changed the supervisors from %q to %q", before, after)
	}
	stops := h.shutDown()
	expectOrder(t, stops, "agent", "one-web", "one-db", "network")
	expectOrder(t, stops, "login-web", "login-db", "network")
}
