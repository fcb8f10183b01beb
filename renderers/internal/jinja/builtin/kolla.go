package builtin

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
)

// These are Kolla-Ansible's, which its templates use wherever they need an address.
var kollaFilters = table{
	"kolla_address(hostname?, override_var?)":    kollaAddress,
	"put_address_in_context(context)":            func(c *call) value { return addressInContext(c) },
	"kolla_url(protocol, port, path?, context?)": kollaURL,
	"bcrypt_hash(salt?)":                         bcryptHash,
}

// kollaAddress knows one variable more than Kolla's: NETWORK_address, which spares having facts at all.
func kollaAddress(c *call) value {
	network, host := c.self(), c.kollaHost(c.get("hostname"))
	overrides := []string{network + "_address"}
	if c.get("override_var") != nil {
		overrides = []string{c.text("override_var", ""), network + "_address"}
	}
	for _, name := range overrides {
		if address := host.get(name); address != nil {
			return host.parse(name, address).String()
		}
	}
	return host.interfaceAddress(network)
}

var defaultPorts = map[string]int64{"http": 80, "ws": 80, "https": 443, "wss": 443}

func kollaURL(c *call) value {
	protocol, port := c.Str(c.get("protocol")), c.wholeNumber("port")
	url := protocol + "://" + addressInContext(c)
	if usual, known := defaultPorts[protocol]; !known || port != usual {
		url += ":" + c.Str(port)
	}
	return url + c.Str(c.arg("path", ""))
}

func addressInContext(c *call) string {
	address, context := c.self(), c.choice("context", "url", "memcache", "rabbitmq")
	switch {
	case context == "rabbitmq":
		return erlangAddress(c)
	case !strings.Contains(address, ":"):
		return address
	case context == "memcache":
		return "inet6:[" + address + "]"
	}
	return "[" + address + "]"
}

// erlangAddress gives what goes between the braces of an Erlang address tuple.
func erlangAddress(c *call) string {
	address, err := netip.ParseAddr(c.self())
	if err != nil || address.Zone() != "" {
		panic(c.errorf("the context rabbitmq needs an IP address, without a prefix length or zone"))
	}
	if address.Is4() {
		return strings.ReplaceAll(c.self(), ".", ",")
	}
	bytes, groups := address.As16(), make([]string, 8)
	for i := range groups {
		groups[i] = fmt.Sprintf("16#%x", binary.BigEndian.Uint16(bytes[2*i:]))
	}
	return strings.Join(groups, ",")
}
