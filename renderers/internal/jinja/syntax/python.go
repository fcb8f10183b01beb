package syntax

import (
	"strconv"
	"strings"

	"refit/renderers/internal/jinja/py"
)

// MayBeLiteral reports whether Ansible before 2.19 would try to read text as a value.
func MayBeLiteral(text string) bool {
	return strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") || text == "True" || text == "False"
}

// Literal reads a list, dict or boolean that is written as in Python or JSON. It gives nil for any other text.
func Literal(m *py.Meter, text string) py.Value {
	if !MayBeLiteral(text) {
		return nil
	}
	m.Spend(len(text) / 4)
	r := &literalReader{rest: text}
	var value py.Value
	if py.Try(func() { value = r.value(0) }) != nil || r.skip() != "" {
		return nil
	}
	return value
}

type literalReader struct{ rest string }

var (
	errNoLiteral = py.Errorf("not a literal")
	literalWords = map[string]py.Value{"True": true, "true": true, "False": false, "false": false, "None": nil, "null": nil}
)

// skip passes over space and comments, and returns what is left.
func (r *literalReader) skip() string {
	for r.rest = strings.TrimLeft(r.rest, " \t\r\n\f"); strings.HasPrefix(r.rest, "#"); r.rest = strings.TrimLeft(r.rest, " \t\r\n\f") {
		_, r.rest, _ = strings.Cut(r.rest, "\n")
	}
	return r.rest
}

func (r *literalReader) take(token string) (found bool) {
	r.rest, found = strings.CutPrefix(r.skip(), token)
	return found
}

func (r *literalReader) need(holds bool) {
	if !holds {
		panic(errNoLiteral)
	}
}

func (r *literalReader) value(depth int) py.Value {
	const maxDepth = 200
	r.need(depth < maxDepth)
	list := py.NewList()
	addItem := func() { list.Append(r.value(depth + 1)) }
	switch {
	case r.take("["):
		r.items("]", addItem)
		return list
	case r.take("("):
		if hasComma := r.items(")", addItem); !hasComma && len(list.Items()) == 1 {
			return list.Items()[0]
		}
		return py.NewTuple(list.Items()...)
	case r.take("{"):
		dict := py.NewDict()
		r.items("}", func() {
			key := r.value(depth + 1)
			r.need(r.take(":"))
			dict.Set(key, r.value(depth+1))
		})
		return dict
	case r.take("-"):
		return py.Negate(r.number())
	case r.take("+"):
		return r.number()
	}
	for word, value := range literalWords {
		if r.take(word) {
			return value
		}
	}
	if text, ok := r.text(); ok {
		return text
	}
	return r.number()
}

func (r *literalReader) items(end string, read func()) (hasComma bool) {
	for !r.take(end) {
		if read(); !r.take(",") {
			r.need(r.take(end))
			break
		}
		hasComma = true
	}
	return hasComma
}

// text joins strings that follow each other, as Python does.
func (r *literalReader) text() (text string, ok bool) {
	var joined strings.Builder
	for {
		isRaw := strings.HasPrefix(r.skip(), "r")
		rest := r.rest
		if isRaw || strings.HasPrefix(rest, "u") {
			rest = rest[1:]
		}
		if rest == "" || quotedLength(rest) == 0 {
			return joined.String(), ok
		}
		length := quotedLength(rest)
		part := rest[1 : length-1]
		r.need(!strings.ContainsAny(strings.ReplaceAll(part, "\\\n", ""), "\n\r\x00"))
		if !isRaw {
			part = unescape(part)
		}
		joined.WriteString(part)
		r.rest, ok = rest[length:], true
	}
}

func (r *literalReader) number() py.Value {
	rest := r.skip()
	text := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789abcdefABCDEFxXoO._+-"))]
	r.rest = rest[len(text):]
	if text != "" && integerLiteral.FindString(text) == text {
		n, err := strconv.ParseInt(text, 0, 64)
		r.need(err == nil)
		return n
	}
	f, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	r.need(err == nil && strings.ContainsAny(text, ".eE") && !strings.ContainsAny(text[:1], "+-"))
	return f
}
