package py

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"refit/internal/lazy"
)

// layout is how one value is to be written, by % or by str.format.
type layout struct {
	fill      string
	align     byte   // '<', '>', '^', or '=' to pad after the sign
	sign      string // before a number that is not negative
	prefixed  bool   // 0x, 0o or 0b
	width     int
	grouping  string
	precision int // -1 if not given
	verb      byte
}

func (l layout) text(s string) string {
	if l.precision >= 0 && l.precision < utf8.RuneCountInString(s) {
		s = string([]rune(s)[:l.precision])
	}
	return Pad(s, l.width, l.fill, l.align)
}

func (l layout) integer(n int64) string {
	base, prefix := 10, ""
	switch l.verb {
	case 'x', 'X':
		base = 16
	case 'o':
		base = 8
	case 'b':
		base = 2
	}
	if l.prefixed && base != 10 {
		prefix = "0" + string(l.verb)
	}
	digits := Pad(strings.TrimPrefix(strconv.FormatInt(n, base), "-"), l.precision, "0", '>')
	if l.verb == 'X' {
		digits = strings.ToUpper(digits)
	}
	return l.number(n < 0, prefix, digits)
}

func (l layout) float(f float64) string {
	const mostDigits = 1000
	if l.prefixed || l.precision > mostDigits || math.IsInf(f, 0) || math.IsNaN(f) {
		panic(Errorf("this way of formatting a float is not supported"))
	}
	precision, size := l.precision, math.Abs(f)
	if precision < 0 {
		precision = 6
	}
	var digits string
	switch l.verb {
	case 0:
		digits = FormatFloat(size)
	case '%':
		digits = strconv.FormatFloat(size*100, 'f', precision, 64) + "%"
	case 'F':
		digits = strconv.FormatFloat(size, 'f', precision, 64)
	case 'g', 'G':
		digits = strconv.FormatFloat(size, l.verb, max(precision, 1), 64)
	default:
		digits = strconv.FormatFloat(size, l.verb, precision, 64)
	}
	return l.number(math.Signbit(f), "", digits)
}

func (l layout) number(negative bool, prefix, digits string) string {
	if negative {
		l.sign = "-"
	}
	if l.grouping != "" {
		whole := len(digits) - len(strings.TrimLeft(digits, "0123456789"))
		for i := whole - 3; i > 0; i -= 3 {
			digits = digits[:i] + l.grouping + digits[i:]
		}
	}
	prefix = l.sign + prefix
	if l.align == '=' {
		return prefix + Pad(digits, l.width-len(prefix), l.fill, '>')
	}
	return Pad(prefix+digits, l.width, l.fill, l.align)
}

func parseSize(digits string) int {
	if digits == "" {
		return 0
	}
	n, _ := strconv.Atoi(digits) // too many digits give the largest int, refused below
	CheckBytes(n)
	return n
}

func parsePrecision(dotAndDigits string) int {
	if dotAndDigits == "" {
		return -1
	}
	return parseSize(dotAndDigits[1:])
}

var percentField = lazy.MustCompile(`^%(\([^()]*\))?([-+ #0]*)(\d*)(\.\d*)?[hlL]?([diuoxXeEfFgGcrs])`)

// Percent is Python's format % operand.
func (m *Meter) Percent(format string, operand Value) string {
	queue := []Value{operand}
	list, isList := operand.(*List)
	if isList && list.kind == Tuple {
		queue = list.items
	}
	var out Buffer
	for {
		at := strings.IndexByte(format, '%')
		if at < 0 {
			break
		}
		out.Add(format[:at])
		if strings.HasPrefix(format[at:], "%%") {
			out.Add("%")
			format = format[at+2:]
			continue
		}
		field := percentField.FindStringSubmatch(format[at:])
		if field == nil {
			panic(Errorf("the format has an unsupported %% field; write %%%% for a percent sign"))
		}
		var v Value
		v, queue = m.percentOperand(field[1], operand, queue)
		out.Add(m.percentValue(field, v))
		format = format[at+len(field[0]):]
	}
	if len(queue) > 0 && !IsDict(operand) {
		panic(Errorf("there are more values than %% fields in the format"))
	}
	out.Add(format)
	return out.String()
}

