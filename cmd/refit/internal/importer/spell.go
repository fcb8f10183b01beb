package importer

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
)

const rawTag = "!raw"

// freeMaps are the keys under which names are the user's own, and so may tell of a secret.
var freeMaps = []string{"environment", "labels", "options", "driver_opts"}

// spellAll turns entries into readable YAML, with Jinja for their marks and variables for their secrets.
// publicMaps are the keys into which refit lets no encrypted value.
func spellAll[E any](c *conversion, entries map[string]E, publicMaps ...string) (map[string]*yaml.Node, error) {
	nodes := map[string]*yaml.Node{}
	for _, name := range sortedKeys(entries) {
		nodes[name] = &yaml.Node{}
		if err := nodes[name].Encode(entries[name]); err != nil {
			return nil, err
		}
		c.noteExposed(nodes[name], name, publicMaps)
		c.vars.spell(nodes[name], name, "", "")
	}
	return nodes, nil
}

func (c *conversion) noteExposed(entry *yaml.Node, owner string, publicMaps []string) {
	for section := range slices.Chunk(entry.Content, 2) {
		if !slices.Contains(publicMaps, section[0].Value) {
			continue
		}
		for pair := range slices.Chunk(section[1].Content, 2) {
			if value := c.vars.resolve(pair[1].Value); secretName(pair[0].Value) && !harmless(value) || holdsSecret(value) {
				c.notes = append(c.notes, Note{Workload: owner, Message: fmt.Sprintf(
					"%s under %s cannot take an encrypted value; before you encrypt %s, move its variable to a file that is kept out of git",
					pair[0].Value, section[0].Value, SecretsFile)})
			}
		}
	}
}

// spell rewrites the value of key. The label is the name or flag that says what a string is.
func (v *variables) spell(n *yaml.Node, owner, key, label string) {
	switch n.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			name := pair[0].Value
			label := ""
			if slices.Contains(freeMaps, key) {
				label = name
			}
			v.spell(pair[1], owner, name, label)
			*pair[0] = *v.text(name)
		}
	case yaml.SequenceNode:
		v.spellList(n.Content, owner, key)
	default:
		if n.Tag == "!!str" || n.Tag == "!!merge" {
			*n = *v.text(v.concealIn(n.Value, owner, key, label))
		}
		return
	}
	if fitsOneLine(n, key) {
		n.Style = yaml.FlowStyle
	}
}

var (
	loneFlag    = lazy.MustCompile(`^--?[\w.-]+$`)
	afterMySQL  = lazy.MustCompile(mysqlClient + `\s`)
	afterRedisA = lazy.MustCompile(redisClient + `\s(?:.*\s)?-a $`)
)

// spellList labels each word of a command with the flag before it.
func (v *variables) spellList(items []*yaml.Node, owner, key string) {
	var before, flag string
	for _, item := range items {
		word := item.Value
		if password, ok := strings.CutPrefix(word, "-p"); ok && afterMySQL.MatchString(before) {
			item.Value = "-p" + v.conceal(password, "password", owner+"_password")
		}
		if afterRedisA.MatchString(before) {
			flag = "--password"
		}
		v.spell(item, owner, key, flag)
		if before, flag = before+word+" ", ""; loneFlag.MatchString(word) {
			flag = word
		}
	}
}

// concealIn spares the keys that hold only names and paths, such as the volume `secrets:/data`.
func (v *variables) concealIn(text, owner, key, label string) string {
	switch {
	case loneFlag.MatchString(label) && strings.HasPrefix(text, "-"): // another flag
		label = ""
	case label == "" && !slices.Contains([]string{"command", "entrypoint", "test", "content"}, key):
		return text
	}
	if label != "" {
		key = strings.TrimLeft(label, "-")
	}
	if !secretName(key) {
		key += "_secret"
	}
	return v.conceal(text, label, owner+"_"+key)
}

// text is the node that refit reads as the marked string.
func (v *variables) text(marked string) *yaml.Node {
	if strings.Contains(marked, markEdge) {
		return scalar(v.template(marked))
	}
	n := scalar(marked)
	if jinjaSyntax.MatchString(marked) {
		n.Tag = rawTag
	}
	return n
}

var (
	// YAML 1.1, which variables and many other readers go by, may take these for something other than text.
	ambiguous = lazy.MustCompile(`(?i)^(?:|[yn~=]|<<|yes|no|on|off|true|false|null|\.inf|\.nan|[-+.]?\d[\d_:.]*(?:e[-+]?\d+)?|[-+]?0[xbo].*|\d{4}-\d\d?-.*)$|^[{*&!%@'"\[]`)
	// A block keeps such lines exactly, even with a blank line after it.
	block = lazy.MustCompile(`^\S(?:.*\n)+.*\S\n?$|^\S.*\n$`)
)

func scalar(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	switch {
	case block.MatchString(text) && !unprintable.MatchString(strings.ReplaceAll(text, "\n", "")):
		n.Style = yaml.LiteralStyle
	case ambiguous.MatchString(text) || unprintable.MatchString(text) || strings.Contains(text, "{{"):
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// fitsOneLine is true of short lists and small entries. What people edit line by line stays a block.
func fitsOneLine(n *yaml.Node, key string) bool {
	const width = 70
	if slices.Contains(freeMaps, key) || slices.Contains([]string{"volumes", "sysctls", "healthcheck"}, key) {
		return false
	}
	length := 0
	for _, item := range n.Content {
		if item.Kind != yaml.ScalarNode || item.Style == yaml.LiteralStyle || item.Value == "image" { // as in a whole container
			return false
		}
		length += len(item.Value) + 2
	}
	if length > width {
		return false
	}
	for _, item := range n.Content {
		if strings.ContainsAny(item.Value, ":,[]{}#?") { // which the encoder would put in single quotes
			item.Style = yaml.DoubleQuotedStyle
		}
	}
	return true
}
