package jinja_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"refit/renderers/internal/jinja"
	"refit/renderers/internal/jinja/builtin"
)

const corpus = "testdata/ansible/"

func readCorpus(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(corpus + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func corpusLines(t testing.TB, name string) (templates []string) {
	t.Helper()
	for line := range strings.SplitSeq(readCorpus(t, name), "\n") {
		if line != "" && !strings.HasPrefix(line, "## ") {
			templates = append(templates, strings.NewReplacer("¶", "\n", "␍", "\r").Replace(line))
		}
	}
	return templates
}

// world is the variables and the other templates that the corpus uses.
type world struct {
	vars     variables
	files    files
	varsFile string
}

func newWorld(t testing.TB) world {
	t.Helper()
	w := world{parseVars(t, readCorpus(t, "vars.yml")), files{}, "vars.yml"}
	for _, file := range txtar.Parse([]byte(readCorpus(t, "templates.txtar"))).Files {
		w.files[file.Name] = string(file.Data)
	}
	return w
}

func (w world) render(text string) (string, error) {
	w.files["t.j2"] = text
	return new(jinja.Engine).Render("t.j2", w.files.load, w.vars)
}

func (w world) expandToJSON(text string) (string, error) {
	value, err := new(jinja.Engine).Expand(text, w.files.load, w.vars)
	if err != nil {
		return "", err
	}
	holder := jinja.NewDict()
	holder.Set("value", value)
	return render("{{ value | to_json }}", variables{holder})
}

type question struct {
	Text     string
	Expand   bool
	mustFail bool
}

type answer struct{ Text, Error string }

// ansiblePython is the Python that has Ansible.
func ansiblePython() string { return cmp.Or(os.Getenv("ANSIBLE_PYTHON"), "/usr/bin/python3") }

func askAnsible(t *testing.T, w world, questions []question) (answers []answer) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range w.files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	input, err := json.Marshal(questions)
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), ansiblePython(), corpus+"render.py", corpus+w.varsFile, dir)
	cmd.Env = append(os.Environ(), "ANSIBLE_HOME="+dir, "ANSIBLE_LOCAL_TEMP="+dir, "LC_ALL=C.UTF-8")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, &answers)
	}
	if err != nil || len(answers) != len(questions) {
		t.Fatalf("Ansible gave %d answers to %d templates: %v\n%s", len(answers), len(questions), err, &stderr)
	}
	return answers
}

func ansibleIsFrom219(t *testing.T) bool {
	return exec.CommandContext(t.Context(), ansiblePython(), "-c", "from ansible.template import trust_as_template").Run() == nil
}

func TestAgainstAnsible(t *testing.T) {
	if _, err := exec.LookPath("ansible-playbook"); err != nil {
		t.Skip("ansible-playbook is not on PATH; this test needs Debian's ansible-core")
	}
	var questions []question
	w := newWorld(t)
	for _, text := range slices.Concat(corpusLines(t, "same.txt"), generatedTemplates(), oddInputs(w)) {
		questions = append(questions, question{Text: text})
	}
	for _, text := range corpusLines(t, "fail.txt") {
		questions = append(questions, question{Text: text, mustFail: true})
	}
	for _, text := range corpusLines(t, "expand.txt") {
		questions = append(questions, question{Text: text, Expand: true})
	}
	if ansibleIsFrom219(t) {
		version := parseVars(t, "{major: 2, minor: 19}")
		w.vars.dict.Set("ansible_version", version.dict)
		changed := corpusLines(t, "changed.txt")
		questions = slices.DeleteFunc(questions, func(q question) bool {
			return slices.ContainsFunc(changed, func(part string) bool { return strings.Contains(q.Text, part) })
		})
	}
	for i, want := range askAnsible(t, w, questions) {
		q, run := questions[i], w.render
		if q.Expand {
			run = w.expandToJSON
		}
		if got, err := run(q.Text); got != want.Text || (err != nil) != q.mustFail || (want.Error != "") != q.mustFail {
			t.Errorf("%q\n  refit: %q, %v\nAnsible: %q, %.300s", q.Text, got, err, want.Text, want.Error)
		}
	}
	t.Logf("compared %d templates", len(questions))
}

