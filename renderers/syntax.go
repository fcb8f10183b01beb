package renderers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/charmap"
	"gopkg.in/ini.v1"
	"gopkg.in/yaml.v3"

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
		if check == nil {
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
	err := json.Unmarshal(data, new(json.RawMessage))
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
		return 1 + bytes.Count(data[:max(syntaxErr.Offset-1, 0)], []byte("\n")), err
	}
	return 0, err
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
	// The library's error has no line number, and quotes the line, which may hold a secret.
	lines := bytes.SplitAfter(data, []byte("\n"))
	line := sort.Search(len(lines), func(n int) bool { return fails(bytes.Join(lines[:n], nil)) })
	return line, errors.New("a section name, key or quote is empty or not closed")
}

func checkXML(data []byte) (int, error) {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	// Only the markup matters, which Latin-1 reads rightly in any encoding that extends ASCII.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) {
		return charmap.ISO8859_1.NewDecoder().Reader(input), nil
	}
	for roots := 0; ; {
		token, err := decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			roots++
			err = decoder.Skip()
		case xml.CharData:
			if len(bytes.Trim(token, " \t\r\n\uFEFF")) > 0 {
				err = errors.New("text outside the root element")
			}
		}
		line, _ := decoder.InputPos()
		switch atEnd := errors.Is(err, io.EOF); {
		case roots > 1, atEnd && roots == 0:
			return line, errors.New("there must be exactly one root element")
		case atEnd:
			return 0, nil
		case err != nil:
			return line, err
		}
	}
}

// checkYAML builds no values, as the library then compares each key of a map with every other.
func checkYAML(data []byte) (int, error) {
	documents, problem := pyyaml.Parse(string(data))
	if problem != nil {
		return problem.Line, errors.New(strings.TrimPrefix(problem.Message, "invalid YAML: "))
	}
	return checkYAMLKeys(&yaml.Node{Content: documents})
}

func checkYAMLKeys(n *yaml.Node) (int, error) {
	if n.Kind == yaml.MappingNode {
		lines := map[string]int{}
		for pair := range slices.Chunk(n.Content, 2) {
			key := pair[0]
			switch first, repeated := lines[key.Value]; {
			case key.Kind == yaml.MappingNode || key.Kind == yaml.SequenceNode:
				return key.Line, errors.New("a key is a list or map")
			case repeated:
				return key.Line, fmt.Errorf("mapping key %q already defined at line %d", key.Value, first)
			}
			lines[key.Value] = key.Line
		}
	}
	for _, child := range n.Content {
		if line, err := checkYAMLKeys(child); err != nil {
			return line, err
		}
	}
	return 0, nil
}
