package spec_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"refit/spec"
)

func noTemplates(spec.Context) spec.Scope { return nil }

// gatedFS asks before it reads a file.
type gatedFS struct {
	fstest.MapFS
	gate func(name string) error
}

func (g gatedFS) ReadFile(name string) ([]byte, error) {
	if err := g.gate(name); err != nil {
		return nil, err
	}
	return fs.ReadFile(g.MapFS, name)
}

func TestARoleThatOneHostCannotAffordServesTheOthers(t *testing.T) {
	fsys := fstest.MapFS{
		"refit.yaml":         {Data: []byte("site: lab\nhosts: {a: , b: }\ncontainers: {web: {image: app, roles: role}}")},
		"role/vars/main.yml": {Data: []byte("port: 80")},
	}
	d := spec.Read(fsys, "", noTemplates)
	overspent := gatedFS{fsys, func(string) error { return errors.New("too many steps") }}
	if site, err := d.Load(overspent, "a", noTemplates); err != nil || site.Workloads[0].Err == nil {
		t.Fatal("host a has read the role, or failed as a whole:", err)
	}
	site, err := d.Load(fsys, "b", noTemplates)
	if err = errors.Join(err, site.Workloads[0].Err); err != nil {
		t.Error(err)
	}
}

func TestNoMoreRolesAreReadOnceTheBudgetIsSpent(t *testing.T) {
	fsys := fstest.MapFS{
		"refit.yaml":          {Data: []byte("site: lab\ncontainers: {web: {image: app, roles: [first, second]}}")},
		"first/vars/main.yml": {}, "second/vars/main.yml": {},
	}
	_, err := spec.Load(gatedFS{fsys, func(name string) error {
		switch name {
		case "first/vars/main.yml": // a long message costs as much as YAML, and takes no time to parse
			return errors.New(strings.Repeat("x", 20<<20))
		case "second/vars/main.yml":
			t.Error("the second role was read")
		}
		return nil
	}}, "a", noTemplates)
	if err == nil || !strings.Contains(err.Error(), "steps in all") {
		t.Errorf("got %.200v", err)
	}
}
