package builtin

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"refit/renderers/internal/jinja/py"
)

// These are the address filters of the collection ansible.utils.
var ipFilters = table{
	"ipaddr(query?, version?)": func(c *call) value { return c.ipaddr(c.size("version", 0)) },
	"ipv4(query?)":             func(c *call) value { return c.ipaddr(4) },
	"ipv6(query?)":             func(c *call) value { return c.ipaddr(6) },
	"ipwrap()":                 ipWrap,
	"ipmath(amount)":           ipMath,
	"ip4_hex(delimiter?)":      ipHex,

	"nthhost(query)":              onNetwork(nthHost),
	"next_nth_usable(offset)":     onNetwork(func(c *call, n network) value { return n.usableAt(c.wholeNumber("offset")) }),
	"previous_nth_usable(offset)": onNetwork(func(c *call, n network) value { return n.usableAt(-c.wholeNumber("offset")) }),
	"ipsubnet(query?, index?)":    onNetwork(ipSubnet),
	"slaac(query)":                onNetwork(slaac),

	"network_in_network(test)":   func(c *call) value { return c.spanOf(c.in).holds(c.spanOf(c.get("test"))) },
	"network_in_usable(test)":    networkInUsable,
	"reduce_on_network(network)": reduceOnNetwork,
	"cidr_merge(action?)":        cidrMerge,

	"hwaddr|macaddr(query?)": hwaddr,
}

// ipSteps is the cost of reading and writing one address.
const ipSteps = 10

// word returns an argument that may be written as a string or as an integer.
func (c *call) word(name string) string {
	if number, ok := c.get(name).(int64); ok {
		return c.Str(number)
	}
	return c.text(name, "")
}

func (c *call) wholeNumber(name string) int64 {
	n, ok := parseInt(c.word(name), 10)
	if !ok {
		panic(c.errorf("%s must be an integer", name))
	}
	return n
}

func (c *call) network(v value, version int) (network, bool) {
	c.Spend(ipSteps)
	return parseNetwork(c.Weigh(v), version)
}

// writtenNetwork reads a string that has to be an address or a network.
func (c *call) writtenNetwork(v value) network {
	n, ok := c.network(v, 0)
	if !ok || !strings.ContainsAny(py.AsString(v), ".:") {
		panic(c.errorf("it needs an IP address or network, such as 192.0.2.1 or 192.0.2.0/24"))
	}
	return n
}

// onNetwork gives false for a string that is no address.
func onNetwork(f func(*call, network) value) func(*call) value {
	return func(c *call) value {
		if n, ok := c.network(c.self(), 0); ok {
			return f(c, n)
		}
		return false
	}
}

func (c *call) ipaddr(version int) value {
	_, isNumber := py.Int(c.in)
	if _, isText := py.Plain(c.in).(string); !isNumber && !isText && !isPlainList(c.in) {
		panic(py.Expected("a string, an integer or a list", c.in))
	}
	if !slices.Contains([]int{0, 4, 6}, version) {
		panic(c.errorf("version must be 4 or 6"))
	}
	return c.queryEach(c.in, c.ipQuery(c.word("query")), version)
}

// queryEach keeps, of a list, the answers that count as true.
func (c *call) queryEach(v value, query func(network) value, version int) value {
	if list, ok := v.(*py.List); ok {
		c.Visit(len(list.Items()))
		defer c.Leave()
		return py.NewList(keep(mapItems(list.Items(), func(item value) value { return c.queryEach(item, query, version) }), py.Truth)...)
	}
	if n, ok := c.network(v, version); ok && (version == 0 || version == n.version()) {
		return query(n)
	}
	return false
}

func ipWrap(c *call) value {
	if isPlainList(c.in) {
		return py.NewList(mapItems(c.items(), func(item value) value {
			if _, nested := item.(*py.List); nested {
				panic(c.errorf("a list inside the list is not supported; pass it through flatten first"))
			}
			if n, ok := c.network(item, 0); ok {
				return wrapIPv6(n)
			}
			return item
		})...)
	}
	if _, isFlag := c.in.(bool); isFlag {
		return c.in
	}
	if n, ok := c.network(c.self(), 0); ok {
		n.given = ipQueries[""](n)
		return wrapIPv6(n)
	}
	return c.in
}

func ipMath(c *call) value {
	n := c.writtenNetwork(c.in)
	address, fits := addressOf(plus(numberOf(n.Addr()), c.wholeNumber("amount")), n.width())
	if !fits {
		panic(c.errorf("the result lies outside the range of addresses"))
	}
	return showAddress(address)
}

func ipHex(c *call) value {
	address, err := netip.ParseAddr(c.self())
	if err != nil || !address.Is4() {
		panic(c.errorf("it needs an IPv4 address, without a prefix length"))
	}
	return py.Replace(fmt.Sprintf("% x", address.AsSlice()), " ", c.text("delimiter", ""), -1)
}

