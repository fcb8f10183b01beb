package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"refit/internal/budget"
	"refit/internal/lazy"
)

type bridgeEntry struct {
	Enabled   *bool             `yaml:"enabled,gate"`
	External  bool              `yaml:"external"`
	Ports     []at[linkName]    `yaml:"ports"`
	VLAN      at[int]           `yaml:"vlan"`
	Addresses []at[hostPrefix]  `yaml:"addresses"`
	MTU       at[int]           `yaml:"mtu"`
	MAC       at[macAddress]    `yaml:"mac"`
	STP       bool              `yaml:"stp"`
	NAT       at[bool]          `yaml:"nat"`
	Verify    []endpointAddress `yaml:"verify"`
	Pool      at[poolEntry]     `yaml:"pool"`
}

// readBridges reports faults as the directory's: a bridge is the host's, whether or not a workload uses it.
func (l *loader) readBridges(dir *directory, scope Scope) []Bridge {
	var bridges []Bridge
	l.bridges = map[string]*Bridge{}
	declared := map[string]*declaration[bridgeEntry]{}
	for _, p := range dir.sections["bridges"] {
		declared[p.name()] = declare[bridgeEntry](dir.newDecoder(scope), "bridge", p)
	}
	for _, name := range sortedKeys(declared) {
		item := declared[name]
		if enabled := item.entry.Enabled; enabled != nil && !*enabled && item.problems == nil {
			continue
		}
		if err := new(linkName).UnmarshalText([]byte(name)); err != nil {
			dir.fail(item.pos, "%v", err)
		}
		l.bridges[name] = nil // declared, but its pool is not known
		before := len(dir.problems)
		if dir.problems = append(dir.problems, item.problems...); item.problems != nil {
			continue
		}
		if bridge := item.entry.bridge(&dir.report, name, item.pos); len(dir.problems) == before {
			l.bridges[name], bridges = &bridge, append(bridges, bridge)
		}
	}
	dir.checkBridgesApart(bridges)
	return bridges
}

func (e bridgeEntry) bridge(r *report, name string, pos Pos) Bridge {
	b := Bridge{
		Name: name, Pos: pos, External: e.External, VLAN: e.VLAN.Value, MTU: e.MTU.Value,
		MAC: string(e.MAC.Value), STP: e.STP, NAT: e.NAT.Value, Verify: asSet(e.Verify),
	}
	for _, port := range e.Ports {
		b.Ports = append(b.Ports, string(port.Value))
	}
	for _, address := range e.Addresses {
		b.Addresses = append(b.Addresses, address.Value.Prefix)
	}
	b.Ports = asSet(b.Ports)
	if b.External && b.Hash() != (Bridge{Name: name, External: true}).Hash() {
		r.fail(pos, "bridge %q is external, so refit never changes it; keep only its pool, or remove `external`", name)
	}
	if e.Pool.Valid {
		b.Pool = e.Pool.Value.pool(r, b, e.Pool.Pos)
	}
	if b.NAT && !b.firstIPv4().IsValid() && b.Pool != nil {
		b.Addresses = append(b.Addresses, netip.PrefixFrom(b.Pool.Gateway, b.Pool.Subnet.Bits()))
	}
	e.check(r, b)
	return b
}

func (e bridgeEntry) check(r *report, b Bridge) {
	const lastVLAN, leastMTU, mostMTU = 4094, 1280, 65535
	switch {
	case e.VLAN.Valid && (b.VLAN < 1 || b.VLAN > lastVLAN):
		r.fail(e.VLAN.Pos, "vlan cannot be %d; write a number from 1 to %d", b.VLAN, lastVLAN)
	case e.VLAN.Valid && len(b.Ports) == 0:
		r.fail(e.VLAN.Pos, "vlan needs a port to make the tagged link on; add one under ports")
	}
	if e.MTU.Valid && (b.MTU < leastMTU || b.MTU > mostMTU) {
		r.fail(e.MTU.Pos, "mtu cannot be %d; write a number from %d to %d", b.MTU, leastMTU, mostMTU)
	}
	switch {
	case !b.NAT:
	case len(b.Ports) > 0:
		r.fail(e.NAT.Pos, "nat makes a private bridge, which has no ports; remove one or the other")
	case !b.firstIPv4().IsValid() && !e.Pool.Valid:
		r.fail(e.NAT.Pos, "nat needs a subnet; add one such as `pool: {subnet: 10.99.0.0/24}`")
	}
}

