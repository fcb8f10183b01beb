//go:build linux

package bridge

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

// ownSection, which networkd passes over, names the file that one of refit's stands in for.
const ownSection = "X-Refit"

var (
	// networkdFolders hold drop-ins. Of two with one name, the one in the later folder counts.
	networkdFolders = []string{"/usr/lib/systemd/network", "/usr/local/lib/systemd/network", networkdRun, "/etc/systemd/network"}
	// ipSections move to the bridge. The others, such as [Link] and the queueing disciplines, stay with the port.
	ipSections = strings.Fields(`Network Address Route NextHop RoutingPolicyRule Neighbor IPv6AddressLabel
		DHCP DHCPv4 DHCPv6 DHCPPrefixDelegation DHCPv6PrefixDelegation IPv6AcceptRA DHCPServer DHCPServerStaticLease
		IPv6SendRA IPv6Prefix IPv6RoutePrefix IPv6PREF64Prefix IPv6PrefixDelegation`)
	// linkKeys of [Network] stay with the port too.
	linkKeys = strings.Fields("VLAN MACVLAN MACVTAP IPVLAN IPVTAP VXLAN Tunnel MACsec Xfrm LLDP EmitLLDP BindCarrier")
)

// readNetworkConfig reads a .network file with its drop-ins. For one of refit's, it reads the host's.
func readNetworkConfig(path string, folders []string) (*portConfig, error) {
	dropIns := map[string]string{}
	for _, folder := range folders {
		folder = filepath.Join(folder, filepath.Base(path)+".d")
		entries, _ := os.ReadDir(folder) // most files have none
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".conf" {
				dropIns[entry.Name()] = filepath.Join(folder, entry.Name())
			}
		}
	}
	files := []string{path}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	config := &portConfig{Source: path}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		sections, err := unit.DeserializeSections(bytes.NewReader(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for _, s := range sections {
			if s.Section == ownSection && len(s.Entries) > 0 && s.Entries[0].Value != path {
				return readNetworkConfig(s.Entries[0].Value, folders)
			}
			config.addNetworkSection(s)
		}
	}
	return config, nil
}

func (c *portConfig) addNetworkSection(read *unit.UnitSection) {
	s := section{Name: read.Section}
	for _, entry := range read.Entries {
		s.Settings = append(s.Settings, setting{entry.Name, entry.Value})
		off := slices.Contains([]string{"", "no", "false", "off", "0", "none"}, strings.ToLower(entry.Value))
		c.WantsAddress = c.WantsAddress || (entry.Name == "DHCP" || entry.Name == "Address") && !off
	}
	if s.Name != "Match" {
		c.Sections = append(c.Sections, s)
	}
}

// splitNetworkConfig divides a port's config between the port and its bridge.
func splitNetworkConfig(sections []section) (ofPort, ofBridge []section) {
	for _, s := range sections {
		stays, moves := section{Name: s.Name}, section{Name: s.Name}
		for _, one := range s.Settings {
			switch {
			case s.Name == "Network" && (one.Key == "Bridge" || one.Key == "KeepMaster"):
			case s.Name == "Network" && slices.Contains(linkKeys, one.Key), !slices.Contains(ipSections, s.Name):
				stays.Settings = append(stays.Settings, one)
			default:
				moves.Settings = append(moves.Settings, one)
			}
		}
		ofPort, ofBridge = append(ofPort, stays), append(ofBridge, moves)
	}
	return ofPort, ofBridge
}

func netdevFile(bridge string, d *delegation) []section {
	settings := []setting{{"STP", strconv.FormatBool(d.STP)}}
	if d.STP {
		settings = append(settings, setting{"ForwardDelaySec", strconv.Itoa(forwardDelay)})
	}
	return []section{{"NetDev", []setting{{"Name", bridge}, {"Kind", "bridge"}, {"MACAddress", d.MAC}}}, {"Bridge", settings}}
}

// networkFiles returns the .network file of the bridge and of each port. Of two values for a key, networkd takes the later.
func networkFiles(bridge string, d *delegation) map[string][]section {
	file := func(name string, mtu int, parts ...[]section) []section {
		return slices.Concat([]section{{"Match", []setting{{"Name", name}}}}, slices.Concat(parts...), []section{{"Link", []setting{{"MTUBytes", strconv.Itoa(mtu)}}}})
	}
	files := map[string][]section{}
	for name, config := range d.Ports {
		ofPort, _ := splitNetworkConfig(config.Sections)
		files[name] = file(name, config.MTU, ofPort, []section{{"Network", []setting{{"Bridge", bridge}}}, {ownSection, []setting{{"Source", config.Source}}}})
	}

	lender := d.Ports[d.Lender]
	_, lent := splitNetworkConfig(lender.Sections)
	if d.Lender == "" {
		lent = []section{{"Network", []setting{{"IPv6AcceptRA", "no"}}}}
	}
	var identity []section
	// A client ID of type 255 starts with the IAID, which networkd derives from the link's name.
	if id := lender.Identity.ClientID; len(id) > 10 && strings.HasPrefix(id, "ff") {
		identity = append(identity, section{"DHCPv4", []setting{{"IAID", "0x" + id[2:10]}}})
	}
	if lender.Identity.IAID != "" {
		identity = append(identity, section{"DHCPv6", []setting{{"IAID", lender.Identity.IAID}}})
	}
	own := section{"Network", []setting{{"ConfigureWithoutCarrier", "yes"}}}
	for _, cidr := range d.Addresses {
		own.Settings = append(own.Settings, setting{"Address", cidr.String()})
	}
	files[bridge] = file(bridge, d.MTU, identity, lent, []section{own, {"DHCPv4", []setting{{"UseMTU", "no"}}}})
	return files
}

func formatNetworkdFile(sections []section) []byte {
	text := []byte("# refit writes this file, and a reboot drops it. Edit refit's directory, or the port's own config.\n")
	for _, s := range sections {
		if len(s.Settings) > 0 {
			text = fmt.Appendf(text, "\n[%s]\n", s.Name)
		}
		for _, one := range s.Settings {
			text = fmt.Appendf(text, "%s=%s\n", one.Key, one.Value)
		}
	}
	return text
}
