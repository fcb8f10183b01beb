package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheRecordOfAnInstallOpensWhole(t *testing.T) {
	s := Open(t.TempDir(), "lab")
	must(t, os.MkdirAll(filepath.Dir(s.recordPath("db")), 0o700))
	must(t, os.WriteFile(s.recordPath("db"), []byte(`{"format": 1, "data": {"kind": "machine", "reinstalling": "db-1", "erased": [{"hash": "abc"}]}}`), 0o600))
	record, err := s.Record("db")
	if must(t, err); record.Reinstalling != "db-1" || len(record.Erased) != 1 || record.Erased[0].Hash != "abc" {
		t.Errorf("the record is %+v", record)
	}
}
