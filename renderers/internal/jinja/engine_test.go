package jinja_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"

	"gopkg.in/yaml.v3"

	"refit/renderers/internal/jinja"
)

func TestErrorsSayWhereAndWhatToDo(t *testing.T) {
	vars := parseVars(t, "{workers: 4, password: hunter2, db: {host: h}}")
	for text, want := range map[string]string{
		"a\n é {{ wrokers }}":                      `t.j2:2:7: "wrokers" is undefined; did you mean "workers"?`,
		"{{ db.hots }}":                            `t.j2:1:7: the key "hots" is undefined; did you mean "host"?`,
		"{{ workers | strng }}":                    `t.j2:1:14: unknown filter "strng"; did you mean "string"?`,
		"{{ workers is defind }}":                  `t.j2:1:15: unknown test "defind"; did you mean "defined"?`,
		"#jinja2: trim_blocks: False\n{{ 1 / 0 }}": "t.j2:2:6: division by zero",
		"\r\n{% if workers %}\r\nhunter2":          "t.j2:2:4: this if is never closed with endif",
		"{% for a in db %}\n{% endif %}":           "t.j2:2:4: unexpected endif; the open block ends with endfor",
		"{{ 1 'hunter2' }}":                        "t.j2:1:6: expected the end of the tag, got a string",
		"a\n\xff":                                  "t.j2:2:1: a template must be UTF-8",
		"{{ password + 1 }}":                       "t.j2:1:13: cannot apply + to a string and an integer",
		"{{ password | from_json }}":               "t.j2:1:15: from_json: the value is not valid JSON",
		"{{ ('*' ~ password) | from_yaml }}":       "t.j2:1:23: from_yaml: invalid YAML",
		"{{ 'a' is match('(' ~ password) }}":       "t.j2:1:11: invalid regular expression",
		"{{ db[password] }}":                       "t.j2:1:6: the key that this expression names is undefined",
		"{{ password | extract(db) }}":             "t.j2:1:15: the key that this expression names is undefined",
		"\n{% include 'bad.j2' %}":                 "bad.j2:3:4: expected an expression",
		"{% from 'lib.j2' import m %}{{ m() }}":    `lib.j2:2:4: "workers" is undefined; add "with context"`,
		"\n{% include 'gone.j2' %}":                `t.j2:2:12: cannot read the template "gone.j2"`,
	} {
		dir := files{"t.j2": text, "bad.j2": "\n\n{{ }}", "lib.j2": "{% macro m() %}\n{{ workers }}{% endmacro %}"}
		_, err := new(jinja.Engine).Render("t.j2", dir.load, vars)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestErrorsOfVariables(t *testing.T) {
	cycle := errors.New("a uses itself")
	dict := jinja.NewDict()
	vars := variables{dict}
	_, undefined := new(jinja.Engine).Expand("{{ nope }}", nil, vars)
	dict.Set("incomplete", undefined)
	dict.Set("circular", cycle)
	dict.Set("host", vars)

	if got, err := render("{{ incomplete | d(1) }} {{ host.incomplete is defined }}", vars); got != "1 False" {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := render("{{ incomplete }}", vars)
	if problem, ok := errors.AsType[*jinja.Error](err); !ok || !problem.Undefined || err.Error() != `t.j2:1:4: "nope" is undefined` {
		t.Errorf("got %v, want the message about nope", err)
	}
	if _, err := render("{{ circular | default(1) }}", vars); !errors.Is(err, cycle) {
		t.Errorf("got %v, want it to wrap %v", err, cycle)
	}
}

func TestMappingActsAsADictAndIsReadLazily(t *testing.T) {
	host := parseVars(t, "{ip: 10.0.0.1, port: 80}")
	lazy := parseVars(t, "{ip: 10.0.0.2}")
	lazy.dict.Set("broken", errors.New("must not be read"))
	vars := variables{jinja.NewDict()}
	vars.dict.Set("host", host)
	vars.dict.Set("lazy", lazy)
	got, err := render(`{{ host }} {{ host | combine({'port': 1}) | to_json }} {{ host is mapping }}
{{ lazy.ip }} {{ lazy.get('x', 0) }} {{ 'broken' in lazy }} {{ lazy.keys() | list }} {{ lazy | length }}`, vars)
	want := `{'ip': '10.0.0.1', 'port': 80} {"ip": "10.0.0.1", "port": 1} True
10.0.0.2 0 True ['ip', 'broken'] 2`
	if got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestChangesToVariablesStayInOneRender(t *testing.T) {
	vars := parseVars(t, "{l: [1], d: {inner: [1]}}")
	vars.dict.Set("host", parseVars(t, "{l: [1]}"))
	const text = "{% set h = host.l %}{{ l.append(2) }}{{ d.inner.append(2) }}{{ d.update(k=1) }}{{ h.append(2) }}{{ l }} {{ d }} {{ h }}"
	engine := new(jinja.Engine)
	var renders sync.WaitGroup
	for range 8 {
		renders.Go(func() {
			if got, err := engine.Expand(text, nil, vars); got != "[1, 2] {'inner': [1, 2], 'k': 1} [1, 2]" {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
	renders.Wait()
	if got, err := render("{{ l }} {{ d }} {{ host }}", vars); got != "[1] {'inner': [1]} {'l': [1]}" {
		t.Errorf("the variables became %s, %v", got, err)
	}
}

func TestAnExpandedListIsNotChangedByALaterRender(t *testing.T) {
	vars := variables{jinja.NewDict()}
	list, err := new(jinja.Engine).Expand("{{ [1] }}", nil, vars)
	if err != nil {
		t.Fatal(err)
	}
	vars.dict.Set("l", list)
	for range 2 {
		if got, err := render("{{ [l][0].append(2) }}{{ l }}", vars); got != "[1, 2]" {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestLoaderIsAskedOnEveryUse(t *testing.T) {
	dir := files{"a": "{% include 'b' %}{% include 'c' ignore missing %}", "b": "old"}
	var asked []string
	load := func(name, from string) (string, string, error) {
		asked = append(asked, from+">"+name)
		return dir.load(name, from)
	}
	engine := new(jinja.Engine)
	for _, want := range []string{"old", "new"} {
		dir["b"], asked = want, nil
		if got, err := engine.Render("a", load, nil); got != want || !slices.Equal(asked, []string{">a", "a>b", "a>c"}) {
			t.Errorf("got %q, %v after %v; want %q", got, err, asked, want)
		}
	}
	if _, err := engine.Render("c", load, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func TestExpandKeepsTheTypeOfAWholeExpression(t *testing.T) {
	for text, want := range map[string]jinja.Value{
		"{{ 1 + 1 }}":                      int64(2),
		"{{ 1 / 2 }}":                      0.5,
		"{{ none }}":                       nil,
		"{{ '[1]' }}":                      "[1]",
		"{{ 1 | tojson }}":                 "1",
		"{{ 1 }}\n":                        "1\n",
		" {{ true }}":                      " True",
		"{{ true }}{{ false }}":            "TrueFalse",
		"{% if 1 %}{{ 0 > 1 }}{% endif %}": false,
		"as it is\r\n":                     "as it is\r\n",
	} {
		if got, err := new(jinja.Engine).Expand(text, nil, nil); got != want || err != nil {
			t.Errorf("%q: got %#v, %v; want %#v", text, got, err, want)
		}
	}
	for _, text := range []string{"{{ [nope] }}", "{{ range }}", "{{ {'a': namespace()} }}"} {
		if got, err := new(jinja.Engine).Expand(text, nil, nil); err == nil {
			t.Errorf("%q: got %#v, want an error", text, got)
		}
	}
}

func TestYAMLRoundTrip(t *testing.T) {
	value, err := jinja.FromYAML(parseNode(t, "{z: [yes, 'no', 010, 1.0, ~], a: !raw b}"), func(n *yaml.Node) (jinja.Value, error) {
		return strings.TrimPrefix(n.Tag, "!!str") + n.Value, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	node, err := jinja.ToYAML(value)
	if err != nil {
		t.Fatal(err)
	}
	got, err := yaml.Marshal(node)
	if want := "z:\n    - true\n    - \"no\"\n    - 8\n    - 1.0\n    - null\na: '!rawb'\n"; string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestFromYAMLRefusals(t *testing.T) {
	aliases := "l0: &l0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		aliases += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 8))
	}
	for text, want := range map[string]string{
		aliases:                   "steps",
		"a: &a [*a]":              "nested more than",
		"a: {{ b }}":              "in quotes",
		"a: 99999999999999999999": "64 bits",
		"a: 2024-01-02T03:04:05Z": "in quotes",
		"a: !vault x":             "tag is not supported",
		"<<: 1":                   "after <<",
	} {
		_, err := jinja.FromYAML(parseNode(t, text), nil)
		if problem, ok := errors.AsType[*jinja.Error](err); !ok || problem.Line == 0 || !strings.Contains(problem.Message, want) {
			t.Errorf("%.40q: got %v, want a located error with %q", text, err, want)
		}
	}
}

// One round is 3,000 renders of a 100-line template.
func BenchmarkRender(b *testing.B) {
	dir := files{"t.j2": strings.Repeat(`[section]
host = {{ name }}
workers = {{ n * 2 }}
{% if t | bool and d.zeta is defined %}
servers = {{ users | map(attribute='name') | join(',') }}
{% endif %}
{% for word in words[:2] %}
item{{ loop.index }} = {{ word | lower }}
{% endfor %}
timeout = {{ timeout | default(30) }}
`, 10)}
	engine, vars := new(jinja.Engine), newWorld(b).vars
	for b.Loop() {
		for range 3000 {
			if _, err := engine.Render("t.j2", dir.load, vars); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func TestATemplateWithoutOutputFollowsTheDeclaredAnsible(t *testing.T) {
	for vars, want := range map[string]string{
		"{}":                                     "\n",
		"ansible_version: {major: 2, minor: 18}": "\n",
		"ansible_version: {major: 2, minor: 19}": "",
		"ansible_version: {major: 3, minor: 0}":  "",
	} {
		if got, err := render("{% if false %}x{% endif %}\n", parseVars(t, vars)); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", vars, got, err, want)
		}
		if got, err := render("{% macro m() %}{% endmacro %}{{ m() }}\n", parseVars(t, vars)); got != want || (err != nil) != (want == "") {
			t.Errorf("%s, with a macro: got %q, %v", vars, got, err)
		}
	}
}

func TestAnUnknownFilterOrTestFailsOnlyWhereItRuns(t *testing.T) {
	const text = "{% if on %}{% for i in [1] %}{{ i | some.unknown is unknown }}{% endfor %}{% endif %}ok"
	if got, err := render(text, parseVars(t, "'on': false")); err != nil || got != "ok" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := render(text, parseVars(t, "'on': true")); err == nil || !strings.Contains(err.Error(), `unknown filter "some.unknown"`) {
		t.Errorf("got %v", err)
	}
}
