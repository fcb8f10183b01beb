package py

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Str is Python's str().
func (m *Meter) Str(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case Markup:
		return string(v)
	case Timestamp:
		return string(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case *Undefined:
		if v.Blank {
			return ""
		}
	}
	if text := Source(v); m.PrintsSource && text != "" {
		return text
	}
	return m.Repr(v)
}

// Repr is Python's repr().
func (m *Meter) Repr(v Value) string {
	var out Buffer
	m.writeRepr(&out, v)
	m.SpendBytes(out.Len())
	return out.String()
}

func (m *Meter) writeRepr(out *Buffer, v Value) {
	switch v := Defined(v).(type) {
	case nil:
		out.Add("None")
	case bool:
		if v {
			out.Add("True")
		} else {
			out.Add("False")
		}
	case int64:
		out.Add(strconv.FormatInt(v, 10))
	case float64:
		out.Add(FormatFloat(v))
	case string:
		writeQuoted(out, v)
	case *List:
		m.writeList(out, v)
	case *Dict, Mapping:
		m.writeDict(out, AsDict(v))
	case Omit:
		panic(Errorf("omit cannot be printed, as it only leaves a key out of the spec; test for it with != omit, or give another default"))
	case Callable:
		panic(Errorf("cannot print a function or method; call it with (), or write ['name'] to read a key of that name"))
	default:
		panic(Errorf("cannot print %s here", Describe(v)))
	}
}

func (m *Meter) writeList(out *Buffer, l *List) {
	if l.kind != PlainList {
		panic(Disputed("printing "+string(l.kind), "pass it through list or join first"))
	}
	m.Visit(len(l.items))
	defer m.Leave()
	out.Add("[")
	for i, item := range l.items {
		if i > 0 {
			out.Add(", ")
		}
		m.writeRepr(out, item)
	}
	out.Add("]")
}

func (m *Meter) writeDict(out *Buffer, d *Dict) {
	m.Visit(d.Len())
	defer m.Leave()
	out.Add("{")
	for i, key := range d.keys {
		if i > 0 {
			out.Add(", ")
		}
		m.writeRepr(out, key)
		out.Add(": ")
		m.writeRepr(out, d.values[i])
	}
	out.Add("}")
}

func writeQuoted(out *Buffer, s string) {
	quote := "'"
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = `"`
	}
	out.Add(quote)
	for _, r := range s {
		switch {
		case r == '\\' || r == rune(quote[0]):
			out.Add(`\`, string(r))
		case r == '\n':
			out.Add(`\n`)
		case r == '\r':
			out.Add(`\r`)
		case r == '\t':
			out.Add(`\t`)
		case unicode.IsPrint(r):
			out.Add(string(r))
		case r <= 0xff:
			out.Add(fmt.Sprintf(`\x%02x`, r))
		case r <= 0xffff:
			out.Add(fmt.Sprintf(`\u%04x`, r))
		default:
			out.Add(fmt.Sprintf(`\U%08x`, r))
		}
	}
	out.Add(quote)
}

// FormatFloat writes f as Python's repr does.
func FormatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	s := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(s, ".") {
		s += ".0"
	}
	return s
}

// IsSpace reports whether Python counts r as whitespace.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// Strip removes whitespace from both ends.
func Strip(s string) string { return strings.TrimFunc(s, IsSpace) }

// Repeat is strings.Repeat within the size limit; a negative count gives "".
func Repeat(s string, count int) string {
	if count <= 0 {
		return ""
	}
	CheckBytes(len(s) * count)
	return strings.Repeat(s, count)
}

// Replace is strings.Replace within the size limit.
func Replace(s, old, replacement string, count int) string {
	if found := strings.Count(s, old); count < 0 || count > found {
		count = found
	}
	CheckBytes(len(s) + count*(len(replacement)-len(old)))
	return strings.Replace(s, old, replacement, count)
}

// Join is strings.Join within the size limit.
func Join(parts []string, separator string) string {
	size := len(separator) * (len(parts) - 1)
	for _, part := range parts {
		size += len(part)
	}
	CheckBytes(size)
	return strings.Join(parts, separator)
}

// SplitLines is Python's str.splitlines.
func SplitLines(s string, keepEnds bool) []string {
	var lines []string
	for s != "" {
		end := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, s)
		}
		_, size := utf8.DecodeRuneInString(s[end:])
		if strings.HasPrefix(s[end:], "\r\n") {
			size = 2
		}
		if keepEnds {
			end, size = end+size, 0
		}
		lines, s = append(lines, s[:end]), s[end+size:]
		CheckItems(len(lines))
	}
	return lines
}

// Pad widens s to width characters. align is '<', '>' or '^'.
func Pad(s string, width int, fill string, align byte) string {
	gap := width - utf8.RuneCountInString(s)
	switch align {
	case '<':
		return s + Repeat(fill, gap)
	case '^':
		return Repeat(fill, gap/2) + s + Repeat(fill, gap-gap/2)
	}
	return Repeat(fill, gap) + s
}
