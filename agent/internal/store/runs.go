package store

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"refit/renderers"
	"refit/spec"
)

// OneOff names one throw-away instance of `refit run`. It has a copy of its files, which no change of the workload
// deletes. The folder of that copy is also how a later refit learns that there may be something to remove.
type OneOff struct {
	Kind spec.Kind
	ID   string
}

// NewOneOff returns a run that nothing is stored of yet.
func NewOneOff(kind spec.Kind) OneOff { return OneOff{kind, strings.ToLower(rand.Text()[:12])} }

func (s *Store) runsDir() string { return filepath.Join(s.dir, "runs") }

func (s *Store) runDir(run OneOff) string {
	return filepath.Join(s.runsDir(), string(run.Kind)+"."+run.ID)
}

// SaveRun writes a run's files, and returns their folder.
func (s *Store) SaveRun(run OneOff, w *renderers.Workload) (string, error) {
	dir := filepath.Join(s.runDir(run), "files")
	return dir, s.change(dir, func() error { return repairFiles(dir, w, nil) })
}

// Runs lists those that are under way or left behind. It leaves out what it cannot read.
func (s *Store) Runs() (runs []OneOff) {
	entries, _ := os.ReadDir(s.runsDir())
	for _, entry := range entries {
		if kind, id, ok := strings.Cut(entry.Name(), "."); ok {
			runs = append(runs, OneOff{spec.Kind(kind), id})
		}
	}
	return runs
}

// ForgetRun deletes a run's files.
func (s *Store) ForgetRun(run OneOff) error { return s.remove(s.runDir(run)) }
