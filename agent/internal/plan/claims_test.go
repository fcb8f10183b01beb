package plan

import "testing"

func TestASuccessorWaitsForADepartingWorkloadThatHasNotBeenSeen(t *testing.T) {
	successor := &Workload{Name: "new", Desired: &Revision{Ref: Ref{Hash: "a"}, Claims: []string{"volume data"}}}
	departing := &Workload{Name: "old", Observing: true, Record: Record{Target: Ref{Hash: "a"}}}
	world := World{Workloads: []*Workload{successor, departing}, Now: noon}
	if step := Decide(world)[0]; step.Task.Op != Idle || step.Hold.On != "old" {
		t.Errorf("before old has been seen, new has the step %+v", step)
	}
	departing.Observing = false
	if step := Decide(world)[0]; step.Task.Op != Switch {
		t.Errorf("once old is known to be gone, new has the step %+v", step)
	}
}
