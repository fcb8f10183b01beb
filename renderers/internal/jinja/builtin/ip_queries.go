package builtin

import (
	"fmt"
	"maps"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"refit/renderers/internal/jinja/py"
)

// ipQueries are the words that ipaddr takes. Where one does not apply, some give null and some false.
var ipQueries = withAliases(map[string]func(network) value{
	"": func(n network) value {
		if n.hasLength {
			return n.String()
		}
		return n.address()
	},
	"bool":    func(network) value { return true },
	"version": func(n network) value { return int64(n.version()) },
	"type": func(n network) value {
		if n.isSubnet() {
			return "network"
		}
		return "address"
	},
	"address|ip": func(n network) value { return when(n.canBeHost() || n.version() == 6, n.address()) },
	"host":       func(n network) value { return when(n.canBeHost(), n.String()) },
	"cidr":       func(n network) value { return n.String() },
	"net":        func(n network) value { return when(n.isSubnet(), n.String()) },
	"ip/prefix":  func(n network) value { return when(n.isHostOfSubnet(), n.String()) },
	"ip_netmask": func(n network) value { return when(n.isHostOfSubnet(), n.address()+" "+n.netmask()) },
	"address/prefix|host/prefix|hostnet|gateway|gw|router": func(n network) value {
		return whenElseFalse(n.hostBits() < 2 || n.Addr() != n.first() && n.Addr() != n.last(), n.String())
	},

	"subnet|network/prefix": func(n network) value { return n.subnet() },
	"network|network_id":    func(n network) value { return showAddress(n.first()) },
	"broadcast":             func(n network) value { return when(n.hostBits() > 1, showAddress(n.last())) },
	"prefix":                func(n network) value { return int64(n.Bits()) },
	"netmask":               func(n network) value { return n.netmask() },
	"hostmask|wildcard":     func(n network) value { return n.hostmask() },
	"network_netmask":       func(n network) value { return showAddress(n.first()) + " " + n.netmask() },
	"network_wildcard":      func(n network) value { return showAddress(n.first()) + " " + n.hostmask() },
	"size":                  func(n network) value { return smallInteger(powerOfTwo(n.hostBits())) },

	"size_usable":     usableSize,
	"first_usable":    ofUsable(func(first, _ string) string { return first }),
	"last_usable":     ofUsable(func(_, last string) string { return last }),
	"range_usable":    ofUsable(func(first, last string) string { return first + "-" + last }),
	"next_usable":     func(n network) value { return n.needLength().usableAt(1) },
	"previous_usable": func(n network) value { return n.needLength().usableAt(-1) },
	"peer":            peer,

	"loopback|lo": func(n network) value { return when(loopbacks.hold(n.Addr()), n.given) },
	"link-local":  func(n network) value { return when(linkLocals.hold(n.Addr()), n.given) },
	"multicast":   func(n network) value { return when(multicasts.cover(n), n.given) },
	"unicast":     func(n network) value { return when(!multicasts.cover(n), n.given) },
	"private":     private,
	"public":      public,

	"int": func(n network) value {
		if n.hasLength {
			return fmt.Sprintf("%v/%d", numberOf(n.Addr()), n.Bits())
		}
		return smallInteger(numberOf(n.Addr()))
	},
	"ipv4": asIPv4,
	"ipv6": func(n network) value {
		if n.version() == 6 {
			return n.given
		}
		return showPrefix(netip.AddrFrom16(n.Addr().As16()), n.Bits()+96)
	},
	"wrap":   wrapIPv6,
	"revdns": reverseName,
})

func withAliases[T any](table map[string]T) map[string]T {
	all := map[string]T{}
	for names, entry := range table {
		for name := range strings.SplitSeq(names, "|") {
			all[name] = entry
		}
	}
	return all
}

// ipQuery finds a word, or makes a query of an index or of a network to look in.
func (c *call) ipQuery(query string) func(network) value {
	if known := ipQueries[query]; known != nil {
		return known
	}
	if index, err := strconv.ParseInt(query, 10, 64); err == nil {
		return func(n network) value {
			if n.hostBits() == 0 {
				return ipQueries[""](n)
			}
			address, ok := n.nth(index)
			return whenElseFalse(ok, showPrefix(address, n.Bits()))
		}
	}
	if outer, ok := parseNetwork(query, 0); ok && strings.ContainsAny(query, ".:") {
		return func(n network) value { return when(n.within(outer.Prefix), n.given) }
	}
	panic(c.errorf("the query is not a network, an index or a word that refit supports%s", py.Suggest(query, slices.Collect(maps.Keys(ipQueries)))))
}

