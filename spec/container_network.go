package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/docker/go-connections/nat"

	"refit/internal/budget"
)

// defaultNetwork is the one that a container joins unless it names others.
const defaultNetwork = "default"

type networkKeys struct {
	Ports       []at[portEntry]                `yaml:"ports"`
	Expose      []at[plainText]                `yaml:"expose"`
	NetworkMode at[string]                     `yaml:"network_mode"`
	Networks    map[string]at[attachmentEntry] `yaml:"networks,list"`
	Interfaces  []at[interfaceEntry]           `yaml:"interfaces"`
	Hostname    string                         `yaml:"hostname"`
	Domainname  string                         `yaml:"domainname"`
	MACAddress  at[macAddress]                 `yaml:"mac_address"`
	ExtraHosts  extraHosts                     `yaml:"extra_hosts"`
	DNS         []ipAddress                    `yaml:"dns"`
	DNSSearch   []string                       `yaml:"dns_search"`
	DNSOpt      []string                       `yaml:"dns_opt"`
}

type portEntry struct {
	Short     plainText  `yaml:",short"`
	Target    portNumber `yaml:"target,required"`
	Published plainText  `yaml:"published"`
	HostIP    ipAddress  `yaml:"host_ip"`
	Protocol  string     `yaml:"protocol" enum:"tcp,udp,sctp"`
	// Outside a swarm, these three only document the port.
	Mode        string `yaml:"mode" enum:"host,ingress"`
	Name        string `yaml:"name"`
	AppProtocol string `yaml:"app_protocol"`
}

type attachmentEntry struct {
	Aliases     []string  `yaml:"aliases"`
	IPv4Address ipAddress `yaml:"ipv4_address"`
	IPv6Address ipAddress `yaml:"ipv6_address"`
}

func (k *networkKeys) applyNetwork(w *draft, c *Container) {
	c.Hostname, c.ExtraHosts, c.DNSSearch = k.Hostname, k.ExtraHosts.list(), k.DNSSearch
	c.DNS, c.DNSOpt, c.Domainname, c.MACAddress = asList(k.DNS), k.DNSOpt, k.Domainname, string(k.MACAddress.Value)
	for _, port := range k.Ports {
		if c.Ports = append(c.Ports, port.Value.ports(&w.report, port.Pos)...); w.tooManyPorts(len(c.Ports), port.Pos) {
			break
		}
	}
	slices.SortFunc(c.Ports, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Protocol, b.Protocol),
			cmp.Compare(a.HostIP, b.HostIP), cmp.Compare(a.Published, b.Published))
	})
	c.Ports, c.Expose = slices.Compact(c.Ports), w.exposed(k.Expose)
	w.namespace(&c.NetworkMode, "network_mode", k.NetworkMode, "host", "none", "bridge")
	if c.NetworkMode == "" {
		c.Networks = w.attachments(k.Networks)
		return
	}
	if len(k.Networks) > 0 {
		w.fail(k.NetworkMode.Pos, "network_mode cannot be combined with networks; keep one")
	}
	if c.MACAddress != "" && c.NetworkMode != "bridge" {
		w.fail(k.MACAddress.Pos, "with `network_mode: %s` it has no interface of its own; remove mac_address", c.NetworkMode)
	}
	switch {
	case len(k.Ports) == 0 || c.NetworkMode == "bridge":
	case strings.Contains(c.NetworkMode, ":"):
		w.fail(k.Ports[0].Pos, "a container on another's network cannot publish ports; move them to that container")
	default:
		w.warn(k.Ports[0].Pos, "ports do nothing with `network_mode: %s`; remove them", c.NetworkMode)
	}
}

// tooManyPorts bounds what a few short ranges can expand to.
func (r *report) tooManyPorts(count int, pos Pos) bool {
	const maxPorts = 1 << 16
	if count > maxPorts {
		r.fail(pos, "more than %d ports; narrow the ranges, or use `network_mode: host`", maxPorts)
	}
	return count > maxPorts
}

func (e portEntry) ports(r *report, pos Pos) []Port {
	text := string(e.Short)
	if e.Target != 0 {
		text = fmt.Sprintf("%s:%d/%s", net.JoinHostPort(string(e.HostIP), string(e.Published)), e.Target, e.Protocol)
	}
	if r.budget.Err() != nil {
		return nil
	}
	mappings, err := nat.ParsePortSpec(text)
	if err != nil || mappings[0].Port.Int() == 0 {
		r.fail(pos, "ports: cannot read %q; write [IP:][HOST:]CONTAINER[/udp], such as 8080:80, with ranges of equal length", text)
		return nil
	}
	if !r.afford(budget.Value, 2*len(mappings)) {
		return nil
	}
	ports := make([]Port, len(mappings))
	for i, m := range mappings {
		ports[i] = Port{Published: unless(m.Binding.HostPort, "0"), Target: m.Port.Int(), Protocol: m.Port.Proto()}
		if address, err := netip.ParseAddr(m.Binding.HostIP); err == nil {
			ports[i].HostIP = address.String()
		}
	}
	return ports
}

