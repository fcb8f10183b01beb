//go:build long

package hosts

import (
	"strings"
	"testing"
)

// The containers have no network, which is slow to set up under emulation.
const podmanSite = `site: shop
presets:
  base: {image: 'busybox:1.37', network_mode: none, restart: always, stop_signal: SIGKILL, ready: {timeout: 5m}}
containers:
  held: {extends: base, command: [sh, -c, 'echo up; exec sleep 3600'], ready: {log: up}}
  web:
    extends: base
    command: [sh, -c, 'touch "/all is well"; exec sleep 3600']
    healthcheck: {test: [CMD, cat, /all is well], interval: 1m, timeout: 2m, retries: 1}
`

// Under systemd, Podman has a socket unit, timers for health checks, and the journal for logs and events.
func TestPodmanUnderSystemd(t *testing.T) {
	h := newHost(t, podman)
	h.loadImages("podman", "busybox:1.37")
	h.write("/etc/refit/refit.yaml", podmanSite)
	const (
		refit   = "refit -c /etc/refit "
		running = "echo running: $(podman ps --sort names --format '{{.Names}}')."
	)

	h.Sh("systemctl stop podman.socket podman.service")
	h.prints("! "+refit+"deploy", "Podman is not running", "systemctl enable --now podman.socket")
	h.Sh("systemctl enable --now podman.socket; systemctl enable podman-restart.service")
	h.prints(refit+"deploy", "2 created")

	// Podman answers nothing about a container while it restarts it, which is slow here. Hence the sleep.
	h.write("/etc/refit/refit.yaml", strings.Replace(podmanSite, "echo up; exec sleep 3600", "echo broken; sleep 30; exit 4", 1))
	h.prints("! "+refit+"deploy", "crash-looping, exit code 4", "| broken", "rolled back")
	h.write("/etc/refit/refit.yaml", podmanSite)
	h.Sh(refit + "stop held; podman exec shop-web rm '/all is well'")
	h.awaits(refit+"status", "its health check fails")

	h.Reboot()
	h.awaits("systemctl show --property SubState podman-restart.service", "exited")
	h.prints(running, "running: shop-web.")

	h.Sh("echo REFIT_FLAGS=--rescan=1h >>/etc/default/refit; systemctl start refit")
	h.awaits("journalctl --unit refit", "msg=ready workload=web")
	h.Sh("podman rm --force shop-web")
	h.awaits("journalctl --unit refit", "it no longer exists")
}