func (n network) canBeHost() bool { return !n.isSubnet() || n.hostBits() == 1 }

func (n network) isHostOfSubnet() bool { return n.hostBits() > 0 && n.canBeHost() }

func (n network) needLength() network {
	if !n.hasLength {
		panic(py.Errorf("this query needs an address with a prefix length"))
	}
	return n
}

func usableSize(n network) value {
	if n.hostBits() == 0 {
		return int64(0)
	}
	first, last := n.usable()
	return smallInteger(plus(last.Sub(last, first), 1))
}

func ofUsable(write func(first, last string) string) func(network) value {
	return func(n network) value {
		first, last := n.needLength().usable()
		return when(n.hostBits() > 0, write(numberedAddress(first), numberedAddress(last)))
	}
}

func peer(n network) value {
	if n.needLength().hostBits() != 1 && (n.hostBits() != 2 || n.Addr() == n.first() || n.Addr() == n.last()) {
		panic(py.Errorf("only a host in a network of two or four addresses has a peer"))
	}
	return numberedAddress(new(big.Int).Xor(numberOf(n.Addr()), ones(n.hostBits())))
}

func asIPv4(n network) value {
	if n.version() == 4 {
		return n.given
	}
	if !n.Addr().Is4In6() && !ipv4Compatible.Contains(n.Addr()) {
		return false
	}
	bytes := n.Addr().As16()
	return whenElseFalse(n.Bits() >= 96, showPrefix(netip.AddrFrom4([4]byte(bytes[12:])), n.Bits()-96))
}

func wrapIPv6(n network) value {
	switch {
	case n.version() == 4:
		return n.given
	case n.hasLength:
		return fmt.Sprintf("[%s]/%d", n.address(), n.Bits())
	}
	return "[" + n.address() + "]"
}

func reverseName(n network) value {
	labels, zone := strings.Split(n.address(), "."), ".in-addr.arpa."
	if n.version() == 6 {
		labels, zone = strings.Split(fmt.Sprintf("%x", n.Addr().AsSlice()), ""), ".ip6.arpa."
	}
	slices.Reverse(labels)
	return strings.Join(labels, ".") + zone
}

type ipRanges []netip.Prefix

func parseRanges(prefixes string) (ranges ipRanges) {
	for prefix := range strings.FieldsSeq(prefixes) {
		ranges = append(ranges, netip.MustParsePrefix(prefix))
	}
	return ranges
}

func (r ipRanges) cover(n network) bool { return slices.ContainsFunc(r, n.within) }

func (r ipRanges) hold(address netip.Addr) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(address) })
}

var (
	loopbacks  = parseRanges("127.0.0.0/8 ::1/128")
	linkLocals = parseRanges("169.254.0.0/16 fe80::/10")
	multicasts = parseRanges("224.0.0.0/4 ff00::/8")
	// Every release counts these as private.
	privateRanges = parseRanges("10.0.0.0/8 100.64.0.0/10 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 198.18.0.0/15 fc00::/7 fe80::/10")
	// Some releases count these, or parts of them, as private, and others as public.
	disputedRanges = parseRanges(`0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 239.0.0.0/8 240.0.0.0/4
		::/128 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 2002::/16 fec0::/10`)
)

func private(n network) value {
	if privateRanges.cover(n) {
		return n.given
	}
	if privateRanges.hold(n.Addr()) || disputedRanges.hold(n.Addr()) || loopbacks.hold(n.Addr()) {
		panic(py.Disputed("whether a reserved address is private or public", "name the network instead, as in ipaddr('10.0.0.0/8')"))
	}
	return nil
}

func public(n network) value {
	address := n.Addr()
	if multicasts.hold(address) || loopbacks.hold(address) || maskLength(address) >= 0 {
		return nil
	}
	n.Prefix = netip.PrefixFrom(address, n.width())
	return when(private(n) == nil, n.given)
}
