package builtin

import (
	"math"
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
)

var valueTests = table{
	"defined()":           func(c *call) value { return !py.IsMissing(c.in) },
	"undefined()":         func(c *call) value { return py.IsMissing(c.in) },
	"none()":              ofType(func(v value) bool { return v == nil }),
	"true()":              ofType(func(v value) bool { return isA[bool](v) && py.Truth(v) }),
	"false()":             ofType(func(v value) bool { return isA[bool](v) && !py.Truth(v) }),
	"boolean()":           ofType(isA[bool]),
	"integer()":           ofType(isA[int64]),
	"float()":             ofType(isA[float64]),
	"string()":            ofType(isA[string]),
	"mapping()":           ofType(py.IsDict),
	"callable()":          ofType(isA[py.Callable]),
	"number()":            ofType(func(v value) bool { return isA[int64](v) || isA[float64](v) || isA[bool](v) }),
	"iterable|sequence()": ofType(func(v value) bool { return isA[string](v) || isA[*py.List](v) || py.IsDict(v) }),
	"escaped()":           func(c *call) value { return isA[py.Markup](c.in) },
	"sameas(other)":       sameAs,
	"lower()":             func(c *call) value { return isLower(c.str()) },
	"upper()":             func(c *call) value { return isUpper(c.str()) },
	"abs|is_abs()":        func(c *call) value { return strings.HasPrefix(c.self(), "/") },
	"filter()":            func(c *call) value { return c.isKnown(filters) },
	"test()":              func(c *call) value { return c.isKnown(tests) },

	"odd()":            func(c *call) value { return c.leaves(int64(2), int64(1)) },
	"even()":           func(c *call) value { return c.leaves(int64(2), int64(0)) },
	"divisibleby(num)": func(c *call) value { return c.leaves(c.get("num"), int64(0)) },
	"nan|isnan()":      ofType(func(v value) bool { return isA[float64](v) && math.IsNaN(py.AsFloat(v)) }),

	"eq|equalto|==(other)":    comparison("=="),
	"ne|!=(other)":            comparison("!="),
	"lt|lessthan|<(other)":    comparison("<"),
	"le|<=(other)":            comparison("<="),
	"gt|greaterthan|>(other)": comparison(">"),
	"ge|>=(other)":            comparison(">="),
	"in(other)":               comparison("in"),
	"contains(value)":         func(c *call) value { return c.Contains(c.in, c.get("value")) },

	"subset|issubset(b)":     func(c *call) value { return c.isSubset(c.in, c.get("b")) },
	"superset|issuperset(b)": func(c *call) value { return c.isSubset(c.get("b"), c.in) },
	"any()":                  func(c *call) value { return slices.ContainsFunc(c.items(), py.Truth) },
	"all()": func(c *call) value {
		return !slices.ContainsFunc(c.items(), func(v value) bool { return !py.Truth(v) })
	},
	"truthy(convert_bool?)": func(c *call) value { return c.truthy() },
	"falsy(convert_bool?)":  func(c *call) value { return !c.truthy() },
}

func isA[T any](v value) bool {
	_, ok := v.(T)
	return ok
}

func ofType(is func(value) bool) func(*call) value {
	return func(c *call) value {
		py.Describe(py.Defined(c.in)) // raises if the type depends on Ansible's release
		if list, ok := c.in.(*py.List); ok && list.Kind() == py.View && c.function.name == "sequence" {
			panic(py.Disputed("whether "+py.Describe(list)+" are a sequence", "use is iterable"))
		}
		return is(py.Plain(c.in))
	}
}

func comparison(op string) func(*call) value {
	return func(c *call) value { return c.Holds(op, c.in, c.get("other")) }
}

// sameAs knows only Python's singletons; whether other values are one object is an accident.
func sameAs(c *call) value {
	other := c.get("other")
	if other != nil && !isA[bool](other) {
		panic(c.errorf("it works only with true, false and none; compare other values with =="))
	}
	return ofType(func(v value) bool { return py.IsScalar(v) && v == other })(c)
}

func (c *call) leaves(divisor, remainder value) bool {
	py.AsFloat(c.in) // % would format a string
	return c.Equal(c.Binary("%", c.in, divisor), remainder)
}

func (c *call) isSubset(small, large value) bool {
	union := py.NewDict() // which refuses lists and dicts as members, as Python's sets do
	add := func(items value) int {
		for _, item := range py.Iterate(items) {
			union.Set(c.Weigh(item), nil)
		}
		return union.Len()
	}
	before := add(large)
	return add(small) == before
}

// isKnown is never false: Ansible may well have a filter or test that refit lacks.
func (c *call) isKnown(all functions) bool {
	if all[c.self()] == nil {
		panic(c.errorf("refit has no %s of this name", c.function.name))
	}
	return true
}

var falseWords = setOf("n no off 0 false f")

func (c *call) truthy() bool {
	if text, ok := py.Plain(c.in).(string); ok && c.flag("convert_bool") && falseWords[lower(py.Strip(text))] {
		return false
	}
	return py.Truth(c.in)
}
