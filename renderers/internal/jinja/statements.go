package jinja

import (
	"refit/renderers/internal/jinja/builtin"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// render is the state of one Render or Expand.
type render struct {
	builtin.Env
	engine  *Engine
	load    Loader
	path    string         // of the file being rendered, whatever it includes
	options syntax.Options // of the first template, which the others inherit
	out     *output
	calls   int                          // macros, includes and blocks that are running
	modules map[*syntax.Template]*module // imported without context, which happens once

	// Where the work is, for an error that is raised without a place.
	template *syntax.Template
	pos      syntax.Pos
}

func (r *render) at(s *scope, pos syntax.Pos) { r.template, r.pos = s.template, pos }

func (r *render) exec(s *scope, nodes []syntax.Node) {
	r.Visit(len(nodes))
	for _, node := range nodes {
		r.at(s, node.Position())
		r.statement(s, node)
	}
	r.Leave()
}

func (r *render) statement(s *scope, node syntax.Node) {
	switch n := node.(type) {
	case *syntax.Text:
		if s.extends == nil {
			r.out.startsWritten = r.out.startsWritten || r.out.buffer.Len() == 0 && r.out.lone == nil && n.Text != ""
			r.out.write(n.Text)
		}
	case *syntax.Print:
		if s.extends == nil {
			r.out.print(r.eval(s, n.Value))
		}
	case *syntax.If:
		if py.Truth(r.eval(s, n.Test)) {
			r.exec(s, n.Then)
		} else {
			r.exec(s, n.Else)
		}
	case *syntax.For:
		r.runLoop(s, n, r.eval(s, n.Items), 0)
	case *syntax.Set:
		r.assign(s, n.Target, r.eval(s, n.Value))
	case *syntax.With:
		inner := s.child(n.Body)
		for i, target := range n.Targets {
			r.assign(inner, target, r.eval(s, n.Values[i]))
		}
		r.exec(inner, n.Body.Nodes)
	case *syntax.Macro:
		s.set(n.Name, &macro{r, n, s})
	case *syntax.CallBlock:
		r.out.write(r.Str(r.call(s, n.Call, &macro{r, n.Caller, s})))
	case *syntax.FilterBlock:
		if s.extends != nil {
			panic(py.Errorf("after extends, a filter block must be inside a block"))
		}
		r.out.write(r.Str(r.eval(s, n.Value)))
	case *syntax.Block:
		r.placeBlock(s, n)
	case *syntax.Extends:
		r.extend(s, n)
	case *syntax.Include:
		r.include(s, n)
	case *syntax.Import:
		r.importModule(s, n)
	}
}

func (r *render) assign(s *scope, target syntax.Node, value Value) {
	switch t := target.(type) {
	case *syntax.Name:
		s.set(t.Name, value)
	case *syntax.Attr:
		owner := r.eval(s, t.Of)
		namespace, ok := owner.(*builtin.Namespace)
		if !ok {
			panic(py.Expected("a namespace() to set an attribute of", owner))
		}
		namespace.Set(t.Name, value)
	case *syntax.Sequence:
		r.at(s, t.Pos)
		items := py.Iterate(value)
		if len(items) != len(t.Items) {
			panic(py.Errorf("cannot unpack %s of length %d into %d names", py.Describe(value), len(items), len(t.Items)))
		}
		for i, item := range items {
			r.assign(s, t.Items[i], item)
		}
	}
}

// nested runs a macro, a block, an include or another level of a recursive loop.
func (r *render) nested(body func()) {
	const maxCalls = 200
	if r.calls++; r.calls > maxCalls {
		panic(py.Errorf("macros, includes and blocks are nested more than %d deep; look for one that uses itself", maxCalls))
	}
	r.Spend(10)
	template, pos := r.template, r.pos
	body()
	r.template, r.pos = template, pos
	r.calls--
}
