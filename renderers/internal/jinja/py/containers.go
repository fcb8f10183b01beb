package py

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"refit/internal/budget"
)

// Kind tells apart the Python types that a List stands for.
type Kind string

// The kinds of List. Only a plain list can be changed or printed.
const (
	PlainList Kind = "a list"
	Tuple     Kind = "a tuple"
	Range     Kind = "a range"
	View      Kind = "a dict's keys, values or items"
)

// List is a sequence of values.
type List struct {
	items  []Value
	kind   Kind
	fields []string // of a named tuple
	local  bool
	source string
}

// NewList returns a plain list that owns items.
func NewList(items ...Value) *List { return NewSequence(PlainList, items) }

// NewTuple returns a tuple that owns items.
func NewTuple(items ...Value) *List { return NewSequence(Tuple, items) }

// NewNamedTuple returns a tuple whose items are also attributes.
func NewNamedTuple(fields []string, items ...Value) *List {
	return &List{items: items, kind: Tuple, fields: fields}
}

// NewSequence returns a List of any kind.
func NewSequence(kind Kind, items []Value) *List { return &List{items: items, kind: kind} }

// Strings returns a plain list of strings.
func Strings(texts []string) *List {
	CheckItems(len(texts))
	items := make([]Value, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return NewList(items...)
}

// Items returns the list's own slice.
func (l *List) Items() []Value { return l.items }

// Kind returns the Python type of l.
func (l *List) Kind() Kind { return l.kind }

// Field returns an item of a named tuple.
func (l *List) Field(name string) (Value, bool) {
	if i := slices.Index(l.fields, name); i >= 0 {
		return l.items[i], true
	}
	return nil, false
}

// Append adds items at the end.
func (l *List) Append(items ...Value) { l.Replace(append(l.items, items...)) }

// Replace makes items the content of l.
func (l *List) Replace(items []Value) {
	CheckItems(len(items))
	l.items = items
}

// Dict is a map that keeps its keys in the order they were added.
type Dict struct {
	keys, values []Value
	index        map[any]int
	local        bool
	source       string
}

// NewDict returns an empty Dict.
func NewDict() *Dict { return &Dict{index: map[any]int{}} }

// Len returns the number of keys. A nil Dict is empty.
func (d *Dict) Len() int { return len(d.Keys()) }

// Keys returns the dict's own slice of keys.
func (d *Dict) Keys() []Value {
	if d == nil {
		return nil
	}
	return d.keys
}

// All yields each key with its value.
func (d *Dict) All() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for i, key := range d.Keys() {
			if !yield(key, d.values[i]) {
				return
			}
		}
	}
}

// Get returns the value of key.
func (d *Dict) Get(key Value) (Value, bool) {
	if d == nil {
		return nil, false
	}
	i, ok := d.index[identity(key)]
	if !ok {
		return nil, false
	}
	return d.values[i], true
}

// Set adds or replaces the value of key, which must be a scalar or a tuple.
func (d *Dict) Set(key, value Value) {
	id := identity(key)
	if i, ok := d.index[id]; ok {
		d.values[i] = value
		return
	}
	d.index[id] = len(d.keys)
	d.keys, d.values = append(d.keys, key), append(d.values, value)
}

// Delete removes key, if it is there.
func (d *Dict) Delete(key Value) {
	kept := NewDict()
	for k, v := range d.All() {
		if identity(k) != identity(key) {
			kept.Set(k, v)
		}
	}
	*d = *kept
}

// Clone returns a shallow copy.
func (d *Dict) Clone() *Dict {
	if d == nil {
		return NewDict()
	}
	return &Dict{keys: slices.Clone(d.keys), values: slices.Clone(d.values), index: maps.Clone(d.index)}
}

// MarkLocal notes that the running template made this list or dict, so nothing
// else can see changes to it. Copies do not inherit the mark.
func MarkLocal(v Value) Value {
	switch v := v.(type) {
	case *List:
		v.local = true
	case *Dict:
		v.local = true
	}
	return v
}

// IsLocal reports whether MarkLocal was called on v.
func IsLocal(v Value) bool {
	switch v := v.(type) {
	case *List:
		return v.local
	case *Dict:
		return v.local
	}
	return false
}

// IsScalar reports whether v is null, a boolean, a number or text.
func IsScalar(v Value) bool {
	switch v.(type) {
	case nil, bool, int64, float64, string, Markup:
		return true
	}
	return false
}

type tupleIdentity string

// identity maps keys that Python holds equal, such as 1, 1.0 and true, to one Go key.
func identity(key Value) any {
	switch k := key.(type) {
	case nil, string, int64:
		return key
	case Markup:
		return string(k)
	case bool:
		return AsInt(k)
	case float64:
		if k == math.Trunc(k) && math.Abs(k) < math.MaxInt64 {
			return int64(k)
		}
		return key
	case *List:
		if k.kind == Tuple && !slices.ContainsFunc(k.items, func(v Value) bool { return !IsScalar(v) }) {
			return identifyTuple(k)
		}
	}
	panic(Expected("a scalar or a tuple of scalars as a key", key))
}

func identifyTuple(tuple *List) tupleIdentity {
	var id strings.Builder
	for _, item := range tuple.items {
		fmt.Fprintf(&id, "%#v,", identity(item))
		CheckBytes(id.Len())
	}
	return tupleIdentity(id.String())
}

// Rebuild copies the lists and dicts in v, passing every other value through leaf.
// With flatten, tuples, ranges and views become plain lists, and each keeps its Source.
func (m *Meter) Rebuild(v Value, flatten bool, leaf func(Value) Value) Value {
	switch v := v.(type) {
	case *List:
		m.Visit(len(v.items))
		defer m.Leave()
		m.Pay(budget.Value, 1)
		out := &List{items: make([]Value, len(v.items)), kind: v.kind, fields: v.fields}
		if flatten {
			out.kind, out.fields, out.source = PlainList, nil, v.source
		}
		for i, item := range v.items {
			out.items[i] = m.Rebuild(item, flatten, leaf)
		}
		return out
	case *Dict:
		m.Visit(v.Len())
		defer m.Leave()
		m.Pay(budget.Value, 1)
		out := v.Clone()
		if flatten {
			out.source = v.source
		}
		for i, value := range out.values {
			out.keys[i], out.values[i] = Plain(out.keys[i]), m.Rebuild(value, flatten, leaf)
		}
		return out
	}
	return leaf(v)
}
