package builtin

import (
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// Converter says where text that reads as a list, dict or boolean becomes one, as it did before
// Ansible 2.19. Env.Vars may implement it; otherwise text stays text.
type Converter interface {
	// InVariable reports whether what is being rendered is part of a variable's value.
	InVariable() bool
	// KeepText is told of text that was made to be text, as by to_json.
	KeepText(text string)
	// Converts is asked about each text that could become a value.
	Converts(text string) bool
}

// makesText names the filters whose result stays text.
var makesText = setOf("string to_json to_nice_json to_yaml to_nice_yaml")

// Convert returns the value that text stands for, or nil if it stays text.
func (e *Env) Convert(text string) py.Value {
	if converter, ok := e.Vars.(Converter); ok {
		if literal := syntax.Literal(&e.Meter, text); literal != nil && converter.Converts(text) {
			return literal
		}
	}
	return nil
}

// KeepText sees to it that Convert leaves v alone, also in the variables that use this one.
func (e *Env) KeepText(v py.Value) {
	if text, isText := v.(string); isText && syntax.MayBeLiteral(text) {
		if converter, ok := e.Vars.(Converter); ok {
			converter.KeepText(text)
		}
	}
}
