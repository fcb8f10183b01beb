package py

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
)

// Equal is Python's ==.
func (m *Meter) Equal(a, b Value) bool {
	a, b = operand(a), operand(b)
	switch x := a.(type) {
	case nil:
		return b == nil
	case Omit:
		return IsOmit(b)
	case string:
		m.SpendBytes(len(x))
		y, ok := b.(string)
		return ok && x == y
	case bool, int64, float64:
		order, ok := compareNumbers(a, b)
		return ok && order == 0
	case *List:
		y, ok := b.(*List)
		return ok && m.equalLists(x, y)
	case *Dict, Mapping:
		return IsDict(b) && m.equalDicts(AsDict(a), AsDict(b))
	}
	panic(Errorf("cannot compare %s", Describe(a)))
}

// operand raises for values that take part in no operation.
func operand(v Value) Value {
	switch v := v.(type) {
	case *Undefined:
		panic(v.Err())
	case Unsettled:
		panic(Errorf("%s", v.Err.Message))
	case Markup:
		return string(v)
	}
	return v
}

func (m *Meter) equalLists(a, b *List) bool {
	needIndexable(a)
	needIndexable(b)
	if a.kind != b.kind && (a.kind == Range || b.kind == Range) {
		panic(Disputed("comparing a range with a list", "pass it through list first"))
	}
	if a.kind != b.kind || len(a.items) != len(b.items) {
		return false
	}
	m.Visit(len(a.items))
	defer m.Leave()
	return slices.EqualFunc(a.items, b.items, m.Equal)
}

func needIndexable(l *List) {
	if l.kind == View {
		panic(Disputed("using "+string(View)+" as a list", "pass it through list first"))
	}
}

func (m *Meter) equalDicts(a, b *Dict) bool {
	if a.Len() != b.Len() {
		return false
	}
	m.Visit(a.Len())
	defer m.Leave()
	for key, value := range a.All() {
		if other, ok := b.Get(key); !ok || !m.Equal(value, other) {
			return false
		}
	}
	return true
}

// compareNumbers is exact even for integers that no float can hold.
func compareNumbers(a, b Value) (order int, ok bool) {
	i, aIsInt := Int(a)
	j, bIsInt := Int(b)
	if aIsInt && bIsInt {
		return cmp.Compare(i, j), true
	}
	x, aIsNumber := Float(a)
	y, bIsNumber := Float(b)
	switch {
	case !aIsNumber || !bIsNumber || math.IsNaN(x) || math.IsNaN(y):
		return 0, false
	case aIsInt:
		return new(big.Float).SetInt64(i).Cmp(big.NewFloat(y)), true
	case bIsInt:
		return big.NewFloat(x).Cmp(new(big.Float).SetInt64(j)), true
	}
	return cmp.Compare(x, y), true
}

// Compare orders two values as Python's < does.
func (m *Meter) Compare(a, b Value) int {
	a, b = operand(a), operand(b)
	if order, ok := compareNumbers(a, b); ok {
		return order
	}
	switch x := a.(type) {
	case string:
		if y, ok := b.(string); ok {
			m.SpendBytes(min(len(x), len(y)))
			return strings.Compare(x, y)
		}
	case *List:
		if y, ok := b.(*List); ok && x.kind == y.kind && (x.kind == PlainList || x.kind == Tuple) {
			return m.compareLists(x.items, y.items)
		}
	}
	panic(Errorf("cannot order %s and %s", Describe(a), Describe(b)))
}

func (m *Meter) compareLists(a, b []Value) int {
	m.Visit(min(len(a), len(b)))
	defer m.Leave()
	return slices.CompareFunc(a, b, func(x, y Value) int {
		if m.Equal(x, y) {
			return 0
		}
		return m.Compare(x, y)
	})
}

// Index returns where item first occurs in items, or -1.
func (m *Meter) Index(items []Value, item Value) int {
	m.Spend(len(items) / 8)
	return slices.IndexFunc(items, func(v Value) bool { return m.Equal(v, item) })
}

// Contains is Python's "item in container".
func (m *Meter) Contains(container, item Value) bool {
	item = operand(item)
	switch c := operand(container).(type) {
	case string:
		m.SpendBytes(len(c))
		return strings.Contains(c, AsString(item))
	case *Dict:
		_, ok := c.Get(m.Weigh(item))
		return ok
	case *List:
		if list, isList := item.(*List); IsDict(item) || isList && list.kind == PlainList {
			needIndexable(c) // keys() cannot look for a list or dict, though values() can
		}
	case Mapping:
		name, isText := item.(string)
		keys := c.Keys()
		m.Spend(len(keys) / 16)
		return isText && slices.Contains(keys, name)
	}
	return m.Index(Iterate(container), item) >= 0
}

// Holds applies a comparison operator.
func (m *Meter) Holds(op string, a, b Value) bool {
	switch op {
	case "==":
		return m.Equal(a, b)
	case "!=":
		return !m.Equal(a, b)
	case "in":
		return m.Contains(b, a)
	case "not in":
		return !m.Contains(b, a)
	}
	return Satisfies(op, m.Compare(a, b))
}

// Satisfies reports whether the result of a three-way comparison meets op.
func Satisfies(op string, order int) bool {
	switch op {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "!=":
		return order != 0
	}
	return order == 0
}

// SortedKeys returns the keys of d in Python's order.
func (m *Meter) SortedKeys(d *Dict) []Value {
	return slices.SortedStableFunc(slices.Values(d.Keys()), m.Compare)
}
