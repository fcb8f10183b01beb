package builtin

import (
	"strconv"
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var (
	// A field is {name[key]!r:spec}, where spec may hold fields of its own.
	formatField = lazy.MustCompile(`^\{(\w*)((?:\[[^\[\]]+\])*)(?:!([rs]))?(?::((?:[^{}]|\{\w*\})*))?\}`)
	formatIndex = lazy.MustCompile(`[^\[\]]+`)
)

// formatter is one run of Python's str.format.
type formatter struct {
	*call
	next     int // the argument that {} takes
	numbered bool
}

func formatMethod(c *call) value { return (&formatter{call: c}).expand(c.self()) }

func (f *formatter) expand(format string) string {
	var out py.Buffer
	for {
		at := strings.IndexAny(format, "{}")
		if at < 0 {
			out.Add(format)
			return out.String()
		}
		out.Add(format[:at])
		if format = format[at:]; strings.HasPrefix(format, "{{") || strings.HasPrefix(format, "}}") {
			out.Add(format[:1])
			format = format[2:]
			continue
		}
		field := formatField.FindStringSubmatch(format)
		if field == nil {
			panic(f.errorf("a field is not supported; write {{ and }} for braces"))
		}
		out.Add(f.field(field[1], field[2], field[3], field[4]))
		format = format[len(field[0]):]
	}
}

func (f *formatter) field(name, indexes, conversion, spec string) string {
	f.Spend(1)
	v := f.argument(name)
	for _, index := range formatIndex.FindAllString(indexes, -1) {
		v = py.Defined(f.Subscript(v, indexOrKey(index)))
	}
	switch conversion {
	case "r":
		v = f.Repr(v)
	case "s":
		v = f.Str(v)
	}
	return f.Format(v, f.expand(spec))
}

func (f *formatter) argument(name string) value {
	index, err := strconv.Atoi(name)
	switch {
	case name == "":
		index = f.next
		f.next++
	case err == nil:
		f.numbered = true
	default:
		if v, ok := f.named.Get(name); ok {
			return v
		}
		index = len(f.rest)
	}
	if f.numbered && f.next > 0 {
		panic(f.errorf("number either all fields or none"))
	}
	if index >= len(f.rest) {
		panic(f.errorf("a field has no value"))
	}
	return f.rest[index]
}

// indexOrKey reads digits as an index, and anything else as a key.
func indexOrKey(text string) value {
	if index, err := strconv.ParseUint(text, 10, 63); err == nil {
		return int64(index)
	}
	return text
}
