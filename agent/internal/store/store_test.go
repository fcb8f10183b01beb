package store

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"refit/agent/internal/plan"
	"refit/internal/statefile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decoded(t *testing.T, path string) (value any) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(content, &value))
	return value
}

// testdata/format-1 is what a real site left: containers, processes and a VM, with a failure, each
// hold, a secret, a bridge and an adoption under way. It is never edited.
func TestFormat1OpensWhole(t *testing.T) {
	const original = "testdata/format-1"
	copied := t.TempDir()
	from, to := Open(original, "lab"), Open(copied, "lab")
	if site := SiteOf(original, "/etc/refit"); site != "lab" {
		t.Errorf("the directory's site is %q", site)
	}
	paused, err := from.Paused()
	must(t, err)
	must(t, to.Bind("/etc/refit"))
	must(t, to.SetPaused(paused))
	names, err := from.Names()
	must(t, err)
	for _, name := range names {
		record, err := from.Record(name)
		must(t, err)
		must(t, to.SaveRecord(name, record))
		for _, ref := range append(record.Good, record.Target) {
			w, err := from.Revision(name, ref)
			must(t, err)
			must(t, statefile.Write(to.manifestPath(name, ref), w))
		}
	}
	history, err := from.History("")
	must(t, err)
	for _, entry := range history {
		must(t, to.Log(entry))
	}

	expectWrittenBackAlike(t, original, copied)
}

// expectWrittenBackAlike compares each file of a state folder with its copy, by what they decode to.
func expectWrittenBackAlike(t *testing.T, original, copied string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(original), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if was, is := decoded(t, filepath.Join(original, path)), decoded(t, filepath.Join(copied, path)); !reflect.DeepEqual(was, is) {
				t.Errorf("%s was %v, and is written back as %v", path, was, is)
			}
		}
		return err
	}))
}

func TestAFileThatCannotBeUnderstoodIsAnErrorWithTheNextStep(t *testing.T) {
	for content, words := range map[string]string{
		`{"format": 2, "data": []}`: "upgrade refit",
		`{"format": 1, "da`:         "move it away",
	} {
		s := Open(t.TempDir(), "lab")
		must(t, s.Bind("/etc/refit"))
		must(t, os.WriteFile(s.recordPath("web"), []byte(content), 0o600))
		if _, err := s.Record("web"); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v, want %q", content, err, words)
		}
	}
}

func TestTheFolderIsPrivate(t *testing.T) {
	s := Open(t.TempDir(), "lab")
	must(t, s.SaveRecord("web", plan.Record{}))
	for path, want := range map[string]fs.FileMode{s.dir: 0o700, s.recordPath("web"): 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %o, want %o", path, info.Mode().Perm(), want)
		}
	}
}

func TestHistoryIsBoundedAndRetriesDoNotFillIt(t *testing.T) {
	s := Open(t.TempDir(), "lab")
	must(t, statefile.Write(s.historyPath("web"), make([]Entry, historyLength)))
	must(t, s.Log(Entry{Name: "web", Outcome: Ready}))
	for range 3 {
		must(t, s.Log(Entry{Name: "web", Outcome: Failed, Error: "no image"}))
	}
	entries, err := s.History("web")
	must(t, err)
	if n := len(entries); n != historyLength || entries[n-2].Outcome != Ready || entries[n-1].Outcome != Failed {
		t.Errorf("got %d entries, ending in %+v", n, entries[n-2:])
	}
}
