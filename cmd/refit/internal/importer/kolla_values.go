package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"
)

// variableNode turns a recorded variable into one of the spec, with text giving the node for each string.
func variableNode(recorded json.RawMessage, text func(string) (*yaml.Node, error)) (*yaml.Node, error) {
	var document yaml.Node // which, unlike a map, keeps the order of keys
	if err := yaml.Unmarshal(recorded, &document); err != nil {
		return nil, obstacle("one of its variables holds what YAML cannot")
	}
	return respell(document.Content[0], text)
}

func respell(n *yaml.Node, text func(string) (*yaml.Node, error)) (_ *yaml.Node, err error) {
	if n.Tag == "!!str" {
		return text(n.Value)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			n.Content[i] = scalar(child.Value)
		} else if n.Content[i], err = respell(child, text); err != nil {
			return nil, err
		}
	}
	if n.Kind != yaml.ScalarNode && !fitsOneLine(n, "") {
		n.Style = 0
	}
	return n, nil
}

// definition is the expression for the container's entry in its role's dict.
func (c *kollaContainer) definition() string {
	return fmt.Sprintf("{{ %s['%s'] }}", c.role.Variable, c.key)
}

// template spells a string that Kolla's authors wrote, or that a loop around the task computed.
func (k *kollaImport) template(text string) (*yaml.Node, error) {
	return scalar(k.passwords.refer(text)), nil
}

// literal spells a string that the run computed, with each password in it as its variable.
func (k *kollaImport) literal(text string) (*yaml.Node, error) {
	text = string(k.relative([]byte(text)))
	n := scalar(k.passwords.refer(text))
	switch looksTemplated := jinjaSyntax.MatchString(text); {
	case privateKey.MatchString(n.Value), looksTemplated && n.Value != text:
		return nil, errComputedSecret
	case looksTemplated:
		n.Tag = rawTag
	}
	return n, nil
}

// relative turns the paths that genconfig read from into those of the directory.
func (k *kollaImport) relative(text []byte) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte(k.stage), []byte(".")), []byte(k.kolla.playbooks), []byte(kollaFolder))
}

func mapping(keysAndValues ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: keysAndValues}
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	mapping.Content = append(mapping.Content, scalar(key), value)
}

func list(texts []string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, text := range texts {
		n.Content = append(n.Content, scalar(text))
	}
	if fitsOneLine(n, "") {
		n.Style = yaml.FlowStyle
	}
	return n
}

func boolean(value bool) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: fmt.Sprint(value)}
}

func sameNode(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Tag == b.Tag && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameNode)
}
