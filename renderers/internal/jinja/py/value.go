// Package py gives values the behaviour they have in Python: printing,
// comparing, arithmetic, indexing and formatting.
//
// As in text/template, failures travel as panics, here of type *Error, so that
// expressions compose. Try turns them back into errors at each public entry.
package py

import (
	"errors"
	"unicode/utf8"
)

// Value is nil, bool, int64, float64, string, *List, *Dict, a Mapping, or one
// of the kinds that exist only while a template runs.
type Value = any

// Mapping is a read-only dict whose values are worked out on demand.
type Mapping interface {
	Keys() []string
	Get(name string) (Value, bool, error)
}

// Markup is text that is already HTML-escaped.
type Markup string

// Bytes is a Python bytes object that holds ASCII. Only {{ }} makes it text; Python's str() would add b and quotes.
type Bytes string

// Timestamp is a date or time that YAML had without quotes, kept as it was written.
type Timestamp string

// Unsettled is false in every Ansible release, but a different value in each.
type Unsettled struct{ Err *Error }

// Object is a value with attributes, such as a namespace or a loop.
type Object interface {
	Attr(name string) (Value, bool)
}

// Args are the arguments of a call. Named may be nil.
type Args struct {
	Positional []Value
	Named      *Dict
}

// Callable is a value that a template can call.
type Callable interface{ Call(args Args) Value }

// Func is a Callable written in Go.
type Func func(args Args) Value

// Call calls f.
func (f Func) Call(args Args) Value { return f(args) }

// Lookup reads from a Mapping. A variable whose own value uses an undefined
// one is itself undefined.
func Lookup(m Mapping, name string) (Value, bool) {
	v, ok, err := m.Get(name)
	if err == nil {
		return v, ok
	}
	if inner, is := errors.AsType[*Error](err); is && inner.Undefined {
		return &Undefined{Explain: func() string { return inner.Message }, cause: err}, true
	}
	if _, is := errors.AsType[Refusal](err); is {
		return Refused(err), true
	}
	panic(Errorf("%w", err))
}

// Describe names the type of v for a message.
func Describe(v Value) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case int64:
		return "an integer"
	case float64:
		return "a float"
	case string:
		return "a string"
	case Markup:
		return "HTML-escaped text"
	case Bytes:
		return "bytes (which need a {{ }} of their own)"
	case Timestamp:
		return "an unquoted date"
	case *List:
		return string(v.Kind())
	case *Dict, Mapping:
		return "a dict"
	case *Undefined:
		return "an undefined value"
	case Omit:
		return "omit"
	case Unsettled:
		panic(Errorf("%s", v.Err.Message))
	case Callable:
		return "a function or method"
	}
	return "an object"
}

// Truth reports whether v counts as true.
func Truth(v Value) bool {
	switch v := v.(type) {
	case nil, Unsettled:
		return false
	case bool:
		return v
	case int64:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case Markup, *List, *Dict, Mapping:
		return Len(v) > 0
	case *Undefined:
		if !v.Blank {
			panic(v.Err())
		}
		return false
	}
	return true
}

// Len returns the number of characters, items or keys.
func Len(v Value) int {
	switch v := Plain(v).(type) {
	case string:
		return utf8.RuneCountInString(v)
	case *List:
		return len(v.items)
	case *Dict:
		return v.Len()
	case Mapping:
		return len(v.Keys())
	}
	panic(Expected("a string, list or dict", v))
}

// Plain turns Markup into a string and leaves anything else alone.
func Plain(v Value) Value {
	if s, ok := v.(Markup); ok {
		return string(s)
	}
	return v
}

// Iterate returns what a for loop over v sees. The caller must not change it.
func Iterate(v Value) []Value {
	switch v := Plain(v).(type) {
	case *List:
		return v.items
	case *Dict:
		return v.Keys()
	case Mapping:
		return Strings(v.Keys()).items
	case string:
		CheckItems(Len(v))
		chars := make([]Value, 0, len(v))
		for _, r := range v {
			chars = append(chars, string(r))
		}
		return chars
	}
	panic(Expected("a list, dict or string", v))
}

// IsDict reports whether v is a Dict or a Mapping.
func IsDict(v Value) bool {
	switch v.(type) {
	case *Dict, Mapping:
		return true
	}
	return false
}

// AsDict returns v as a Dict, reading every value of a Mapping.
func AsDict(v Value) *Dict {
	switch v := v.(type) {
	case *Dict:
		return v
	case Mapping:
		d := NewDict()
		for _, key := range v.Keys() {
			value, _ := Lookup(v, key)
			d.Set(key, value)
		}
		return d
	}
	panic(Expected("a dict", v))
}

// AsString returns v, which must be a string.
func AsString(v Value) string {
	s, ok := Plain(v).(string)
	if !ok {
		panic(Expected("a string", v))
	}
	return s
}

// AsList returns v, which must be a list or a tuple.
func AsList(v Value) *List {
	l, ok := v.(*List)
	if !ok {
		panic(Expected("a list", v))
	}
	return l
}

// AsInt returns v, which must be an integer or a boolean.
func AsInt(v Value) int64 {
	n, ok := Int(v)
	if !ok {
		panic(Expected("an integer", v))
	}
	return n
}

// AsSize returns the integer v, clamped so that sums of sizes cannot overflow
// and are still refused as too large.
func AsSize(v Value) int { return int(max(min(AsInt(v), 2*MaxBytes), -2*MaxBytes)) }

// AsFloat returns v, which must be a number.
func AsFloat(v Value) float64 {
	f, ok := Float(v)
	if !ok {
		panic(Expected("a number", v))
	}
	return f
}

// Int returns the value of an integer or a boolean.
func Int(v Value) (int64, bool) {
	switch v := v.(type) {
	case int64:
		return v, true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

// Float returns the value of any number.
func Float(v Value) (float64, bool) {
	if f, ok := v.(float64); ok {
		return f, true
	}
	n, ok := Int(v)
	return float64(n), ok
}
