package spec

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/internal/lazy"
	"refit/internal/pyliteral"
	"refit/internal/suggest"
)

var (
	iniSection = lazy.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$`)
	iniChild   = lazy.MustCompile(`^([^:\]\s]+)\s*(?:#.*)?$`)
	lineEnds   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// decodedText drops a byte order mark, and ends each line with \n.
func decodedText(data []byte) string {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad bytes are replaced
	return lineEnds.Replace(string(data))
}

// iniReader reads one inventory file in Ansible's INI form.
type iniReader struct {
	*hierarchy
	pos Pos
	// current and kind are those of the section.
	current *group
	kind    string
	// awaited has the groups that were named before a section of their hosts or children.
	awaited map[string]*awaitedGroup
}

type awaitedGroup struct {
	pos     Pos
	parents []*group
}

func (h *hierarchy) readINI(file string, data []byte) {
	r := &iniReader{hierarchy: h, pos: Pos{File: file}, current: h.groupByName[ungrouped], awaited: map[string]*awaitedGroup{}}
	for line := range strings.Lines(decodedText(data)) {
		r.pos.Line++
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != ';' && h.budget.Err() == nil {
			r.readLine(line)
		}
	}
	for name, g := range r.awaited {
		if h.afford(budget.Value, len(h.groups)) {
			declared := slices.DeleteFunc(sortedKeys(h.groupByName), func(name string) bool { return r.awaited[name] != nil })
			h.fail(g.pos, "unknown group %q; %s", name, suggest.Hint(name, declared, "add a line ["+name+"], here or in a file that is read earlier"))
		}
	}
}

func (r *iniReader) readLine(line string) {
	switch header := iniSection.FindStringSubmatch(line); {
	case !utf8.ValidString(line):
		r.fail(r.pos, "this line is not UTF-8; save the file in that encoding")
	case header != nil:
		r.beginSection(header[1], header[2])
	case line[0] == '[' && line[len(line)-1] == ']':
		r.fail(r.pos, "this is no valid section; write [NAME], [NAME:children] or [NAME:vars], without spaces")
		r.kind = "invalid"
	case r.kind == "" || r.kind == "hosts":
		r.readHost(line)
	case r.kind == "children":
		r.readChild(line)
	case r.kind == "vars":
		if name, value, found := strings.Cut(line, "="); found {
			r.setGroupVar(r.current, r.variable(strings.TrimSpace(name), strings.TrimSpace(value)))
		} else {
			r.fail(r.pos, "a line of [%s:vars] has no =; write NAME=VALUE", r.current.name)
		}
	}
}

func (r *iniReader) beginSection(name, kind string) {
	awaited, isNew := r.awaited[name], r.groupByName[name] == nil
	r.current, r.kind = r.group(name, r.pos), kind
	switch kind {
	case "vars":
		if isNew && awaited == nil {
			r.awaited[name] = &awaitedGroup{pos: r.pos}
		}
	case "", "hosts", "children":
		if delete(r.awaited, name); awaited != nil {
			for _, parent := range awaited.parents {
				r.addChild(parent, r.current)
			}
		}
	default:
		r.fail(r.pos, "a section cannot end in :%s; write :children or :vars", kind)
	}
}

// readChild leaves a group that is still to come until it does, which decides the order of hosts.
func (r *iniReader) readChild(line string) {
	match := iniChild.FindStringSubmatch(line)
	if match == nil {
		r.fail(r.pos, "a line of [%s:children] holds more than a name; write one group on each", r.current.name)
	} else if child := r.groupByName[match[1]]; child != nil {
		r.addChild(r.current, child)
	} else if awaited := r.awaited[match[1]]; awaited != nil {
		awaited.parents = append(awaited.parents, r.current)
	} else {
		r.awaited[match[1]] = &awaitedGroup{pos: r.pos, parents: []*group{r.current}}
	}
}

func (r *iniReader) readHost(line string) {
	words, complete := shellWords(line)
	if !complete {
		r.fail(r.pos, "a quote is not closed, or the line ends in a backslash; write the host and its variables on one line")
		return
	}
	if words[0] == "---" || strings.HasSuffix(words[0], ":") {
		r.fail(r.pos, "this looks like YAML; give the file the extension .yml, or write a host's name here")
		r.kind = "invalid"
		return
	}
	var vars []*Var
	for _, word := range words[1:] {
		name, value, found := strings.Cut(word, "=")
		if !found || name == "" {
			r.fail(r.pos, "a host is followed by something other than NAME=VALUE; put no spaces around =, and quotes around a value that has some")
			return
		}
		vars = append(vars, r.variable(name, value))
	}
	r.addHosts(r.current, words[0], r.pos, vars)
}

// variable takes the text for a Python value if it is one, and else for a string.
func (r *iniReader) variable(name, text string) *Var {
	value, err := pyliteral.Parse(text)
	if err != nil {
		value = pyliteral.Text(text)
	}
	if err != nil && !errors.Is(err, pyliteral.ErrNoLiteral) {
		r.fail(r.pos, `Ansible reads the value of %s as %v; for text, write '...' in [GROUP:vars], or "'...'" after a host`, name, err)
	}
	r.place(value)
	return &Var{Name: name, Value: value, Pos: r.pos}
}

func (r *iniReader) place(n *yaml.Node) {
	n.Line = r.pos.Line
	for _, child := range n.Content {
		r.place(child)
	}
}

// shellWords splits a line as Python's shlex does. Unlike in a shell, # starts a comment also inside a word.
func shellWords(line string) (words []string, complete bool) {
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(line) && (quote != 0 || line[i] != '#'); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(line) {
				return nil, false
			}
			if quote != 0 && line[i] != quote && line[i] != c {
				word = append(word, c)
			}
			word, inWord = append(word, line[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote != 0 || c != ' ' && c != '\t':
			word, inWord = append(word, c), true
		case inWord:
			words, word, inWord = append(words, string(word)), nil, false
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, quote == 0
}
