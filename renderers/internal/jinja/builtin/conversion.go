package builtin

import (
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/internal/pyliteral"
	"refit/renderers/internal/jinja/py"
)

// Converter says where text that reads as a list, dict or boolean becomes one, as it did before
// Ansible 2.19. Env.Vars may implement it; otherwise text stays text.
type Converter interface {
	// InVariable reports whether what is being rendered is part of a variable's value.
	InVariable() bool
	// KeepText is told of text that was made to be text, as by to_json.
	KeepText(text string)
	// Converts is asked about each text that could become a value. written says that the template
	// itself has its first character, and no expression gave that.
	Converts(text string, written bool) bool
}

// makesText names the filters whose result stays text.
var makesText = setOf("string to_json to_nice_json to_yaml to_nice_yaml")

// Convert returns the value that text stands for, or nil if it stays text.
func (e *Env) Convert(text string, written bool) py.Value {
	converter, ok := e.Vars.(Converter)
	if !ok || !mayBeLiteral(text) || e.FollowsAnsible219() {
		return nil
	}
	e.Pay(budget.ParsedByte, len(text))
	e.Spend(len(text) / 4)
	node, err := pyliteral.ParseRendered(text)
	var literal value
	if err != nil || py.Try(func() { literal = literalValue(node) }) != nil || !converter.Converts(text, written) {
		return nil
	}
	return literal
}

func mayBeLiteral(text string) bool {
	return strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") || text == "True" || text == "False"
}

func literalValue(n *yaml.Node) value {
	switch n.Tag {
	case "!!seq":
		items := make([]value, len(n.Content))
		for i, item := range n.Content {
			items[i] = literalValue(item)
		}
		if pyliteral.IsTuple(n) {
			return py.NewTuple(items...)
		}
		return py.NewList(items...)
	case "!!map":
		dict := py.NewDict()
		for i := 0; i < len(n.Content); i += 2 {
			dict.Set(literalValue(n.Content[i]), literalValue(n.Content[i+1]))
		}
		return dict
	case "!!int":
		number, err := strconv.ParseInt(n.Value, 10, 64)
		if err != nil {
			panic(py.Overflow())
		}
		return number
	case "!!float":
		number, _ := strconv.ParseFloat(n.Value, 64) // out of range gives inf, as in Python
		return number
	case "!!bool":
		return n.Value == "true"
	case "!!null":
		return nil
	}
	return n.Value
}

// KeepText sees to it that Convert leaves v alone, also in the variables that use this one.
func (e *Env) KeepText(v py.Value) {
	if text, isText := v.(string); isText && mayBeLiteral(text) {
		if converter, ok := e.Vars.(Converter); ok {
			converter.KeepText(text)
		}
	}
}

// FollowsAnsible219 reports whether the variable ansible_version names that release or a later one.
func (e *Env) FollowsAnsible219() bool {
	version, _, err := e.Vars.Get("ansible_version")
	if err != nil || !py.IsDict(version) {
		return false
	}
	part := func(name string) int64 { return py.AsInt(e.Subscript(version, name)) }
	return part("major") > 2 || part("major") == 2 && part("minor") >= 19
}
