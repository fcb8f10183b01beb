package jinja

import (
	"refit/renderers/internal/jinja/builtin"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// Directory is what lookups need beside the values of variables. The Mapping that a render is given may implement it.
type Directory = builtin.Directory

// Converter says where text becomes a value. The Mapping that a render is given may implement it.
type Converter = builtin.Converter

// TemplatePath implements builtin.Renderer.
func (r *render) TemplatePath() string { return r.path }

// RenderFile implements builtin.Renderer. The file sees nothing that its caller has set.
func (r *render) RenderFile(path string, vars Mapping, delimiters map[string]string, convert bool) Value {
	options := syntax.Defaults()
	for name, option := range map[string]*string{
		"variable_start_string": &options.VariableStart, "variable_end_string": &options.VariableEnd,
		"comment_start_string": &options.CommentStart, "comment_end_string": &options.CommentEnd,
	} {
		if text := delimiters[name]; text != "" {
			*option = text
		}
	}
	t := r.loadFirst([]Value{"./" + path}, "", options, false)
	outerVars, outerOptions, outerPath, printsSource := r.Vars, r.options, r.path, r.PrintsSource
	r.Vars, r.options, r.path, r.PrintsSource = vars, t.Options, t.Path, false
	var written bool
	text := r.capture(func() {
		r.runTemplate(t, newContext(vars, nil))
		written = r.out.startsWritten
	})
	r.Vars, r.options, r.path, r.PrintsSource = outerVars, outerOptions, outerPath, printsSource
	whole := restoreNewlines(text, t)
	if !convert {
		r.KeepText(whole)
	} else if value := r.Convert(text, written); value != nil && r.Isolated {
		return value // it may be changed, and would then differ from its text
	} else if value != nil {
		return py.WithSource(value, whole)
	}
	return whole
}

// expandTerms fills in the templates in strings that are written out in a call of a lookup, as
// in lookup('file', '{{ name }}.pem'). Text that comes from a variable stays text.
func (r *render) expandTerms(n *syntax.Call, terms []Value) {
	if name, ok := n.Func.(*syntax.Name); !ok || !builtin.IsLookup(name.Name) {
		return
	}
	for i, arg := range n.Args {
		if arg.Name != "" {
			return
		}
		terms[i] = r.expandTerm(arg.Value, terms[i])
	}
}

func (r *render) expandTerm(node syntax.Node, term Value) Value {
	switch n := node.(type) {
	case *syntax.Sequence:
		items := py.AsList(term).Items()
		for i, item := range n.Items {
			items[i] = r.expandTerm(item, items[i])
		}
	case *syntax.Const:
		if text, ok := term.(string); ok && IsTemplate(text) {
			t, problem := r.engine.parse("", text, stringOptions())
			if problem != nil {
				panic(py.Errorf("in the lookup's term: %s", problem.Message))
			}
			outer, options := r.out, r.options
			r.out = &output{meter: &r.Meter}
			r.nested(func() { term = r.expand(t) })
			r.out, r.options = outer, options
		}
	}
	return term
}
