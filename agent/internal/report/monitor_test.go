package report

import (
	"testing"
	"time"

	"refit/runtime"
)

func TestRestartsOnlyRiseWhateverTheEngineLeavesOut(t *testing.T) {
	var counted tally
	now := time.Now()
	for _, seen := range []struct {
		what, id       string
		detailed       bool
		restarts, want int
	}{
		{"long up, with restarts from before the agent", "a", false, 0, 0},
		{"one more crash", "a", true, 8, 1},
		{"long up again", "a", false, 0, 1},
		{"two more", "a", true, 10, 3},
		{"started afresh, and crashed once", "a", true, 1, 4},
		{"replaced", "b", true, 0, 4},
		{"which crashes", "b", true, 2, 6},
	} {
		now = now.Add(time.Minute)
		inst := runtime.Instance{ID: seen.id, State: runtime.Running, Restarts: seen.restarts}
		if seen.detailed {
			inst.StartedAt = now.Add(-time.Second)
		}
		if counted.countRestarts(inst, now); counted.Restarts != seen.want {
			t.Fatalf("%s: counted %d, want %d", seen.what, counted.Restarts, seen.want)
		}
	}
}

func TestRestartsFromBeforeTheAgentAreNotCounted(t *testing.T) {
	counted := NewMonitor(nil).tallyOf("web")
	inst := runtime.Instance{ID: "a", State: runtime.Running, Restarts: 5, StartedAt: time.Now().Add(-time.Hour)}
	counted.countRestarts(inst, time.Now())
	inst.Restarts, inst.StartedAt = 6, time.Now()
	if counted.countRestarts(inst, time.Now()); counted.Restarts != 1 {
		t.Errorf("counted %d, want 1", counted.Restarts)
	}
}
