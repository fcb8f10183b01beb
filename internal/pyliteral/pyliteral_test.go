package pyliteral

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

// askPython gives each value as [type, value], so that 1 and 1.0 differ.
const askPython = `
import ast, json, sys
def typed(v):
    if isinstance(v, (list, tuple)): return ["!!seq", [typed(i) for i in v]]
    if isinstance(v, dict): return ["!!map", [typed(i) for pair in v.items() for i in pair]]
    tag = {str: "!!str", int: "!!int", float: "!!float", bool: "!!bool", type(None): "!!null"}[type(v)]
    return [tag, v if tag == "!!str" else v.hex() if tag == "!!float" else json.dumps(v)]
def answer(text):
    try: return typed(ast.literal_eval(text))
    except (ValueError, SyntaxError): return "no literal"
    except (KeyError, TypeError): return "unsupported"
json.dump([answer(text) for text in json.load(sys.stdin)], sys.stdout)
`

func typed(n *yaml.Node) any {
	if n.Kind == yaml.ScalarNode {
		return []any{n.Tag, n.Value}
	}
	items := []any{}
	for _, item := range n.Content {
		items = append(items, typed(item))
	}
	return []any{n.Tag, items}
}

// withFloats turns each float's text into its value.
func withFloats(value any) any {
	list, isList := value.([]any)
	for i, item := range list {
		if text, isText := item.(string); isText && i == 1 && list[0] == "!!float" {
			list[i], _ = strconv.ParseFloat(text, 64)
		} else {
			list[i] = withFloats(item)
		}
	}
	if isList {
		return list
	}
	return value
}

func TestAgainstPython(t *testing.T) {
	if _, err := exec.LookPath("/usr/bin/python3"); err != nil {
		t.Skip("this test needs python3")
	}
	texts := []string{
		"", "0644", "00", "0o644", "0xFF", "-0b11", "1_000", "1e3", "1.", ".5", "01.5", "10.0.0.1", "- 5", "--5", "1+2j", "5j", "Truest", "80,443", "(1)", "(1,)", "()",
		`'a' "b"`, `'''a'b'''`, `r'\n\''`, `'\x41\101\u00e9\d\"\n'`, `'\xe9'`, `'\x4'`, `b'x'`, `f'x'`, `'é'`, "{'a': [1, None], 2: {}}", "{1, 2}", "{{ a }}", "[1 # no]", "1 # yes",
	}
	parts := strings.Fields(`[ ] ( ) , , ' " \ # - + . 0 1 7 _ e x j r n True None 'a' {'k': } [1,2]`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text string
		for range 1 + random.IntN(6) {
			text += parts[random.IntN(len(parts))] + []string{"", "", "", " "}[random.IntN(4)]
		}
		texts = append(texts, text)
	}
	input, _ := json.Marshal(texts)
	cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "-W", "ignore", "-c", askPython)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	var answers []any
	if err != nil || json.Unmarshal(output, &answers) != nil || len(answers) != len(texts) {
		t.Fatalf("Python gave %d answers: %v", len(answers), err)
	}
	for i, text := range texts {
		var got any = "unsupported"
		if n, err := Parse(text); err == nil {
			got = withFloats(typed(n))
		} else if errors.Is(err, ErrNoLiteral) {
			got = "no literal"
		}
		if want := withFloats(answers[i]); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}
