//go:build linux

package bridge

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"
	"github.com/google/uuid"
)

const (
	nmEthernet = "802-3-ethernet"
	// nmSourceKey, in the user data of one of refit's profiles, has the UUID of the one that it stands in for.
	nmSourceKey = "refit.source"
)

var (
	// ipSettings of a profile move to the bridge, and so do ipKeys of its "connection".
	ipSettings = []string{"ipv4", "ipv6", "proxy", "hostname"}
	ipKeys     = []string{"zone", "metered", "mdns", "llmnr", "dns-over-tls", "dnssec", "stable-id", "mptcp-flags", "secondaries"}
)

// profile is a connection profile, as D-Bus carries it.
type profile map[string]map[string]dbus.Variant

type profiles map[dbus.ObjectPath]profile

func (p profile) text(setting, key string) string { return valueOf[string](p[setting][key]) }

func (p profile) uuid() string { return p.text("connection", "uuid") }

func (p profile) link() string { return p.text("connection", "interface-name") }

func (p profile) set(setting, key string, value any) {
	if p[setting] == nil {
		p[setting] = map[string]dbus.Variant{}
	}
	p[setting][key] = dbus.MakeVariant(value)
}

// standsIn returns the UUID of the host's profile, if this is one of refit's.
func (p profile) standsIn() (source string, refits bool) {
	source, refits = valueOf[map[string]string](p["user"]["data"])[nmSourceKey]
	return source, refits
}

// sections is the profile in the form that is stored. It leaves out what changes by itself, and the old
// forms of addresses and routes, which would overrule the new.
func (p profile) sections() []section {
	var sections []section
	for _, name := range slices.Sorted(maps.Keys(p)) {
		s := section{Name: name}
		for _, key := range slices.Sorted(maps.Keys(p[name])) {
			if key != "timestamp" && key != "addresses" && key != "routes" {
				s.Settings = append(s.Settings, setting{key, p[name][key].String()})
			}
		}
		sections = append(sections, s)
	}
	return sections
}

func parseProfile(sections []section) (p profile, err error) {
	p = profile{}
	for _, s := range sections {
		p[s.Name] = map[string]dbus.Variant{}
		for _, one := range s.Settings {
			if p[s.Name][one.Key], err = dbus.ParseVariant(one.Value, dbus.Signature{}); err != nil {
				return p, fmt.Errorf("%s.%s: %w", s.Name, one.Key, err)
			}
		}
	}
	return p, nil
}

func profileOf(sections []section) profile {
	p, _ := parseProfile(sections) // configOf has tried that
	return p
}

// ownOf finds the host's profile of a port: the active one, or else the one that NetworkManager would activate.
func (all profiles) ownOf(name string, port *link, device nmDevice) (own profile, wanted string) {
	wanted = device.active
	for _, p := range all {
		if source, refits := p.standsIn(); refits && p.uuid() == device.active {
			wanted = source
		}
	}
	rank := func(p profile) int32 { return valueOf[int32](p["connection"]["autoconnect-priority"]) }
	for _, path := range slices.Sorted(maps.Keys(all)) {
		p := all[path]
		_, refits := p.standsIn()
		automatic := p["connection"]["autoconnect"].Value() != false
		mac := net.HardwareAddr(valueOf[[]byte](p[nmEthernet]["mac-address"])).String()
		fits := slices.Contains(device.available, path) || p.link() == name || mac == port.MAC && p.text("connection", "type") == nmEthernet
		if p.uuid() == wanted || wanted == "" && !refits && automatic && fits && (own == nil || rank(p) > rank(own)) {
			own = p
		}
	}
	return own, wanted
}

func (all profiles) configOf(name string, port *link, device nmDevice) (*portConfig, error) {
	const fix = "make the bridge in NetworkManager, and write `external: true`"
	own, wanted := all.ownOf(name, port, device)
	switch kind := own.text("connection", "type"); {
	case own == nil && wanted != "":
		return nil, fmt.Errorf("the profile that %s had in NetworkManager has been deleted; give it one, and reboot", name)
	case own == nil && device.ethernet:
		return &portConfig{}, nil
	case own == nil:
		return nil, nil
	case own["802-1x"] != nil:
		return nil, fmt.Errorf("%s logs in by 802.1X, with secrets that refit does not copy; %s", name, fix)
	case !slices.Contains([]string{nmEthernet, "veth", "bond", "team", "vlan", "vxlan", "macvlan", "dummy"}, kind):
		return nil, fmt.Errorf("%s has a profile of type %s, which cannot be in a bridge; name a wired NIC, bond or VLAN link", name, kind)
	}
	// A VLAN that names its parent's profile would not fit once that parent is in a bridge, with another profile.
	if uuid.Validate(own.text("vlan", "parent")) == nil && port.Parent != "" {
		own.set("vlan", "parent", port.Parent)
	}
	config := &portConfig{Source: own.uuid(), Sections: own.sections()}
	config.WantsAddress = own.text("ipv4", "method") != "disabled" || slices.Contains([]string{"manual", "dhcp"}, own.text("ipv6", "method"))
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if member := all[path]; member.text("connection", "master") == own.uuid() && member["connection"]["autoconnect"].Value() != false {
			config.Members = append(config.Members, member.sections())
		}
	}
	for _, sections := range slices.Concat(config.Members, [][]section{config.Sections}) {
		if _, err := parseProfile(sections); err != nil {
			return nil, fmt.Errorf("the profile of %s cannot be copied (%w); %s", name, err, fix)
		}
	}
	return config, nil
}

