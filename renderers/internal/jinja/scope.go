package jinja

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// context is what a template shares with its blocks and with the templates it extends.
type context struct {
	vars     Mapping          // nil in a template that is imported without context
	assigned map[string]Value // by the includer, then at this template's top level
	exported map[string]Value // what an import of this template offers
	blocks   map[string][]block
}

func newContext(vars Mapping, inherited map[string]Value) *context {
	return &context{vars: vars, assigned: inherited}
}

// scope holds the variables of one run of a syntax.Body.
type scope struct {
	parent   *scope
	template *syntax.Template
	context  *context
	names    map[string]syntax.Use
	bindings map[string]binding

	isTop   bool
	extends *syntax.Template // once set, text outside blocks is dropped
}

type binding struct {
	value    Value
	borrowed bool // read from the context rather than assigned
}

func rootScope(t *syntax.Template, body *syntax.Body, ctx *context) *scope {
	return &scope{template: t, context: ctx, names: body.Names}
}

func (s *scope) child(body *syntax.Body) *scope {
	return &scope{parent: s, template: s.template, context: s.context, names: body.Names, extends: s.extends}
}

// capturing is child for a body whose text becomes a value, even after an extends.
func (s *scope) capturing(body *syntax.Body) *scope {
	inner := s.child(body)
	inner.extends = nil
	return inner
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// set assigns a variable, which an import of the template then offers too.
func (s *scope) set(name string, value Value) {
	s.setUnexported(name, value)
	if s.isTop && !strings.HasPrefix(name, "_") {
		put(&s.context.exported, name, value)
	}
}

func (s *scope) setUnexported(name string, value Value) {
	put(&s.bindings, name, binding{value: value})
	if s.isTop {
		put(&s.context.assigned, name, value)
		delete(s.context.exported, name)
	}
}

// visible returns a snapshot of everything assigned so far, for an include to see.
func (s *scope) visible() map[string]Value {
	var all map[string]Value
	if s.parent == nil {
		all = maps.Clone(s.context.assigned)
	} else {
		all = s.parent.visible()
	}
	for name, b := range s.bindings {
		if !b.borrowed {
			put(&all, name, b.value)
		}
	}
	return all
}

// lookup follows Jinja, which reads a variable once for the outermost scope
// that mentions it. That decides how long a change to a list or dict lasts.
func (r *render) lookup(s *scope, name string) Value {
	owner := s
	for at := s; at != nil; at = at.parent {
		if b, ok := at.bindings[name]; ok {
			return b.value
		}
		if at.names[name] != 0 {
			owner = at
		}
	}
	if owner.names[name] == syntax.Assigned {
		return py.Missing("%q is undefined here, because the template sets it further down; move that set up or rename it", name)
	}
	value := r.resolve(s, name)
	if r.Isolated {
		put(&owner.bindings, name, binding{value, true})
	}
	return value
}

func (r *render) resolve(s *scope, name string) Value {
	if value, ok := s.context.assigned[name]; ok {
		return value
	}
	if name == "self" {
		return blockSet{r, s.context}
	}
	if s.context.vars != nil {
		if value, ok := py.Lookup(s.context.vars, name); ok {
			if r.Isolated {
				return r.isolate(value)
			}
			return value
		}
		if value := r.templateVar(name); value != nil {
			return value
		}
	}
	if function, ok := r.Global(name); ok {
		return function
	}
	return &py.Undefined{Explain: func() string { return fmt.Sprintf("%q is undefined%s", name, r.hintFor(s, name)) }}
}

// templateVar gives the variables that Ansible has only in a template file, or nil.
func (r *render) templateVar(name string) Value {
	if r.path == "" {
		return nil
	}
	switch name {
	case "template_path":
		return r.path
	case "template_host", "template_uid", "template_mtime", "template_run_date", "template_fullpath":
		return py.Refused(py.Refuse(name, "differs between CI and the host"))
	case "template_destpath", "ansible_shell_type":
		return py.Refused(py.Refuse(name, "is not supported"))
	}
	return nil
}

func (r *render) hintFor(s *scope, name string) string {
	candidates := slices.Collect(maps.Keys(s.visible()))
	if r.Vars != nil {
		candidates = append(candidates, r.Vars.Keys()...)
	}
	if s.context.vars == nil && slices.Contains(candidates, name) {
		return `; add "with context" to the import, so that this template sees variables`
	}
	return r.Suggest(name, candidates)
}
