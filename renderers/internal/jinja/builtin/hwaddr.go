package builtin

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var (
	// macForms are groups of hex digits, which may lack their leading zeros.
	macForms = lazy.MustCompile(`^(?i:[\da-f]{1,2}((:[\da-f]{1,2}){5}|(-[\da-f]{1,2}){5})|[\da-f]{4}(\.[\da-f]{4}){2}|[\da-f]{6}[:-][\da-f]{6}|[\da-f]{12})$`)
	// macLike is whatever netaddr might read as some other hardware address, or as a number.
	macLike = lazy.MustCompile(`^(?i:\s*[-+]?[\d_]+\s*|[\da-f]{11,16}|[\da-f]{1,6}([-:.][\da-f]{1,6}){1,2}|[\da-f]{1,4}([-:][\da-f]{1,4}){3}|[\da-f]{4}(\.[\da-f]{4}){3}|[\da-f]{1,2}([-:][\da-f]{1,2}){5}(([-:][\da-f]{1,2}){2})?)\n?$`)
)

// parseMAC returns six bytes, or nil for text that is no hardware address.
func (c *call) parseMAC(text string) []byte {
	if !macForms.MatchString(text) {
		if macLike.MatchString(numberText(text)) {
			panic(c.errorf("this form of hardware address is not supported; write six bytes, as in 52:54:00:12:34:56"))
		}
		return nil
	}
	groups := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(":-.", r) })
	for i, group := range groups {
		groups[i] = py.Pad(group, 2, "0", '>')
	}
	mac, _ := hex.DecodeString(strings.Join(groups, ""))
	return mac
}

var macQueries = withAliases(map[string]func(mac []byte) value{
	"bare":      func(m []byte) value { return fmt.Sprintf("%X", m) },
	"cisco":     func(m []byte) value { return fmt.Sprintf("%x.%x.%x", m[:2], m[2:4], m[4:]) },
	"eui48|win": func(m []byte) value { return strings.ReplaceAll(fmt.Sprintf("% X", m), " ", "-") },
	"linux":     func(m []byte) value { return strings.ReplaceAll(fmt.Sprintf("% x", m), " ", ":") },
	"unix":      func(m []byte) value { return fmt.Sprintf("%x:%x:%x:%x:%x:%x", m[0], m[1], m[2], m[3], m[4], m[5]) },
	"int":       func(m []byte) value { return int64(binary.BigEndian.Uint64(append([]byte{0, 0}, m...))) },

	"pgsql|postgresql|psql": func(m []byte) value { return fmt.Sprintf("%x:%x", m[:3], m[3:]) },
})

func hwaddr(c *call) value {
	mac, query := c.parseMAC(c.self()), c.text("query", "")
	switch {
	case query == "":
		return when(mac != nil, c.in)
	case query == "bool":
		return when(mac != nil, true)
	case macQueries[query] == nil:
		panic(c.errorf("the query must be one of: bare, bool, cisco, eui48, int, linux, pgsql, unix, win"))
	case mac == nil:
		panic(c.errorf("the input is not a hardware address"))
	}
	return macQueries[query](mac)
}

// slaac adds the modified EUI-64 of a hardware address to a network.
func slaac(c *call, n network) value {
	mac := c.parseMAC(c.text("query", ""))
	if n.version() != 6 || mac == nil {
		return false
	}
	if n.Bits() > 64 {
		panic(c.errorf("a prefix longer than 64 bits is not supported"))
	}
	address := n.first().As16()
	copy(address[8:], []byte{mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
	return showAddress(netip.AddrFrom16(address))
}
