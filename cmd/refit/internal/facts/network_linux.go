package facts

import (
	"cmp"
	"io/fs"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The fields are in order of name, as in Ansible's cache.
type (
	// link is an interface, or an address's label such as eth0:1, which has only addresses.
	link struct {
		Active      *bool         `json:"active,omitempty"`
		Device      string        `json:"device,omitempty"`
		IPv4        *ipv4Address  `json:"ipv4,omitempty"`
		Secondaries []ipv4Address `json:"ipv4_secondaries,omitempty"`
		IPv6        []ipv6Address `json:"ipv6,omitempty"`
		MAC         string        `json:"macaddress,omitempty"`
		MTU         int           `json:"mtu,omitempty"`
		Type        string        `json:"type,omitempty"`
	}
	ipv4Address struct {
		Address   string `json:"address"`
		Broadcast string `json:"broadcast"`
		Netmask   string `json:"netmask"`
		Network   string `json:"network"`
		Prefix    string `json:"prefix"`
	}
	ipv6Address struct {
		Address string `json:"address"`
		Prefix  string `json:"prefix"`
		Scope   string `json:"scope"`
	}
	// defaultRoute is empty for a host without one.
	defaultRoute struct {
		Address   string  `json:"address,omitempty"`
		Alias     string  `json:"alias,omitempty"`
		Broadcast *string `json:"broadcast,omitempty"`
		Gateway   string  `json:"gateway,omitempty"`
		Interface string  `json:"interface,omitempty"`
		MAC       string  `json:"macaddress,omitempty"`
		MTU       int     `json:"mtu,omitempty"`
		Netmask   string  `json:"netmask,omitempty"`
		Network   string  `json:"network,omitempty"`
		Prefix    string  `json:"prefix,omitempty"`
		Scope     string  `json:"scope,omitempty"`
		Type      string  `json:"type,omitempty"`
	}
)

var (
	linkTypes = map[string]string{"1": "ether", "32": "infiniband", "512": "ppp", "772": "loopback", "65534": "tunnel"}
	scopes    = map[int]string{unix.RT_SCOPE_UNIVERSE: "global", unix.RT_SCOPE_SITE: "site", unix.RT_SCOPE_LINK: "link", unix.RT_SCOPE_HOST: "host"}
)

// network is the facts about interfaces, while they are gathered.
type network struct {
	links              map[string]*link
	all4, all6         []string
	default4, default6 defaultRoute
}

func (f Facts) addNetwork(root fs.FS) error {
	devices, err := netlink.LinkList()
	if err != nil {
		return err
	}
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	byDevice := map[int][]netlink.Addr{}
	for _, address := range addresses {
		byDevice[address.LinkIndex] = append(byDevice[address.LinkIndex], address)
	}
	// Ansible asks the kernel for the routes to these two. Nothing is sent.
	n := network{links: map[string]*link{}, all4: []string{}, all6: []string{},
		default4: routeTo("8.8.8.8", devices), default6: routeTo("2404:6800:400a:800::1012", devices)}
	slices.SortFunc(devices, func(a, b netlink.Link) int { return cmp.Compare(a.Attrs().Name, b.Attrs().Name) })
	for _, device := range devices {
		if own := byDevice[device.Attrs().Index]; !isGuestPort(device, own) {
			n.addDevice(root, device, own)
		}
	}
	for name, l := range n.links {
		f[name] = l
	}
	f["interfaces"], f["default_ipv4"], f["default_ipv6"] = slices.Sorted(maps.Keys(n.links)), n.default4, n.default6
	f["all_ipv4_addresses"], f["all_ipv6_addresses"] = n.all4, n.all6
	return nil
}

// isGuestPort tells the links that come and go with containers and VMs.
func isGuestPort(device netlink.Link, addresses []netlink.Addr) bool {
	return (device.Type() == "veth" || device.Type() == "tuntap") &&
		!slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return !a.IP.IsLinkLocalUnicast() })
}

