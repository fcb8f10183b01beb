package jinja

import (
	"errors"
	"io/fs"

	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// loadFirst parses the first of names that exists. If none does and that is
// allowed, it returns nil.
func (r *render) loadFirst(names []Value, from string, options syntax.Options, mayBeMissing bool) *syntax.Template {
	const stepsPerRead = 100
	missing := py.Errorf("the list of templates is empty")
	for _, name := range names {
		r.Spend(stepsPerRead)
		if r.load == nil {
			panic(py.Errorf("other templates cannot be used here"))
		}
		path, text, err := r.load(py.AsString(name), from)
		if errors.Is(err, fs.ErrNotExist) {
			missing = py.Errorf("cannot read the template %.200q: %w", name, err)
			continue
		}
		if err != nil {
			panic(py.Errorf("%w", err))
		}
		r.SpendBytes(len(text))
		t, problem := r.engine.parse(path, text, options)
		if problem != nil {
			panic(problem)
		}
		return t
	}
	if !mayBeMissing {
		panic(missing)
	}
	return nil
}

// loadNamed loads what an include, import or extends names: a template, or a list of candidates.
func (r *render) loadNamed(s *scope, name syntax.Node, mayBeMissing bool) *syntax.Template {
	names := []Value{r.eval(s, name)}
	if list, ok := names[0].(*List); ok {
		names = list.Items()
	}
	options := r.options
	options.Header, options.LiteralBackslashes = false, false
	return r.loadFirst(names, s.template.Path, options, mayBeMissing)
}

func (r *render) contextFor(s *scope, withContext bool) *context {
	if !withContext {
		return newContext(nil, nil)
	}
	visible := s.visible()
	r.Spend(len(visible))
	return newContext(s.context.vars, visible)
}

func (r *render) include(s *scope, n *syntax.Include) {
	if t := r.loadNamed(s, n.Template, n.IgnoreMissing); t != nil {
		r.runTemplate(t, r.contextFor(s, n.WithContext))
	}
}

// module is an imported template.
type module struct{ exported map[string]Value }

// Attr returns a macro or variable from the template's top level.
func (m *module) Attr(name string) (Value, bool) {
	v, ok := m.exported[name]
	return v, ok
}

func (r *render) importModule(s *scope, n *syntax.Import) {
	imported := r.runModule(s, r.loadNamed(s, n.Template, false), n.WithContext)
	if n.Alias != "" {
		s.setUnexported(n.Alias, imported)
	}
	for i, name := range n.Names {
		value, ok := imported.Attr(name)
		if !ok {
			value = py.Missing("the imported template does not define %q", name)
		}
		s.setUnexported(n.Aliases[i], value)
	}
}

func (r *render) runModule(s *scope, t *syntax.Template, withContext bool) *module {
	if known := r.modules[t]; known != nil && !withContext {
		return known
	}
	ctx := r.contextFor(s, withContext)
	r.capture(func() { r.runTemplate(t, ctx) })
	imported := &module{ctx.exported}
	if !withContext {
		r.modules[t] = imported
	}
	return imported
}
