package variables

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/renderers/internal/jinja"
	"refit/spec"
)

// Before 2.19, Ansible took a variable's text for a value if it read as a list, dict or boolean.
// refit does so too. Whatever used such a variable is then rendered again with the text left alone,
// and only a result that differs gets a warning.

var _ jinja.Converter = (*view)(nil)

// These start labels among Inputs, and so reach every variable that uses the one they are noted for.
const (
	keptPrefix      = "context text "
	convertedPrefix = "context conversion "
)

// conversion is a place where text became a value.
type conversion struct {
	// what is the variable's name, or words for a lookup outside any.
	what string
	pos  spec.Pos
}

func (c conversion) label() string { return fmt.Sprint(convertedPrefix, c) }

// InVariable implements jinja.Converter.
func (v *view) InVariable() bool { return len(v.scope.pending) > 0 }

// KeepText implements jinja.Converter.
func (v *view) KeepText(text string) { v.scope.mark(keptPrefix + text) }

// Converts implements jinja.Converter. What may have come out of a secret stays text, as the
// render with placeholders has seen no value there.
func (v *view) Converts(text string, written bool) bool {
	s := v.scope
	_, kept := s.inputs[keptPrefix+text]
	if kept || s.keepsAllText || s.keepsTextOf == s.converting || !written && *s.usedSecret {
		return false
	}
	s.site.conversions.Store(s.converting.label(), s.converting)
	s.mark(s.converting.label())
	return true
}

// Warnings tells of the conversions that have changed a result so far.
func (site *Site) Warnings() (warnings []*spec.Problem) {
	for warning := range site.warnings.Range {
		warnings = append(warnings, new(warning.(spec.Problem)))
	}
	return warnings
}

func (site *Site) warn(c conversion, outcome string) {
	site.warnings.Store(spec.Problem{Pos: c.pos, Message: fmt.Sprintf(
		"%s gives text that Ansible takes for a list, dict or boolean before 2.19, and for text since; %s. "+
			"Write the value itself, in YAML or as one {{ expression }}; if it is meant as text, make it with | to_json or | string", c.what, outcome)}, true)
}

// inBothReleases returns what render gives with conversions, or without them if only that works.
// The string or file at pos is rendered once if it uses none.
func inBothReleases[T any](s *Scope, pos spec.Pos, same func(converted, plain T) bool, render func(*Scope) (T, error)) (T, error) {
	run := func(in *Scope) (result T, inputs Inputs, err error) {
		in.converting, in.usedSecret = conversion{"a template lookup", pos}, new(false)
		inputs = in.Track(func() { result, err = render(in) })
		return result, inputs, err
	}
	result, inputs, err := run(s)
	if s.inputs != nil {
		maps.Copy(s.inputs, inputs)
	}
	used := s.site.conversionsIn(inputs)
	if used == nil {
		return result, err
	}
	plain, plainInputs, plainErr := run(s.plainScope())
	if err != nil && plainErr != nil || err == nil && plainErr == nil && same(result, plain) {
		return result, err
	}
	outcome := "refit gives the older result"
	if err != nil {
		outcome = "refit keeps the text where only that works"
	}
	for _, c := range blame(used, func(c conversion) bool {
		alone := s.own.apart().scope
		alone.keepsTextOf = c
		other, _, otherErr := run(alone)
		return (otherErr == nil) != (err == nil) || err == nil && !same(result, other)
	}) {
		s.site.warn(c, outcome)
	}
	if err == nil {
		return result, nil
	}
	if s.inputs != nil {
		maps.Copy(s.inputs, plainInputs)
	}
	return plain, nil
}

// blame narrows conversions down to those that matter by themselves, if there are few enough to try.
func blame(used []conversion, matters func(conversion) bool) []conversion {
	const mostTried = 20
	if len(used) > 1 && len(used) <= mostTried {
		if guilty := slices.DeleteFunc(slices.Clone(used), func(c conversion) bool { return !matters(c) }); len(guilty) > 0 {
			return guilty
		}
	}
	return used
}

func (site *Site) conversionsIn(inputs Inputs) (used []conversion) {
	for label := range inputs {
		if strings.HasPrefix(label, convertedPrefix) {
			c, _ := site.conversions.Load(label)
			used = append(used, c.(conversion))
		}
	}
	return used
}

// plainScope is the same scope without conversions.
func (s *Scope) plainScope() *Scope {
	if s.plain == nil {
		s.plain = s.site.Scope(s.context).(*Scope)
		s.plain.keepsAllText, s.plain.secrets = true, s.secrets
	}
	return s.plain
}

func sameText(a, b string) bool { return a == b }

// sameNode reports whether a value of the spec is the same with and without conversions. A list or
// dict has its text with it. A boolean gets its text back here, as keys that take one accept that too.
func sameNode(converted, plain *yaml.Node) bool {
	switch {
	case converted == nil || plain == nil:
		return converted == plain
	case converted.Tag == "!!bool" && plain.Tag == "!!str" && strings.EqualFold(converted.Value, plain.Value):
		*converted = *plain
		return true
	case plain.Kind == yaml.ScalarNode:
		return converted.Value == plain.Value && (converted.Kind == yaml.ScalarNode || plain.Value != "")
	}
	return converted.Kind == plain.Kind && slices.EqualFunc(converted.Content, plain.Content, sameNode)
}
