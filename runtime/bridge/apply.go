//go:build linux

package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"refit/internal/statefile"
)

// walk takes some links from one state to another. It can start from anywhere between the two,
// and touches nothing in which they agree.
type walk struct{ from, to links }

// stages lists the steps in the order that loses no packet: an address is on both links while its routes move.
func (w walk) stages() []func(name string) error {
	return []func(string) error{
		w.make, w.configure, w.addAddresses, w.enslave, w.addRoutes,
		w.dropRoutes, w.dropAddresses, w.release, w.delete,
		// The kernel takes an address's secondaries and routes away with it.
		w.addAddresses, w.addRoutes, w.finish,
	}
}

// apply runs every stage on every link. It stops at the first error, unless keepGoing is set, as it is for an
// undo.
func (w walk) apply(keepGoing bool) error {
	var failures error
	for _, stage := range w.stages() {
		for _, name := range w.order() {
			err := stage(name)
			if guest := cmp.Or(w.to[name], w.from[name]).Guest; err == nil || guest && isGone(err) {
				continue
			}
			if failures = cmp.Or(failures, fmt.Errorf("%s: %w", name, err)); !keepGoing {
				return failures
			}
		}
	}
	return failures
}

// order lists the links, each after the one that it lies on.
func (w walk) order() []string {
	rank := func(name string) int {
		return slices.Index([]string{kindVLAN, kindBridge}, cmp.Or(w.to[name], w.from[name]).Kind)
	}
	names := slices.Concat(w.from.names(), w.to.names())
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	return slices.Compact(names)
}

// with calls do for a link that stays, and skips one that is to go. For one that is new, from is empty.
func (w walk) with(name string, do func(handle netlink.Link, from, to *link) error) error {
	if w.to[name] == nil {
		return nil
	}
	handle, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return do(handle, cmp.Or(w.from[name], &link{}), w.to[name])
}

func isGone(err error) bool {
	return errors.As(err, new(netlink.LinkNotFoundError)) || errors.Is(err, unix.ENODEV)
}

func ignore(err error, harmless ...unix.Errno) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok && slices.Contains(harmless, errno) {
		return nil
	}
	return err
}

