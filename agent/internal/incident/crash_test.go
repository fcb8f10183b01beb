package incident

import (
	"testing"
	"time"

	"refit/runtime"
)

func TestEachCrashIsCountedOnceHoweverTheEngineCounts(t *testing.T) {
	const running, restarting, exited, stopped = runtime.Running, runtime.Restarting, runtime.Exited, runtime.Stopped
	type seen struct {
		state runtime.State
		// start numbers the starts, and is 0 where the engine leaves it out.
		start, restarts, code, want int
	}
	for engine, observations := range map[string][]seen{
		"counts a restart when it decides on it": {
			{running, 1, 0, 0, 0}, {restarting, 1, 1, 1, 1}, {restarting, 1, 1, 1, 0}, {running, 2, 1, 1, 0}, {restarting, 4, 4, 1, 3},
		},
		"counts a restart when it makes it": {
			{restarting, 1, 0, 1, 1}, {restarting, 2, 1, 1, 1}, {running, 3, 2, 1, 0}, {running, 5, 4, 1, 2},
		},
		"gives up":                    {{running, 2, 1, 1, 1}, {exited, 4, 3, 1, 3}, {exited, 4, 3, 1, 0}},
		"leaves restarts to refit":    {{exited, 1, 0, 1, 1}, {exited, 2, 0, 1, 1}, {running, 3, 0, 0, 0}, {exited, 3, 0, 1, 1}},
		"forgets the start that died": {{exited, 0, 0, 1, 1}, {exited, 0, 0, 1, 0}, {running, 2, 0, 0, 0}, {exited, 0, 0, 1, 1}},
		"counts anew after a start":   {{running, 4, 3, 1, 3}, {running, 5, 0, 0, 0}, {running, 6, 1, 1, 1}},
		"leaves the details out":      {{running, 2, 1, 1, 1}, {running, 0, 0, 0, 0}, {running, 2, 1, 1, 0}},
		"was told to stop it":         {{running, 1, 0, 0, 0}, {stopped, 1, 0, 137, 0}, {exited, 2, 0, 0, 0}},
	} {
		var ledger Ledger
		for i, o := range observations {
			inst := runtime.Instance{ID: "a", State: o.state, Restarts: o.restarts, ExitCode: o.code}
			if o.start > 0 {
				inst.StartedAt = time.Unix(int64(o.start), 0)
			}
			if got := ledger.countCrashes(inst); got != o.want {
				t.Errorf("an engine that %s, at observation %d: counted %d, want %d", engine, i, got, o.want)
			}
		}
	}
}

func TestAGuestThatPowersOffHasCrashed(t *testing.T) {
	var ledger Ledger
	inst := runtime.Instance{ID: "a", State: runtime.Exited, Ending: "the guest powered off"}
	crashes := ledger.countCrashes(inst)
	if crash := ledger.crash(inst, crashes, time.Now()); crashes != 1 || crash.Error != inst.Ending {
		t.Errorf("got %+v", crash)
	}
}
