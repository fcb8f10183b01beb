package builtin

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var numberFilters = table{
	"int(default?, base?)":       toInt,
	"float(default?)":            toFloat,
	"abs()":                      absolute,
	"round(precision?, method?)": round,
	"pow(y)":                     func(c *call) value { return py.Pow(py.AsFloat(c.in), py.AsFloat(c.get("y"))) },
	"root(base?)":                func(c *call) value { return py.Pow(py.AsFloat(c.in), 1/py.AsFloat(c.arg("base", 2.0))) },
	"log(base?)":                 logarithm,

	"filesizeformat(binary?)":                fileSize,
	"human_readable(isbits?, unit?)":         humanReadable,
	"human_to_bytes(default_unit?, isbits?)": humanToBytes,
}

var (
	floatText   = lazy.MustCompile(`^[-+]?(?i:(\d(_?\d)*(\.(\d(_?\d)*)?)?|\.\d(_?\d)*)(e[-+]?\d(_?\d)*)?|inf|infinity|nan)$`)
	integerText = lazy.MustCompile(`^([-+]?)([\da-z](?:_?[\da-z])*)$`)
	basePrefix  = map[int]string{2: "0b", 8: "0o", 16: "0x"}
)

func numberText(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsDigit(r) }) {
		panic(py.Errorf("only the digits 0 to 9 can be read as a number"))
	}
	return strings.ToLower(py.Strip(text))
}

// parseFloat is Python's float(); ok is false where that fails.
func parseFloat(v value) (f float64, ok bool) {
	text, isText := py.Plain(py.Defined(v)).(string)
	if !isText {
		return py.Float(v)
	}
	if text = numberText(text); !floatText.MatchString(text) {
		return 0, false
	}
	if strings.HasSuffix(text, "nan") {
		return math.NaN(), true
	}
	f, _ = strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64) // out of range gives inf, as in Python
	return f, true
}

func parseInt(text string, base int) (n int64, ok bool) {
	parts := integerText.FindStringSubmatch(numberText(text))
	if parts == nil {
		return 0, false
	}
	digits := strings.ReplaceAll(strings.TrimPrefix(parts[2], basePrefix[base]), "_", "")
	if base == 0 && strings.Trim(digits, "0123456789") == "" {
		base = 10 // Go would read 010 as octal
	}
	n, err := strconv.ParseInt(parts[1]+digits, base, 64)
	if errors.Is(err, strconv.ErrRange) {
		panic(py.Overflow())
	}
	return n, err == nil
}

func toInt(c *call) value {
	n, ok := py.Int(c.in)
	if text, isText := py.Plain(c.in).(string); isText {
		n, ok = parseInt(text, c.size("base", 10))
	}
	if ok {
		return n
	}
	if f, ok := parseFloat(c.in); ok && !math.IsNaN(f) {
		return py.Truncate(f)
	}
	return c.arg("default", int64(0))
}

func toFloat(c *call) value {
	if f, ok := parseFloat(c.in); ok {
		return f
	}
	return c.arg("default", 0.0)
}

func absolute(c *call) value {
	n, isInt := py.Int(c.in)
	switch {
	case !isInt:
		return math.Abs(py.AsFloat(c.in))
	case n < 0:
		return py.Negate(n)
	}
	return n
}

func round(c *call) value {
	const mostDigits = 300
	digits := c.size("precision", 0)
	if digits > mostDigits || digits < -mostDigits {
		panic(c.errorf("the precision is out of range"))
	}
	if method := c.choice("method", "common", "ceil", "floor"); method != "common" {
		scale := c.Binary("**", int64(10), int64(digits))
		direction := map[string]func(float64) float64{"ceil": math.Ceil, "floor": math.Floor}[method]
		return c.Binary("/", py.Truncate(direction(py.AsFloat(c.Binary("*", c.in, scale)))), scale)
	}
	if n, ok := py.Int(c.in); ok {
		rounded := roundHalfEven(new(big.Rat).SetInt64(n), digits).Num()
		if !rounded.IsInt64() {
			panic(py.Overflow())
		}
		return rounded.Int64()
	}
	f := py.AsFloat(c.in)
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return f
	}
	rounded, _ := roundHalfEven(new(big.Rat).SetFloat64(f), digits).Float64()
	return math.Copysign(rounded, f)
}