// standIn makes the profile one of refit's, which NetworkManager prefers to the host's and never gives up on.
func (p profile) standIn(source string, names ...string) profile {
	p.set("connection", "id", "refit-"+strings.Join(names, "-"))
	p.set("connection", "uuid", uuid.NewSHA1(uuid.NameSpaceURL, []byte("refit:"+strings.Join(names, "/"))).String())
	p.set("connection", "autoconnect", true)
	p.set("connection", "autoconnect-priority", int32(999))
	p.set("connection", "autoconnect-retries", int32(0))
	p.set("user", "data", map[string]string{nmSourceKey: source})
	// Newer versions have second names for these, which would overrule the first.
	delete(p["connection"], "controller")
	delete(p["connection"], "autoconnect-ports")
	p.set("connection", "autoconnect-slaves", int32(1))
	return p
}

// profiles lists the bridge's profile, and then those of its ports, in the order in which to store them.
func (d *delegation) profiles(bridge string) []profile {
	all := []profile{d.bridgeProfile(bridge)}
	for _, name := range slices.Sorted(maps.Keys(d.Ports)) {
		config := d.Ports[name]
		p := profileOf(config.Sections)
		for _, setting := range ipSettings {
			delete(p, setting)
		}
		for _, key := range ipKeys {
			delete(p["connection"], key)
		}
		p.set("connection", "type", cmp.Or(p.text("connection", "type"), nmEthernet))
		p.set("connection", "interface-name", name)
		p.set("connection", "master", bridge)
		p.set("connection", "slave-type", "bridge")
		p.set(nmEthernet, "mtu", uint32(config.MTU))
		// NetworkManager may activate a bond as soon as its profile is stored. A member whose profile came later would
		// keep the host's own, and leave the bond at NetworkManager's next restart.
		for _, sections := range config.Members {
			member := profileOf(sections)
			member.set("connection", "master", name)
			all = append(all, member.standIn(member.uuid(), bridge, name, cmp.Or(member.link(), member.uuid())))
		}
		all = append(all, p.standIn(config.Source, bridge, name))
	}
	return all
}

func (d *delegation) bridgeProfile(bridge string) profile {
	lender := d.Ports[d.Lender]
	p, own := profile{}, profileOf(lender.Sections)
	p.set("ipv4", "method", "disabled")
	p.set("ipv6", "method", "link-local")
	for _, setting := range ipSettings {
		if own[setting] != nil {
			p[setting] = own[setting]
		}
	}
	p.set("connection", "type", "bridge")
	p.set("connection", "interface-name", bridge)
	for _, key := range ipKeys {
		if value, found := own["connection"][key]; found {
			p["connection"][key] = value
		}
	}
	mac, _ := net.ParseMAC(d.MAC) // the kernel's, or a validated one
	p.set("bridge", "mac-address", []byte(mac))
	p.set("bridge", "stp", d.STP)
	p.set("bridge", "forward-delay", uint32(forwardDelay))
	p.set(nmEthernet, "mtu", uint32(d.MTU))
	p.keep(lender.Identity)
	for _, cidr := range d.Addresses {
		p.addAddress(cidr)
	}
	// At a timeout NetworkManager would delete the bridge, and so cut its guests off.
	p.set("ipv4", "dhcp-timeout", int32(math.MaxInt32))
	if method := p.text("ipv6", "method"); method == "auto" || method == "dhcp" {
		p.set("ipv6", "dhcp-timeout", int32(math.MaxInt32))
		p.set("ipv6", "ra-timeout", int32(math.MaxInt32))
	}
	return p.standIn("", bridge)
}

// keep gives the profile the port's identity.
func (p profile) keep(i identity) {
	for setting, metric := range map[string]int{"ipv4": i.Metric4, "ipv6": i.Metric6} {
		if _, chosen := p[setting]["route-metric"]; !chosen && metric != 0 {
			p.set(setting, "route-metric", int64(metric))
		}
	}
	withColons := func(hexadecimal string) string {
		decoded, _ := hex.DecodeString(hexadecimal) // NetworkManager has written it
		return net.HardwareAddr(decoded).String()
	}
	for _, pin := range [][3]string{{"ipv4", "dhcp-client-id", withColons(i.ClientID)}, {"ipv6", "dhcp-duid", withColons(i.DUID)}, {"ipv6", "dhcp-iaid", i.IAID}} {
		if pin[2] != "" {
			p.set(pin[0], pin[1], pin[2])
		}
	}
	if i.Token.IsValid() && p.text("ipv6", "method") == "auto" && p.text("ipv6", "token") == "" {
		const eui64 int32 = 0 // the only mode that takes a token
		p.set("ipv6", "addr-gen-mode", eui64)
		p.set("ipv6", "token", i.Token.String())
	}
}

func (p profile) addAddress(cidr netip.Prefix) {
	setting := "ipv6"
	if cidr.Addr().Is4() {
		setting = "ipv4"
	}
	if slices.Contains([]string{"disabled", "ignore", "link-local"}, p.text(setting, "method")) {
		p.set(setting, "method", "manual")
	}
	added := map[string]dbus.Variant{"address": dbus.MakeVariant(cidr.Addr().String()), "prefix": dbus.MakeVariant(uint32(cidr.Bits()))}
	p.set(setting, "address-data", append(valueOf[[]map[string]dbus.Variant](p[setting]["address-data"]), added))
}
