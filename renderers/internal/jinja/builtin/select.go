package builtin

import (
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
)

var selectFilters = table{
	"map(*, **)":                   mapFilter,
	"select(*, **)":                func(c *call) value { return c.selectItems(nil, true) },
	"reject(*, **)":                func(c *call) value { return c.selectItems(nil, false) },
	"selectattr(attribute, *, **)": func(c *call) value { return c.selectItems(c.get("attribute"), true) },
	"rejectattr(attribute, *, **)": func(c *call) value { return c.selectItems(c.get("attribute"), false) },

	"sort(reverse?, case_sensitive?, attribute?)":   sortFilter,
	"groupby(attribute, default?, case_sensitive?)": groupBy,
	"min(case_sensitive?, attribute?)":              func(c *call) value { return c.extreme(-1) },
	"max(case_sensitive?, attribute?)":              func(c *call) value { return c.extreme(1) },
}

// getter returns a function that follows a dotted path such as "ports.0.name".
// A null path gives the item itself. fallback, unless null, replaces what is undefined.
func (c *call) getter(path, fallback value) func(value) value {
	var keys []value
	if text, ok := path.(string); ok {
		for part := range strings.SplitSeq(text, ".") {
			keys = append(keys, indexOrKey(part))
		}
	} else if path != nil {
		keys = []value{path}
	}
	return func(item value) value {
		c.Spend(len(keys))
		for _, key := range keys {
			if item = c.Subscript(item, key); fallback != nil && py.IsMissing(item) {
				item = fallback
			}
		}
		return item
	}
}

// sortKey is getter for comparing, which ignores case unless case_sensitive is set.
func (c *call) sortKey(path, fallback value) func(value) value {
	get, exact := c.getter(path, fallback), c.flag("case_sensitive")
	return func(item value) value {
		key := py.Plain(get(item))
		if text, ok := c.Weigh(key).(string); ok && !exact {
			return lower(text)
		}
		return key
	}
}

// itemsOrNone returns the input's items. Null and other false values count as an empty list, as some filters need.
func (c *call) itemsOrNone() []value {
	if !py.Truth(c.in) {
		return nil
	}
	return c.items()
}

// delegate returns the filter or test named by the first extra argument, with the others bound.
func (c *call) delegate(find func(string) *Function) func(value) value {
	f, args := find(py.AsString(c.rest[0])), py.Args{Positional: c.rest[1:], Named: c.named}
	return func(item value) value { return f.Apply(c.Env, item, args) }
}

func mapFilter(c *call) value {
	if len(c.rest) > 0 {
		return py.NewList(mapItems(c.itemsOrNone(), c.delegate(Filter))...)
	}
	path, hasPath := c.named.Get("attribute")
	fallback, hasFallback := c.named.Get("default")
	if !hasPath || c.named.Len() > 2 || c.named.Len() == 2 && !hasFallback {
		panic(c.errorf("give the name of a filter, or attribute= with an optional default="))
	}
	return py.NewList(mapItems(c.itemsOrNone(), c.getter(path, fallback))...)
}

func (c *call) selectItems(path value, wanted bool) value {
	get, test := c.getter(path, nil), py.Plain
	if len(c.rest) > 0 {
		test = c.delegate(Test)
	}
	return py.NewList(keep(c.itemsOrNone(), func(item value) bool { return py.Truth(test(get(item))) == wanted })...)
}

// sortedBy is stable in both directions, as Python's sorted is.
func (c *call) sortedBy(items []value, key func(value) value, descending bool) []value {
	type keyed struct{ key, item value }
	rows := mapItems(items, func(item value) keyed { return keyed{key(item), item} })
	c.Spend(2 * len(rows))
	slices.SortStableFunc(rows, func(a, b keyed) int {
		if descending {
			a, b = b, a
		}
		return c.Compare(a.key, b.key)
	})
	sorted := make([]value, len(rows))
	for i, row := range rows {
		sorted[i] = row.item
	}
	return sorted
}

func sortFilter(c *call) value {
	paths := []value{c.get("attribute")}
	if text, ok := paths[0].(string); ok {
		paths = py.Strings(strings.Split(text, ",")).Items()
	}
	parts := mapItems(paths, func(path value) func(value) value { return c.sortKey(path, nil) })
	key := func(item value) value {
		key := py.NewList()
		for _, part := range parts {
			key.Append(part(item))
		}
		return key
	}
	return py.NewList(c.sortedBy(c.items(), key, c.size("reverse", 0) != 0)...)
}

func groupBy(c *call) value {
	key, label := c.sortKey(c.get("attribute"), c.get("default")), c.getter(c.get("attribute"), c.get("default"))
	groups := py.NewList()
	var members *py.List
	for _, item := range c.sortedBy(c.items(), key, false) {
		if members == nil || !c.Equal(key(item), key(members.Items()[0])) {
			members = py.NewList()
			groups.Append(py.NewNamedTuple([]string{"grouper", "list"}, label(item), members))
		}
		members.Append(item)
	}
	return groups
}

func (c *call) extreme(direction int) value {
	items, key := c.items(), c.sortKey(c.get("attribute"), nil)
	if len(items) == 0 {
		return py.Missing("%s: the list is empty", c.function.name)
	}
	return slices.MaxFunc(items, func(a, b value) int { return direction * c.Compare(key(a), key(b)) })
}
