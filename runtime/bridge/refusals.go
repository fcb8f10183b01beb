//go:build linux

package bridge

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"refit/internal/suggest"
	"refit/spec"
)

func (d *draft) noSuchPort(name string) error {
	return fmt.Errorf("this host has no link %s; %s", name, suggest.Hint(name, d.links.names(), "`ip link` lists them"))
}

// checkPort says why a link cannot be given to the bridge.
func (d *draft) checkPort(bridge, name string) error {
	port := d.links[name]
	switch {
	case port.Master != bridge && d.owns(port.Master):
		return fmt.Errorf("%s is still in %s; disable the workloads on that, and `refit deploy --prune` moves it", name, port.Master)
	case port.Master != "" && port.Master != bridge:
		return fmt.Errorf("%s is in %s already; take it out of there, or name that in its place", name, port.Master)
	case port.Kind == kindBridge || port.MAC == "":
		return fmt.Errorf("%s cannot be in a bridge; name a NIC, bond or VLAN link", name)
	}
	if conflict, fix := otherManager(name, port); conflict != "" {
		return fmt.Errorf("%s %s; %s, or make %s there and write `external: true`", name, conflict, fix, bridge)
	}
	return checkRoutes(name, port.Routes)
}

// checkAddress says why the bridge cannot get one of its `addresses`.
func (d *draft) checkAddress(b spec.Bridge, cidr netip.Prefix) error {
	if holder := d.want.Guest(b.Name, cidr.Addr()); holder != "" {
		return fmt.Errorf("address %s is wanted by %s, but %s has it; choose another", cidr.Addr(), b.Name, holder)
	}
	for _, name := range d.links.names() {
		overlaps := func(a address) bool { return a.CIDR.Overlaps(cidr) }
		if l := d.links[name]; b.NAT && name != b.Name && l.owner() != d.site.Name && slices.ContainsFunc(l.Addresses, overlaps) {
			return fmt.Errorf("the private subnet %s overlaps one on %s; choose another", cidr.Masked(), name)
		}
	}
	return nil
}

func checkRoutes(name string, routes []route) error {
	if i := slices.IndexFunc(routes, func(r route) bool { return r.immovable }); i >= 0 {
		return fmt.Errorf("%s carries a route to %s that refit cannot move, such as a multipath one or one through a nexthop object; "+
			"make the bridge with the tool that set that route, and write `external: true`", name, routes[i].To)
	}
	return nil
}

var (
	managedByNM       = regexp.MustCompile(`(?m)^managed=true`)
	managedByNetworkd = regexp.MustCompile(`(?m)^NETWORK_FILE=`)
)

// otherManager says what else would configure the port behind the bridge's back, and how to stop that.
func otherManager(name string, port *link) (conflict, fix string) {
	says := func(folder string, pattern *regexp.Regexp) bool {
		state, _ := os.ReadFile(fmt.Sprint(folder, port.index)) // most hosts have none
		return pattern.Match(state)
	}
	const fixAddress = "give it a fixed address in the host's network config"
	leased := slices.IndexFunc(port.Addresses, func(a address) bool { return a.Valid > 0 && (a.CIDR.Addr().Is4() || a.CIDR.IsSingleIP()) })
	switch {
	case says("/run/NetworkManager/devices/", managedByNM) && running("", "NetworkManager"):
		return "is managed by NetworkManager, which would take it back", "list it under unmanaged-devices in NetworkManager.conf"
	case says("/run/systemd/netif/links/", managedByNetworkd) && running("", "systemd-network"):
		return "is managed by systemd-networkd, which would take it back", "take it out of netplan or its .network file"
	case leased >= 0:
		return fmt.Sprintf("has %s from DHCP, which would not be renewed on the bridge", port.Addresses[leased].CIDR), fixAddress
	case slices.ContainsFunc(port.Routes, func(r route) bool { return r.Protocol == unix.RTPROT_DHCP }), running(name, "dhclient", "udhcpc", "dhcpcd"):
		return "is configured by DHCP, which would not be renewed on the bridge", fixAddress
	}
	return "", ""
}

// running reports whether one of the programs runs in this network namespace, with the argument unless that is "".
func running(argument string, programs ...string) bool {
	own, _ := os.Readlink("/proc/self/ns/net")
	all, _ := procfs.AllProcs() // one that cannot be read has ended
	return slices.ContainsFunc(all, func(p procfs.Proc) bool {
		if program, _ := p.Comm(); !slices.Contains(programs, program) {
			return false
		}
		namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", p.PID))
		line, _ := p.CmdLine()
		return namespace == own && (argument == "" || slices.Contains(strings.Fields(strings.Join(line, " ")), argument))
	})
}
