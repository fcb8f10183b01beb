package spec

import (
	"net/netip"
	"slices"
)

func (c *Container) interfaces() []Interface { return c.Interfaces }

// applyInterfaces refuses what Docker cannot do on a host's bridge.
func (k *networkKeys) applyInterfaces(w *draft, c *Container) {
	if len(k.Interfaces) == 0 {
		return
	}
	before := len(w.problems)
	c.Interfaces = w.interfaces(k.Interfaces, AutoAddress)
	if c.NetworkMode != "" {
		w.fail(k.NetworkMode.Pos, "network_mode cannot be combined with interfaces; keep one")
	}
	if len(k.Ports) > 0 && slices.ContainsFunc(c.Interfaces, func(link Interface) bool { return link.Gateway != "" }) {
		w.fail(k.Ports[0].Pos, "a container with a gateway on a bridge is reached at its own address there; remove ports")
	}
	for i, link := range c.Interfaces {
		written := k.Interfaces[i]
		switch address, _ := netip.ParsePrefix(link.Address); {
		case link.Network != "":
			w.fail(written.Pos, "a container cannot join a libvirt network; name a bridge, or use networks")
		case len(link.ExtraAddresses) > 0:
			w.fail(written.Value.Address[1].Pos, "a container gets one IPv4 address on a bridge; keep one, or use a VM or an LXD instance")
		case link.Address != AutoAddress && !address.Addr().Is4():
			w.fail(written.Value.Address[0].Pos, "a container gets neither DHCP nor IPv6 on a bridge; write auto, or an address such as 10.0.0.7/24")
		case len(w.problems) == before && w.hasDistantGateway(link):
			w.fail(written.Value.Gateway[0].Pos, "a container's gateway has to lie in its subnet; change it or the address, or use a VM or an LXD instance")
		case slices.ContainsFunc(c.Interfaces[:i], func(earlier Interface) bool { return earlier.Bridge == link.Bridge }):
			w.fail(written.Pos, "a container can join bridge %q only once; remove one", link.Bridge)
		}
	}
}

// hasDistantGateway reports whether a written gateway lies outside the subnet of a link with one address.
func (w *draft) hasDistantGateway(link Interface) bool {
	subnet, _ := netip.ParsePrefix(link.Address)
	if bridge := w.loader.bridges[link.Bridge]; link.Address == AutoAddress && bridge != nil && bridge.Pool != nil {
		subnet = bridge.Pool.Subnet
	}
	return subnet.IsValid() && slices.ContainsFunc(link.Gateways(), func(gateway netip.Addr) bool { return !subnet.Contains(gateway) })
}
