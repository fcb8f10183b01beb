//go:build linux

package bridge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"refit/internal/wait"
)

// maker is one way of making bridges: by a network manager, or by netlink alone.
type maker interface {
	// name is what users know it by. It is also stored.
	name() string
	// runs reports whether it can be asked now.
	runs() bool
	// claim returns the host's own config of a port, also while refit's stands in for it, or nil if
	// the port is not this maker's. An error says why the port cannot be bridged.
	claim(name string, port *link) (*portConfig, error)
	// apply carries out its part of a transition. It can start from anywhere along it.
	apply(ctx context.Context, t transition) error
}

// makers are in the order in which they are asked. The kernel comes last, and sets what no manager did.
var makers = []maker{networkManager{}, networkd{}, kernel{}}

// managerTimeout is how long a manager has to configure the links, and to get their leases.
const managerTimeout = 30 * time.Second

// transition is a walk, with what the managers are told before and after it.
type transition struct {
	walk
	before, after ledger
	// undo goes on past errors.
	undo bool
}

func (t transition) apply() (failure error) {
	if failure = t.setMACs(); failure != nil && !t.undo {
		return failure
	}
	for _, m := range makers {
		ctx, cancel := context.WithTimeout(context.Background(), managerTimeout)
		failure = cmp.Or(failure, m.apply(ctx, t))
		if cancel(); failure != nil && !t.undo {
			break
		}
	}
	return failure
}

// setMACs comes first, as a manager sets a bridge's MAC only when it makes the link, and asks for a lease with it.
func (t transition) setMACs() (failure error) {
	for name, to := range t.to {
		handle, err := netlink.LinkByName(name)
		if err == nil && to.Managed && to.Kind == kindBridge && handle.Attrs().HardwareAddr.String() != to.MAC {
			failure = cmp.Or(failure, setMAC(handle, to.MAC))
		}
	}
	return failure
}

// of returns those of the walk's bridges that the manager has before it, and those that it has after it.
func (t transition) of(m maker) (before, after map[string]*delegation) {
	pick := func(l ledger) map[string]*delegation {
		picked := map[string]*delegation{}
		for _, name := range t.order() {
			if d := l.Bridges[name].Delegation; d != nil && d.Manager == m.name() {
				picked[name] = d
			}
		}
		return picked
	}
	return pick(t.before), pick(t.after)
}

// await waits until the manager has configured the links, and they have their leases. Only a missing
// lease is an error, as a link that had none may well wait for one for ever.
// It calls configured for every link in each round, so that can prompt the manager.
func (t transition) await(ctx context.Context, names []string, configured func(name string, index int) bool) error {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { // a port that leaves with no address
		to := t.to[name]
		return to == nil || to.Kind != kindBridge && to.Master == "" && len(shown(to.Addresses)) == 0
	})
	for {
		var lost error
		settled := true
		for _, name := range names {
			handle, err := netlink.LinkByName(name)
			var present []netlink.Addr
			if err == nil {
				present, err = dump(func() ([]netlink.Addr, error) { return netlink.AddrList(handle, netlink.FAMILY_ALL) })
			}
			for _, lease := range t.to[name].leases() {
				if !slices.ContainsFunc(present, func(a netlink.Addr) bool { return prefixOf(a.IPNet) == lease.CIDR }) {
					lost = fmt.Errorf("%s did not get the lease of %s from the DHCP server", name, lease.CIDR.Addr())
				}
			}
			settled = err == nil && configured(name, handle.Attrs().Index) && settled
		}
		if settled && lost == nil || !wait.Sleep(ctx, 20*time.Millisecond) {
			return lost
		}
	}
}

// plugged lists the ports of the delegations that have a carrier, and the bridges that stay and have such
// a port. A manager does not finish with the others.
func plugged(before, after map[string]*delegation) []string {
	var names []string
	for i, delegations := range []map[string]*delegation{before, after} {
		for bridge, d := range delegations {
			for port := range d.Ports {
				if handle, err := netlink.LinkByName(port); err != nil || handle.Attrs().RawFlags&unix.IFF_LOWER_UP == 0 {
					continue
				}
				if names = append(names, port); i == 1 {
					names = append(names, bridge)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// delegation is what a network manager is told about one bridge.
type delegation struct {
	Manager   string         `json:"manager"`
	MAC       string         `json:"mac"`
	MTU       int            `json:"mtu"`
	STP       bool           `json:"stp,omitempty"`
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	// Ports are those that the manager has. The bridge gets the IP config of Lender.
	Ports  map[string]portConfig `json:"ports,omitempty"`
	Lender string                `json:"lender,omitempty"`
}

func (d *delegation) clone() *delegation {
	if d == nil {
		return nil
	}
	copied := *d
	copied.Ports = map[string]portConfig{}
	maps.Copy(copied.Ports, d.Ports)
	return &copied
}

func (d *delegation) has(port string) bool {
	if d == nil {
		return false
	}
	_, found := d.Ports[port]
	return found
}

// portConfig is the host's own config of a port.
type portConfig struct {
	// Source is networkd's file, or the UUID of NetworkManager's profile.
	Source   string    `json:"source,omitempty"`
	Sections []section `json:"sections,omitempty"`
	// Members are NetworkManager's profiles of a bond's links, where they name Source.
	Members [][]section `json:"members,omitempty"`
	// WantsAddress is set if it has a fixed address, or asks for one.
	WantsAddress bool     `json:"wants_address,omitempty"`
	Identity     identity `json:"identity,omitzero"`
	// MTU is the one that the port is to have in the bridge.
	MTU int `json:"mtu,omitempty"`
}

// section is a part of a config, in its manager's own words.
type section struct {
	Name     string    `json:"name"`
	Settings []setting `json:"settings"`
}

type setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// identity is what a manager derives from a link's name or kind. The bridge is given the port's, or it
// would get other addresses, and its routes another rank.
type identity struct {
	// ClientID is DHCP's, and DUID is DHCPv6's. Both are hexadecimal.
	ClientID string `json:"client_id,omitempty"`
	DUID     string `json:"duid,omitempty"`
	IAID     string `json:"iaid,omitempty"`
	// Token is the host's part of its addresses from router advertisements.
	Token   netip.Addr `json:"token,omitzero"`
	Metric4 int        `json:"metric4,omitempty"`
	Metric6 int        `json:"metric6,omitempty"`
}

// or fills in what the port cannot tell now, as when it has no lease yet.
func (i identity) or(known identity) identity {
	return identity{
		cmp.Or(i.ClientID, known.ClientID), cmp.Or(i.DUID, known.DUID), cmp.Or(i.IAID, known.IAID),
		cmp.Or(i.Token, known.Token), cmp.Or(i.Metric4, known.Metric4), cmp.Or(i.Metric6, known.Metric6),
	}
}
