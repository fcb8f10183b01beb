package builtin

import (
	"strings"

	"refit/renderers/internal/jinja/py"
)

var generalFilters = table{
	"default|d(default_value?, boolean?)":     defaultValue,
	"mandatory(msg?)":                         mandatory,
	"ternary(true_val, false_val, none_val?)": ternary,
	"bool()":         toBool,
	"length|count()": func(c *call) value { return int64(py.Len(c.in)) },
	"string()":       func(c *call) value { return c.str() },
	"type_debug()":   typeName,
	"attr(name)": func(c *call) value {
		if found, ok := c.attribute(c.in, c.text("name", "")); ok {
			return found
		}
		return py.Missing("%s has no such attribute; the attr filter does not read keys", py.Describe(c.in))
	},
}

func defaultValue(c *call) value {
	if py.IsMissing(c.in) || c.flag("boolean") && !py.Truth(c.in) {
		return c.arg("default_value", "")
	}
	return c.in
}

func mandatory(c *call) value {
	u, missing := c.in.(*py.Undefined)
	switch {
	case !missing:
		return c.in
	case c.get("msg") != nil:
		panic(py.Errorf("%.500s", c.Str(c.get("msg"))))
	}
	panic(c.errorf("%s", u.Explain()))
}

func ternary(c *call) value {
	switch {
	case c.in == nil && c.get("none_val") != nil:
		return c.get("none_val")
	case py.Truth(c.in):
		return c.get("true_val")
	}
	return c.get("false_val")
}

var trueWords = setOf("yes on 1 true")

func toBool(c *call) value {
	switch v := py.Plain(c.in).(type) {
	case nil, py.Unsettled:
		return py.Unsettled{Err: py.Disputed("the value of null | bool", "write default(false, true) | bool")}
	case string:
		return trueWords[strings.ToLower(v)]
	}
	f, _ := py.Float(c.in)
	return f == 1
}

// typeName knows only the types that have one name in every Ansible release.
func typeName(c *call) value {
	switch c.in.(type) {
	case nil:
		return "NoneType"
	case bool:
		return "bool"
	case int64:
		return "int"
	case float64:
		return "float"
	}
	panic(py.Disputed("the type name of "+py.Describe(c.in), "use a test such as is string or is mapping"))
}
