//go:build linux

package bridge

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// route is one that leaves through a link, and that no address of that link brings with it.
type route struct {
	To       netip.Prefix `json:"to"`
	Via      netip.Addr   `json:"via,omitzero"`
	Source   netip.Addr   `json:"source,omitzero"`
	Table    int          `json:"table"`
	Metric   int          `json:"metric,omitempty"`
	Protocol int          `json:"protocol"`
	Scope    int          `json:"scope,omitempty"`
	Type     int          `json:"type"`
	TOS      int          `json:"tos,omitempty"`
	OnLink   bool         `json:"on_link,omitempty"`
	MTU      int          `json:"mtu,omitempty"`
	MTULock  bool         `json:"mtu_lock,omitempty"`
	AdvMSS   int          `json:"advmss,omitempty"`
	HopLimit int          `json:"hop_limit,omitempty"`
	InitCwnd int          `json:"initcwnd,omitempty"`
	InitRwnd int          `json:"initrwnd,omitempty"`
	// Behind is set if another link's route to the same place, with the same metric, comes first.
	Behind bool `json:"behind,omitempty"`
	// Immovable has more to it than the fields above can describe.
	Immovable bool `json:"Immovable,omitempty"`
}

// listRoutes lists one table, or all for RT_TABLE_UNSPEC.
func listRoutes(table int) ([]netlink.Route, error) {
	var all []netlink.Route
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		found, err := dump(func() ([]netlink.Route, error) {
			return netlink.RouteListFiltered(family, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
		})
		if err != nil {
			return nil, fmt.Errorf("listing the host's routes: %w", err)
		}
		all = append(all, found...)
	}
	return all, nil
}

func (all links) readRoutes() error {
	found, err := listRoutes(unix.RT_TABLE_UNSPEC)
	if err != nil {
		return err
	}
	indexed, seen := all.byIndex(), map[route]bool{}
	for _, f := range found {
		r := routeOf(f)
		place := route{To: r.To, Table: r.Table, Metric: r.Metric, TOS: r.TOS}
		r.Behind, seen[place] = seen[place], true
		through := []int{f.LinkIndex}
		for _, hop := range f.MultiPath {
			through = append(through, hop.LinkIndex)
		}
		for _, index := range through {
			if l := indexed[index]; l != nil {
				l.noteRoute(r)
			}
		}
	}
	return markUnparsed(indexed)
}

// markUnparsed finds what the netlink library takes for plain routes: those through a nexthop object,
// and those for one source.
func markUnparsed(indexed map[int]*link) error {
	const nexthopID = 30 // RTA_NH_ID
	messages, err := dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.RTM_GETROUTE, unix.NLM_F_DUMP)
		request.AddData(&nl.RtMsg{})
		return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWROUTE)
	})
	for _, message := range messages {
		header := nl.DeserializeRtMsg(message)
		attrs, _ := nl.ParseRouteAttrAsMap(message[header.Len():]) // the library has parsed it once
		_, viaObject := attrs[nexthopID]
		if out := attrs[unix.RTA_OIF].Value; (viaObject || header.Src_len > 0) && len(out) == 4 {
			to, _ := netip.AddrFromSlice(attrs[unix.RTA_DST].Value)
			if l := indexed[int(binary.NativeEndian.Uint32(out))]; l != nil {
				l.Routes = append(l.Routes, route{To: netip.PrefixFrom(cmp.Or(to, netip.IPv4Unspecified()), int(header.Dst_len)), Protocol: int(header.Protocol), Immovable: true})
			}
		}
	}
	return err
}

// noteRoute adds a route to the link, unless the kernel makes it by itself. For an address with noprefixroute,
// NetworkManager adds a route that only seems to be the kernel's.
func (l *link) noteRoute(r route) {
	const ipv6Metric = 256
	standsIn := slices.ContainsFunc(l.Addresses, func(a address) bool {
		return a.Flags&unix.IFA_F_NOPREFIXROUTE != 0 && a.CIDR.Masked() == r.To
	})
	switch {
	case r.Table == unix.RT_TABLE_LOCAL:
	case r.Protocol != unix.RTPROT_KERNEL || standsIn:
		l.Routes = append(l.Routes, r)
	case r.Metric != 0 && r.Metric != ipv6Metric: // from its address, which the library reads without
		r.Immovable = true
		l.Routes = append(l.Routes, r)
	}
}

func routeOf(f netlink.Route) route {
	return route{
		To: prefixOf(f.Dst), Via: addrOf(f.Gw), Source: addrOf(f.Src), Table: f.Table, Metric: f.Priority,
		Protocol: int(f.Protocol), Scope: int(f.Scope), Type: f.Type, TOS: f.Tos, OnLink: f.Flags&unix.RTNH_F_ONLINK != 0,
		MTU: f.MTU, MTULock: f.MTULock, AdvMSS: f.AdvMSS, HopLimit: f.Hoplimit, InitCwnd: f.InitCwnd, InitRwnd: f.InitRwnd,
		Immovable: f.MultiPath != nil || f.Via != nil || f.Encap != nil || f.Congctl != "" ||
			max(f.Window, f.Rtt, f.RttVar, f.Ssthresh, f.Cwnd, f.Reordering, f.Features, f.RtoMin, f.QuickACK, f.Realm) > 0,
	}
}

func (r route) netlink(index int) *netlink.Route {
	converted := &netlink.Route{
		LinkIndex: index, Dst: ipNetOf(r.To), Gw: r.Via.AsSlice(), Src: r.Source.AsSlice(), Table: r.Table, Priority: r.Metric,
		Protocol: netlink.RouteProtocol(r.Protocol), Scope: netlink.Scope(r.Scope), Type: r.Type, Tos: r.TOS,
		MTU: r.MTU, MTULock: r.MTULock, AdvMSS: r.AdvMSS, Hoplimit: r.HopLimit, InitCwnd: r.InitCwnd, InitRwnd: r.InitRwnd,
	}
	if r.OnLink {
		converted.Flags = unix.RTNH_F_ONLINK
	}
	return converted
}

// restsOn reports whether the route can work only while its link has one of the addresses.
func (r route) restsOn(addresses []address) bool {
	return slices.ContainsFunc(addresses, func(a address) bool { return a.CIDR.Addr() == r.Source || a.covers(r.Via) })
}

func routesLacking(routes, others []route) []route {
	return slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return slices.Contains(others, r) })
}
