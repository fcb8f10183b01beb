//go:build linux

package bridge

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// address is one of a link's, with all that it takes to put it back.
type address struct {
	CIDR      netip.Prefix `json:"cidr"`
	Peer      netip.Prefix `json:"peer,omitzero"`
	Broadcast netip.Addr   `json:"broadcast,omitzero"`
	Label     string       `json:"label,omitempty"`
	Scope     int          `json:"scope,omitempty"`
	Flags     int          `json:"flags,omitempty"`
	// Valid and Preferred are lifetimes in seconds, or 0 for an address that is permanent.
	Valid     int `json:"valid,omitempty"`
	Preferred int `json:"preferred,omitempty"`

	temporary bool
}

func (all links) readAddresses() error {
	const settable = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE | unix.IFA_F_MANAGETEMPADDR
	found, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return fmt.Errorf("listing the host's addresses: %w", err)
	}
	indexed := all.byIndex()
	for _, f := range found {
		a := address{
			CIDR: prefixOf(f.IPNet), Peer: prefixOf(f.Peer), Broadcast: addrOf(f.Broadcast),
			Label: f.Label, Scope: f.Scope, Flags: f.Flags & settable, temporary: f.Flags&unix.IFA_F_TEMPORARY != 0,
		}
		if f.Flags&unix.IFA_F_PERMANENT == 0 {
			a.Valid, a.Preferred = f.ValidLft, f.PreferedLft
		}
		if l := indexed[f.LinkIndex]; l != nil && f.Flags&unix.IFA_F_DADFAILED == 0 {
			l.Addresses = append(l.Addresses, a)
		}
	}
	return nil
}

func (a address) netlink() *netlink.Addr {
	converted := &netlink.Addr{
		IPNet: ipNetOf(a.CIDR), Peer: ipNetOf(a.Peer), Broadcast: net.IPv4zero, // or the library makes one up
		Label: a.Label, Scope: a.Scope, Flags: a.Flags, ValidLft: a.Valid, PreferedLft: a.Preferred,
	}
	if a.Broadcast.IsValid() {
		converted.Broadcast = a.Broadcast.AsSlice()
	}
	return converted
}

// automatic reports whether this is the address that the kernel gives every link by itself.
func (a address) automatic() bool { return a.CIDR.Addr().Is6() && a.CIDR.Addr().IsLinkLocalUnicast() }

func (a address) covers(other netip.Addr) bool {
	return a.CIDR.Contains(other) || a.Peer.Contains(other)
}

func indexOf(addresses []address, cidr netip.Prefix) int {
	return slices.IndexFunc(addresses, func(a address) bool { return a.CIDR == cidr })
}

// lacking lists those of addresses that others does not have.
func lacking(addresses, others []address) []address {
	return slices.DeleteFunc(slices.Clone(addresses), func(a address) bool { return indexOf(others, a.CIDR) >= 0 })
}

// shown lists the addresses that somebody chose.
func shown(addresses []address) []string {
	var cidrs []string
	for _, a := range addresses {
		if !a.automatic() {
			cidrs = append(cidrs, a.CIDR.String())
		}
	}
	return cidrs
}

// addrOf and prefixOf give the zero value for nil, as ipNetOf gives nil for that.
func addrOf(ip net.IP) netip.Addr {
	converted, _ := netipx.FromStdIP(ip)
	return converted
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addrOf(network.IP), bits)
}

func ipNetOf(prefix netip.Prefix) *net.IPNet {
	if !prefix.IsValid() {
		return nil
	}
	return netipx.PrefixIPNet(prefix)
}
