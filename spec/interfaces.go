package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"refit/internal/suggest"
)

// AutoAddress asks for an address from the bridge's pool.
const AutoAddress = "auto"

// Interface joins a guest to a host Bridge or to a libvirt Network.
type Interface struct {
	Bridge  string `json:"bridge,omitempty"`
	Network string `json:"network,omitempty"`
	// Address is in CIDR form or AutoAddress; empty means DHCP.
	Address string `json:"address,omitempty"`
	// Gateway and DNS are the pool's unless they were written.
	Gateway string   `json:"gateway,omitempty"`
	DNS     []string `json:"dns,omitempty"`
	// MAC is in lower case; empty derives one from the site, the host, the name and the link.
	MAC string `json:"mac,omitempty"`
	// ExtraAddresses are fixed ones beside Address, in CIDR form. Address is for IPv6 only if all of these are.
	ExtraAddresses []string `json:"extra_addresses,omitempty"`
	// ExtraGateway is the one for IPv6, if Gateway is for IPv4.
	ExtraGateway string `json:"extra_gateway,omitempty"`
}

// FixedAddresses returns all of its addresses but AutoAddress and one from DHCP.
func (i Interface) FixedAddresses() []netip.Prefix {
	var fixed []netip.Prefix
	for _, text := range append([]string{i.Address}, i.ExtraAddresses...) {
		if address, err := netip.ParsePrefix(text); err == nil {
			fixed = append(fixed, address)
		}
	}
	return fixed
}

// Gateways returns at most one for each family.
func (i Interface) Gateways() []netip.Addr {
	var gateways []netip.Addr
	for _, text := range []string{i.Gateway, i.ExtraGateway} {
		if gateway, err := netip.ParseAddr(text); err == nil {
			gateways = append(gateways, gateway.WithZone(""))
		}
	}
	return gateways
}

// InterfacesOf returns none for a kind that has none.
func InterfacesOf(d Definition) []Interface {
	if guest, ok := d.(interface{ interfaces() []Interface }); ok {
		return guest.interfaces()
	}
	return nil
}

func interfaceClaims(links []Interface) []string {
	var claims []string
	for _, link := range links {
		for _, address := range link.FixedAddresses() {
			claims = append(claims, "address "+address.Addr().String())
		}
		if link.MAC != "" {
			claims = append(claims, "mac "+link.MAC)
		}
	}
	return claims
}

type interfaceEntry struct {
	Bridge  at[string]        `yaml:"bridge,choice"`
	Network string            `yaml:"network,choice"`
	Address []at[linkAddress] `yaml:"address"`
	Gateway []at[ipAddress]   `yaml:"gateway"`
	DNS     []ipAddress       `yaml:"dns"`
	MAC     at[macAddress]    `yaml:"mac"`
}

// setsDefaultRoute reports whether a gateway is written that takes the place of any pool's. One for the IPv6
// of a link with several addresses does not.
func (e interfaceEntry) setsDefaultRoute() bool {
	return slices.ContainsFunc(e.Gateway, func(gateway at[ipAddress]) bool { return len(e.Address) < 2 || !isIPv6(string(gateway.Value)) })
}

func isIPv6(address string) bool { return strings.Contains(address, ":") }

// interfaces gives those without an address the kind's default.
func (w *draft) interfaces(entries []at[interfaceEntry], defaultAddress string) []Interface {
	var links []Interface
	routed := slices.ContainsFunc(entries, func(e at[interfaceEntry]) bool { return e.Value.setsDefaultRoute() })
	for _, entry := range entries {
		e := entry.Value
		link := Interface{Bridge: e.Bridge.Value, Network: e.Network, Address: defaultAddress, DNS: asList(e.DNS), MAC: string(e.MAC.Value)}
		pos := entry.Pos
		for i, address := range w.inOrder(e.Address) {
			if i == 0 {
				link.Address, pos = string(address.Value), address.Pos
			} else {
				link.ExtraAddresses = append(link.ExtraAddresses, string(address.Value))
			}
			w.holdings = append(w.holdings, addressHolding(w.String(), link.Bridge+link.Network, string(address.Value), address.Pos)...)
		}
		subnets := link.FixedAddresses()
		pool := w.poolFor(link, e.Bridge.Pos, pos)
		if pool != nil && link.Address == AutoAddress {
			subnets = slices.Insert(subnets, 0, pool.Subnet)
		}
		for _, gateway := range e.Gateway {
			w.checkGateway(link, subnets, gateway)
			link.addGateway(string(gateway.Value))
		}
		if pool != nil && link.Address != "" && slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Masked() == pool.Subnet }) {
			if e.DNS == nil {
				link.DNS = pool.DNS
			}
			if !routed && pool.Gateway.IsValid() && !slices.Contains(subnets, netip.PrefixFrom(pool.Gateway, pool.Subnet.Bits())) {
				link.addGateway(pool.Gateway.String())
				routed = true // a guest has one default route
			}
		}
		w.holdings = append(w.holdings, macHolding(w.String(), link.MAC, e.MAC.Pos)...)
		links = append(links, link)
	}
	return links
}