func (w *draft) exposed(written []at[plainText]) []string {
	var exposed []string
	for _, port := range written {
		mappings, err := nat.ParsePortSpec(string(port.Value))
		if err != nil || strings.Contains(string(port.Value), ":") {
			w.fail(port.Pos, "expose: cannot read %q; write a port such as 80, 53/udp or 8000-8010", port.Value)
		}
		for _, m := range mappings {
			exposed = append(exposed, string(m.Port))
		}
		if w.tooManyPorts(len(exposed), port.Pos) || !w.afford(budget.Value, 2*len(mappings)) {
			break
		}
	}
	return asSet(exposed)
}

// attachments is empty for a container that is on the default network with nothing special.
func (w *draft) attachments(written map[string]at[attachmentEntry]) []Attachment {
	if len(written) == 0 {
		written = map[string]at[attachmentEntry]{defaultNetwork: {Pos: w.Pos}}
	}
	var attachments []Attachment
	for name, e := range written {
		attachments = append(attachments, Attachment{
			Network: w.network(name, e.Pos), Aliases: asSet(e.Value.Aliases),
			IPv4Address: string(e.Value.IPv4Address), IPv6Address: string(e.Value.IPv6Address),
		})
	}
	if reflect.DeepEqual(attachments, []Attachment{{Network: Network{Name: w.loader.resourceName(defaultNetwork)}}}) {
		return nil
	}
	slices.SortFunc(attachments, func(a, b Attachment) int { return cmp.Compare(a.Network.Name, b.Network.Name) })
	for i := 1; i < len(attachments); i++ {
		if name := attachments[i].Network.Name; name == attachments[i-1].Network.Name {
			w.fail(w.Pos, "%s joins the network %q twice, under two names; keep one", w, name)
		}
	}
	return attachments
}

// ipAddress is an address in its standard spelling.
type ipAddress string

func (v *ipAddress) UnmarshalText(text []byte) error {
	address, err := netip.ParseAddr(strings.Trim(string(text), "[]"))
	if err != nil {
		return fmt.Errorf("%q is no IP address; write one such as 10.0.0.1 or fd00::1", text)
	}
	*v = ipAddress(address.String())
	return nil
}

// hostAddress is an ipAddress, or the engine's word for the host's own.
type hostAddress string

func (v *hostAddress) UnmarshalText(text []byte) error {
	if *v = hostAddress(text); *v == "host-gateway" {
		return nil
	}
	return (*ipAddress)(v).UnmarshalText(text)
}

// extraHosts is a map from host to one or more addresses, or a list of HOST=ADDRESS or HOST:ADDRESS.
type extraHosts map[string][]hostAddress

func (v *extraHosts) decodeFrom(d *decoder, layers []node) {
	const name = "extra_hosts"
	*v = extraHosts{}
	if layers = d.written(layers); layers == nil || layers[len(layers)-1].isNull() {
		return
	}
	for _, layer := range d.mergeable(layers[len(layers)-1], layers[:len(layers)-1]) {
		hosts := map[string][]hostAddress{}
		if layer.isMap() {
			d.decode(&hosts, name, layer)
		} else {
			var lines []hostLine
			d.decode(&lines, name, layer)
			for _, line := range lines {
				hosts[line.host] = append(hosts[line.host], line.address)
			}
		}
		maps.Copy(*v, hosts)
	}
}

// list keeps the order of one host's addresses, which decides the one that is tried first.
func (v extraHosts) list() []string {
	var lines []string
	for _, host := range sortedKeys(v) {
		for _, address := range v[host] {
			lines = append(lines, host+":"+string(address))
		}
	}
	return lines
}

type hostLine struct {
	host    string
	address hostAddress
}

func (v *hostLine) UnmarshalText(text []byte) error {
	separator := strings.IndexAny(string(text), "=:")
	if separator < 1 {
		return fmt.Errorf("cannot read %q; write HOST=ADDRESS", text)
	}
	v.host = string(text[:separator])
	return v.address.UnmarshalText(text[separator+1:])
}
