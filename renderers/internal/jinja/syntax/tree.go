// Package syntax parses Jinja templates into trees, which are never changed
// afterwards and can be shared between goroutines.
package syntax

import (
	"strings"
	"unicode/utf8"

	"refit/renderers/internal/jinja/py"
)

// Template is one parsed file or string.
type Template struct {
	Path    string
	Options Options // after its #jinja2: line
	Body    *Body
	Blocks  map[string]*Block
	// FinalNewlines counts the newlines at the end of the source.
	FinalNewlines int

	source string
}

// Pos is a byte offset into a template.
type Pos int

// Position returns p, so that every node that embeds a Pos is a Node.
func (p Pos) Position() Pos { return p }

// Locate gives err the place of pos, unless it has a place already.
func (t *Template) Locate(err *py.Error, pos Pos) *py.Error {
	if err.Line == 0 {
		before := t.source[:min(int(pos), len(t.source))]
		err.File = t.Path
		err.Line = strings.Count(before, "\n") + 1
		err.Column = utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
	}
	return err
}

// Node is a statement or an expression.
type Node interface{ Position() Pos }

// Body is a run of statements with a scope of its own.
type Body struct {
	Nodes []Node
	// Names holds each name that the scope itself mentions. Jinja binds a name
	// once, in the outermost scope that mentions it.
	Names map[string]Use
}

// Use is how a scope first mentions a name.
type Use int

// A name that is Assigned before it is Read hides the variable of that name.
const (
	Read Use = iota + 1
	Assigned
)

// Statements.
type (
	// Text is copied to the output.
	Text struct {
		Pos
		Text string
	}
	// Print is {{ Value }}.
	Print struct {
		Pos
		Value Node
	}
	// If is {% if %}; an elif is an If alone in Else.
	If struct {
		Pos
		Test       Node
		Then, Else []Node
	}
	// For is {% for Target in Items if Test %}.
	For struct {
		Pos
		Target, Items, Test Node
		Body, Else, Filter  *Body // Filter is the scope of Test
		Recursive, UsesLoop bool
	}
	// Set is {% set Target = Value %}; in the block form, Value is a Capture.
	Set struct {
		Pos
		Target, Value Node
	}
	// With is {% with %}.
	With struct {
		Pos
		Targets, Values []Node
		Body            *Body
	}
	// Macro is {% macro %}, or the body of a call block.
	Macro struct {
		Pos
		Name                                string
		Params                              []string
		Defaults                            []Node // nil where a parameter has none
		Body                                *Body
		UsesCaller, UsesVarargs, UsesKwargs bool
	}
	// CallBlock is {% call %}.
	CallBlock struct {
		Pos
		Call   *Call
		Caller *Macro
	}
	// FilterBlock is {% filter %}; Value is filters applied to a Capture.
	FilterBlock struct {
		Pos
		Value Node
	}
	// Block is {% block %}.
	Block struct {
		Pos
		Name             string
		Body             *Body
		Scoped, Required bool
	}
	// Extends is {% extends %}.
	Extends struct {
		Pos
		Template Node
	}
	// Include is {% include %}.
	Include struct {
		Pos
		Template                   Node
		IgnoreMissing, WithContext bool
	}
	// Import is {% import Template as Alias %} or {% from Template import Names %}.
	Import struct {
		Pos
		Template       Node
		Alias          string
		Names, Aliases []string
		WithContext    bool
	}
)

// Expressions.
type (
	// Const is a literal scalar.
	Const struct {
		Pos
		Value py.Value
	}
	// Name is a variable.
	Name struct {
		Pos
		Name string
	}
	// Sequence is a literal list or tuple.
	Sequence struct {
		Pos
		Kind  py.Kind
		Items []Node
	}
	// Dict is a literal dict.
	Dict struct {
		Pos
		Keys, Values []Node
	}
	// Attr is Of.Name.
	Attr struct {
		Pos
		Of   Node
		Name string
	}
	// Item is Of[Key].
	Item struct {
		Pos
		Of, Key Node
	}
	// Slice is Of[Start:Stop:Step], with nil for a part left out.
	Slice struct {
		Pos
		Of, Start, Stop, Step Node
	}
	// Unary is not, - or +.
	Unary struct {
		Pos
		Op string
		Of Node
	}
	// Binary is arithmetic, ~, and or or.
	Binary struct {
		Pos
		Op          string
		Left, Right Node
	}
	// Compare is a chain such as a < b <= c.
	Compare struct {
		Pos
		Operands []Node
		Ops      []string
	}
	// Conditional is Then if Test else Else; Else may be nil.
	Conditional struct {
		Pos
		Test, Then, Else Node
	}
	// Call is Func(Args).
	Call struct {
		Pos
		Func Node
		Args []Arg
	}
	// Apply is Of | Name(Args), or Of is Name(Args).
	Apply struct {
		Pos
		Of     Node
		Name   string
		Args   []Arg
		IsTest bool
	}
	// Capture is the text that Body writes.
	Capture struct {
		Pos
		Body *Body
	}
)

// Arg is one argument. Name is "" if it is positional, "*" or "**" if it is spread.
type Arg struct {
	Name  string
	Value Node
}
