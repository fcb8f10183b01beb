package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"refit/internal/statefile"
)

// testdata/format-1-jobs is what a real scheduled job left in the middle of a run, after one that failed. It is never edited.
func TestAManualJobsFilesOpenWhole(t *testing.T) {
	const original, name = "testdata/format-1-jobs", "backup"
	copied := t.TempDir()
	from, to := Open(original, "lab"), Open(copied, "lab")
	record, err := from.Record(name)
	must(t, err)
	must(t, to.SaveRecord(name, record))
	revision, err := from.Revision(name, record.Target)
	must(t, err)
	must(t, statefile.Write(to.manifestPath(name, record.Target), revision))
	history, err := from.History(name)
	must(t, err)
	for _, entry := range history {
		must(t, to.Log(entry))
	}
	must(t, fs.WalkDir(os.DirFS(original), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if was, is := decoded(t, filepath.Join(original, path)), decoded(t, filepath.Join(copied, path)); !reflect.DeepEqual(was, is) {
				t.Errorf("%s was %v, and is written back as %v", path, was, is)
			}
		}
		return err
	}))
}
