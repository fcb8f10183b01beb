package spec

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
	"slices"
	"sort"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/internal/lazy"
	"refit/internal/secret"
)

// maxAliasedValues bounds what the aliases of one file may add to it.
const maxAliasedValues = 1_000_000

const quoteTemplateHint = `put quotes around a value that starts with "{{"`

// parser turns one file into a tree without aliases or merge keys.
type parser struct {
	*report
	file string
	// lastKeyWins makes a repeated key a warning, as it is in Ansible's variable files.
	lastKeyWins bool
	// sizes counts the values under each finished anchor.
	sizes   map[*yaml.Node]int
	aliased int
}

// parse returns the file's top-level map, which is empty if the file is empty or cannot be used.
func (p *parser) parse(data []byte) node {
	empty := node{Node: &yaml.Node{Kind: yaml.MappingNode}, file: p.file}
	if len(data) > maxYAMLBytes {
		p.fail(Pos{File: p.file}, "the file is larger than %d MiB; split it", maxYAMLBytes>>20)
		return empty
	}
	if !p.afford(budget.ParsedByte, len(data)) {
		return empty
	}
	root, ok := p.onlyDocument(data)
	if !ok || !p.checkShape(root, 0) {
		return empty
	}
	p.sizes = map[*yaml.Node]int{}
	p.resolve(root)
	if p.aliased > maxAliasedValues {
		return empty
	}
	top := empty.child(root)
	if !top.isMap() {
		p.fail(top.pos(), "the file holds %s; write `key: value` lines", top.shape())
		return empty
	}
	return top
}

func (p *parser) onlyDocument(data []byte) (root *yaml.Node, ok bool) {
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, root != nil
		case err != nil:
			p.failToParse(data, err)
			return nil, false
		case document.Content[0].Tag == "!!null":
		case root != nil:
			p.fail(p.pos(&document), "a second YAML document starts here; remove the `---` or use another file")
			return nil, false
		default:
			root = document.Content[0]
		}
	}
}

func (p *parser) pos(n *yaml.Node) Pos { return Pos{p.file, n.Line, n.Column} }

// resolve rewrites n in place, and returns how many values it holds once aliases are followed.
func (p *parser) resolve(n *yaml.Node) int {
	p.checkTag(n)
	size := aliasWeight(n)
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 && hasUnknownTag(child) && passwordKey.MatchString(n.Content[i-1].Value+":") {
			p.fail(p.pos(child), "unknown tag; use !raw or !age, or put quotes around a password that starts with \"!\"")
			child.Tag = rawTag
		}
		if child.Kind == yaml.AliasNode {
			n.Content[i] = p.follow(child)
			size += p.sizes[n.Content[i]]
		} else {
			size += p.resolve(child)
		}
	}
	if n.Kind == yaml.MappingNode {
		n.Content = p.applyMerges(p.ownPairs(n))
	}
	if n.Tag == rawTag {
		n.Content = markRaw(n.Content)
	}
	if n.Anchor != "" {
		p.sizes[n] = size
	}
	return size
}

// markRaw passes !raw down to each string. It copies, as an anchor's other users are not raw.
func markRaw(content []*yaml.Node) []*yaml.Node {
	marked := make([]*yaml.Node, len(content))
	for i, n := range content {
		if marked[i] = n; n.Tag == rawTag {
			continue
		}
		marked[i] = new(*n)
		marked[i].Content = markRaw(n.Content)
		if hasTemplate(n.Value) {
			marked[i].Tag = rawTag
		}
	}
	return marked
}

func (p *parser) follow(alias *yaml.Node) *yaml.Node {
	size, finished := p.sizes[alias.Alias]
	switch {
	case p.aliased > maxAliasedValues, !p.afford(budget.Value, size):
	case !finished:
		p.fail(p.pos(alias), "alias *%s is inside its own anchor; move it out", alias.Value)
	default:
		if p.aliased += size; p.aliased <= maxAliasedValues {
			return alias.Alias
		}
		p.fail(p.pos(alias), "aliases expand to more than %d values; nest fewer of them", maxAliasedValues)
	}
	return &yaml.Node{Kind: yaml.MappingNode, Line: alias.Line, Column: alias.Column}
}

func (p *parser) checkTag(n *yaml.Node) {
	switch {
	case n.Tag == "!unsafe": // Ansible's name for it
		n.Tag = rawTag
	case secret.IsTag(n.Tag):
		if err := secret.Check(n.Value); err != nil {
			p.fail(p.pos(n), "%v", err)
		}
	case hasUnknownTag(n):
		p.fail(p.pos(n), "unknown tag %q; use !raw or !age, or put quotes around a value that starts with \"!\"", n.Tag)
	}
}

// hasUnknownTag passes over Ansible Vault's, which spoils only what uses it.
func hasUnknownTag(n *yaml.Node) bool {
	return !slices.Contains([]string{"", "!", rawTag, "!unsafe"}, n.Tag) && !strings.HasPrefix(n.Tag, "!!") && !secret.IsTag(n.Tag) && !secret.IsVaultTag(n.Tag)
}