// oddInputs applies every filter and test to every kind of value. refit may
// refuse any of these, so only those that it renders are returned.
func oddInputs(w world) (templates []string) {
	inputs := []string{"nothing", "t", "n", "x", "empty", "name", "nums", "[]", "base", "users", "(1, 2)", "range(2)", "base.keys()", "('<' | e)", "(1 if f)"}
	for format, names := range map[string][]string{"{{ [%s | %s%s] | to_json }}": builtin.FilterNames(), "{{ %s is %s%s }}": builtin.TestNames()} {
		for _, name := range names {
			for _, input := range inputs {
				for _, args := range []string{"", "(2)", "('a')", "([2])"} {
					text := fmt.Sprintf(format, input, name, args)
					if _, err := w.render(text); err == nil {
						templates = append(templates, text)
					}
				}
			}
		}
	}
	slices.Sort(templates)
	return templates
}

// generatedTemplates tries the areas that have too many corners to list: YAML
// quoting and folding, word wrapping, whitespace control and floats.
func generatedTemplates() (templates []string) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	phrase := func(choices ...string) string {
		var text strings.Builder
		for range random.IntN(1 << random.IntN(6)) {
			text.WriteString(pick(choices...))
		}
		return text.String()
	}
	scalar := func() string {
		return "'" + phrase("word ", "word ", "longerword", " ", "é", "1", pick(`\n`, ":", "#", "-", `\'`, `"`, `\t`, ",", "?", "no", "."), pick(`\n`, "x")) + "'"
	}
	space := func() string { return phrase(" ", "\n", "\t", "x") }
	for range 100 {
		templates = append(templates,
			fmt.Sprintf("{{ {%s: [%s, {%s: %s}, [%s]]} | %s(width=%d, indent=%d) }}", scalar(), scalar(), scalar(), scalar(), scalar(),
				pick("to_yaml", "to_nice_yaml"), random.IntN(60), random.IntN(6)),
			fmt.Sprintf("{{ %s | wordwrap(%d, %s, break_on_hyphens=false) }}", scalar(), 1+random.IntN(20), pick("true", "false")),
			fmt.Sprintf("#jinja2: lstrip_blocks: %s, trim_blocks: %s\n%s{%%%s if t %s%%}%s{#%s c %s#}%s{{%s n %s}}%s{%% endif %%}%s",
				pick("True", "False"), pick("True", "False"), space(), pick("", "-", "+"), pick("", "-", "+"), space(),
				pick("", "-", "+"), pick("", "-", "+"), space(), pick("", "-"), pick("", "-"), space(), space()),
			fmt.Sprintf("{%% set a, b = %.4f, %.2f %%}{{ [a / b, a // b, a %% b, a ** 3, a | round(2), '%%.3g %%e' %% (a, b)] }}",
				random.NormFloat64()*1000, random.Float64()*9+0.1),
		)
	}
	return templates
}

// Without Ansible, the corpus still shows what renders and what does not.
func TestCorpusRendersOrFailsAsListed(t *testing.T) {
	w := newWorld(t)
	for _, text := range corpusLines(t, "same.txt") {
		if _, err := w.render(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, line := range slices.Concat(corpusLines(t, "fail.txt"), corpusLines(t, "refused.txt")) {
		text, want, _ := strings.Cut(line, " => ")
		got, err := w.render(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "internal error") {
			t.Errorf("%q: got %q, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestCorpusUsesEveryBuiltin(t *testing.T) {
	all := readCorpus(t, "same.txt") + readCorpus(t, "refused.txt")
	for pattern, names := range map[string][]string{
		`(\| |map\(')%s\b`:                     builtin.FilterNames(),
		`is (not )?%[1]s\b|'%[1]s'(\)|, [^'])`: builtin.TestNames(),
		`\b%s\(`:                               builtin.GlobalNames(),
	} {
		for _, name := range names {
			if !regexp.MustCompile(fmt.Sprintf(pattern, regexp.QuoteMeta(name))).MatchString(all) {
				t.Errorf("no template in %s uses %s", corpus, name)
			}
		}
	}
}