func nthHost(c *call, n network) value {
	index := c.wholeNumber("query")
	address, ok := n.nth(index)
	if !ok && index < 0 {
		panic(c.errorf("the network has too few addresses"))
	}
	return whenElseFalse(ok, showAddress(address))
}

func ipSubnet(c *call, n network) value {
	n.Prefix = n.Masked()
	query := c.word("query")
	if query == "" {
		return n.String()
	}
	if !isDigits(query) {
		return subnetPosition(c, n, c.writtenNetwork(query))
	}
	if c.wholeNumber("query") > int64(n.width()) {
		return false
	}
	length := int(c.wholeNumber("query"))
	switch {
	case n.hostBits() == 0:
		return supernet(c, n, length)
	case length < n.Bits():
		panic(c.errorf("the subnets would be larger than the network; choose a longer prefix"))
	case !c.has("index"):
		return powerOfTwo(length - n.Bits()).String()
	}
	count, index := powerOfTwo(length-n.Bits()), big.NewInt(c.wholeNumber("index"))
	if index.Sign() < 0 {
		index.Add(index, count)
	}
	if index.Sign() < 0 || index.Cmp(count) >= 0 {
		return false
	}
	start := index.Add(numberOf(n.Addr()), index.Lsh(index, uint(n.width()-length)))
	if start.BitLen() <= 32 && n.version() == 6 {
		panic(c.errorf("subnets that start in ::/96 are not supported"))
	}
	return fmt.Sprintf("%s/%d", n.show(start), length)
}

// supernet picks among the networks around one address, from the given length to the longest but one.
func supernet(c *call, n network, length int) value {
	index, count := int64(0), int64(n.width()-length)
	if c.has("index") {
		if index = c.wholeNumber("index"); index > int64(n.width()/2) || index < -count {
			return false
		}
	}
	if index < 0 {
		index += count
	}
	if index >= count {
		panic(c.errorf("there is no such network around the address; choose a shorter prefix or a lower index"))
	}
	n.Prefix = netip.PrefixFrom(n.Addr(), length+int(index))
	return n.subnet()
}

// subnetPosition counts from 1.
func subnetPosition(c *call, n, outer network) value {
	if !n.within(outer.Prefix) {
		panic(c.errorf("the input is not inside that network"))
	}
	distance := new(big.Int).Sub(numberOf(n.first()), numberOf(outer.first()))
	return plus(distance.Rsh(distance, uint(n.hostBits())), 1).String()
}

// ipSpan is a range of numbers: Ansible compares these without regard to the version.
type ipSpan struct{ first, last *big.Int }

func (s ipSpan) holds(inner ipSpan) bool {
	return s.first.Cmp(inner.first) <= 0 && inner.last.Cmp(s.last) <= 0
}

// spanOf ends a network of two addresses at the first, as Ansible does.
func (c *call) spanOf(v value) ipSpan {
	n := c.writtenNetwork(v)
	if n.hostBits() == 1 {
		return ipSpan{numberOf(n.first()), numberOf(n.first())}
	}
	return ipSpan{numberOf(n.first()), numberOf(n.last())}
}

func networkInUsable(c *call) value {
	first, last := c.writtenNetwork(c.in).usable()
	return ipSpan{first, last}.holds(c.spanOf(c.get("test")))
}

func reduceOnNetwork(c *call) value {
	outer := c.spanOf(c.get("network"))
	return py.NewList(keep(py.AsList(c.in).Items(), func(item value) bool { return outer.holds(c.spanOf(item)) })...)
}

func cidrMerge(c *call) value {
	networks := mapItems(py.AsList(c.in).Items(), c.writtenNetwork)
	if c.choice("action", "merge", "span") == "span" {
		return spanningNetwork(c, networks)
	}
	var builder netipx.IPSetBuilder
	for _, n := range networks {
		if n.Addr() != n.first() {
			panic(c.errorf("merging an address that has a prefix length is not supported; pass the list through ipaddr('subnet') first"))
		}
		builder.AddPrefix(n.Prefix)
	}
	set, _ := builder.IPSet() // it fails only for invalid prefixes
	merged := py.NewList()
	for _, prefix := range set.Prefixes() {
		merged.Append(showPrefix(prefix.Addr(), prefix.Bits()))
	}
	return merged
}

func spanningNetwork(c *call, networks []network) value {
	switch len(networks) {
	case 0:
		return nil
	case 1:
		return networks[0].String()
	}
	slices.SortFunc(networks, func(a, b network) int { return a.first().Compare(b.first()) })
	span := networks[0]
	for i, n := range networks[1:] {
		if n.Overlaps(networks[i].Prefix) {
			panic(c.errorf("the span of networks that overlap is not supported; pass them through cidr_merge first"))
		}
		if n.version() != span.version() {
			panic(c.errorf("no network spans both IPv4 and IPv6"))
		}
		for !n.within(span.Prefix) {
			span.Prefix = netip.PrefixFrom(span.Addr(), span.Bits()-1)
		}
	}
	return span.subnet()
}
