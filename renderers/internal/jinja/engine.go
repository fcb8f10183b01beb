// Package jinja renders Jinja templates as Ansible does. What it cannot render
// to the same bytes is an error, because changed bytes restart a workload.
package jinja

import (
	"strings"

	"refit/internal/budget"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// Loader returns the template called name. from is the path of the template
// that asks for it, or "" at the top. A missing one gives fs.ErrNotExist.
// It is called on every use, and may be called again for the same use.
type Loader func(name, from string) (path, text string, err error)

// Engine renders templates and remembers how they parsed. It is safe for
// concurrent use.
type Engine struct {
	// Budget, if set before the first use, bounds all renders together.
	Budget *budget.Budget
	// Shared, if set before the first use, has the templates that other engines have parsed.
	Shared *Cache

	cache Cache
}

// Render returns the file that Ansible's template module writes for name.
func (e *Engine) Render(name string, load Loader, vars Mapping) (string, error) {
	var text string
	err := e.run(load, vars, func(r *render) {
		t := r.loadFirst([]Value{name}, "", syntax.Defaults(), false)
		r.options, r.path, r.PrintsSource = t.Options, t.Path, t.Path == ""
		r.runTemplate(t, newContext(vars, nil))
		switch isEmpty := t.FinalNewlines > 0 && r.out.buffer.Len() == 0 && r.FollowsAnsible219(); {
		case isEmpty && !r.out.written:
		case isEmpty && r.out.sawNoOutput:
			panic(py.Disputed("a template whose only output is an empty macro or block", "make it print something, such as a comment"))
		default:
			text = r.result(t)
		}
	})
	return text, err
}

// Expand evaluates a string from the spec, or a variable's value. One whole
// {{ expression }} keeps its type. So does a list, dict or boolean that is the
// only thing printed, as in Ansible. Anything else is a string, unless
// it is a variable's and the Converter takes it for a value. Outside variables
// and template files, such a value prints as the text that it was.
func (e *Engine) Expand(text string, load Loader, vars Mapping) (Value, error) {
	if !IsTemplate(text) {
		return text, nil
	}
	t, problem := e.parse("", text, stringOptions())
	if problem != nil {
		return nil, problem
	}
	var value Value
	converter, ok := vars.(Converter)
	inVariable := ok && converter.InVariable()
	if err := e.run(load, vars, func(r *render) {
		r.PrintsSource = !inVariable
		value = r.expand(t)
		if text, isText := value.(string); isText && inVariable {
			value = r.converted(text, t)
		}
	}); err != nil {
		return nil, err
	}
	return value, nil
}

func stringOptions() syntax.Options {
	options := syntax.Defaults()
	options.LiteralBackslashes = true
	return options
}

// IsTemplate reports whether Expand would do anything with text.
func IsTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#") ||
		strings.HasPrefix(text, syntax.HeaderPrefix)
}

// run first shares the caller's variables with the template, which is free.
// The few templates that change a list or dict which they did not write
// themselves stop just before doing so, and start again with copies.
func (e *Engine) run(load Loader, vars Mapping, body func(*render)) error {
	for isolated := false; ; isolated = true {
		r := &render{engine: e, load: load, modules: map[*syntax.Template]*module{}}
		r.Vars, r.Renderer, r.Isolated, r.Budget = vars, r, isolated, e.Budget
		r.out = &output{meter: &r.Meter}
		err := r.Try(func() { body(r) })
		switch {
		case err == nil:
			return nil
		case r.NeedsIsolation:
			continue
		case r.template != nil:
			return r.template.Locate(err, r.pos)
		}
		return err
	}
}

func (r *render) expand(t *syntax.Template) Value {
	r.options = t.Options
	ctx := newContext(r.Vars, nil)
	if len(t.Body.Nodes) == 1 && t.FinalNewlines == 0 {
		if whole, ok := t.Body.Nodes[0].(*syntax.Print); ok {
			return r.export(r.eval(rootScope(t, t.Body, ctx), whole.Value))
		}
	}
	r.out.keepsLoneValue = true
	r.runTemplate(t, ctx)
	if r.out.lone != nil {
		return r.export(r.out.lone)
	}
	return r.result(t)
}

// converted returns the value that a variable's text stands for, or else that text.
func (r *render) converted(text string, t *syntax.Template) Value {
	printed := text
	if t.FinalNewlines > 0 {
		printed = r.out.text() // Ansible adds the newlines only afterwards
	}
	if value := r.Convert(printed, r.out.startsWritten); value != nil {
		return py.WithSource(value, text)
	}
	return text
}

func (r *render) result(t *syntax.Template) string {
	text := restoreNewlines(r.out.text(), t)
	r.Pay(budget.HeldByte, len(text))
	return text
}

// restoreNewlines ends text in at least as many newlines as its source, as Ansible does.
func restoreNewlines(text string, t *syntax.Template) string {
	return text + py.Repeat("\n", t.FinalNewlines-(len(text)-len(strings.TrimRight(text, "\n"))))
}
