package renderers

import (
	"io/fs"
	"sync"

	"refit/internal/budget"
	"refit/renderers/internal/snapshot"
	"refit/renderers/internal/variables"
	"refit/spec"
)

// Directory renders any number of hosts from one snapshot, and does only once what is the same for all.
// Each host's result, and its share of the budget, is as if it were rendered alone. It is safe for concurrent use.
type Directory struct {
	// files has no budget. Each render pays from a fork.
	files   *snapshot.FS
	secrets *decrypter

	once  sync.Once
	first *reading
}

// reading is the part of a render that hosts have in common.
type reading struct {
	// host matters only if the directory lists none.
	host      string
	spec      *spec.Directory
	variables variables.Directory
	spent     *budget.Budget
	warnings  []*spec.Problem
}

// Open returns a Directory that has read nothing yet, and renders placeholders for secrets.
func Open(fsys fs.FS) *Directory { return NewKeys("", false).Open(fsys) }

// Open is the function Open, with the real values of the secrets that the keys open.
func (k *Keys) Open(fsys fs.FS) *Directory {
	files := snapshot.New(fsys)
	files.Budget = nil
	return &Directory{files: files, secrets: newDecrypter(k, files)}
}

// Hosts names those that the directory lists, as far as it can be read. With none, it serves any, such as this one.
func (d *Directory) Hosts(this string) []string { return d.readFor(this).spec.Hosts() }

// Warnings are those that hold for every listed host.
func (d *Directory) Warnings() []*spec.Problem {
	d.once.Do(func() { d.first = d.read("") })
	return d.first.spec.Warnings()
}

// Render is the function Render, but leaves out the Warnings.
func (d *Directory) Render(host string) (*Site, error) {
	r := d.readFor(host)
	site, err := r.renderPass(d.files.Fork(), host, func(string) bool { return true }, placeholder)
	checkHostFiles(site.Workloads)
	problems := site.unseal(func(wanted func(workload string) bool) *Site {
		second, _ := r.renderPass(d.files.Fork(), host, wanted, d.secrets.reveal) // it fails as the first did
		return second
	})
	if problems = append(problems, site.checkNotify()...); problems != nil {
		err = problemList(append(problems, err))
	}
	site.Warnings = spec.Sorted(site.Warnings)
	return site, err
}

// Paths has each that a render has looked for so far, and says whether it was read.
func (d *Directory) Paths() map[string]bool { return d.files.Paths() }

func (d *Directory) readFor(host string) *reading {
	d.once.Do(func() { d.first = d.read(host) })
	if d.first.host == host || d.first.spec.Hosts() != nil {
		return d.first
	}
	return d.read(host)
}

func (d *Directory) read(host string) *reading {
	files := d.files.Fork()
	r := &reading{host: host, spent: files.Budget}
	scopes := r.variables.NewSite(files, placeholder)
	r.spec = spec.Read(files, host, scopes.Scope)
	r.warnings = scopes.Warnings()
	files.Budget = nil // facts are read from it later, and are paid by the render that asks
	return r
}