func (w walk) make(name string) error {
	l := w.to[name]
	if l == nil || w.from[name] != nil {
		return nil
	}
	if made, err := netlink.LinkByName(name); err == nil && l.Managed {
		return netlink.LinkSetAlias(made, l.Alias)
	} else if !isGone(err) {
		return nil
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	// udev gives a new link a MAC of its own choice, unless it is made with one. A VLAN link follows its parent.
	if l.Kind != kindVLAN {
		attrs.HardwareAddr, _ = net.ParseMAC(l.MAC) // some need none
	}
	var made netlink.Link
	switch l.Kind {
	case kindVLAN:
		parent, err := netlink.LinkByName(l.Parent)
		if err != nil {
			return err
		}
		attrs.ParentIndex = parent.Attrs().Index
		made = &netlink.Vlan{LinkAttrs: attrs, VlanId: l.VLAN}
	case kindVeth:
		pair := netlink.NewVeth(attrs)
		made, pair.PeerName = pair, l.Parent
		pair.PeerHardwareAddr, _ = net.ParseMAC(cmp.Or(w.to[l.Parent], &link{}).MAC)
	default:
		made = &netlink.Bridge{LinkAttrs: attrs}
	}
	if err := netlink.LinkAdd(made); errors.Is(err, unix.EOPNOTSUPP) {
		return fmt.Errorf("this kernel cannot make a %s link", l.Kind)
	} else if err != nil {
		return fmt.Errorf("making it: %w", err)
	}
	return netlink.LinkSetAlias(made, l.Alias)
}

func (w walk) configure(name string) error {
	return w.with(name, func(handle netlink.Link, from, to *link) error {
		for _, setting := range []struct {
			what    string
			changes bool
			set     func() error
		}{
			// A bridge whose MAC was never set takes its lowest guest's. A VLAN link follows its parent.
			{"MAC", from.MAC != to.MAC && to.Kind != kindVLAN && to.MAC != "", func() error { return setMAC(handle, to.MAC) }},
			{fmt.Sprint("MTU to ", to.MTU), from.MTU != to.MTU, func() error { return setMTU(handle, to.MTU) }},
			{"STP", from.STP != to.STP, func() error { return setSTP(name, to.STP) }},
			{"ARP off", to.Silent && !from.Silent, func() error { return silence(handle) }},
			{"state", to.Up && !from.Up, func() error { return netlink.LinkSetUp(handle) }},
		} {
			if !setting.changes {
				continue
			}
			if err := setting.set(); err != nil {
				return fmt.Errorf("setting its %s: %w", setting.what, err)
			}
		}
		return nil
	})
}

func setMAC(handle netlink.Link, text string) error {
	mac, err := net.ParseMAC(text)
	if err != nil {
		return err
	}
	return netlink.LinkSetHardwareAddr(handle, mac)
}

// setMTU sets a link's MTU. On a bridge it forces a change of value, as only that keeps it from following its
// guests.
func setMTU(handle netlink.Link, mtu int) error {
	if handle.Type() == kindBridge && handle.Attrs().MTU == mtu {
		if err := netlink.LinkSetMTU(handle, mtu+1); err != nil {
			return err
		}
	}
	return netlink.LinkSetMTU(handle, mtu)
}

// forwardDelay is STP's shortest, in seconds. With the default, a port is deaf for 30 s.
const forwardDelay = 2

func setSTP(bridge string, on bool) error {
	if !on {
		return writeSetting(bridgeSetting(bridge, "stp_state"), "0")
	}
	return cmp.Or(writeSetting(bridgeSetting(bridge, "forward_delay"), fmt.Sprint(forwardDelay*100)), writeSetting(bridgeSetting(bridge, "stp_state"), "1"))
}

func silence(handle netlink.Link) error {
	err := writeSetting("/proc/sys/net/ipv6/conf/"+handle.Attrs().Name+"/disable_ipv6", "1")
	return cmp.Or(statefile.IgnoreMissing(err), netlink.LinkSetARPOff(handle))
}

func writeSetting(path, value string) error { return os.WriteFile(path, []byte(value), 0o644) }

func (w walk) enslave(name string) error {
	return w.with(name, func(handle netlink.Link, from, to *link) error {
		if to.Master == "" || to.Master == from.Master && !cmp.Or(w.to[to.Master], to).Managed {
			return nil
		}
		master, err := netlink.LinkByName(to.Master)
		if err != nil {
			return err
		}
		if err := netlink.LinkSetMaster(handle, master); err != nil {
			return fmt.Errorf("joining %s: %w", to.Master, err)
		}
		return nil
	})
}

func (w walk) release(name string) error {
	return w.with(name, func(handle netlink.Link, from, to *link) (err error) {
		if to.Master == "" && from.Master != "" {
			err = netlink.LinkSetNoMaster(handle)
		}
		if from.Up && !to.Up {
			err = cmp.Or(err, netlink.LinkSetDown(handle))
		}
		return err
	})
}

func (w walk) delete(name string) error {
	if w.to[name] != nil {
		return nil
	}
	handle, err := netlink.LinkByName(name)
	if isGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	return netlink.LinkDel(handle)
}

func (w walk) addAddresses(name string) error {
	return w.with(name, func(handle netlink.Link, from, to *link) error {
		present, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(handle, netlink.FAMILY_ALL) })
		if err != nil {
			return err
		}
		for _, a := range to.Addresses {
			i := slices.IndexFunc(present, func(p netlink.Addr) bool { return prefixOf(p.IPNet) == a.CIDR })
			gained := indexOf(from.Addresses, a.CIDR) < 0
			if tentative := i >= 0 && present[i].Flags&unix.IFA_F_TENTATIVE != 0; tentative && gained && !to.Managed {
				_ = netlink.AddrDel(handle, &present[i]) // the kernel's own copy, which would be deaf for 2 s
			} else if i >= 0 || a.CIDR.Addr().Is6() && (from.Silent || to.Silent) || a.automatic() && to.Managed {
				continue
			}
			if a.CIDR.Addr().Is6() {
				a.Flags |= unix.IFA_F_NODAD
			}
			if err := netlink.AddrReplace(handle, a.netlink()); err != nil {
				return fmt.Errorf("adding %s: %w", a.CIDR, err)
			}
		}
		for _, donor := range w.donors(name) {
			copyNeighbours(donor, handle)
		}
		return nil
	})
}

