package machine

import (
	"os"
	"path/filepath"
	"testing"
)

// A release must read and write the record as the last did, and ask installed machines with the same key.
func TestTheStoredFormat(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.must(os.CopyFS(filepath.Join(f.recordsDir, "one"), os.DirFS("testdata")))
		path := filepath.Join(f.recordsDir, "one", recordFile)
		want, err := os.ReadFile(path)
		f.must(err)
		records, err := readRecords(f.recordsDir)
		f.must(err)
		r := records[0]
		f.must(os.Remove(path))
		f.must(r.save())
		got, err := os.ReadFile(path)
		f.expect(err == nil && string(got) == string(want), "the record is now:\n%s", got)
		info, err := os.Stat(path)
		f.expect(err == nil && info.Mode() == 0o600, "its mode is %v", info.Mode())

		key, claim := r.Install.proofOf(r.Install.Instances[0])
		f.says(key+" "+claim, "19058fd44cc6d41a77e85a4c0d2e0372022be9f4a5f8c89718ba8ea1b3da2364 0f8fad5b-d9cb-469f-a165-70867728950e 65cac5f7")
	})
}
