//go:build linux

package bridge

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"refit/internal/suggest"
	"refit/spec"
)

func (d *draft) noSuchPort(name string) error {
	return fmt.Errorf("this host has no link %s; %s", name, suggest.Hint(name, d.links.names(), "`ip link` lists them"))
}

// admit says why a link cannot be given to the bridge, or else hands it to its manager.
func (d *draft) admit(b spec.Bridge, name string) error {
	bridge, port := b.Name, d.links[name]
	switch {
	case port.Master != bridge && d.owns(port.Master):
		return fmt.Errorf("%s is still in %s; disable the workloads on that, and `refit deploy --prune` moves it", name, port.Master)
	case port.Master != "" && port.Master != bridge:
		return fmt.Errorf("%s is in %s already; take it out of there, or name that in its place", name, port.Master)
	case port.Kind == kindBridge || port.MAC == "":
		return fmt.Errorf("%s cannot be in a bridge; name a NIC, bond or VLAN link", name)
	}
	if err := d.delegate(b, name); err != nil {
		return err
	}
	return checkRoutes(name, port.Routes, d.entry(b.Name).Delegation.has(name))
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

// checkRoutes finds a route that cannot move. A network manager makes its own again.
func checkRoutes(name string, routes []route, managed bool) error {
	ofManagers := []int{unix.RTPROT_KERNEL, unix.RTPROT_STATIC, unix.RTPROT_DHCP, unix.RTPROT_RA}
	if i := slices.IndexFunc(routes, func(r route) bool { return r.Immovable && (!managed || !slices.Contains(ofManagers, r.Protocol)) }); i >= 0 {
		return fmt.Errorf("%s carries a route to %s that refit cannot move, such as a multipath one or one through a nexthop object; "+
			"make the bridge with the tool that set that route, and write `external: true`", name, routes[i].To)
	}
	return nil
}
