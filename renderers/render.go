package renderers

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/hashicorp/go-multierror"

	"refit/internal/parallel"
	"refit/renderers/internal/snapshot"
	"refit/renderers/internal/variables"
	"refit/spec"
)

// Render loads the directory and renders what it asks of the host. It asks fsys about each path at
// most once per operation, from several goroutines, and relies on fsys to confine symlinks.
//
// The error lists what spoils the whole directory; the Site then still holds whatever could be
// loaded. A fault in one workload is in its Err alone.
func Render(fsys fs.FS, host string) (*Site, error) { return RenderWithKey(fsys, host, "") }

// RenderWithKey is Render, with the real values of secrets unless keyFile is "".
func RenderWithKey(fsys fs.FS, host, keyFile string) (*Site, error) {
	return NewKeys(keyFile, false).Render(fsys, host)
}

// Render is the function Render, with the real values of the secrets that the keys open.
func (k *Keys) Render(fsys fs.FS, host string) (*Site, error) {
	d := k.Open(fsys)
	site, err := d.Render(host)
	site.Warnings = spec.Sorted(slices.Concat(site.Warnings, d.Warnings()))
	return site, err
}

func (r *reading) renderPass(files *snapshot.FS, host string, wanted func(workload string) bool, reveal variables.Reveal) (*Site, error) {
	_ = files.Budget.Add(r.spent) // a failure is reported below
	scopes := r.variables.NewSite(files, reveal)
	loaded, err := r.spec.Load(files, host, scopes.Scope)
	loaded.Workloads = slices.DeleteFunc(loaded.Workloads, func(w *spec.Workload) bool { return !wanted(w.Name) })
	site := &Site{
		Name: loaded.Name, Warnings: loaded.Warnings, Bridges: loaded.Bridges, Rollout: loaded.Rollout, MaxParallel: loaded.MaxParallel,
		Declared: loaded.Declared, Files: loaded.Files, Notify: newNotify(loaded.Notify),
	}
	site.setHardware(loaded)
	renderers := make([]*renderer, len(loaded.Workloads))
	site.Workloads = make([]*Workload, len(loaded.Workloads))
	parallel.For(len(loaded.Workloads), func(i int) {
		renderers[i] = &renderer{files: files}
		site.Workloads[i] = renderers[i].render(loaded.Workloads[i])
	})
	for _, each := range renderers {
		site.Warnings = append(site.Warnings, spec.Problems(each.warnings...)...)
	}
	site.Warnings = slices.Concat(site.Warnings, aliasWarnings(site), r.warnings, scopes.Warnings())
	if refusal := overspent(files, site); refusal != nil {
		return &Site{Name: site.Name}, refusal
	}
	return site, err
}

// renderer renders one workload.
type renderer struct {
	files              *snapshot.FS
	scope              *variables.Scope
	problems, warnings []error
}

func (r *renderer) fail(pos spec.Pos, format string, args ...any) {
	r.problems = append(r.problems, &spec.Problem{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

// render tries the files of an invalid workload too, so that one run reports everything.
func (r *renderer) render(loaded *spec.Workload) *Workload {
	r.scope, _ = loaded.Scope.(*variables.Scope) // nil only where there are no files either
	w := &Workload{
		Name: loaded.Name, Kind: loaded.Kind, Pos: loaded.Pos,
		Definition: loaded.Definition, Watch: loaded.Watch, Rules: loaded.Rules,
	}
	w.setFiles(r.renderFiles(loaded.Files))
	if loaded.Err == nil && r.problems == nil {
		if w.Secrets = secretsOf(r.scope); w.Secrets != nil {
			w.revealed = r.scope.Revealed()
		}
		var err error
		if w.Hash, err = hash(w); err == nil {
			return w
		}
		r.fail(w.Pos, "%v", err)
	}
	return &Workload{Name: w.Name, Kind: w.Kind, Pos: w.Pos, Err: problemList(append(r.problems, loaded.Err))}
}

func problemList(errs []error) error {
	var list *multierror.Error
	for _, problem := range spec.Problems(errs...) {
		list = multierror.Append(list, problem)
	}
	return list.ErrorOrNil()
}
