package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"refit/agent/internal/plan"
	"refit/internal/statefile"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

const manifestFile = "revision.json"

func (s *Store) revisionsDir(name string) string { return filepath.Join(s.dir, "revisions", name) }

func (s *Store) manifestPath(name string, ref plan.Ref) string {
	return filepath.Join(s.revisionsDir(name), ref.ID(), manifestFile)
}

// FilesDir is where a revision's rendered files lie, each under its destination.
func (s *Store) FilesDir(name string, ref plan.Ref) string {
	return filepath.Join(s.revisionsDir(name), ref.ID(), "files")
}

// ForDriver returns a workload as its driver sees it.
func (s *Store) ForDriver(w *renderers.Workload, facts runtime.Facts) runtime.Revision {
	return runtime.Revision{
		Tag:         runtime.Tag{Name: w.Name, Hash: w.Hash, Facts: facts, Claims: spec.ClaimsOf(w.Definition, w.Rules.Ready, w.Files)},
		Definition:  w.Definition,
		Files:       w.Files,
		Servers:     w.Rules.Servers,
		Job:         w.Rules.Job != "",
		Timeout:     w.Rules.Ready.Timeout,
		ReloadsUnit: w.Rules.Reload != nil && w.Rules.Reload.Unit,
		Dir:         s.FilesDir(w.Name, plan.Ref{Hash: w.Hash, Facts: facts}),
	}
}

// Revision returns a stored revision, or nil if there is none.
func (s *Store) Revision(name string, ref plan.Ref) (*renderers.Workload, error) {
	return statefile.Read[*renderers.Workload](s.manifestPath(name, ref))
}

// Revisions returns those of a workload that are stored and can be read.
func (s *Store) Revisions(name string) (all []*renderers.Workload) {
	entries, _ := os.ReadDir(s.revisionsDir(name))
	for _, entry := range entries {
		if w, _ := statefile.Read[*renderers.Workload](filepath.Join(s.revisionsDir(name), entry.Name(), manifestFile)); w != nil {
			all = append(all, w)
		}
	}
	return all
}

// SaveRevision stores a revision whole, so that it can be restored or repaired without the
// directory, and writes those of its files that are missing or altered.
func (s *Store) SaveRevision(w *renderers.Workload, ref plan.Ref) error {
	manifest, dir := s.manifestPath(w.Name, ref), s.FilesDir(w.Name, ref)
	return s.change(manifest, func() error {
		return repairFiles(dir, w, func() error { return statefile.Write(manifest, w) })
	})
}

// Collect deletes a workload's revisions other than keep.
func (s *Store) Collect(name string, keep []plan.Ref) error {
	if s.inFallback(s.recordPath(name)) {
		return nil // a reboot would bring back an older record, which may name any of them
	}
	entries, err := os.ReadDir(s.revisionsDir(name))
	errs := []error{statefile.IgnoreMissing(err)}
	for _, entry := range entries {
		if !slices.ContainsFunc(keep, func(ref plan.Ref) bool { return ref.ID() == entry.Name() }) {
			errs = append(errs, s.remove(filepath.Join(s.revisionsDir(name), entry.Name())))
		}
	}
	return errors.Join(errs...)
}