// donors are the links whose addresses go to the named one.
func (w walk) donors(name string) []string {
	return slices.DeleteFunc(w.from.names(), func(donor string) bool {
		lost := w.from[donor].Addresses
		if to := w.to[donor]; to != nil {
			lost = lacking(lost, to.Addresses)
		}
		return len(lacking(lost, w.to[name].Addresses)) == len(lost)
	})
}

// copyNeighbours copies a link's ARP entries to another, which spares open connections a wait. Without it they
// only stall, so errors are ignored.
func copyNeighbours(donor string, to netlink.Link) {
	from, err := netlink.LinkByName(donor)
	if err != nil {
		return
	}
	neighbours, _ := netlink.NeighList(from.Attrs().Index, netlink.FAMILY_ALL)
	for _, n := range neighbours {
		if n.HardwareAddr == nil || n.State&(unix.NUD_NOARP|unix.NUD_FAILED|unix.NUD_INCOMPLETE) != 0 {
			continue
		}
		if n.LinkIndex = to.Attrs().Index; n.State != unix.NUD_PERMANENT {
			n.State = unix.NUD_STALE
		}
		_ = netlink.NeighSet(&n)
	}
}

// addRoutes adds a link's routes. It never replaces one, which could hit another link's route to the same place.
func (w walk) addRoutes(name string) error {
	return w.with(name, func(handle netlink.Link, _, to *link) error {
		for _, direct := range []bool{true, false} { // a gateway must be in reach first
			for _, r := range to.Routes {
				if r.Via.IsValid() == direct || r.Immovable || to.Managed && r.Protocol == unix.RTPROT_RA {
					continue
				}
				add := netlink.RouteAddEcmp // which puts it first
				if r.Behind {
					add = netlink.RouteAppend
				}
				if err := ignore(add(r.netlink(handle.Attrs().Index)), unix.EEXIST); err != nil {
					return fmt.Errorf("adding the route to %s: %w", r.To, err)
				}
			}
		}
		return nil
	})
}

// losing calls do as with does, but also for a link that is to go.
func (w walk) losing(name string, do func(handle netlink.Link, from, to *link) error) error {
	if w.to[name] != nil {
		return w.with(name, do)
	}
	if err := (walk{w.from, links{name: {}}}).with(name, do); !isGone(err) {
		return err
	}
	return nil
}

func (w walk) dropRoutes(name string) error {
	return w.losing(name, func(handle netlink.Link, from, to *link) error {
		for _, r := range routesLacking(from.Routes, to.Routes) {
			if err := ignore(netlink.RouteDel(r.netlink(handle.Attrs().Index)), unix.ESRCH, unix.ENOENT); err != nil {
				return fmt.Errorf("deleting the route to %s: %w", r.To, err)
			}
		}
		return nil
	})
}

func (w walk) dropAddresses(name string) error {
	return w.losing(name, func(handle netlink.Link, from, to *link) error {
		if to.Renumbered {
			return nil
		}
		for _, a := range slices.Backward(lacking(from.Addresses, to.Addresses)) {
			if err := ignore(netlink.AddrDel(handle, a.netlink()), unix.EADDRNOTAVAIL); err != nil {
				return fmt.Errorf("deleting %s: %w", a.CIDR, err)
			}
		}
		return nil
	})
}

// finish tells the neighbours where addresses have moved to, and gives a port's the flags that they had.
func (w walk) finish(name string) error {
	return w.with(name, func(handle netlink.Link, from, to *link) error {
		for _, a := range to.Addresses {
			stayed := indexOf(from.Addresses, a.CIDR) >= 0
			moved := !stayed && slices.ContainsFunc(w.from.names(), func(other string) bool { return indexOf(w.from[other].Addresses, a.CIDR) >= 0 })
			switch {
			case a.CIDR.Addr().Is4() && (moved || stayed && from.MAC != to.MAC):
				announce(name, a.CIDR.Addr())
			case moved && to.Kind != kindBridge:
				if err := netlink.AddrReplace(handle, a.netlink()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
