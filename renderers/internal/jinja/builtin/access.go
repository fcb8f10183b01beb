package builtin

import (
	"fmt"
	"strings"

	"refit/renderers/internal/jinja/py"
)

// Python has these attributes too. They must not pass for undefined, or for a dict's keys.
var (
	otherStringAttrs = setOf(`casefold encode expandtabs format_map isascii isidentifier isprintable istitle
		maketrans translate`)
	otherDictAttrs   = setOf("fromkeys popitem")
	otherNumberAttrs = setOf(`as_integer_ratio bit_count bit_length conjugate denominator hex imag is_integer
		numerator real to_bytes`)
	otherRangeAttrs = setOf("start stop step")
)

// Attr is v.name: an attribute, else an item, else undefined.
func (e *Env) Attr(v value, name string) value {
	if found, ok := e.attribute(v, name); ok {
		return found
	}
	if found, ok := e.Item(v, name); ok {
		return found
	}
	return missingMember(v, name)
}

// Subscript is v[key], for a key that is written in the template.
func (e *Env) Subscript(v, key value) value {
	if found, ok := e.itemOrAttribute(v, key); ok {
		return found
	}
	return missingMember(v, key)
}

// ComputedSubscript is Subscript for a key that may be a secret, and so is never quoted.
func (e *Env) ComputedSubscript(v, key value) value {
	if found, ok := e.itemOrAttribute(v, key); ok {
		return found
	}
	return py.Missing("the key that this expression names is undefined in %s", py.Describe(v))
}

func (e *Env) itemOrAttribute(v, key value) (value, bool) {
	if py.IsUndefined(v) {
		return chain(v), true
	}
	if found, ok := e.Item(v, key); ok {
		return found, true
	}
	if name, isText := key.(string); isText {
		return e.attribute(v, name)
	}
	return nil, false
}

// chain lets a.b.c stay undefined when a is, so that default can catch it.
func chain(undefined value) value {
	if u := undefined.(*py.Undefined); u.Blank {
		panic(u.Err())
	}
	return undefined
}

func (e *Env) attribute(v value, name string) (value, bool) {
	var methods functions
	var others map[string]bool
	switch v := v.(type) {
	case *py.Undefined:
		return chain(v), true
	case py.Object:
		return v.Attr(name)
	case py.Markup:
		panic(py.Errorf("the result of escape, safe or tojson has no methods here; add ~ '' to make it a string"))
	case py.Timestamp:
		panic(py.Errorf("an unquoted date has no attributes here; put it in quotes"))
	case py.Callable:
		panic(py.Errorf("a function or method has no attributes here; write ['name'] to read a key that is named like a method"))
	case string:
		methods, others = stringMethods, otherStringAttrs
	case bool, int64, float64:
		others = otherNumberAttrs
	case *py.Dict, py.Mapping:
		methods, others = dictMethods, otherDictAttrs
	case *py.List:
		if field, ok := v.Field(name); ok {
			return field, true
		}
		if methods = listMethods; v.Kind() == py.Range {
			others = otherRangeAttrs
		}
	}
	if method := methods[name]; method != nil {
		return method.bound(e, v), true
	}
	if others[name] || strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__") {
		panic(py.Errorf("Python's attribute %.40q is not supported", name))
	}
	return nil, false
}

// suggester is a Mapping with so many keys that it remembers what py.Suggest gives for a name.
type suggester interface{ Suggest(name string) string }

func missingMember(v, key value) *py.Undefined {
	return &py.Undefined{Explain: func() string {
		name, isText := key.(string)
		switch large, suggests := v.(suggester); {
		case !isText:
			return py.Describe(v) + " has no such index or key"
		case suggests:
			return fmt.Sprintf("the key %.60q is undefined%s", name, large.Suggest(name))
		case py.IsDict(v):
			var keys []string
			for _, k := range py.Iterate(v) {
				if text, ok := k.(string); ok {
					keys = append(keys, text)
				}
			}
			return fmt.Sprintf("the key %.60q is undefined%s", name, py.Suggest(name, keys))
		}
		return fmt.Sprintf("the attribute %.60q of %s is undefined", name, py.Describe(v))
	}}
}
