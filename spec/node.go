package spec

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// rawTag turns templating off for a value and all that it holds.
const rawTag = "!raw"

// node is a YAML value that knows its file.
type node struct {
	*yaml.Node
	file string
	// raw is set where strings are no templates: under !raw, and in what a template gave.
	raw bool
	// expression is the template that gave this value, or nil if the value was written out.
	expression *yaml.Node
	// omitted marks the null that stands for a template that gave omit.
	omitted bool
}

// pair is one entry of a map.
type pair struct{ key, value node }

func (p pair) name() string { return p.key.Value }

func (n node) pos() Pos {
	if n.expression != nil {
		return Pos{n.file, n.expression.Line, n.expression.Column}
	}
	return Pos{n.file, n.Line, n.Column}
}

func (n node) child(c *yaml.Node) node {
	n.Node, n.raw = c, n.raw || c.Tag == rawTag
	return n
}

// withText returns a string at n's place that is not expanded again.
func (n node) withText(text string) node {
	n.Node = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: n.Line, Column: n.Column}
	n.raw = true
	return n
}

// null returns an empty value at n's place.
func (n node) null() node {
	n = n.withText("")
	n.Tag = "!!null"
	return n
}

func (n node) isNull() bool   { return n.Tag == "!!null" }
func (n node) isScalar() bool { return n.Kind == yaml.ScalarNode }
func (n node) isList() bool   { return n.Kind == yaml.SequenceNode }
func (n node) isMap() bool    { return n.Kind == yaml.MappingNode }

func (n node) isTemplate() bool { return n.isScalar() && !n.raw && hasTemplate(n.Value) }

func (n node) holdsTemplate() bool {
	return n.isTemplate() || slices.ContainsFunc(n.items(), node.holdsTemplate)
}

func hasTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#") ||
		strings.HasPrefix(text, "#jinja2:")
}

func (n node) items() []node {
	items := make([]node, len(n.Content))
	for i, item := range n.Content {
		items[i] = n.child(item)
	}
	return items
}

func (n node) pairs() []pair {
	if !n.isMap() {
		return nil
	}
	pairs := make([]pair, len(n.Content)/2)
	for i := range pairs {
		pairs[i] = pair{n.child(n.Content[2*i]), n.child(n.Content[2*i+1])}
	}
	return pairs
}

// shape names the sort of value for a message. It never quotes the value, which may be a secret.
func (n node) shape() string {
	switch {
	case n.isMap():
		return "a map"
	case n.isList():
		return "a list"
	case n.isNull():
		return "nothing"
	}
	return "a single value"
}

// valuesOf returns what each layer has under key.
func valuesOf(key string, layers ...node) []node {
	var values []node
	for _, layer := range layers {
		for i := 0; layer.isMap() && i < len(layer.Content); i += 2 {
			if layer.Content[i].Value == key {
				values = append(values, layer.child(layer.Content[i+1]))
			}
		}
	}
	return values
}

// isExtension reports whether a key is free for the author's own use, as for anchors.
func isExtension(key string) bool { return strings.HasPrefix(key, "x-") }

// textPos is where a string's text begins: for a block scalar, on the line after its `|`.
func (n node) textPos() Pos {
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && n.expression == nil {
		return Pos{File: n.file, Line: n.Line + 1}
	}
	return n.pos()
}