func (b Bridge) firstIPv4() netip.Prefix {
	if i := slices.IndexFunc(b.Addresses, func(p netip.Prefix) bool { return p.Addr().Is4() }); i >= 0 {
		return b.Addresses[i]
	}
	return netip.Prefix{}
}

// checkBridgesApart finds what two bridges cannot share.
func (r *report) checkBridgesApart(bridges []Bridge) {
	for i, b := range bridges {
		if !r.afford(budget.Value, len(bridges)*(1+len(b.Ports))) {
			return
		}
		for _, other := range bridges {
			if slices.Contains(b.Ports, other.Name) {
				r.fail(b.Pos, "%q is a bridge, so it cannot be a port of %q; name a NIC, bond or VLAN link", other.Name, b.Name)
			}
		}
		for _, other := range bridges[:i] {
			if p := slices.IndexFunc(b.Ports, func(port string) bool { return slices.Contains(other.Ports, port) }); p >= 0 && b.VLAN == other.VLAN {
				r.fail(b.Pos, "%s is a port of both %q and %q (%s); keep it in one, or give them different VLANs", b.Ports[p], b.Name, other.Name, other.Pos)
			}
			if mine, theirs, clash := b.clashWith(other); clash {
				r.fail(b.Pos, "%s on %q clashes with %s on %q (%s); give each bridge a subnet of its own", mine, b.Name, theirs, other.Name, other.Pos)
			}
			if b.Pool != nil && other.Pool != nil && b.Pool.overlaps(*other.Pool) {
				r.fail(b.Pos, "the pools of %q (%s) and %q (%s, at %s) overlap; give them separate ranges", b.Name, b.Pool, other.Name, other.Pool, other.Pos)
			}
		}
	}
}

// clashWith finds an address that both have, or a private subnet that the other reaches into.
func (b Bridge) clashWith(other Bridge) (mine, theirs netip.Prefix, clash bool) {
	subnets := func(b Bridge) []netip.Prefix {
		if b.Pool == nil {
			return b.Addresses
		}
		return append(slices.Clone(b.Addresses), b.Pool.Subnet)
	}
	for _, mine := range subnets(b) {
		for _, theirs := range subnets(other) {
			if (b.NAT || other.NAT) && mine.Overlaps(theirs) || mine.Addr() == theirs.Addr() && slices.Contains(b.Addresses, mine) {
				return mine, theirs, true
			}
		}
	}
	return mine, theirs, false
}

// linkName is one that the kernel takes, and that is no pattern to iptables.
type linkName string

var linkNames = lazy.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,14}$`)

func (v *linkName) UnmarshalText(text []byte) error {
	if *v = linkName(text); !linkNames.Match(text) {
		return fmt.Errorf("%q cannot name a link; write up to 15 letters, digits, -, _ and ., starting with a letter or digit", text)
	}
	return nil
}

// hostPrefix is one machine's address, with its subnet's length.
type hostPrefix struct{ netip.Prefix }

func (v *hostPrefix) UnmarshalText(text []byte) (err error) {
	if v.Prefix, err = netip.ParsePrefix(string(text)); err != nil || v.Addr().Is4In6() {
		return fmt.Errorf("%q is no address with a subnet's length; write one such as 10.0.0.7/24", text)
	}
	first, last := usable(v.Prefix)
	if address := v.Addr(); !address.IsGlobalUnicast() && !address.IsLinkLocalUnicast() || address.Less(first) || last.Less(address) {
		return fmt.Errorf("%s cannot be one machine's address; write one such as 10.0.0.7/24", text)
	}
	return nil
}

// endpointAddress is HOST:PORT.
type endpointAddress string

func (v *endpointAddress) UnmarshalText(text []byte) error {
	host, port, err := net.SplitHostPort(string(text))
	if *v = endpointAddress(text); host == "" || cmp.Or(err, new(portNumber).UnmarshalText([]byte(port))) != nil {
		return fmt.Errorf("%q is no HOST:PORT; write one such as 10.0.0.9:22 or \"[fd00::9]:22\"", text)
	}
	return nil
}
