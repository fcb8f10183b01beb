package pyyaml

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

// maxBytes is low, as parsed YAML takes up to a hundred times its size in memory.
const maxBytes = 2 << 20

// Parse returns the documents in text. Its error has the line, but none of the text.
func Parse(text string) ([]*yaml.Node, *py.Error) {
	if len(text) > maxBytes {
		return nil, py.Errorf("the YAML is larger than %d MiB", maxBytes>>20)
	}
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(err, text)
		}
		documents = append(documents, document)
	}
}

var yamlError = lazy.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxError(err error, text string) *py.Error {
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	switch {
	case strings.Contains(parts[2], "anchor '"): // it may be a password that starts with *
		parts[2] = "an alias has no anchor; quote values that start with *"
	case strings.Contains(parts[2], "cannot start any token"):
		parts[2] += "; indent with spaces and not tabs, and quote values that start with @, % or `"
	case strings.Contains(text, ":\u00a0"):
		parts[2] += "; a colon has a no-break space after it, as from a web page"
	}
	return &py.Error{Line: line, Message: "invalid YAML: " + parts[2]}
}

// Reader turns nodes into values.
type Reader struct {
	Meter *py.Meter
	// Text, if not nil, supplies each string or custom-tagged scalar that is not a key.
	Text func(*yaml.Node) py.Value
	// AllowTimes accepts times of day after dates, for values that are only written back as YAML.
	AllowTimes bool
	// ShareAliases makes an alias the same list or dict as its anchor, as in Python, and not a copy.
	ShareAliases bool
	// OnKey, if not nil, is told where each key of each dict was written.
	OnKey func(dict *py.Dict, key py.Value, line int)

	current *yaml.Node
	anchors map[*yaml.Node]py.Value
}

// Locate gives err the place of the node that was being read.
func (r *Reader) Locate(err *py.Error) *py.Error {
	if r.current != nil {
		err.Line, err.Column = r.current.Line, r.current.Column
	}
	return err
}

// Read returns the value of n.
func (r *Reader) Read(n *yaml.Node) py.Value {
	if n == nil || n.IsZero() {
		return nil
	}
	const stepsPerNode = 5 // bounds what nested aliases can expand to
	r.current = n
	r.Meter.Visit(stepsPerNode)
	defer r.Meter.Leave()
	if shared, ok := r.anchors[n]; ok {
		return shared
	}
	v := r.readNode(n)
	if r.ShareAliases && n.Anchor != "" {
		if r.anchors == nil {
			r.anchors = map[*yaml.Node]py.Value{}
		}
		r.anchors[n] = v
	}
	return v
}

func (r *Reader) readNode(n *yaml.Node) py.Value {
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.DocumentNode && len(n.Content) == 0:
		return nil
	case n.Kind == yaml.DocumentNode:
		return r.Read(n.Content[0])
	case n.Kind == yaml.AliasNode:
		return r.Read(n.Alias)
	case n.Kind == yaml.ScalarNode:
		return r.scalar(n, r.Text)
	case strings.HasPrefix(tag, "!!") && tag != seqTag && tag != mapTag, !strings.HasPrefix(tag, "!!") && r.Text == nil:
		panic(py.Errorf("the tag %.40s is not supported", tag))
	case n.Kind == yaml.MappingNode:
		return r.mapping(n)
	}
	list := py.NewList()
	for _, item := range n.Content {
		list.Append(r.Read(item))
	}
	return list
}

func scalarTag(n *yaml.Node) string {
	switch {
	case n.Style&yaml.TaggedStyle != 0:
		return n.ShortTag()
	case n.Style != 0:
		return strTag
	}
	return implicitTag(n.Value)
}

func (r *Reader) scalar(n *yaml.Node, text func(*yaml.Node) py.Value) py.Value {
	r.Meter.SpendBytes(len(n.Value))
	tag := scalarTag(n)
	switch tag {
	case nullTag:
		return nil
	case boolTag:
		if b, ok := booleans[strings.ToLower(n.Value)]; ok {
			return b
		}
		panic(py.Errorf("this is not a boolean"))
	case intTag:
		return parseInt(r.Meter, n.Value)
	case floatTag:
		return parseFloat(n.Value)
	case timeTag:
		return r.timestamp(n.Value)
	case mergeTag, valueTag:
		return n.Value
	}
	switch {
	case text != nil && (tag == strTag || !strings.HasPrefix(tag, "!!")):
		return text(n)
	case tag == strTag:
		return n.Value
	}
	panic(py.Errorf("this tag is not supported; quote a value that starts with !"))
}

func (r *Reader) timestamp(text string) py.Value {
	isDate := len(text) == len("2006-01-02") // which Python prints as it was written
	if timePattern.MatchString(text) && (isDate || r.AllowTimes) {
		return py.Timestamp(text)
	}
	panic(py.Errorf("Ansible reads this as a time and prints it differently; put it in quotes"))
}

// mapping puts merged keys first and lets the last duplicate win, as PyYAML does.
func (r *Reader) mapping(n *yaml.Node) *py.Dict {
	dict := py.NewDict()
	for pair := range slices.Chunk(n.Content, 2) {
		if isMergeKey(pair[0]) {
			r.merge(dict, r.Read(pair[1]), pair[0].Line)
		}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if !isMergeKey(pair[0]) {
			r.set(dict, r.key(pair[0]), r.Read(pair[1]), pair[0].Line)
		}
	}
	return dict
}

func isMergeKey(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && scalarTag(n) == mergeTag }

func (r *Reader) set(dict *py.Dict, key, value py.Value, line int) {
	dict.Set(key, value)
	if r.OnKey != nil {
		r.OnKey(dict, key, line)
	}
}

func (r *Reader) key(n *yaml.Node) py.Value {
	if r.current = n; n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind != yaml.ScalarNode {
		panic(py.Errorf("a key must be a scalar; put a value that starts with {{ in quotes"))
	}
	key := r.scalar(n, nil)
	if _, ok := key.(py.Timestamp); ok {
		panic(py.Errorf("a date cannot be a key; put it in quotes"))
	}
	return key
}

func (r *Reader) merge(into *py.Dict, source py.Value, line int) {
	sources := []py.Value{source}
	if list, ok := source.(*py.List); ok {
		sources = list.Items()
	}
	for _, source := range slices.Backward(sources) {
		if !py.IsDict(source) {
			panic(py.Expected("a mapping or a list of mappings after <<", source))
		}
		for key, value := range py.AsDict(r.Meter.Weigh(source)).All() {
			r.set(into, key, value, line)
		}
	}
}
