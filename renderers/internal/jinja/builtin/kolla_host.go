package builtin

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
)

// kollaHost reads one entry of hostvars. Its errors name variables, and quote no address.
type kollaHost struct {
	call *call
	name string
	vars value
}

// kollaHost takes null for this host.
func (c *call) kollaHost(name value) kollaHost {
	if name == nil {
		name = c.declared(c.Vars, "inventory_hostname")
	}
	hosts := c.declared(c.Vars, "hostvars")
	if name == nil || !py.IsDict(hosts) {
		panic(c.errorf("it needs the built-in variables inventory_hostname and hostvars"))
	}
	h := kollaHost{call: c, name: py.AsString(name)}
	if h.vars = c.declared(hosts, h.name); h.vars == nil {
		panic(c.errorf("the host %.60q is not listed under hosts%s", h.name, py.Suggest(h.name, mapItems(py.Iterate(hosts), c.Str))))
	}
	return h
}

// declared is null for a key that is not there. One that uses an undefined
// variable is an error, or a typo would silently choose another address.
func (c *call) declared(dict value, key string) value {
	if !py.IsDict(dict) {
		return nil
	}
	found, _ := c.Item(dict, key)
	return py.Defined(found)
}

func (h kollaHost) get(name string) value { return h.call.declared(h.vars, name) }

func (h kollaHost) need(name string) value {
	v := h.get(name)
	if v == nil {
		panic(h.errorf("declare %s", name))
	}
	return v
}

func (h kollaHost) errorf(format string, args ...any) *py.Error {
	return h.call.errorf("host %.60q: %.400s", h.name, fmt.Sprintf(format, args...))
}

func (h kollaHost) parse(name string, written value) netip.Addr {
	text, _ := written.(string)
	address, err := netip.ParseAddr(text)
	switch {
	case err != nil:
		panic(h.errorf("%s must be an IP address in quotes, without a prefix length", name))
	case address.Is4In6(): // Python releases print these differently
		panic(h.errorf("%s is an IPv4-mapped address; write the IPv4 address itself", name))
	}
	return address
}

func (h kollaHost) interfaceAddress(network string) value {
	device, ok := h.get(network + "_interface").(string)
	if !ok {
		panic(h.errorf("declare %[1]s_address, or name an interface of ansible_facts in %[1]s_interface", network))
	}
	family, _ := h.get(network + "_address_family").(string)
	family = strings.ToLower(family)
	key := strings.ReplaceAll(device, "-", "_")
	facts, place := h.call.declared(h.get("ansible_facts"), key), "ansible_facts."+key
	var address value
	var shape string
	switch family {
	case "ipv4":
		address, shape = h.ipv4(facts, place), "{ipv4: {address: ADDRESS}}"
	case "ipv6":
		address, shape = h.ipv6(facts, place), "{ipv6: [{address: ADDRESS, scope: global}]} with an address that is not a VIP"
	default:
		panic(h.errorf("declare %[1]s_address, or set %[1]s_address_family to ipv4 or ipv6", network))
	}
	if address == nil {
		panic(h.errorf("no address is known; save the output of `refit facts`, or declare %s_address, or %s as %s", network, place, shape))
	}
	return address
}

// ipv4 prefers a secondary address to a loopback one, since a routed host keeps its own on lo.
func (h kollaHost) ipv4(facts value, place string) value {
	c := h.call
	primary := c.declared(c.declared(facts, "ipv4"), "address")
	if primary == nil || !h.parse(place+".ipv4.address", primary).IsLoopback() {
		return primary
	}
	for _, entry := range h.entries(facts, "ipv4_secondaries") {
		if address := c.declared(entry, "address"); !h.parse("each address of "+place+".ipv4_secondaries", address).IsLoopback() {
			return address
		}
	}
	return primary
}

// ipv6 skips the VIPs, which look like any other address on the host that holds them.
func (h kollaHost) ipv6(facts value, place string) value {
	c := h.call
	for _, entry := range h.entries(facts, "ipv6") {
		if c.declared(entry, "scope") != "global" {
			continue
		}
		address := c.declared(entry, "address")
		h.parse("each address of "+place+".ipv6", address)
		if !slices.Contains(h.vips(), address) {
			return address
		}
	}
	return nil
}

func (h kollaHost) vips() []value {
	enabled := h.get("enable_haproxy")
	if enabled == nil {
		panic(h.errorf("declare enable_haproxy, which decides whether an IPv6 address may be a VIP"))
	}
	if !h.call.isTrue(enabled) {
		return nil
	}
	return []value{h.get("kolla_internal_vip_address"), h.get("kolla_external_vip_address")}
}

func (h kollaHost) entries(facts value, key string) []value {
	list, ok := h.call.declared(facts, key).(*py.List)
	if !ok {
		return nil
	}
	h.call.Spend(len(list.Items()))
	return list.Items()
}
