// Package pyliteral reads text as Python's ast.literal_eval does, which is how Ansible types the values of an INI inventory,
// and before 2.19 those of templates.
package pyliteral

import (
	"errors"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
)

// ErrNoLiteral says that Python would not take the text for a value either.
var ErrNoLiteral = errors.New("not a Python literal")

const maxDepth = 100

// Parse returns the value as a tree of tagged nodes, in which a tuple is a list. An error other than
// ErrNoLiteral names a value that Python reads and that has no such form.
func Parse(text string) (*yaml.Node, error) { return (&parser{rest: text}).parse() }

// ParseRendered is Parse for what a template has printed, in which JSON's true, false and null count too.
func ParseRendered(text string) (*yaml.Node, error) {
	return (&parser{rest: text, takesJSON: true}).parse()
}

// IsTuple tells a tuple from a list.
func IsTuple(n *yaml.Node) bool { return n.Kind == yaml.SequenceNode && n.Style == yaml.FlowStyle }

func tuple(items []*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Tag: "!!seq", Content: items}
}

func (p *parser) parse() (*yaml.Node, error) {
	items, commas, ok := p.items("", 0)
	switch {
	case !ok || len(items) == 0:
		return nil, ErrNoLiteral
	case p.unsupported != "":
		return nil, errors.New(p.unsupported)
	case commas:
		return tuple(items), nil
	}
	return items[0], nil
}

// Text returns a node for a string, whatever it looks like.
func Text(text string) *yaml.Node { return scalar("!!str", text) }

func scalar(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.TaggedStyle, Tag: tag, Value: value}
}

type parser struct {
	rest        string
	unsupported string
	takesJSON   bool
}

// take skips blanks and comments, and then the token if it is next. The token "" is the end.
func (p *parser) take(token string) (found bool) {
	const blanks = " \t\f\r\n"
	for p.rest = strings.TrimLeft(p.rest, blanks); strings.HasPrefix(p.rest, "#"); p.rest = strings.TrimLeft(p.rest, blanks) {
		_, p.rest, _ = strings.Cut(p.rest, "\n")
	}
	if token == "" {
		return p.rest == ""
	}
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

// items reads values up to end. Between braces, a key and its value are two items.
func (p *parser) items(end string, depth int) (items []*yaml.Node, commas, ok bool) {
	for !p.take(end) {
		item := p.value(depth)
		if items = append(items, item); item == nil {
			return nil, false, false
		}
		if end == "}" && p.take(":") {
			if items = append(items, p.value(depth)); items[len(items)-1] == nil {
				return nil, false, false
			}
		} else if end == "}" {
			p.unsupported = "a set"
		}
		if !p.take(",") {
			return items, commas, p.take(end)
		}
		commas = true
	}
	return items, commas, true
}

var constants = map[string][2]string{"True": {"!!bool", "true"}, "False": {"!!bool", "false"}, "None": {"!!null", "null"}}

// value returns nil if none is next.
func (p *parser) value(depth int) *yaml.Node {
	for _, brackets := range []string{"[]", "()", "{}"} {
		if depth == maxDepth || !p.take(brackets[:1]) {
			continue
		}
		items, commas, ok := p.items(brackets[1:], depth+1)
		switch {
		case !ok:
			return nil
		case brackets == "{}":
			return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Content: items}
		case brackets == "()" && len(items) == 1 && !commas:
			return items[0]
		case brackets == "()":
			return tuple(items)
		}
		return &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Content: items}
	}
	for name, constant := range constants {
		if p.take(name) || p.takesJSON && p.take(constant[1]) {
			return scalar(constant[0], constant[1])
		}
	}
	if stringStart.MatchString(p.rest) {
		return p.strings()
	}
	return p.number()
}

const (
	digits  = `\d(?:_?\d)*`
	decimal = `(?:` + digits + `\.(?:` + digits + `)?|\.` + digits + `|` + digits + `)(?:e[+-]?` + digits + `)?`
	sign    = `(?:[+-][ \t]*)?`
)

var (
	complexNumber = lazy.MustCompile(`(?i)^` + sign + `(?:` + decimal + `[ \t]*[+-][ \t]*)?` + decimal + `j`)
	realNumber    = lazy.MustCompile(`(?i)^` + sign + `(?:(0x(?:_?[\da-f])+|0o(?:_?[0-7])+|0b(?:_?[01])+)|` + decimal + `)`)
	stringStart   = lazy.MustCompile(`(?i)^(|[rub]|rb|br)('''|"""|'|")`)
	numberFiller  = strings.NewReplacer("_", "", " ", "", "\t", "")
)

func (p *parser) number() *yaml.Node {
	if written := complexNumber.FindString(p.rest); written != "" {
		p.rest, p.unsupported = p.rest[len(written):], "a complex number"
		return Text(written)
	}
	match := realNumber.FindStringSubmatch(p.rest)
	if match == nil {
		return nil
	}
	p.rest = p.rest[len(match[0]):]
	text := numberFiller.Replace(match[0])
	if match[1] == "" && strings.ContainsAny(text, ".eE") {
		return scalar("!!float", text)
	}
	if unsigned := strings.TrimLeft(text, "+-"); match[1] == "" && unsigned[0] == '0' && strings.Trim(unsigned, "0") != "" {
		return nil // as 0644
	}
	const longestInteger = 100
	if len(text) > longestInteger {
		p.unsupported = "a very large number"
		return Text(text)
	}
	number, _ := new(big.Int).SetString(text, 0)
	return scalar("!!int", number.String())
}

// strings joins those that follow each other.
func (p *parser) strings() *yaml.Node {
	var text strings.Builder
	for !p.take("") {
		start := stringStart.FindStringSubmatch(p.rest)
		if start == nil {
			break
		}
		if strings.ContainsAny(start[1], "bB") {
			p.unsupported = "bytes"
		}
		for p.rest = p.rest[len(start[0]):]; !strings.HasPrefix(p.rest, start[2]); {
			if len(start[2]) == 1 && strings.HasPrefix(p.rest, "\n") || !p.character(&text, strings.ContainsAny(start[1], "rR")) {
				return nil
			}
		}
		p.rest = p.rest[len(start[2]):]
	}
	return Text(text.String())
}

var octalEscape = lazy.MustCompile(`^\\([0-7]{1,3})`)

// character moves one, or an escape, to text.
func (p *parser) character(text *strings.Builder, raw bool) (ok bool) {
	switch {
	case p.rest == "" || p.rest == `\`:
		return false
	case p.rest[0] != '\\':
		text.WriteByte(p.rest[0])
		p.rest = p.rest[1:]
		return true
	case !raw && p.rest[1] == '\n':
		p.rest = p.rest[2:]
		return true
	case raw || !strings.Contains(`\'"abfnrtvxuUN01234567`, p.rest[1:2]):
		text.WriteString(p.rest[:2])
		p.rest = p.rest[2:]
		return true
	case p.rest[1] == 'N':
		p.unsupported, p.rest = "a character by its name", p.rest[2:]
		return strings.HasPrefix(p.rest, "{")
	}
	if octal := octalEscape.FindStringSubmatch(p.rest); octal != nil {
		code, _ := strconv.ParseInt(octal[1], 8, 32) // it has three digits at most
		text.WriteRune(rune(code))
		p.rest = p.rest[len(octal[0]):]
		return true
	}
	code, _, rest, err := strconv.UnquoteChar(p.rest, p.rest[1]) // which lets either quote be escaped
	text.WriteRune(code)
	p.rest = rest
	return err == nil && utf8.ValidRune(code)
}
