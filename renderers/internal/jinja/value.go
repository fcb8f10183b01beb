package jinja

import (
	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/pyyaml"
)

type (
	// Value is nil, bool, int64, float64, string, *List, *Dict, a Mapping or Omit.
	// FromYAML also has a type for unquoted dates, which ToYAML writes as strings.
	Value = py.Value
	// List is a sequence of values.
	List = py.List
	// Dict is a map that keeps its keys in the order they were added.
	Dict = py.Dict
	// Mapping is a read-only dict whose values are worked out on demand. If Get
	// returns an *Error with Undefined set, templates see an undefined value.
	Mapping = py.Mapping
	// Omit stands for a key or an item that is not written.
	Omit = py.Omit
	// Error says where and why a template failed. File is "" for the string given to Expand.
	Error = py.Error
)

// NewList returns a list of items.
func NewList(items ...Value) *List { return py.NewList(items...) }

// NewDict returns an empty dict.
func NewDict() *Dict { return py.NewDict() }

// FromYAML reads node as Ansible reads variables, by the rules of YAML 1.1.
// text, if not nil, supplies the value of each string or custom-tagged scalar
// that is not a key; its errors are returned as they are.
func FromYAML(node *yaml.Node, text func(n *yaml.Node) (Value, error)) (Value, error) {
	var value Value
	var textErr error
	reader := pyyaml.Reader{Meter: &py.Meter{}}
	if text != nil {
		reader.Text = func(n *yaml.Node) (v Value) {
			if v, textErr = text(n); textErr != nil {
				panic(&Error{})
			}
			return v
		}
	}
	err := py.Try(func() { value = reader.Read(node) })
	switch {
	case textErr != nil:
		return nil, textErr
	case err != nil:
		return nil, reader.Locate(err)
	}
	return value, nil
}

// ToYAML returns v as a tree of explicitly tagged nodes, without what is Omit. For Omit itself that is nil.
func ToYAML(v Value) (*yaml.Node, error) {
	var node *yaml.Node
	if err := py.Try(func() { node = pyyaml.Node(&py.Meter{}, v) }); err != nil {
		return nil, err
	}
	return node, nil
}

// export turns a template's result into the types that Value lists.
func (r *render) export(v Value) Value {
	return r.Rebuild(v, true, func(leaf Value) Value {
		r.Pay(budget.Value, 1)
		switch leaf := py.Plain(leaf).(type) {
		case string:
			r.Pay(budget.HeldByte, len(leaf))
			return leaf
		case py.Bytes:
			return string(leaf)
		case isolatedMapping:
			return leaf.Mapping
		case nil, bool, int64, float64, Mapping, Omit:
			return leaf
		}
		return r.Str(leaf) // a date, or "" for an inline if without else; the rest cannot be printed
	})
}

// isolate returns a copy of a variable that the template is free to change.
func (r *render) isolate(v Value) Value {
	return r.Rebuild(v, false, func(leaf Value) Value {
		if mapping, ok := leaf.(Mapping); ok {
			return isolatedMapping{mapping, r}
		}
		return leaf
	})
}

// isolatedMapping hands out copies.
type isolatedMapping struct {
	Mapping
	render *render
}

func (m isolatedMapping) Get(name string) (Value, bool, error) {
	v, ok, err := m.Mapping.Get(name)
	return m.render.isolate(v), ok, err
}
