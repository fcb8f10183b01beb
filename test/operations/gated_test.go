package operations

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// gatedService says much, waits until the test opens its gate, and then says a little. The gate of each version is a file of that name.
const gatedService = `version=$(cat version)
trap 'exit 0' TERM
seq 300
echo "waiting $version"
until [ -e "$GATES/$version" ]; do sleep 0.1; done
echo "serving $version"
sleep 3600 &
wait
`

// gatedSite has one workload, app, on a host of its own. It becomes ready when the test lets it.
type gatedSite struct {
	*rig.Site
	t      *testing.T
	kind   string
	bridge *lab.Bridge
}

const gates, guestNumber = "/var/lib/gates", 2

// hostFor has Docker only if that kind of workload needs it.
func hostFor(t *testing.T, kind string) *lab.Host {
	if kind == "container" {
		return lab.NewHost(t)
	}
	return lab.NewBareHost(t)
}

func newGatedSite(t *testing.T, host *lab.Host, kind, timeout string) *gatedSite {
	s := &gatedSite{Site: rig.NewOn(t, host), t: t, kind: kind}
	host.Sh("mkdir -m 755 " + gates)
	s.Write("service", gatedService)
	s.Write("version", "one")
	ready := "ready: {log: serving, timeout: " + timeout + "}"
	const files = "files: {/app/service: {source: service}, /app/version: {source: version}}"
	switch kind {
	case "process":
		s.Spec(fmt.Sprintf("processes: {app: {command: [sh, service], environment: {GATES: %s}, files: {service: {source: service}, version: {source: version}}, %s}}", gates, ready))
	case "container":
		s.Spec(fmt.Sprintf(`containers: {app: {image: busybox:lab, network_mode: none, working_dir: /app, command: [sh, service],
  environment: {GATES: /gates}, volumes: ['%s:/gates'], %s, %s}}`, gates, files, ready))
	case "lxd":
		s.Spec(fmt.Sprintf(`lxd: {app: {image: %s, devices: {gates: {type: disk, source: %s, path: /gates}}, %s, %s,
  config: {environment.GATES: /gates, raw.lxc: "lxc.init.cmd = /bin/sh service\nlxc.init.cwd = /app\nlxc.signal.halt = SIGTERM"}}}`, host.StartLXD(), gates, files, ready))
	case "vm":
		guest := host.StartLibvirt()
		s.bridge = host.NewBridge()
		job := base64.StdEncoding.EncodeToString([]byte("cd /app; GATES=/run exec sh service"))
		s.Spec(fmt.Sprintf(`bridges: {%s: {external: true}}
vms: {app: {memory: 128MiB, machine: pc, kernel: %s, initrd: %s, cmdline: '%s job=%s', interfaces: [{bridge: %[1]s, address: %[6]s}], %s, %s}}`,
			s.bridge.Name, guest.Kernel, guest.Initrd, guest.Cmdline, job, s.bridge.CIDR(guestNumber), files, ready))
	}
	return s
}

func (s *gatedSite) openGate(version string) {
	s.t.Helper()
	if s.kind == "vm" {
		s.bridge.Run(guestNumber, "touch /run/"+version)
	} else {
		s.Host.Run("touch", gates+"/"+version)
	}
}

func (s *gatedSite) awaitGate(version string) {
	s.t.Helper()
	lab.Eventually(s.t, "version "+version+" to wait at its gate", func() bool {
		return strings.Contains(s.Run("logs", "app").Stdout, "waiting "+version)
	})
}
