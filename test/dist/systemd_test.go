//go:build long

package dist

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

func newSystemdHost(t *testing.T) host {
	t.Helper()
	h := host{lab.NewBareHost(t), t}
	h.startSystemd()
	h.Run("booted", "dpkg", "--install", deb(t))
	return h
}

func (h host) startSystemd() {
	h.t.Helper()
	h.Run(checkout(h.t)+"/lab/labhost", "inside_engine", "systemd", "start")
}

func TestNothingThatBefallsTheUnitStopsAProcess(t *testing.T) {
	h := newSystemdHost(t)
	h.Sh(`mkdir /etc/refit /etc/systemd/system/refit.service.d
		echo '{site: one, processes: {app: {command: [sh, -c, "echo $$ >>/run/pids; exec sleep 9999"], ready: {stable: 0s}}}}' >/etc/refit/refit.yaml
		echo 'REFIT_FLAGS=--listen 127.0.0.1:9477' >>/etc/default/refit
		printf '[Service]\nWatchdogSec=3\nTimeoutAbortSec=1\n' >/etc/systemd/system/refit.service.d/short.conf
		booted systemctl daemon-reload; booted systemctl enable --now refit`)
	h.prints("busybox wget -Y off -qO- http://127.0.0.1:9477/healthz", "ok") // at once, as the start waits for readiness
	h.awaits("booted refit status", "ready")

	agent := func() string { return h.Sh("booted systemctl show --value -p MainPID refit") }
	for _, event := range []string{
		"systemctl restart refit",
		"systemctl stop refit; systemctl start refit",
		"systemctl stop 'refit*'; systemctl start refit",
		"systemctl restart refit-processes refit",
		"systemctl kill --kill-who=main -s KILL refit",
		"systemctl kill --kill-who=main -s STOP refit", // which only the watchdog can notice
		"dpkg --install " + deb(t),
	} {
		before := agent()
		h.Run("booted", "sh", "-ec", event)
		lab.Eventually(t, "a new agent after "+event, func() bool { now := agent(); return now != before && now != "0" })
		h.awaits("booted systemctl show -p SubState refit", "running")
		h.prints("booted refit status --exit-code >/dev/null; echo starts=$(wc -l </run/pids).", "starts=1.")
	}
	h.prints("booted journalctl -u refit | grep -c 'Watchdog timeout'", "1")

	h.Sh("echo 'oops: 1' >>/etc/refit/refit.yaml")
	h.awaits("booted journalctl -u refit --priority err --output cat", `level=ERROR msg="the directory is invalid`)

	h.Run("booted", "dpkg", "--remove", "refit")
	h.prints("booted systemctl is-active refit || booted sh -c 'kill -0 $(cat /run/pids)'", "inactive")
}

func TestTheTemplateRunsSeveralSites(t *testing.T) {
	h := newSystemdHost(t)
	h.Sh(`port=9001; for site in a b; do
			refit init /etc/refit-$site; echo "REFIT_FLAGS=--listen 127.0.0.1:$port" >/etc/default/refit-$site; port=9002
		done; booted systemctl start refit@a refit@b`)
	h.awaits("busybox wget -Y off -qO- http://127.0.0.1:9001/metrics", `refit_workload_in_sync{kind="process",site="refit-a",workload="hello"} 1`)
	h.awaits("busybox wget -Y off -qO- http://127.0.0.1:9002/metrics", `refit_workload_in_sync{kind="process",site="refit-b",workload="hello"} 1`)
}

func TestAtBootBridgesComeBeforeTheEnginesAndTheAgentAfterThem(t *testing.T) {
	h := newSystemdHost(t)
	h.Sh(`mkdir /etc/refit; echo '{site: one, bridges: {br0: {addresses: [10.9.0.1/24]}}}' >/etc/refit/refit.yaml
		cat >/etc/systemd/system/libvirtd.service <<UNIT
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c '{ ip -brief address show br0; systemctl show -p ActiveState refit; } >/run/seen'
[Install]
WantedBy=multi-user.target
UNIT
		booted systemctl daemon-reload; booted systemctl enable libvirtd; booted systemctl enable --now refit`)
	h.prints("ip -brief address show br0", "10.9.0.1/24")

	h.PowerCut()
	h.Boot()
	h.startSystemd()
	h.prints("cat /run/seen", "10.9.0.1/24")
	h.prints("cat /run/seen", "ActiveState=inactive")
	h.prints("booted systemctl is-active refit; booted refit status --exit-code", "ready")
}

func TestTheUnitsMakeNoOrderingCycleWithThoseOfEnginesAndFirewalls(t *testing.T) {
	h := host{lab.NewBareHost(t), t} // which keeps the distribution's units, as systemd does not start
	h.Run("dpkg", "--install", deb(t))
	const units = `refit.service refit@a.service refit-bridges.service refit-processes.service docker.service docker.socket podman.service podman.socket
		podman-restart.service libvirtd.service libvirt-guests.service lxd.service lxd-containers.service firewalld.service ufw.service
		systemd-networkd-wait-online.service NetworkManager-wait-online.service`
	h.write("/etc/systemd/system/all.target", "[Unit]\nRequires=multi-user.target\nWants="+strings.Join(strings.Fields(units), " ")+"\n")
	const verify = "systemd-analyze verify --man=no all.target 2>&1 || true"
	if said := h.Sh(verify); strings.Contains(said, "cycle") || strings.Contains(said, "refit") {
		t.Errorf("systemd objects:\n%s", said)
	}
	h.write("/etc/systemd/system/refit-bridges.service.d/wrong.conf", "[Unit]\nBefore=podman.socket\n")
	h.prints(verify, "cycle")
}