// ownPairs returns a map's keys and values, each key once.
func (p *parser) ownPairs(n *yaml.Node) []*yaml.Node {
	kept := make([]*yaml.Node, 0, len(n.Content))
	index := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		first, repeated := index[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			p.fail(p.pos(n), "YAML reads this as a map inside a key; %s", quoteTemplateHint)
		case !repeated || key.Tag == "!!merge":
			index[key.Value] = len(kept)
			kept = append(kept, key, value)
		case p.lastKeyWins:
			p.warn(p.pos(key), "%q is also set on line %d; this value wins", key.Value, kept[first].Line)
			kept[first], kept[first+1] = key, value
		default:
			p.fail(p.pos(key), "%q is defined twice, first at %s; rename or remove one", key.Value, p.pos(kept[first]))
		}
	}
	return kept
}

// applyMerges replaces `<<` keys. Own keys win over merged ones, and earlier maps over later ones.
// The order of the result is PyYAML's, which a template that loops over the map can see.
func (p *parser) applyMerges(content []*yaml.Node) []*yaml.Node {
	var merged, own []*yaml.Node
	for i := 0; i < len(content); i += 2 {
		if content[i].Tag == "!!merge" {
			merged = append(merged, p.mergedPairs(content[i+1])...)
		} else {
			own = append(own, content[i], content[i+1])
		}
	}
	if merged == nil || !p.afford(budget.Value, len(merged)/2) {
		return own
	}
	merged = append(merged, own...)
	var result []*yaml.Node
	index := map[string]int{}
	for i := 0; i < len(merged); i += 2 {
		if first, repeated := index[merged[i].Value]; repeated {
			copy(result[first:], merged[i:i+2])
			continue
		}
		index[merged[i].Value] = len(result)
		result = append(result, merged[i:i+2]...)
	}
	return result
}

func (p *parser) mergedPairs(source *yaml.Node) []*yaml.Node {
	switch source.Kind {
	case yaml.MappingNode:
		return source.Content
	case yaml.SequenceNode:
		var content []*yaml.Node
		for i := len(source.Content) - 1; i >= 0; i-- {
			content = append(content, p.mergedPairs(source.Content[i])...)
		}
		return content
	}
	p.fail(p.pos(source), "`<<` merges maps; write `<<: *anchor`")
	return nil
}

var (
	yamlErrorPrefix  = lazy.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabInIndentation = lazy.MustCompile(`^[ -]*\t`)
	unquotedTemplate = lazy.MustCompile(`^[^"'#]*[:-] +\{[{%]`)
	passwordKey      = lazy.MustCompile(`(?i)password:`)
	aliasedPassword  = lazy.MustCompile(`(?i)password: +\*`)
	pastedSpace      = lazy.MustCompile(`^[ -]*(?:[\w./-]+:)?\x{a0}`)
)

// failToParse words a YAML error, and names the usual slips.
func (p *parser) failToParse(data []byte, err error) {
	lines := bytes.SplitAfter(data, []byte("\n"))
	if !p.afford(budget.ParsedByte, len(data)*bits.Len(uint(len(lines)))/2) { // for failingLine's search
		return
	}
	number := failingLine(lines, err)
	line := string(lines[number-1])
	if tab := tabInIndentation.FindString(line); tab != "" {
		p.fail(Pos{p.file, number, len(tab)}, "a tab in the indentation; YAML allows only spaces there")
		return
	}
	if start := unquotedTemplate.FindString(line); start != "" {
		p.fail(Pos{p.file, number, len(start) - 1}, "invalid YAML; %s", quoteTemplateHint)
		return
	}
	if found := aliasedPassword.FindStringIndex(line); found != nil { // the library would quote it
		p.fail(Pos{p.file, number, found[1]}, "invalid YAML; put quotes around a password that starts with \"*\"")
		return
	}
	// Such a line is text to YAML, so the error shows only further down.
	for i, earlier := range slices.Backward(lines[:number]) {
		if start := pastedSpace.Find(earlier); start != nil {
			p.fail(Pos{p.file, i + 1, len(start) - 1}, "a no-break space, as from a web page; type a plain space there")
			return
		}
	}
	indentation := len(line) - len(strings.TrimLeft(line, " "))
	p.fail(Pos{p.file, number, indentation + 1}, "invalid YAML: %s; check the indentation, brackets and quotes",
		yamlErrorPrefix.ReplaceAllString(err.Error(), ""))
}

// failingLine finds the first line by which the file gives err. The library itself names the line
// where the enclosing block began, which may be far above.
func failingLine(lines [][]byte, err error) int {
	first := 1
	if match := yamlErrorPrefix.FindStringSubmatch(err.Error()); match != nil {
		named, _ := strconv.Atoi(match[1]) // 0 where it names none
		first = min(max(first, named), len(lines))
	}
	return first + sort.Search(len(lines)-first, func(i int) bool {
		partial := firstYAMLError(bytes.Join(lines[:first+i], nil))
		return partial != nil && partial.Error() == err.Error()
	})
}

func firstYAMLError(data []byte) error {
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		if err := documents.Decode(new(yaml.Node)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
