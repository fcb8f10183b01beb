package runtime

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"net"
	"slices"
	"strings"

	"refit/spec"
)

// FactAddress starts the name of the fact that holds an address from a pool, in CIDR form.
const FactAddress = "address on "

// AddressFact names the fact for the ith of links. It does not depend on the links of other bridges.
func AddressFact(links []spec.Interface, i int) string {
	if n := earlierOnLink(links, i); n > 0 {
		return fmt.Sprintf("%s%s #%d", FactAddress, links[i].Bridge, n+1)
	}
	return FactAddress + links[i].Bridge
}

func earlierOnLink(links []spec.Interface, i int) (count int) {
	for _, earlier := range links[:i] {
		if earlier.Bridge == links[i].Bridge && earlier.Network == links[i].Network {
			count++
		}
	}
	return count
}

// Identity is what a workload's UUID and MACs are derived from. Changing it changes every guest's.
func (s Site) Identity(workload string) string {
	return fmt.Sprintf("refit:%s/%s/%s", s.Name, s.Host, workload)
}

// Interfaces returns the revision's interfaces, each with a MAC, and with its address from the pool if that is
// known.
func (r Revision) Interfaces(site Site) []spec.Interface {
	links := slices.Clone(spec.InterfacesOf(r.Definition))
	derived := r.DerivedMACs(site)
	for i, link := range links {
		links[i].MAC = cmp.Or(link.MAC, derived[i])
		if link.Address == spec.AutoAddress {
			links[i].Address = cmp.Or(r.Facts[AddressFact(links, i)], spec.AutoAddress)
		}
	}
	return links
}

// DerivedMACs returns, for each interface, the MAC that it gets unless one was written.
func (r Revision) DerivedMACs(site Site) []string {
	var macs []string
	links := spec.InterfacesOf(r.Definition)
	for i, link := range links {
		macs = append(macs, DerivedMAC(fmt.Sprintf("%s/%s/%s/%d", site.Identity(r.Name), link.Bridge, link.Network, earlierOnLink(links, i))))
	}
	return macs
}

// DerivedMAC returns a locally administered MAC that is always the same for one identity.
func DerivedMAC(identity string) string {
	const locallyAdministered = 0x52
	sum := sha256.Sum256([]byte(identity))
	return append(net.HardwareAddr{locallyAdministered}, sum[:5]...).String()
}

// GuestLink names the host's end of a guest's interface. It starts with GuestLinkPrefix.
func GuestLink(link spec.Interface) string { return GuestLinkPrefix(link.Bridge) + word(link.MAC)[:7] }

// GuestLinkPrefix returns the start of the names of a bridge's guest links. It tells which links belong in the
// bridge, even once that has been deleted.
func GuestLinkPrefix(bridge string) string { return "rf" + word(bridge)[:6] }

// SideBridge names the bridge that containers join, which is linked to the given one. With a network
// on that one itself, Docker would cut its other containers off from all that lies behind it.
func SideBridge(bridge string) string { return "rd" + word(bridge)[:6] }

func word(text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))
}
