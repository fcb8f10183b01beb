package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"refit/internal/suggest"
)

const factPrefix = "ansible_"

// ErrNoFacts is among the causes of the error for a host that has no file under `facts`.
var ErrNoFacts = errors.New("has no facts")

// Facts are those of one host.
type Facts struct {
	// Vars has them under their names as variables.
	Vars Vars
	// Size is that of their file. It is read once for all hosts, so whoever asks pays for it.
	Size int
}

// factFiles lists the names that a host's file may have. Since 2.19, Ansible's cache has a prefix.
func factFiles(host string) []string { return []string{host + ".json", host, "s1_" + host} }

// FactFiles returns the directory's `facts`, and the names that the host's file may have in it, refit's own first.
func FactFiles(fsys fs.FS, host string) (folder string, names []string, err error) {
	dir := newDirectory(fsys)
	if dir.readMain() {
		dir.readDropIns()
	}
	setting := dir.folderSetting("facts")
	switch h, _ := dir.hierarchy(); {
	case dir.problems != nil:
	case !setting.Valid:
		dir.fail(Pos{File: mainFile}, "no folder is named for facts; add the line `facts: facts`")
	case h.hosts != nil && h.hostByName[host] == nil, strings.Contains(host, "/"):
		dir.fail(setting.Pos, "the directory does not list host %q; %s", host, suggest.Hint(host, h.hostNames(), "add it, or give its name there with --host"))
	}
	return string(setting.Value), factFiles(host), dir.err()
}

// addFacts leaves each file unread until a template asks, as most ask only for their own host's.
func (dir *directory) addFacts(hosts []*Host) {
	setting := dir.folderSetting("facts")
	if !setting.Valid {
		return
	}
	folder := string(setting.Value)
	exists := dir.namesIn(folder, setting.Pos)
	for _, host := range hosts {
		host.Facts = sync.OnceValues(func() (Facts, error) {
			var files []string
			for _, name := range factFiles(host.Name) {
				if exists[name] {
					files = append(files, path.Join(folder, name))
				}
			}
			switch len(files) {
			case 0:
				return Facts{}, fmt.Errorf("host %q %w; run `refit facts` on it, and save what that prints as %s, or run `refit facts --ssh --write`", host.Name, ErrNoFacts, path.Join(folder, host.Name+".json"))
			case 1:
				return dir.readFacts(files[0])
			}
			return Facts{}, &Problem{Pos: Pos{File: files[0]}, Message: fmt.Sprintf("%s has the facts of %q too; remove the older file", files[1], host.Name)}
		})
	}
}

func (dir *directory) readFacts(file string) (Facts, error) {
	pos := Pos{File: file}
	data, err := fs.ReadFile(dir.fsys, file)
	size := len(data)
	if err == nil && len(data) > maxYAMLBytes {
		err = fmt.Errorf("the file is larger than %d MiB; gather fewer facts", maxYAMLBytes>>20)
	}
	var top *yaml.Node
	if err == nil {
		data = []byte(decodedText(data))
		top, err = unwrapFacts(data)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		pos.Line = 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
	}
	if err != nil {
		return Facts{Size: size}, &Problem{Pos: pos, Message: err.Error()}
	}
	all := &yaml.Node{Kind: yaml.MappingNode}
	vars := Vars{}
	for _, p := range (node{Node: top}).pairs() {
		name := strings.TrimPrefix(p.name(), factPrefix)
		vars[factPrefix+name] = &Var{Name: factPrefix + name, Value: p.value.Node, Pos: pos}
		if name == "local" { // the one that keeps its prefix
			name = factPrefix + name
		}
		all.Content = append(all.Content, jsonScalar("!!str", name), p.value.Node)
	}
	vars[factPrefix+"facts"] = &Var{Name: factPrefix + "facts", Value: all, Pos: pos}
	return Facts{vars, size}, nil
}

// unwrapFacts finds them in a cache's file, or in the result of `ansible -m setup --tree`.
func unwrapFacts(data []byte) (*yaml.Node, error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("invalid JSON: %w; write the file again with `refit facts`", err)
	}
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	root, err := readJSON(tokens, 0)
	if err != nil {
		return nil, err
	}
	top := node{Node: root}
	switch payload, wrapped := valuesOf("__payload__", top), valuesOf(factPrefix+"facts", top); {
	case payload != nil:
		return unwrapFacts([]byte(payload[0].Value))
	case valuesOf("msg", top) != nil && valuesOf("changed", top) != nil:
		return nil, errors.New("this is the result of a failed run of Ansible; gather the facts again")
	case wrapped != nil:
		top = wrapped[0]
	}
	if !top.isMap() {
		return nil, fmt.Errorf("the file holds %s, not facts by name; write it again with `refit facts`", top.shape())
	}
	return top.Node, nil
}

// readJSON keeps the order of keys, which a template can see, and marks each string as no template.
func readJSON(tokens *json.Decoder, depth int) (*yaml.Node, error) {
	token, err := tokens.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case nil:
		return jsonScalar("!!null", "null"), nil
	case bool:
		return jsonScalar("!!bool", fmt.Sprint(token)), nil
	case string:
		return jsonScalar(rawTag, token), nil
	case json.Number:
		if strings.ContainsAny(token.String(), ".eE") {
			return jsonScalar("!!float", token.String()), nil
		}
		return jsonScalar("!!int", token.String()), nil
	}
	if depth > maxYAMLDepth {
		return nil, fmt.Errorf("lists and maps are nested more than %d deep; flatten them", maxYAMLDepth)
	}
	n := &yaml.Node{Kind: yaml.SequenceNode}
	if token == json.Delim('{') {
		n.Kind = yaml.MappingNode
	}
	for tokens.More() {
		child, err := readJSON(tokens, depth+1)
		if err != nil {
			return nil, err
		}
		if n.Kind == yaml.MappingNode && len(n.Content)%2 == 0 {
			child.Tag = "!!str"
		}
		n.Content = append(n.Content, child)
	}
	// Since 2.19, the cache wraps a value that it has notes about.
	if value := valuesOf("value", node{Node: n}); value != nil && valuesOf("__ansible_type", node{Node: n}) != nil {
		n = value[0].Node
	}
	_, err = tokens.Token()
	return n, err
}

func jsonScalar(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.TaggedStyle, Tag: tag, Value: value}
}
