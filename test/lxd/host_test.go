package lxd

import (
	"testing"

	"refit/internal/lab"
)

func TestAnInstanceOutlastsItsBridgeItsDaemonAndAPowerCut(t *testing.T) {
	s, lan := newSiteOnLAN(t, lab.NewBareHost)
	s.OK("deploy")
	address := s.address("web")
	answers := func() { t.Helper(); expect(t, "its page", lan.Router.Sh(fetch(address)), "first") }
	answers()

	untouched := s.untouched()
	s.sh("ip link delete br0")
	s.Prints(0, "deploy", "guests to attach again: 1")
	answers()

	// Unreachable is not gone.
	s.Host.KillLXD()
	s.spec("")
	s.Prints(1, "deploy --prune", "LXD is not running")
	expect(t, "leases on its address", s.sh("grep -c "+address+" /var/lib/refit-host/leases.json"), "1")
	s.Host.StartLXD()
	s.declare("")
	s.Prints(0, "deploy", "2 unchanged")
	untouched()

	s.sh("lxd shutdown --force")
	s.Host.KillLXD()
	s.Host.StartLXD()
	s.OK("deploy")
	answers()

	s.Host.PowerCut()
	s.Host.Boot()
	lan.Plug()
	expect(t, "what LXD has at boot", s.containers(), "web,STOPPED")
	expect(t, "its state at boot", s.Status()["web"].State, "stopped")
	s.sh("rm -r " + s.State)
	s.sh("ip link add $(lxc config device get $web eth0 host_name) up type veth") // as a daemon that dies in a start leaves it
	s.OK("deploy")
	answers()
}
