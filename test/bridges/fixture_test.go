// Package bridges tests the whole program on hosts that are joined to a router by veth pairs.
package bridges

import (
	"os"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 4)) }

const (
	uplink = "bridges: {br0: {ports: [eth0]}}\n"
	pool   = "pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.199, gateway: 10.0.0.1}"
	guest  = "presets: {guest: {image: 'busybox:lab', init: true, command: [sleep, infinity], interfaces: [{bridge: br0}], ready: {stable: 0s}}}\n"
)

type site struct {
	*rig.Site
	lan lab.LAN
	t   *testing.T
}

// newSite has no engine.
func newSite(t *testing.T) *site { t.Helper(); return siteOn(t, lab.NewBareHost) }

func newDockerSite(t *testing.T) *site { t.Helper(); return siteOn(t, lab.NewHost) }

func siteOn(t *testing.T, newHost func(testing.TB) *lab.Host) *site {
	t.Helper()
	return siteWith(t, newHost, lab.NewLAN)
}

func siteWith(t *testing.T, newHost func(testing.TB) *lab.Host, newLAN func(testing.TB, *lab.Host) lab.LAN) *site {
	t.Helper()
	lab.Docker(t)
	t.Parallel()
	host := newHost(t)
	return &site{rig.NewOn(t, host), newLAN(t, host), t}
}

// neighbour is another site on the same host, with a state folder of its own.
func (s *site) neighbour() *site { return &site{rig.NewOn(s.t, s.Host), s.lan, s.t} }

func (s *site) sh(script string) string { s.t.Helper(); return s.Host.Sh(script) }

func (s *site) expectOutput(script, want string) {
	s.t.Helper()
	expect(s.t, script, s.sh(script), want)
}

func (s *site) awaitOutput(script, want string) {
	s.t.Helper()
	lab.Eventually(s.t, script+" to print "+want, func() bool { return s.sh(script+" 2>&1 || true") == want })
}

// setting reads a file of a link's in sysfs.
func (s *site) setting(link, name string) string {
	s.t.Helper()
	return s.sh("cat /sys/class/net/" + link + "/" + name)
}

func master(link string) string {
	return "basename $(readlink /sys/class/net/" + link + "/master || echo none)"
}

// network describes the host's links, addresses, routes and rules, once none is tentative.
func (s *site) network() string {
	s.t.Helper()
	s.awaitOutput("ip -6 -o address show tentative", "")
	// A link-local address that is put back lacks the kernel's mark, which newer versions of ip print.
	return s.sh(`ip -o link | grep -v docker0; ip -o address | sed 's/proto kernel_ll //' | sort; ip route show table all | sort; iptables-save | grep refit || true`)
}

// forbid makes br0 a way to cut the host off, as a firewall that knows only eth0 would.
func (s *site) forbid() { s.t.Helper(); s.sh("iptables -A INPUT -i br0 -j DROP") }

func (s *site) address(workload string) string {
	s.t.Helper()
	return s.Status()[workload].Addresses[0]
}

func (s *site) inContainer(name, script string) string {
	s.t.Helper()
	return s.Host.Run("docker", "exec", s.Name+"-"+name, "sh", "-ec", script)
}

func ping(address string) string { return "ping -c 1 -w 30 " + address + " >/dev/null" }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got\n%v\nwant\n%v", what, got, want)
	}
}
