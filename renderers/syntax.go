package renderers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"gopkg.in/ini.v1"
	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/pyyaml"
	"refit/renderers/internal/linediff"
	"refit/spec"
)

// A syntaxCheck returns the line at fault, or 0 if that is not known.
type syntaxCheck func(data []byte) (line int, err error)

var syntaxChecks = map[string]syntaxCheck{
	"json": checkJSON, "yaml": checkYAML, "toml": checkTOML, "ini": checkINI, "xml": checkXML,
}

// CheckSyntax parses each file that has a `syntax`. The error is a list of *spec.Problem.
func (w *Workload) CheckSyntax() error {
	if err := w.Shown().checkSyntax(""); err != nil || w.Shown() == w {
		return err
	}
	return w.checkSyntax("it parses only with placeholders; quote the secrets in it, as with `| to_json`, or see it with `refit render --reveal --out DIR`")
}

// checkSyntax gives instead, unless it is empty, in place of the parser's words.
func (w *Workload) checkSyntax(instead string) error {
	var problems []error
	for _, file := range w.Files {
		syntax := w.Syntax[file.Path]
		check := syntaxChecks[syntax]
		if check == nil || string(file.Content) == Placeholder { // all of it is a secret
			continue
		}
		line, err := check(file.Content)
		if err == nil {
			continue
		}
		message := fmt.Sprintf("%s is not valid %s once rendered: %s",
			spec.Pos{File: linediff.Printable(file.Path), Line: line}, syntax, cmp.Or(instead, linediff.Conceal(err.Error())+"; see it with `refit render --out DIR`"))
		problems = append(problems, &spec.Problem{Pos: cmp.Or(w.entries[file.Path], w.Pos, spec.Pos{File: w.Name}), Message: message})
	}
	return problemList(problems)
}

func checkJSON(data []byte) (int, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF")) // which RFC 8259 lets a parser ignore
	err := json.Unmarshal(data, new(json.RawMessage))
	syntaxErr, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return 0, err
	}
	at := max(syntaxErr.Offset-1, 0)
	if bytes.HasPrefix(data[at:], []byte("//")) || bytes.HasPrefix(data[at:], []byte("/*")) {
		err = errors.New("JSON has no comments, so drop `syntax` if this program takes them")
	}
	return 1 + bytes.Count(data[:at], []byte("\n")), err
}

func checkTOML(data []byte) (line int, err error) {
	err = toml.Unmarshal(data, new(any))
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = decodeErr.Position()
	}
	return line, err
}

// checkINI is lenient, as INI has no standard: it allows bare keys, repeats and continuation lines.
func checkINI(data []byte) (int, error) {
	options := ini.LoadOptions{AllowBooleanKeys: true, AllowPythonMultilineValues: true, IgnoreInlineComment: true}
	fails := func(data []byte) bool {
		_, err := ini.LoadSources(options, data)
		return err != nil
	}
	if !fails(data) {
		return 0, nil
	}
	// To most programs, a quote is a character like any other.
	if data = []byte(strings.NewReplacer(`"`, "_", "`", "_").Replace(string(data))); !fails(data) {
		return 0, nil
	}
	// The library's error has no line number, and quotes the line, which may hold a secret.
	lines := bytes.SplitAfter(data, []byte("\n"))
	line := sort.Search(len(lines), func(n int) bool { return fails(bytes.Join(lines[:n], nil)) })
	return line, errors.New("a section name or key is empty, or a section name is not closed")
}

var (
	yamlVersion = lazy.MustCompile(`(?m)^(\x{FEFF}?%YAML[ \t]+)1\.2\b`)
	// jsonEscapes turns the escapes that YAML 1.2 took from JSON into others, which the library knows.
	jsonEscapes = strings.NewReplacer(`\\`, `\\`, `\/`, `\x2f`, `\ud`, `\ue`, `\uD`, `\ue`)
)

// checkYAML builds no values, as the library then compares each key of a map with every other.
func checkYAML(data []byte) (int, error) {
	documents, problem := pyyaml.Parse(string(data))
	if problem != nil {
		documents, problem = pyyaml.Parse(jsonEscapes.Replace(yamlVersion.ReplaceAllString(string(data), "${1}1.1")))
	}
	if problem != nil {
		return problem.Line, errors.New(strings.TrimPrefix(problem.Message, "invalid YAML: "))
	}
	return checkYAMLKeys(&yaml.Node{Content: documents})
}

func checkYAMLKeys(n *yaml.Node) (int, error) {
	if n.Kind == yaml.MappingNode {
		lines := map[[2]string]int{}
		for pair := range slices.Chunk(n.Content, 2) {
			key, line := cmp.Or(pair[0].Alias, pair[0]), pair[0].Line
			typed := [2]string{key.ShortTag(), key.Value}
			switch first, repeated := lines[typed]; {
			case key.Kind != yaml.ScalarNode:
				return line, errors.New("a key is a list or map")
			case key.ShortTag() == "!!merge":
				if value := cmp.Or(pair[1].Alias, pair[1]); value.Kind == yaml.ScalarNode {
					return line, errors.New("<< takes a map or a list of maps, such as *name")
				}
			case repeated:
				return line, fmt.Errorf("mapping key %q already defined at line %d", key.Value, first)
			}
			lines[typed] = line
		}
	}
	for _, child := range n.Content {
		if line, err := checkYAMLKeys(child); err != nil {
			return line, err
		}
	}
	return 0, nil
}
