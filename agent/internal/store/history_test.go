package store

import (
	"slices"
	"testing"
)

func TestAnIncidentNeitherReplacesAChangeNorKeepsItFromItsOutcome(t *testing.T) {
	s := Open(t.TempDir(), "lab")
	const problem = "exited with code 1"
	crash := Entry{Name: "web", Action: Crash, To: "a", Outcome: Failed, Error: problem}
	for _, entry := range []Entry{{Name: "web", Action: "replace", To: "a", Outcome: Started}, crash, crash, {Name: "web", Action: "start", To: "b", Outcome: Failed, Error: problem}} {
		if err := s.Log(entry); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Conclude("web", "a", Failed, problem, "bad config"); err != nil {
		t.Fatal(err)
	}
	entries, err := s.History("web")
	if err != nil || len(entries) != 4 || entries[0].Outcome != Failed || !slices.Equal(entries[0].Output, []string{"bad config"}) {
		t.Errorf("got %+v, %v", entries, err)
	}
}
