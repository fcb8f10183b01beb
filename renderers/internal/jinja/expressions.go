package jinja

import (
	"refit/renderers/internal/jinja/builtin"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// eval returns the value of node; a part that was left out is null.
func (r *render) eval(s *scope, node syntax.Node) Value {
	if node == nil {
		return nil
	}
	r.at(s, node.Position())
	r.Visit(0)
	value := r.evalNode(s, node)
	r.Leave()
	return value
}

// operand evaluates part of parent, which is blamed for what fails next.
func (r *render) operand(s *scope, parent, part syntax.Node) Value {
	value := r.eval(s, part)
	r.at(s, parent.Position())
	return value
}

func (r *render) evalNode(s *scope, node syntax.Node) Value {
	switch n := node.(type) {
	case *syntax.Const:
		return n.Value
	case *syntax.Name:
		return r.lookup(s, n.Name)
	case *syntax.Sequence:
		items := make([]Value, len(n.Items))
		for i, item := range n.Items {
			items[i] = r.operand(s, n, item)
		}
		return py.MarkLocal(py.NewSequence(n.Kind, items))
	case *syntax.Dict:
		dict := NewDict()
		for i, key := range n.Keys {
			dict.Set(r.eval(s, key), r.operand(s, n, n.Values[i]))
		}
		return py.MarkLocal(dict)
	case *syntax.Attr:
		return r.Attr(r.operand(s, n, n.Of), n.Name)
	case *syntax.Item:
		return r.item(s, n)
	case *syntax.Slice:
		return r.slice(s, n)
	case *syntax.Unary:
		return unary(n.Op, r.eval(s, n.Of))
	case *syntax.Binary:
		return r.binary(s, n)
	case *syntax.Compare:
		return r.compare(s, n)
	case *syntax.Conditional:
		return r.conditional(s, n)
	case *syntax.Call:
		return r.call(s, n, nil)
	case *syntax.Apply:
		return r.apply(s, n)
	case *syntax.Capture:
		return r.capture(func() { r.exec(s.capturing(n.Body), n.Body.Nodes) })
	}
	panic(py.Errorf("internal error: %T is not an expression", node))
}

func (r *render) item(s *scope, n *syntax.Item) Value {
	of, key := r.eval(s, n.Of), r.operand(s, n, n.Key)
	if _, literal := n.Key.(*syntax.Const); literal {
		return r.Subscript(of, key)
	}
	return r.ComputedSubscript(of, key)
}

func (r *render) slice(s *scope, n *syntax.Slice) Value {
	of, start, stop, step := r.eval(s, n.Of), r.eval(s, n.Start), r.eval(s, n.Stop), r.operand(s, n, n.Step)
	if py.IsUndefined(of) {
		return of
	}
	return r.Slice(of, start, stop, step)
}

func unary(op string, v Value) Value {
	switch op {
	case "not":
		return !py.Truth(v)
	case "-":
		return py.Negate(v)
	}
	if n, ok := py.Int(v); ok {
		return n
	}
	return py.AsFloat(v)
}

func (r *render) binary(s *scope, n *syntax.Binary) Value {
	left := r.eval(s, n.Left)
	if n.Op == "and" || n.Op == "or" {
		if py.Truth(left) == (n.Op == "or") {
			return left
		}
		return r.eval(s, n.Right)
	}
	right := r.operand(s, n, n.Right)
	if n.Op == "~" {
		return r.Weigh(r.Str(left) + r.Str(right))
	}
	return r.Binary(n.Op, left, right)
}

func (r *render) compare(s *scope, n *syntax.Compare) bool {
	left := r.eval(s, n.Operands[0])
	for i, op := range n.Ops {
		right := r.operand(s, n, n.Operands[i+1])
		if !r.Holds(op, left, right) {
			return false
		}
		left = right
	}
	return true
}

var noElse = &py.Undefined{Blank: true, Explain: func() string { return "an inline if was false and has no else" }}

func (r *render) conditional(s *scope, n *syntax.Conditional) Value {
	switch {
	case py.Truth(r.eval(s, n.Test)):
		return r.eval(s, n.Then)
	case n.Else == nil:
		return noElse
	}
	return r.eval(s, n.Else)
}

// call runs a function. caller is the body of a call block, or nil.
func (r *render) call(s *scope, n *syntax.Call, caller *macro) Value {
	callee, args := r.eval(s, n.Func), r.arguments(s, n.Args)
	r.at(s, n.Pos)
	function, ok := callee.(py.Callable)
	if !ok {
		panic(py.Expected("something to call", callee))
	}
	if _, builtIn := callee.(py.Func); builtIn {
		r.expandTerms(n, args.Positional)
	}
	if caller != nil {
		args.Named = args.Named.Clone()
		args.Named.Set("caller", caller)
	}
	return function.Call(args)
}

func (r *render) apply(s *scope, n *syntax.Apply) Value {
	input, args := r.eval(s, n.Of), r.arguments(s, n.Args)
	r.at(s, n.Pos)
	if n.IsTest {
		return builtin.Test(n.Name).Apply(&r.Env, input, args)
	}
	return builtin.Filter(n.Name).Apply(&r.Env, input, args)
}

func (r *render) arguments(s *scope, nodes []syntax.Arg) (args py.Args) {
	for _, arg := range nodes {
		switch value := r.eval(s, arg.Value); arg.Name {
		case "":
			args.Positional = append(args.Positional, value)
		case "*":
			args.Positional = append(args.Positional, py.Iterate(r.Weigh(value))...)
		case "**":
			for key, item := range py.AsDict(r.Weigh(value)).All() {
				addNamed(&args, py.AsString(key), item)
			}
		default:
			addNamed(&args, arg.Name, value)
		}
	}
	return args
}

func addNamed(args *py.Args, name string, value Value) {
	if _, twice := args.Named.Get(name); twice {
		panic(py.Errorf("the argument %.40q is given twice", name))
	}
	if args.Named == nil {
		args.Named = NewDict()
	}
	args.Named.Set(name, value)
}
