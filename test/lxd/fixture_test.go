// Package lxd tests the whole program on real LXD, with the lab's busybox image.
package lxd

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, 3)) }

// presets serve the file "page", and run the file "boot" at the end of each boot.
const presets = `presets:
  box:
    image: busybox-lab
    interfaces: [{bridge: %s, address: auto}]
    stop_grace_period: 0s
    files:
      /etc/network.sh:
        content: |
          {%% for link in workload_interfaces %%}
          ip address add {{ link.address }}/{{ link.prefix }} dev {{ link.name }}
          ip link set {{ link.name }} up
          {%% endfor %%}
      /etc/rc.local: {source: boot}
      /www/index.html: {source: page}
    ready: {log: ^served$}
`

const goodBoot = "echo served\n"

type site struct {
	*rig.Site
	t *testing.T
	// bridges is the spec's section, and bridge the one that the guests join.
	bridges, bridge string
}

// newSite shares the host and its LXD with other tests.
func newSite(t *testing.T) *site {
	t.Helper()
	lab.LXD(t)
	t.Parallel()
	b := lab.NewBridge(t)
	return siteOn(t, nil, b.Name, fmt.Sprintf("{external: true, pool: {subnet: %s, range: %s-%s}}", b.CIDR(0), b.IP(10), b.IP(19)))
}

// newSiteOnLAN has a host of its own, whose only port is to be bridged.
func newSiteOnLAN(t *testing.T, newHost func(testing.TB) *lab.Host) (*site, lab.LAN) {
	t.Helper()
	lab.Docker(t)
	t.Parallel()
	host := newHost(t)
	host.StartLXD()
	return siteOn(t, host, "br0", "{ports: [eth0], pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.199, gateway: 10.0.0.1}}"), lab.NewLAN(t, host)
}

func siteOn(t *testing.T, host *lab.Host, bridge, keys string) *site {
	s := &site{Site: rig.NewOn(t, host), t: t, bridge: bridge, bridges: fmt.Sprintf("bridges:\n  %s: %s\n", bridge, keys)}
	s.Write("page", "first")
	s.Write("boot", goodBoot)
	s.declare("")
	return s
}

func (s *site) spec(body string) { s.Spec(s.bridges + fmt.Sprintf(presets, s.bridge) + body) }

// declare gives the site one instance, web, with these keys, one on each line.
func (s *site) declare(keys string) {
	s.spec("lxd:\n  web:\n    extends: box\n    " + strings.ReplaceAll(keys, "\n", "\n    ") + "\n")
}

// sh runs a script on the host, where $web names the instance.
func (s *site) sh(script string) string {
	s.t.Helper()
	command := []string{"env", "web=" + s.Name + "-web", "sh", "-ec", script}
	if s.Host != nil {
		return s.Host.Run(command...)
	}
	return lab.Run(s.t, command...)
}

func (s *site) inGuest(script string) string {
	s.t.Helper()
	return s.sh("lxc exec $web -- sh -ec '" + script + "'")
}

func (s *site) address(workload string) string {
	s.t.Helper()
	return s.Status()[workload].Addresses[0]
}

func fetch(address string) string { return "timeout 20 busybox wget -Y off -qO- http://" + address }

// containers lists the site's in LXD, with their states.
func (s *site) containers() string {
	s.t.Helper()
	return strings.ReplaceAll(s.sh("lxc list -f csv -c ns user.refit.site="+s.Name), s.Name+"-", "")
}

// untouched returns a check that the guest is still in the start that it is in now.
func (s *site) untouched() func() {
	s.t.Helper()
	const script = "lxc list -f csv -c sp ^$web$"
	before := s.sh(script)
	return func() { s.t.Helper(); expect(s.t, "its state and its init's pid", s.sh(script), before) }
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}
