package store

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"refit/spec"
)

func TestARunThatAnEarlierRefitLeftIsFoundByItsFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "shop", "runs", "container.abc234", "files"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(filepath.Join(dir, "shop", "runs", "container.abc234"), 0o500); err != nil { // as a command may leave one
		t.Fatal(err)
	}
	s, want := Open(dir, "shop"), OneOff{Kind: spec.KindContainer, ID: "abc234"}
	if got := s.Runs(); !slices.Equal(got, []OneOff{want}) {
		t.Fatalf("got %v", got)
	}
	if err := s.ForgetRun(want); err != nil || len(s.Runs()) > 0 {
		t.Errorf("%v is left, with the error %v", s.Runs(), err)
	}
}
