package importer

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

type attachmentEntry struct {
	Aliases     []string `yaml:"aliases,omitempty"`
	IPv4Address string   `yaml:"ipv4_address,omitempty"`
	IPv6Address string   `yaml:"ipv6_address,omitempty"`
}

// attachments are written as a list of names where those say it all.
type attachments map[string]attachmentEntry

func (a attachments) plain() bool {
	for _, e := range a {
		if len(e.Aliases) > 0 || e.IPv4Address != "" || e.IPv6Address != "" {
			return false
		}
	}
	return true
}

func (a attachments) IsZero() bool {
	return len(a) == 0 || len(a) == 1 && has(a)("default") && a.plain()
}

func (a attachments) MarshalYAML() (any, error) {
	if a.plain() {
		return slices.Sorted(maps.Keys(a)), nil
	}
	return map[string]attachmentEntry(a), nil
}

func (c *conversion) setNetwork(s types.ServiceConfig, e *containerEntry) {
	e.NetworkMode, e.Hostname, e.ExtraHosts, e.DNS, e.DNSSearch, e.Expose = s.NetworkMode, s.Hostname, s.ExtraHosts, s.DNS, s.DNSSearch, s.Expose
	e.Domainname, e.MACAddress, e.DNSOpt, e.Networks = s.DomainName, s.MacAddress, s.DNSOpts, attachments{}
	switch mode := e.NetworkMode; {
	case mode == "default":
		e.NetworkMode = "bridge"
	case !slices.Contains([]string{"", "host", "none", "bridge"}, mode) && !strings.Contains(mode, ":"): // a network's name
		key := unique(validName(mode), "-", has(c.project.Networks))
		e.NetworkMode, e.Networks[key], c.networks[key] = "", attachmentEntry{}, resourceEntry{Name: mode, External: true}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Networks)) {
		joined := *cmp.Or(s.Networks[key], &types.ServiceNetworkConfig{})
		if len(s.Networks) == 1 {
			e.MACAddress, joined.MacAddress = cmp.Or(joined.MacAddress, e.MACAddress), ""
		}
		c.notes.leftovers(s.Name, "networks."+key+".", joined, "aliases ipv4_address ipv6_address")
		aliases := slices.Clone(joined.Aliases)
		for _, alias := range append(c.linkAliases(s.Name), c.formerNames[s.Name]) {
			if alias != "" && alias != s.ContainerName && !slices.Contains(aliases, alias) && c.project.Networks[key].Name != "bridge" {
				aliases = append(aliases, alias)
			}
		}
		e.Networks[key] = attachmentEntry{aliases, joined.Ipv4Address, joined.Ipv6Address}
		c.networks[key] = c.network(key)
	}
	if len(s.Links) > 0 && s.NetworkMode != "" {
		c.notes.add(s.Name, "links is left out: put both containers on a network, where they reach each other by name")
	}
	if len(s.Ports) > 0 && e.NetworkMode != "" && e.NetworkMode != "bridge" {
		c.notes.add(s.Name, "ports is left out: it does nothing with `network_mode: %s`", e.NetworkMode)
		return
	}
	for _, port := range s.Ports {
		if text := cmp.Or(c.spellings[portText(port)], portText(port)); !slices.Contains(e.Ports, text) {
			e.Ports = append(e.Ports, text)
		}
	}
}

// linkAliases are the other names under which services link to this one.
func (c *conversion) linkAliases(service string) (aliases []string) {
	for _, other := range c.project.Services {
		for _, link := range other.Links {
			if alias, ok := strings.CutPrefix(link, service+":"); ok && alias != service {
				aliases = append(aliases, alias)
			}
		}
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}

func portText(port types.ServicePortConfig) string {
	text := fmt.Sprint(port.Target)
	if port.HostIP != "" {
		text = net.JoinHostPort(port.HostIP, port.Published) + ":" + text
	} else if port.Published != "" {
		text = port.Published + ":" + text
	}
	return strings.TrimSuffix(text+"/"+unless(port.Protocol, "tcp"), "/")
}

func (c *conversion) network(key string) resourceEntry {
	n := c.project.Networks[key]
	// Compose does not declare the default network for the services of other profiles alone.
	n.Name = cmp.Or(n.Name, c.project.Name+"_"+key)
	if n.External {
		return resourceEntry{Name: n.Name, External: true}
	}
	if n.EnableIPv4 != nil && *n.EnableIPv4 {
		n.EnableIPv4 = nil
	}
	c.notes.leftovers("", "networks."+key+".", n, "name driver driver_opts ipam internal attachable labels enable_ipv6")
	c.notes.leftovers("", "networks."+key+".ipam.", n.Ipam, "driver config")
	e := resourceEntry{
		Name: n.Name, Adopt: true, Driver: unless(n.Driver, "bridge"), DriverOpts: n.DriverOpts, Labels: c.labels("", n.Labels),
		Internal: n.Internal, Attachable: n.Attachable, EnableIPv6: n.EnableIPv6 != nil && *n.EnableIPv6,
		IPAM: ipamEntry{Driver: unless(n.Ipam.Driver, "default")},
	}
	for _, pool := range n.Ipam.Config {
		e.IPAM.Config = append(e.IPAM.Config, subnetEntry{pool.Subnet, pool.IPRange, pool.Gateway, pool.AuxiliaryAddresses})
	}
	return e
}
