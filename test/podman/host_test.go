package podman

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

// bootScript does what podman-restart.service does, of any version.
const bootScript = `podman start --all --filter should-start-on-boot=true 2>/dev/null || podman start --all --filter restart-policy=always`

func TestASiteFindsPodmanAndStaysOnItThroughAReboot(t *testing.T) {
	host := newHost(t)
	s := newSite(t, host)
	s.web(idle, brief+"\nrestart: always")
	s.Edit("refit.yaml", "containers:\n", "containers:\n  held: {image: 'busybox:lab', command: [sleep, '3600'], stop_signal: SIGKILL, restart: always, "+brief+"}\n")

	host.Sh("touch /usr/bin/dockerd")
	s.Prints(1, "deploy", "Docker is not running")
	host.Sh("rm /usr/bin/dockerd")
	s.Prints(0, "doctor", "Podman "+host.Run("podman", "version", "--format={{.Version}}")+" at unix:///run/podman/podman.sock")
	s.OK("deploy")
	s.OK("stop", "held")

	host.PowerCut()
	host.BootWith("touch /usr/bin/dockerd")
	host.Sh(bootScript)
	if got := s.containers(); strings.Contains(got, "held running") {
		t.Fatalf("what was stopped has come back:\n%s", got)
	}
	s.Agent()
	s.AwaitState("web", "ready")

	host.StopPodman()
	s.Prints(1, "doctor", "Podman is not running", "systemctl enable --now podman.socket")
}

func TestASiteOnDockerDoesNotFollowTheSocketToPodman_Long(t *testing.T) {
	lab.Docker(t)
	t.Parallel()
	host := lab.NewHost(t)
	s := newSite(t, host)
	s.web(idle, brief)
	s.OK("deploy")

	host.StopDocker()
	host.StartPodman()
	s.Prints(1, "deploy", "Docker is not running")
	host.Sh("ln -sf /run/podman/podman.sock /run/docker.sock") // as podman-docker does
	s.Prints(1, "deploy", "this site has run on Docker", "DOCKER_HOST=unix:///run/podman/podman.sock")
	s.expect("Podman's containers", s.containers(), "")

	other := newSite(t, host)
	other.web(idle, brief)
	other.OK("deploy")
	other.expect("Podman's containers", other.containers(), "web running")
}

func TestContainersOnPodmanJoinBridges(t *testing.T) {
	lan := lab.NewLAN(t, newHost(t))
	s := newSite(t, lan.Host)
	const bridges = `bridges:
  br0: {ports: [eth0], pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.199, gateway: 10.0.0.1}}
  br1: {nat: true, pool: {subnet: 10.99.0.0/24}}
containers:
  worker: {image: 'busybox:lab', command: [sleep, '3600'], stop_signal: SIGKILL, interfaces: [{bridge: br1}], ` + brief + "}\n"
	s.web("echo hello >/index.html; exec httpd -f -h /", "interfaces: [{bridge: br0, address: 10.0.0.7/24, mac: '02:00:00:00:00:07'}]\nready: {port: 80}")
	s.Edit("refit.yaml", "containers:\n", bridges)
	s.OK("deploy")

	s.expect("the page, from the LAN", lan.Router.Sh("busybox wget -qO- 10.0.0.7"), "hello")
	s.expect("the page, from the host", lan.Host.Sh("busybox wget -qO- 10.0.0.7"), "hello")
	s.expect("the MAC", s.inWeb("cat /sys/class/net/eth0/address"), "02:00:00:00:00:07")
	s.expect("the default routes", s.inWeb("ip route | awk '/^default/ {print $5, $NF}'"), "eth0 50\neth1 100")
	lan.Host.Run("podman", "exec", s.Name+"-worker", "sh", "-ec", "nc 192.0.2.1 22 -e true; nc web 80 -e true")
	if steps := s.Plan(); len(steps) > 0 {
		t.Errorf("there is more to do: %+v", steps)
	}

	s.OK("destroy", "--yes")
	s.expect("the networks", lan.Host.Sh("podman network ls --quiet"), "podman")
}
