package importer

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/client"
	"github.com/rogpeppe/go-internal/txtar"

	"refit/renderers"
	"refit/spec"
)

// project is a Compose project named shop, and the folder that it is imported into.
type project struct {
	t        *testing.T
	dir, out string
	files    []string
}

func newProject(t *testing.T, archive string) *project {
	t.Helper()
	root := t.TempDir()
	p := &project{t, filepath.Join(root, "shop"), filepath.Join(root, "out"), []string{filepath.Join(root, "shop", "compose.yaml")}}
	must(t, txtar.Write(txtar.Parse([]byte(archive)), p.dir))
	return p
}

// read imports with no engine to ask.
func (p *project) read() (*Directory, error) {
	engine, err := client.NewClientWithOpts(client.WithHost("unix://" + filepath.Join(p.dir, "no.sock")))
	must(p.t, err)
	defer engine.Close()
	return Compose(p.t.Context(), engine, ComposeOptions{Files: p.files})
}

func (p *project) write() *Directory {
	p.t.Helper()
	d, err := p.read()
	must(p.t, err)
	must(p.t, d.Write(p.out))
	return d
}

// workload is what refit makes of the written directory, which must give no warning.
func (p *project) workload(name string) (*renderers.Workload, *spec.Container) {
	p.t.Helper()
	site, err := renderers.Render(os.DirFS(p.out), "host")
	must(p.t, err)
	i := slices.IndexFunc(site.Workloads, func(w *renderers.Workload) bool { return w.Name == name })
	if i < 0 || len(site.Warnings) > 0 {
		p.t.Fatalf("want %s and no warnings, but got %v from:\n%s", name, site.Warnings, p.text(specFile))
	}
	must(p.t, site.Workloads[i].Err)
	return site.Workloads[i], site.Workloads[i].Definition.(*spec.Container)
}

func (p *project) text(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(filepath.Join(p.out, name))
	must(p.t, err)
	return string(data)
}

func (p *project) mode(name string) fs.FileMode {
	p.t.Helper()
	info, err := os.Stat(filepath.Join(p.out, name))
	must(p.t, err)
	return info.Mode().Perm()
}

// wantNotes looks for each text in the result, and in the spec's comments.
func (p *project) wantNotes(d *Directory, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		i := slices.IndexFunc(d.Notes, func(n Note) bool { return strings.Contains(n.Message, text) })
		if i < 0 || !strings.Contains(p.text(specFile), "# NOTE: "+d.Notes[i].Message) {
			p.t.Errorf("no note has %q:\n%s", text, p.text(specFile))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