func routeTo(address string, devices []netlink.Link) (route defaultRoute) {
	found, err := netlink.RouteGet(net.ParseIP(address))
	if err != nil || len(found) == 0 {
		return route
	}
	if i := slices.IndexFunc(devices, func(d netlink.Link) bool { return d.Attrs().Index == found[0].LinkIndex }); i >= 0 {
		route.Interface = devices[i].Attrs().Name
	}
	route.Address, route.Gateway = textOf(found[0].Src), textOf(found[0].Gw)
	return route
}

func textOf(ip net.IP) string {
	if ip == nil {
		return ""
	}
	return ip.String()
}

func (n *network) addDevice(root fs.FS, device netlink.Link, addresses []netlink.Addr) {
	attrs := device.Attrs()
	l := &link{Active: new(attrs.OperState != netlink.OperDown), Device: attrs.Name, MAC: attrs.HardwareAddr.String(), MTU: attrs.MTU}
	l.Type = cmp.Or(map[string]string{"bridge": "bridge", "bond": "bonding"}[device.Type()], linkTypes[read(root, path.Join("sys/class/net", attrs.Name, "type"))], "unknown")
	n.links[attrs.Name] = l
	for _, address := range addresses { // the kernel lists secondary ones last
		switch {
		case address.IP.To4() != nil:
			n.addIPv4(l, address)
		case address.Flags&unix.IFA_F_TEMPORARY == 0:
			n.addIPv6(l, address)
		case address.IP.String() == n.default6.Address: // it lasts a day, so a lasting one of its network stands in
			if i := slices.IndexFunc(addresses, func(a netlink.Addr) bool { return a.Flags&unix.IFA_F_TEMPORARY == 0 && a.Contains(address.IP) }); i >= 0 {
				n.default6.setIPv6(l, ipv6Of(addresses[i]))
			}
		}
	}
}

func (n *network) addIPv4(device *link, address netlink.Addr) {
	prefix, _ := address.Mask.Size()
	a := ipv4Address{
		Address: address.IP.String(), Broadcast: textOf(address.Broadcast),
		Netmask: net.IP(address.Mask).String(), Network: address.IP.Mask(address.Mask).String(), Prefix: strconv.Itoa(prefix),
	}
	owner, secondary := device, address.Flags&unix.IFA_F_SECONDARY != 0
	if address.Label != device.Device {
		owner = &link{}
		if n.links[strings.ReplaceAll(address.Label, ":", "_")] = owner; secondary {
			device.Secondaries = append(device.Secondaries, a)
		}
	}
	if secondary || owner.IPv4 != nil {
		owner.Secondaries = append(owner.Secondaries, a)
	} else {
		owner.IPv4 = &a
	}
	if r := &n.default4; r.Address == a.Address {
		r.Alias, r.Broadcast, r.Netmask, r.Network, r.Prefix = address.Label, &a.Broadcast, a.Netmask, a.Network, a.Prefix
		r.MAC, r.MTU, r.Type = device.MAC, device.MTU, device.Type
	}
	if !address.IP.IsLoopback() {
		n.all4 = append(n.all4, a.Address)
	}
}

func ipv6Of(address netlink.Addr) ipv6Address {
	prefix, _ := address.Mask.Size()
	return ipv6Address{Address: address.IP.String(), Prefix: strconv.Itoa(prefix), Scope: scopes[address.Scope]}
}

func (n *network) addIPv6(device *link, address netlink.Addr) {
	a := ipv6Of(address)
	if device.IPv6 = append(device.IPv6, a); n.default6.Address == a.Address {
		n.default6.setIPv6(device, a)
	}
	if !address.IP.IsLoopback() {
		n.all6 = append(n.all6, a.Address)
	}
}

func (r *defaultRoute) setIPv6(device *link, a ipv6Address) {
	r.Address, r.Prefix, r.Scope, r.MAC, r.MTU, r.Type = a.Address, a.Prefix, a.Scope, device.MAC, device.MTU, device.Type
}
