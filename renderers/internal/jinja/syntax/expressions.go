package syntax

import (
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
)

var constants = map[string]py.Value{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

// tuple parses one item, or several with commas and no brackets.
func (p *parser) tuple(item func() Node) Node {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	items := []Node{first}
	for p.accept(",") && !p.atTagEnd() && !p.peek().is(")") {
		items = append(items, item())
	}
	return &Sequence{first.Position(), py.Tuple, items}
}

func (p *parser) expression() Node {
	p.enter()
	defer p.leave()
	node := p.or()
	for p.peek().is("if") {
		choice := &Conditional{Pos: p.next().pos, Then: node}
		if choice.Test = p.or(); p.accept("else") {
			choice.Else = p.expression()
		}
		node = choice
	}
	return node
}

func (p *parser) leftToRight(operand func() Node, ops ...string) Node {
	node := operand()
	for p.peek().is(ops...) {
		op := p.next()
		node = &Binary{op.pos, op.text, node, operand()}
	}
	return node
}

func (p *parser) or() Node      { return p.leftToRight(p.and, "or") }
func (p *parser) and() Node     { return p.leftToRight(p.not, "and") }
func (p *parser) sum() Node     { return p.leftToRight(p.concat, "+", "-") }
func (p *parser) concat() Node  { return p.leftToRight(p.product, "~") }
func (p *parser) product() Node { return p.leftToRight(p.power, "*", "/", "//", "%") }

func (p *parser) power() Node {
	node := p.leftToRight(func() Node { return p.filters(p.unary()) }, "**")
	// Jinja compiles (-2) ** n to Python's -2 ** n, unless it can fold n.
	if power, ok := node.(*Binary); ok && power.Op == "**" && !isConst(power.Right) {
		if base, ok := power.Left.(*Unary); ok && base.Op == "-" && isConst(base.Of) {
			panic(p.errorAt(power.Pos, "Jinja misplaces the sign of a negative literal before **; put the number in a variable"))
		}
	}
	return node
}

func isConst(node Node) bool {
	_, ok := node.(*Const)
	return ok
}

func (p *parser) not() Node {
	if !p.peek().is("not") {
		return p.comparison()
	}
	p.enter()
	defer p.leave()
	pos := p.next().pos
	return &Unary{pos, "not", p.not()}
}

func (p *parser) comparison() Node {
	first := p.sum()
	chain := &Compare{Pos: p.peek().pos, Operands: []Node{first}}
	for {
		switch {
		case p.peek().is("==", "!=", "<", "<=", ">", ">=", "in"):
			chain.Ops = append(chain.Ops, p.next().text)
		case p.peek().is("not") && p.ahead(1).is("in"):
			p.at += 2
			chain.Ops = append(chain.Ops, "not in")
		case len(chain.Ops) == 0:
			return first
		default:
			return chain
		}
		chain.Operands = append(chain.Operands, p.sum())
	}
}

func (p *parser) unary() Node {
	if !p.peek().is("-", "+") {
		return p.postfix(p.primary())
	}
	p.enter()
	defer p.leave()
	op := p.next()
	return &Unary{op.pos, op.text, p.unary()}
}

func (p *parser) primary() Node {
	t := p.next()
	switch {
	case t.kind == nameToken:
		if value, ok := constants[t.text]; ok {
			return &Const{t.pos, value}
		}
		p.mention(t.text, Read)
		return &Name{t.pos, t.text}
	case t.kind == numberToken:
		return &Const{t.pos, t.value}
	case t.kind == stringToken:
		parts := []string{t.text}
		for p.peek().kind == stringToken {
			parts = append(parts, p.next().text)
		}
		return &Const{t.pos, strings.Join(parts, "")}
	case t.is("("):
		if p.accept(")") {
			return &Sequence{Pos: t.pos, Kind: py.Tuple}
		}
		node := p.tuple(p.expression)
		p.expect(")")
		return node
	case t.is("["):
		list := &Sequence{Pos: t.pos, Kind: py.PlainList}
		p.commaSeparated("]", func() { list.Items = append(list.Items, p.expression()) })
		return list
	case t.is("{"):
		return p.dict(t.pos)
	}
	p.at--
	panic(p.unexpected("an expression"))
}

func (p *parser) dict(pos Pos) Node {
	dict := &Dict{Pos: pos}
	p.commaSeparated("}", func() {
		dict.Keys = append(dict.Keys, p.expression())
		p.expect(":")
		dict.Values = append(dict.Values, p.expression())
	})
	return dict
}

func (p *parser) postfix(node Node) Node {
	for {
		switch pos := p.peek().pos; {
		case p.accept("."):
			if index, ok := p.peek().value.(int64); ok {
				node = &Item{pos, node, &Const{p.next().pos, index}}
			} else {
				node = &Attr{pos + 1, node, p.name()}
			}
		case p.accept("["):
			node = p.subscript(pos, node)
			p.expect("]")
		case p.peek().is("("):
			node = &Call{node.Position(), node, p.arguments()}
		default:
			return node
		}
	}
}

func (p *parser) subscript(pos Pos, of Node) Node {
	bound := func() Node {
		if p.peek().is(":", "]") {
			return nil
		}
		return p.expression()
	}
	slice := &Slice{Pos: pos, Of: of}
	if !p.peek().is(":") {
		slice.Start = p.tuple(p.expression)
	}
	if !p.accept(":") {
		return &Item{pos, of, slice.Start}
	}
	if slice.Stop = bound(); p.accept(":") {
		slice.Step = bound()
	}
	return slice
}

// arguments parses a list in parentheses, if one comes next.
func (p *parser) arguments() (args []Arg) {
	if !p.accept("(") {
		return nil
	}
	p.commaSeparated(")", func() {
		name := ""
		switch {
		case p.peek().is("*", "**"):
			name = p.next().text
		case p.peek().kind == nameToken && p.ahead(1).is("="):
			name = p.next().text
			p.at++
		case len(args) > 0 && args[len(args)-1].Name != "":
			panic(py.Errorf("an argument without a name cannot follow one with a name"))
		}
		if name != "" && slices.ContainsFunc(args, func(a Arg) bool { return a.Name == name }) {
			panic(py.Errorf("the argument %.40s is given twice", name))
		}
		args = append(args, Arg{name, p.expression()})
	})
	return args
}

func (p *parser) filters(node Node) Node {
	for {
		switch {
		case p.accept("|"):
			node = p.filter(node)
		case p.accept("is"):
			node = p.test(node)
		case p.peek().is("("):
			node = &Call{node.Position(), node, p.arguments()}
		default:
			return node
		}
	}
}

func (p *parser) pluginName() string {
	parts := []string{p.name()}
	for p.accept(".") {
		parts = append(parts, p.name())
	}
	return strings.Join(parts, ".")
}

func (p *parser) filter(of Node) Node {
	filter := &Apply{Pos: p.peek().pos, Of: of}
	filter.Name = p.pluginName()
	filter.Args = p.arguments()
	return filter
}

func (p *parser) test(of Node) Node {
	negated := p.accept("not")
	test := &Apply{Pos: p.peek().pos, Of: of, IsTest: true}
	test.Name = p.pluginName()
	switch t := p.peek(); {
	case t.is("("):
		test.Args = p.arguments()
	case t.is("else", "or", "and"):
	case t.kind == nameToken || t.kind == stringToken || t.kind == numberToken || t.is("[", "{"):
		test.Args = []Arg{{Value: p.postfix(p.primary())}}
	}
	if negated {
		return &Unary{test.Pos, "not", test}
	}
	return test
}