// inOrder puts auto or dhcp first, and IPv4 before IPv6, so that it does not matter which family is written first.
func (r *report) inOrder(written []at[linkAddress]) []at[linkAddress] {
	const assigned, ipv4, ipv6 = 0, 1, 2
	rank := func(address at[linkAddress]) int {
		switch text := string(address.Value); {
		case text == "" || text == AutoAddress:
			return assigned
		case isIPv6(text):
			return ipv6
		}
		return ipv4
	}
	sorted := slices.SortedStableFunc(slices.Values(written), func(a, b at[linkAddress]) int { return cmp.Compare(rank(a), rank(b)) })
	if len(sorted) > 1 && rank(sorted[1]) == assigned {
		r.fail(sorted[1].Pos, "an interface takes auto or dhcp only once, and both are for IPv4; keep one, and write its other addresses out")
	}
	return sorted
}

func (i *Interface) addGateway(gateway string) {
	switch {
	case i.Gateway == "":
		i.Gateway = gateway
	case isIPv6(gateway):
		i.ExtraGateway = gateway
	default:
		i.Gateway, i.ExtraGateway = gateway, i.Gateway
	}
}

// poolFor checks the link against its bridge, and returns that bridge's pool if it has one.
func (w *draft) poolFor(link Interface, bridgePos, addressPos Pos) *Pool {
	bridge, declared := w.loader.bridges[link.Bridge]
	switch {
	case link.Bridge == "" && link.Address == AutoAddress:
		w.fail(addressPos, "only a bridge's pool gives addresses; write dhcp, or an address such as 10.0.0.7/24")
	case link.Bridge != "" && !declared:
		w.fail(bridgePos, "bridge %q is not declared; %s", link.Bridge,
			suggest.Hint(link.Bridge, sortedKeys(w.loader.bridges), "add it under bridges"))
	case bridge == nil:
	case link.Address == AutoAddress && bridge.Pool == nil:
		w.fail(addressPos, "bridge %q has no pool to take an address from; give it one, or write an address such as 10.0.0.7/24", link.Bridge)
	case link.Address == "" && bridge.NAT:
		w.warn(addressPos, "refit runs no DHCP server on %q; write `address: auto`, unless you run one", link.Bridge)
	default:
		return bridge.Pool
	}
	return nil
}

// checkGateway lets a gateway lie outside the link's subnets, as hosting providers have it. In a private subnet
// that is far more likely a slip.
func (r *report) checkGateway(link Interface, subnets []netip.Prefix, written at[ipAddress]) {
	gateway, pos := netip.MustParseAddr(string(written.Value)), written.Pos
	family := "IPv4"
	if gateway.Is6() {
		family = "IPv6"
	}
	subnets = slices.DeleteFunc(slices.Clone(subnets), func(p netip.Prefix) bool { return p.Addr().Is6() != gateway.Is6() })
	switch {
	case slices.ContainsFunc(link.Gateways(), func(other netip.Addr) bool { return other.Is6() == gateway.Is6() }):
		r.fail(pos, "an interface has one gateway for %s; remove one", family)
	case link.Address == "" && (gateway.Is4() || len(link.ExtraAddresses) == 0):
		r.fail(pos, "with DHCP, the lease names the gateway; remove it, or add an address")
	case gateway.IsLinkLocalUnicast() || slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Contains(gateway) }):
	case !gateway.IsGlobalUnicast():
		r.fail(pos, "%s cannot be a gateway; write a router's address", gateway)
	case len(subnets) == 0 && (link.Address != AutoAddress || gateway.Is6()):
		r.fail(pos, "gateway %s needs an %s address on its interface; add one to `address`, which takes a list", gateway, family)
	case len(subnets) > 0 && subnets[0].Addr().IsPrivate() && !subnets[0].IsSingleIP():
		r.fail(pos, "gateway %s lies outside %s; change it, or the address (one with /%d can have any gateway on its link)", gateway, subnets[0].Masked(), gateway.BitLen())
	}
}

// linkAddress is an address with its subnet's length, AutoAddress, or empty for DHCP.
type linkAddress string

func (v *linkAddress) UnmarshalText(text []byte) error {
	if string(text) == AutoAddress || string(text) == "dhcp" {
		*v = linkAddress(unless(string(text), "dhcp"))
		return nil
	}
	var prefix hostPrefix
	if err := prefix.UnmarshalText(text); err != nil {
		return fmt.Errorf("%w, auto or dhcp", err)
	}
	*v = linkAddress(prefix.String())
	return nil
}

// macAddress is a unicast address in its standard spelling.
type macAddress string

func (v *macAddress) UnmarshalText(text []byte) error {
	mac, err := net.ParseMAC(string(text))
	if err != nil || len(mac) != 6 || mac[0]&1 != 0 || slices.Max(mac) == 0 {
		return fmt.Errorf("%q is no unicast MAC; write one such as 52:54:00:12:34:56", text)
	}
	*v = macAddress(mac.String())
	return nil
}
