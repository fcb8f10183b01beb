package execute

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

func (r *rig) Original(context.Context, runtime.Revision, string) (*runtime.Original, error) {
	return r.original, r.faults["Original"]
}

func (r *rig) SetAside(context.Context, runtime.Original) error { return r.touch("SetAside") }
func (r *rig) Restore(context.Context, runtime.Original) error  { return r.touch("Restore") }
func (r *rig) Discard(context.Context, runtime.Original) error  { return r.touch("Discard") }

// touch notes a call on the original, which must be on record and never run beside its successor.
func (r *rig) touch(call string) error {
	if r.record().Original == nil {
		r.t.Errorf("%s of an original that is not on record", call)
	}
	if call != "Discard" && slices.ContainsFunc(r.instances(), plan.Active) {
		r.t.Errorf("%s while its successor runs", call)
	}
	r.calls = append(r.calls, call)
	return r.faults[call]
}

func (r *rig) offerOriginal() {
	r.original = &runtime.Original{Kind: spec.KindContainer, Name: "container old", ID: "old", Running: true}
	r.x.Policy.Adopt, r.web.Rules.Adopts = true, "old"
}

// expectAdoption checks the calls so far, the number of instances, and whether the original is still on record.
func (r *rig) expectAdoption(calls string, instances int, recorded bool) {
	r.t.Helper()
	if strings.Join(r.calls, " ") != calls || len(r.instances()) != instances || (r.record().Original != nil) != recorded {
		r.t.Fatalf("got the calls %q, %d instances and the original %v; want %q, %d and %t",
			r.calls, len(r.instances()), r.record().Original, calls, instances, recorded)
	}
}

func TestAnOriginalIsDiscardedOnlyOnceItsSuccessorIsReady(t *testing.T) {
	withRig(t, "at once", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.expect(r.do(plan.Switch), "")
		r.expectAdoption("SetAside", 1, true)
		r.expect(r.do(plan.Await), "")
		r.expectAdoption("SetAside Discard", 1, false)
	})
	withRig(t, "at the second try", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.faults["Discard"] = errors.New("in use")
		r.expect(r.do(plan.Switch, plan.Await), "removing container old: in use")
		clear(r.faults)
		r.expect(r.do(plan.Await), "")
		r.expectAdoption("SetAside Discard Discard", 1, false)
	})
}

func TestAnOriginalIsPutBack(t *testing.T) {
	withRig(t, "when its successor crashes", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.web.Hash = "crashes"
		r.expect(r.do(plan.Switch), "")
		r.expect(r.do(plan.Await), "crash-looping, exit code 1; container old was put back")
		r.expectAdoption("SetAside Restore", 0, false)
	})
	for _, call := range []string{"SetAside", "Activate"} {
		withRig(t, "when "+call+" fails", func(_ *testing.T, r *rig) {
			r.offerOriginal()
			r.faults[call] = errors.New("no")
			r.expect(r.do(plan.Switch), "no; container old was put back")
			r.expectAdoption("SetAside Restore", 0, false)
		})
	}
	withRig(t, "when its unproved successor is deleted", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.expect(r.do(plan.Switch, plan.Delete), "")
		r.expectAdoption("SetAside Restore", 0, false)
	})
	withRig(t, "or else stays on record", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.faults["Activate"], r.faults["Restore"] = errors.New("no"), errors.New("name taken")
		r.expect(r.do(plan.Switch), "container old could not be put back: name taken")
		r.expectAdoption("SetAside Restore", 0, true)
	})
}

func TestAnOriginalIsLeftAlone(t *testing.T) {
	withRig(t, "without --adopt", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.x.Policy.Adopt = false
		r.expect(r.do(plan.Switch), "`refit deploy --adopt web` replaces it")
		if r.expectAdoption("", 0, false); !r.record().Empty() {
			r.t.Errorf("the refusal left the record %+v", r.record())
		}
	})
	withRig(t, "if adopting it would cost data", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.faults["Original"] = errors.New("a volume would be lost")
		r.expect(r.do(plan.Switch), "container old cannot be adopted: a volume would be lost")
		r.expectAdoption("", 0, false)
	})
	withRig(t, "until --leave-data, if only data is in the way", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.faults["Original"] = &runtime.DataLeftError{Reason: "a volume would be lost"}
		r.expect(r.do(plan.Switch), "a volume would be lost; `refit deploy --adopt --leave-data web`")
		r.expectAdoption("", 0, false)
		r.x.Policy.LeaveData = true
		r.expect(r.do(plan.Switch), "")
		r.expectAdoption("SetAside", 1, true)
	})
	withRig(t, "in spite of --leave-data, if it could not be put back", func(_ *testing.T, r *rig) {
		r.offerOriginal()
		r.faults["Original"], r.x.Policy.LeaveData = errors.New("it shares a namespace"), true
		r.expect(r.do(plan.Switch), "it shares a namespace")
		r.expectAdoption("", 0, false)
	})
	withRig(t, "by a workload that has run before", func(_ *testing.T, r *rig) {
		r.expect(r.do(plan.Switch, plan.Await), "")
		r.offerOriginal()
		r.expect(r.do(plan.Switch, plan.Await), "")
		r.expectAdoption("", 1, false)
	})
}
