package builtin

import (
	"math/big"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

// network is an address with a prefix length, as Python's netaddr holds it: the host bits stay.
type network struct {
	netip.Prefix
	// hasLength says that the length was written, and not implied.
	hasLength bool
	// given is what queries return when they only let a value pass.
	given value
}

// parseNetwork reads a string or a number. ok is false for anything that is no address.
func parseNetwork(v value, version int) (n network, ok bool) {
	if number, isNumber := v.(int64); isNumber && number > 0 {
		v = strconv.FormatInt(number, 10)
	}
	text, _ := py.Plain(py.Defined(v)).(string)
	if isDigits(text) {
		return numberedNetwork(text, "", version)
	}
	addressText, lengthText, hasLength := strings.Cut(text, "/")
	if hasLength && isDigits(lengthText) && isDigits(addressText) && len(strings.TrimLeft(addressText, "0")) > 3 {
		return numberedNetwork(addressText, lengthText, 0)
	}
	address, err := netip.ParseAddr(addressText)
	if err != nil || address.Zone() != "" {
		if isLooseAddress(addressText) {
			panic(py.Disputed("reading a shortened or padded address", "write all four numbers, without leading zeros or spaces"))
		}
		return n, false
	}
	length := address.BitLen()
	if hasLength {
		length = prefixLength(lengthText, address)
	}
	n = network{netip.PrefixFrom(address, length), hasLength, v}
	return n, n.IsValid()
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

var looseNumber = lazy.MustCompile(`^[-+]?[\d_]+$`)

// isLooseAddress finds forms such as 10.1 and 010.0.0.1, which only older releases of netaddr read.
func isLooseAddress(text string) bool {
	parts := strings.SplitN(text, ".", 5)
	for _, part := range parts {
		if part = numberText(part); len(parts) > 4 || !looseNumber.MatchString(part) {
			return false
		}
		n, err := strconv.Atoi(strings.ReplaceAll(part, "_", ""))
		if len(parts) > 1 && (err != nil || n > 255) || n < 0 {
			return false
		}
	}
	return true
}

// numberedNetwork reads an address that is written as one number.
func numberedNetwork(digits, lengthText string, version int) (n network, ok bool) {
	const longest = 39
	if digits = strings.TrimLeft(digits, "0"); len(digits) > longest {
		return n, false
	}
	number, _ := new(big.Int).SetString("0"+digits, 10)
	length, err := strconv.Atoi(lengthText)
	for _, width := range []int{32, 128} {
		if lengthText == "" {
			length, err = width, nil
		}
		if address, fits := addressOf(number, width); fits && err == nil && length <= width && (version != 6 || width == 128) {
			n = network{Prefix: netip.PrefixFrom(address, length), hasLength: lengthText != ""}
			n.given = n.String()
			return n, true
		}
	}
	return n, false
}

// prefixLength reads a length, a netmask or a host mask, and is -1 for anything else.
func prefixLength(text string, address netip.Addr) int {
	if length, ok := parseInt(text, 10); ok {
		return int(max(-1, min(length, 129)))
	}
	mask, err := netip.ParseAddr(text)
	if err != nil || mask.BitLen() != address.BitLen() || mask.Zone() != "" {
		return -1
	}
	return maskLength(mask)
}

func maskLength(mask netip.Addr) int {
	width, number := mask.BitLen(), numberOf(mask)
	for _, hostBits := range []*big.Int{new(big.Int).Xor(number, ones(width)), number} {
		if hostBits.Cmp(ones(hostBits.BitLen())) == 0 {
			return width - hostBits.BitLen()
		}
	}
	return -1
}

func powerOfTwo(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }

func ones(n int) *big.Int { return plus(powerOfTwo(n), -1) }

func plus(a *big.Int, b int64) *big.Int { return new(big.Int).Add(a, big.NewInt(b)) }

func numberOf(address netip.Addr) *big.Int { return new(big.Int).SetBytes(address.AsSlice()) }

func addressOf(number *big.Int, width int) (address netip.Addr, fits bool) {
	if number.Sign() < 0 || number.BitLen() > width {
		return address, false
	}
	return netip.AddrFromSlice(number.FillBytes(make([]byte, width/8)))
}

// numberedAddress writes the address of a bare number, which netaddr takes for IPv4 if it is small enough.
func numberedAddress(number *big.Int) string {
	for _, width := range []int{32, 128} {
		if address, fits := addressOf(number, width); fits {
			return showAddress(address)
		}
	}
	panic(py.Errorf("the result lies outside the range of addresses"))
}

func smallInteger(number *big.Int) int64 {
	if !number.IsInt64() {
		panic(py.Overflow())
	}
	return number.Int64()
}

var ipv4Compatible = netip.MustParsePrefix("::/96")

// showAddress writes an address as the C library does, which has a dotted form for ::/96 too.
func showAddress(address netip.Addr) string {
	if b := address.As16(); ipv4Compatible.Contains(address) && (b[12] != 0 || b[13] != 0) {
		return "::" + netip.AddrFrom4([4]byte(b[12:])).String()
	}
	return address.String()
}

func showPrefix(address netip.Addr, length int) string {
	return showAddress(address) + "/" + strconv.Itoa(length)
}

func (n network) String() string    { return showPrefix(n.Addr(), n.Bits()) }
func (n network) address() string   { return showAddress(n.Addr()) }
func (n network) subnet() string    { return showPrefix(n.first(), n.Bits()) }
func (n network) first() netip.Addr { return n.Masked().Addr() }
func (n network) last() netip.Addr  { return netipx.PrefixLastIP(n.Prefix) }
func (n network) width() int        { return n.Addr().BitLen() }
func (n network) hostBits() int     { return n.width() - n.Bits() }

// isSubnet reports whether n names a network, and not one of its hosts.
func (n network) isSubnet() bool { return n.hostBits() > 0 && n.Addr() == n.first() }

func (n network) version() int {
	if n.Addr().Is4() {
		return 4
	}
	return 6
}

func (n network) hostmask() string { return n.show(ones(n.hostBits())) }

func (n network) netmask() string {
	return n.show(new(big.Int).Xor(ones(n.width()), ones(n.hostBits())))
}

// show writes a number that is known to fit as an address of n's version.
func (n network) show(number *big.Int) string {
	address, _ := addressOf(number, n.width())
	return showAddress(address)
}

func (n network) within(outer netip.Prefix) bool {
	return outer.Contains(n.Addr()) && outer.Bits() <= n.Bits()
}

// usable leaves out the first and last address, if there are more than two.
func (n network) usable() (first, last *big.Int) {
	if n.hostBits() < 2 {
		return numberOf(n.first()), numberOf(n.last())
	}
	return numberOf(n.first().Next()), numberOf(n.last().Prev())
}

// usableAt is the address at a distance from n's own, or null if that is not usable.
func (n network) usableAt(distance int64) value {
	if n.hostBits() == 0 {
		return nil
	}
	first, last := n.usable()
	number := plus(numberOf(n.Addr()), distance)
	return when(number.Cmp(first) >= 0 && number.Cmp(last) <= 0, numberedAddress(number))
}

// nth counts addresses from the first, or back from the last if index is negative.
func (n network) nth(index int64) (address netip.Addr, ok bool) {
	origin := numberOf(n.first())
	if index < 0 {
		origin = plus(numberOf(n.last()), 1)
	}
	address, ok = addressOf(plus(origin, index), n.width())
	return address, ok && n.Contains(address)
}

// when is v, or null.
func when(condition bool, v value) value {
	if condition {
		return v
	}
	return nil
}

// whenElseFalse is v, or false.
func whenElseFalse(condition bool, v value) value {
	if condition {
		return v
	}
	return false
}
