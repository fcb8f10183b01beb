package incident

import (
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/runtime"
)

func TestAServiceThatEndsWithCodeZeroAtEachStartDoesNotWork(t *testing.T) {
	const failure = "exited with code 0"
	for name, c := range map[string]struct {
		record plan.Record
		want   string
	}{
		"its start failed":        {plan.Record{NotReady: "a", LastError: failure}, failure},
		"it has yet to restart":   {plan.Record{}, ""},
		"the operator stopped it": {plan.Record{NotReady: "a", LastError: failure, Holds: plan.Holds{Stopped: true}}, ""},
	} {
		w := &view.Workload{}
		w.Instances, w.Record, w.Step.State = []runtime.Instance{{ID: "a", State: runtime.Exited}}, c.record, plan.StateStopped
		if _, reason := new(Ledger).whyUnready(w, time.Now()); reason != c.want {
			t.Errorf("%s: got %q", name, reason)
		}
	}
}
