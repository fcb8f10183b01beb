package store

import (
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
	expectWrittenBackAlike(t, original, copied)
}