// roundHalfEven works on the exact value, so 2.675 goes down as it does in Python.
func roundHalfEven(x *big.Rat, digits int) *big.Rat {
	scale, _ := new(big.Rat).SetString("1e" + strconv.Itoa(digits))
	x.Mul(x, scale)
	whole, remainder := new(big.Int).DivMod(x.Num(), x.Denom(), new(big.Int))
	if half := remainder.Lsh(remainder, 1).Cmp(x.Denom()); half > 0 || half == 0 && whole.Bit(0) == 1 {
		whole.Add(whole, big.NewInt(1))
	}
	return x.SetInt(whole).Quo(x, scale)
}

// logarithm gives only the results that are the same in every C library.
func logarithm(c *call) value {
	x, base := py.AsFloat(c.in), py.AsFloat(c.arg("base", math.E))
	if power := math.Round(math.Log10(x)); x == 1 && base > 1 {
		return 0.0
	} else if base == 10 && power >= 0 && power <= 22 && py.Pow(10, power) == x {
		return power
	}
	panic(c.errorf("the last digits of a logarithm depend on the machine; put the number in a variable"))
}

const sizePrefixes = "BKMGTPEZY"

func fileSize(c *call) value {
	size, ok := parseFloat(c.in)
	if !ok {
		panic(py.Expected("a number", c.in))
	}
	base, prefixes, suffix := 1000.0, "kMGTPEZY", "B"
	if c.flag("binary") {
		base, prefixes, suffix = 1024, sizePrefixes[1:], "iB"
	}
	switch {
	case size == 1:
		return "1 Byte"
	case size < base:
		return c.Str(py.Truncate(size)) + " Bytes"
	}
	i := 0
	for i < len(prefixes)-1 && size >= py.Pow(base, float64(i+2)) {
		i++
	}
	return c.Format(base*size/py.Pow(base, float64(i+2)), ".1f") + " " + prefixes[i:i+1] + suffix
}

func humanReadable(c *call) value {
	size, noun, power := py.AsFloat(c.in), "Bytes", 0
	if c.flag("isbits") {
		noun = "bits"
	}
	for power < len(sizePrefixes)-1 && size >= math.Ldexp(1, 10*(power+1)) {
		power++
	}
	if c.get("unit") != nil {
		power = c.sizePower(c.text("unit", ""))
	}
	if power > 0 {
		noun = sizePrefixes[power:power+1] + noun[:1]
	}
	return c.Format(math.Ldexp(size, -10*power), ".2f") + " " + noun
}

func (c *call) sizePower(prefix string) int {
	power := strings.Index(sizePrefixes, strings.ToUpper(prefix))
	if len(prefix) != 1 || power < 0 {
		panic(c.errorf("the unit must be one of the letters %s", sizePrefixes))
	}
	return power
}

var sizeText = lazy.MustCompile(`^(\d*\.?\d+) *([A-Za-z]*) *$`)

func humanToBytes(c *call) value {
	parts := sizeText.FindStringSubmatch(c.str())
	if parts == nil {
		panic(c.errorf("write a size such as 512, 2K or 1.5 GB"))
	}
	number, _ := strconv.ParseFloat(parts[1], 64)
	unit, symbol := parts[2], "B"
	if unit == "" && c.get("default_unit") != nil {
		unit = c.text("default_unit", "")
	}
	if c.flag("isbits") {
		symbol = "b"
	}
	prefix, rest := firstChar(unit)
	if unit == "" {
		prefix = "B"
	}
	power := c.sizePower(prefix)
	if rest != "" && (rest != symbol || power == 0 || prefix != upper(prefix)) {
		panic(c.errorf("write the unit as one letter, or as K%[1]s, M%[1]s, G%[1]s and so on", symbol))
	}
	return py.Truncate(math.RoundToEven(math.Ldexp(number, 10*power)))
}
