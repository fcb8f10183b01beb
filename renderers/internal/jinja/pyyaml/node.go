package pyyaml

import (
	"gopkg.in/yaml.v3"

	"refit/renderers/internal/jinja/py"
)

// Node returns v as a tree of explicitly tagged nodes, without what is omit. A list or dict that
// was read from text has that as its Value.
func Node(m *py.Meter, v py.Value) *yaml.Node {
	m.Visit(5)
	defer m.Leave()
	switch v := v.(type) {
	case py.Omit:
		return nil
	case *py.List:
		node := &yaml.Node{Kind: yaml.SequenceNode, Tag: seqTag, Value: py.Source(v)}
		for _, item := range v.Items() {
			if !py.IsOmit(item) {
				node.Content = append(node.Content, Node(m, item))
			}
		}
		return node
	case *py.Dict, py.Mapping:
		node := &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Value: py.Source(v)}
		for key, value := range py.AsDict(v).All() {
			if !py.IsOmit(value) {
				node.Content = append(node.Content, Node(m, key), Node(m, value))
			}
		}
		return node
	}
	tag, text := scalarText(v)
	if tag == timeTag {
		tag = strTag // the spec has no dates
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: text}
	if tag == strTag && implicitTag(text) != strTag {
		node.Style = yaml.DoubleQuotedStyle // so that "yes" is still a string when read again
	}
	return node
}