func (m *Meter) percentOperand(key string, operand Value, queue []Value) (v Value, rest []Value) {
	m.Spend(1)
	if key != "" {
		v, ok := m.Item(operand, key[1:len(key)-1])
		if !ok {
			panic(Errorf("a %%(name) field of the format has no value"))
		}
		return v, nil
	}
	if len(queue) == 0 {
		panic(Errorf("there are more %% fields in the format than values"))
	}
	return queue[0], queue[1:]
}

func (m *Meter) percentValue(field []string, v Value) string {
	has := func(flag string) bool { return strings.Contains(field[2], flag) }
	l := layout{fill: " ", align: '>', prefixed: has("#"), width: parseSize(field[3]), precision: parsePrecision(field[4]), verb: field[5][0]}
	if has("-") {
		l.align = '<'
	}
	switch l.verb {
	case 's':
		return l.text(m.Str(v))
	case 'r':
		return l.text(m.Repr(v))
	case 'c':
		return l.text(character(v))
	}
	if has("0") && !has("-") {
		l.fill, l.align = "0", '='
	}
	if has("+") {
		l.sign = "+"
	} else if has(" ") {
		l.sign = " "
	}
	if strings.Contains("eEfFgG", field[5]) {
		return l.float(AsFloat(v))
	}
	if f, ok := v.(float64); ok && strings.Contains("diu", field[5]) {
		v = Truncate(f)
	}
	return l.integer(AsInt(v))
}

func character(v Value) string {
	if n, ok := Int(v); ok && n >= 0 && n <= utf8.MaxRune && utf8.ValidRune(rune(n)) {
		return string(rune(n))
	}
	if s, ok := v.(string); ok && Len(s) == 1 {
		return s
	}
	panic(Expected("one character or its code", v))
}

var formatSpec = lazy.MustCompile(`^(?:(.)?([<>=^]))?([-+ ])?(#)?(0)?(\d*)([,_])?(\.\d+)?([bdeEfFgGosxX%])?$`)

// Format is Python's format(v, spec).
func (m *Meter) Format(v Value, spec string) string {
	if spec == "" {
		return m.Str(v)
	}
	s, isText := Plain(v).(string)
	l := parseSpec(spec, isText)
	n, isInt := Int(v)
	switch {
	case isText && (l.verb == 0 || l.verb == 's') && l.align != '=' && l.sign+l.grouping == "" && !l.prefixed:
		return l.text(s)
	case isText || l.grouping != "" && (l.fill == "0" || strings.ContainsRune("boxX", rune(l.verb))):
	case isInt && l.precision < 0 && strings.ContainsRune("\x00bdoxX", rune(l.verb)):
		return l.integer(n)
	case strings.ContainsRune("eEfFgG%", rune(l.verb)), l.verb == 0 && l.precision < 0:
		return l.float(AsFloat(v))
	}
	panic(Errorf("the format specification is not supported for %s", Describe(v)))
}

func parseSpec(spec string, isText bool) layout {
	part := formatSpec.FindStringSubmatch(spec)
	if part == nil {
		panic(Errorf("the format specification is not valid"))
	}
	l := layout{
		fill: " ", align: '>', sign: strings.Trim(part[3], "-"), prefixed: part[4] != "",
		width: parseSize(part[6]), grouping: part[7], precision: parsePrecision(part[8]),
	}
	if part[5] != "" {
		l.fill, l.align = "0", '='
	}
	if isText {
		l.align = '<'
	}
	if part[1] != "" {
		l.fill = part[1]
	}
	if part[2] != "" {
		l.align = part[2][0]
	}
	if part[9] != "" {
		l.verb = part[9][0]
	}
	return l
}
