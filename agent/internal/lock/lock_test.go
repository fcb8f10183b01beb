package lock

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func locksOf(t *testing.T, command string) *Locks {
	t.Helper()
	locks, err := For("lab", Holder{Command: command, Directory: "/etc/refit"})
	if err != nil {
		t.Fatal(err)
	}
	return locks
}

func TestAWaiterIsToldWhoHoldsTheLockAndThenGetsIt(t *testing.T) {
	t.Setenv("REFIT_RUN", t.TempDir())
	release, err := locksOf(t, "agent").Workload(t.Context(), "web", MaxWait, nil)
	if err != nil {
		t.Fatal(err)
	}
	var told string
	unlock, err := locksOf(t, "deploy").Workload(t.Context(), "web", MaxWait, func(holder Holder) {
		told = holder.String()
		release()
	})
	if want := fmt.Sprintf("refit agent (pid %d)", os.Getpid()); err != nil || told != want {
		t.Fatalf("got %v after being told of %q, want %q", err, told, want)
	}
	unlock()
}

func TestASiteHasOneAgent(t *testing.T) {
	t.Setenv("REFIT_RUN", t.TempDir())
	first, second := locksOf(t, "agent"), locksOf(t, "agent")
	unlock, err := first.Agent(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := second.Agent(t.Context()); err == nil || !strings.Contains(err.Error(), "already runs this site, from /etc/refit") {
		t.Errorf("a second agent got %v", err)
	}
	unlock()
	if holder, running := second.RunningAgent(); running {
		t.Errorf("%s still counts as running", holder)
	}
}
