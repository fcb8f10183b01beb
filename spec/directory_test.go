package spec

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"gopkg.in/yaml.v3"
)

func TestSiteNameIgnoresFaultsElsewhere(t *testing.T) {
	for _, fsys := range []fstest.MapFS{
		{"refit.yaml": {Data: []byte("site: lab\nbogus: 1")}, "refit.d/a.yaml": {Data: []byte("[")}},
		{"refit.yaml": {}, "refit.d/a.yaml": {Data: []byte("site: lab")}},
	} {
		if name, err := SiteName(fsys); name != "lab" || err != nil {
			t.Errorf("got %q, %v", name, err)
		}
	}
}

func TestSiteNameFailsWithoutOne(t *testing.T) {
	for _, fsys := range []fstest.MapFS{{}, {"refit.yaml": {}}, {"refit.yaml": {Data: []byte("site: [")}}} {
		if name, err := SiteName(fsys); name != "" || len(Problems(err)) != 1 {
			t.Errorf("got %q, %v", name, err)
		}
	}
}

// verbatim is a Scope that expands nothing.
type verbatim struct{}

func (verbatim) Expand(text string, _ Pos) (*yaml.Node, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}, nil
}

func FuzzLoadGivesADefinitionOrAPlacedProblem(f *testing.F) {
	archive, err := os.ReadFile("../renderers/testdata/every-key.txtar")
	if err != nil {
		f.Fatal(err)
	}
	everyKey, _, _ := strings.Cut(string(archive), "\n-- ")
	f.Add(everyKey)
	f.Add("hosts: {a: {groups: [g]}}\npresets: {p: &p {image: a, ports: [80]}}\ncontainers: {c: {<<: *p, extends: p, depends_on: [c]}}")
	f.Fuzz(func(t *testing.T, text string) {
		site, err := Load(fstest.MapFS{mainFile: {Data: []byte("site: lab\n" + text)}}, "a", func(Context) Scope { return verbatim{} })
		errs := []error{err}
		for _, w := range site.Workloads {
			if errs = append(errs, w.Err); w.Err == nil && w.Definition == nil {
				t.Errorf("%s has neither a definition nor an error", w.Name)
			}
		}
		for _, problem := range Problems(errs...) {
			if problem.File == "" {
				t.Errorf("no place: %s", problem.Message)
			}
		}
	})
}

func TestAMainFileWithTheOtherExtensionGetsAHint(t *testing.T) {
	_, err := SiteName(fstest.MapFS{"refit.yml": {Data: []byte("site: lab")}})
	if err == nil || !strings.Contains(err.Error(), "rename refit.yml to refit.yaml") {
		t.Errorf("got %v", err)
	}
}
