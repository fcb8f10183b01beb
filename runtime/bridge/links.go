//go:build linux

package bridge

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	kindBridge = "bridge"
	kindVLAN   = "vlan"
	kindVeth   = "veth"
)

// link is one of the host's, as it is or as it is to be.
type link struct {
	Kind string `json:"kind"`
	// Parent is what a VLAN link lies on, or the other end of a veth that is to be made.
	Parent string `json:"parent,omitempty"`
	VLAN   int    `json:"vlan,omitempty"`
	Alias  string `json:"alias,omitempty"`
	Master string `json:"master,omitempty"`
	MAC    string `json:"mac,omitempty"`
	MTU    int    `json:"mtu"`
	Up     bool   `json:"up,omitempty"`
	STP    bool   `json:"stp,omitempty"`
	// Silent has neither ARP nor IPv6, so that it never answers for the host.
	Silent bool `json:"silent,omitempty"`
	// Guest may go away at any moment.
	Guest bool `json:"guest,omitempty"`
	// Managed is configured by a network manager.
	Managed bool `json:"managed,omitempty"`
	// Renumbered gets addresses that only its manager can know.
	Renumbered bool      `json:"renumbered,omitempty"`
	Addresses  []address `json:"addresses,omitempty"`
	Routes     []route   `json:"routes,omitempty"`

	index   int
	carrier bool
}

// links are by name.
type links map[string]*link

// tagPrefix starts the alias of every link that refit makes for a site; the number is its format.
const tagPrefix = "refit:1:"

// owner is the site that made the link, or "".
func (l *link) owner() string {
	if site, tagged := strings.CutPrefix(l.Alias, tagPrefix); tagged {
		return site
	}
	return ""
}

func (all links) clone() links {
	copied := make(links, len(all))
	for name, l := range all {
		twin := *l
		twin.Addresses, twin.Routes = slices.Clone(l.Addresses), slices.Clone(l.Routes)
		copied[name] = &twin
	}
	return copied
}

func (all links) names() []string { return slices.Sorted(maps.Keys(all)) }

func (all links) members(bridge string) []string {
	return slices.DeleteFunc(all.names(), func(name string) bool { return all[name].Master != bridge })
}

func (all links) byIndex() map[int]*link {
	indexed := make(map[int]*link, len(all))
	for _, l := range all {
		indexed[l.index] = l
	}
	return indexed
}

// readLinks reads the host's links and their addresses, without the routes.
func readLinks() (links, error) {
	found, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("listing the host's links: %w", err)
	}
	names := map[int]string{}
	for _, l := range found {
		names[l.Attrs().Index] = l.Attrs().Name
	}
	all := links{}
	for _, l := range found {
		all[l.Attrs().Name] = linkOf(l, names)
	}
	return all, all.readAddresses()
}

func linkOf(found netlink.Link, names map[int]string) *link {
	attrs := found.Attrs()
	l := &link{
		Kind: found.Type(), Alias: attrs.Alias, Master: names[attrs.MasterIndex], MAC: attrs.HardwareAddr.String(), MTU: attrs.MTU,
		Up: attrs.Flags&net.FlagUp != 0, Silent: attrs.RawFlags&unix.IFF_NOARP != 0,
		index: attrs.Index, carrier: attrs.RawFlags&unix.IFF_LOWER_UP != 0,
	}
	switch found := found.(type) {
	case *netlink.Vlan:
		l.Parent, l.VLAN = names[attrs.ParentIndex], found.VlanId
	case *netlink.Bridge:
		state, _ := os.ReadFile(bridgeSetting(attrs.Name, "stp_state")) // it has gone meanwhile
		l.STP = len(state) > 0 && state[0] != '0'
	}
	return l
}

// bridgeSetting returns the sysfs path of a setting that the netlink library lacks.
func bridgeSetting(bridge, name string) string {
	return "/sys/class/net/" + bridge + "/bridge/" + name
}

// dump asks again when the kernel says that things changed while it answered.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	const tries = 20
	for range tries {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}
