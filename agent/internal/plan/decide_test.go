package plan

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"refit/runtime"
	"refit/spec"
)

var (
	noon  = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	names = []string{"a", "b", "c", "d", "e"}
)

func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "") }
func rarely(t *rapid.T) bool                 { return rapid.Uint64().Draw(t, "")%8 == 7 }

func someOf(t *rapid.T, values ...string) []string {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(values), 0, 2, rapid.ID).Draw(t, "")
}

func drawRevision(t *rapid.T, name string) *Revision {
	rev := &Revision{
		Ref:  Ref{Hash: oneOf(t, "1", "2"), Facts: runtime.Facts{runtime.FactImage: oneOf(t, "x", "x", "")}},
		Kind: spec.KindContainer, DefinedIn: "site.yaml", Claims: someOf(t, "port 80/tcp", "port 443/tcp"), Checked: rarely(t),
		Files: oneOf(t, FilesIntact, FilesIntact, FilesMissing, FilesAltered),
		Rules: spec.Rules{Job: oneOf(t, "", "", "", spec.JobOnce, spec.JobOnChange, spec.JobOnImageChange), Ready: spec.Ready{Timeout: time.Minute}},
	}
	if rarely(t) {
		rev.Bridges, rev.Facts[runtime.FactAddress+"lan"] = []string{"lan"}, ""
	}
	for _, other := range someOf(t, names...) {
		if other < name { // a valid directory has no cycle
			rev.Rules.DependsOn = append(rev.Rules.DependsOn, spec.Dependency{Name: other, Restart: rarely(t)})
		}
	}
	return rev
}

func drawWorkload(t *rapid.T, name string) *Workload {
	kept := drawRevision(t, name)
	w := &Workload{Name: name, Kind: kept.Kind, Desired: oneOf(t, drawRevision(t, name), kept, nil), Changes: Reasons{{Detail: "an edit"}}}
	if w.Desired == nil && rarely(t) {
		w.Invalid = "a typo"
	}
	if rarely(t) {
		w.Err = errors.New("no answer")
	}
	if rarely(t) {
		return w // a new one
	}
	w.Kept, w.Record = kept, Record{
		Target: kept.Ref, DefinedIn: kept.DefinedIn, Good: oneOf(t, []Ref{kept.Ref}, nil), Attempt: oneOf(t, time.Time{}, noon),
		Follows: oneOf(t, nil, map[string]string{"a": "a0", "b": "gone"}), Holds: Holds{Paused: rarely(t), Stopped: rarely(t)},
	}
	for i := range oneOf(t, 1, 1, 0, 2) {
		rev := oneOf(t, kept, kept, drawRevision(t, name))
		inst := runtime.Instance{
			Tag: runtime.Tag{Name: name, Hash: rev.Hash, Facts: rev.Facts, Claims: rev.Claims}, ID: fmt.Sprint(name, i), StartedAt: noon,
			State:    oneOf(t, runtime.Running, runtime.Running, runtime.Created, runtime.Restarting, runtime.Exited, runtime.Stopped),
			Restarts: oneOf(t, 0, 0, 5), ExitCode: oneOf(t, 0, 1),
		}
		w.Instances, w.Record.Proof = append(w.Instances, inst), oneOf(t, Proof{Instance: inst.ID, StartedAt: noon}, Proof{})
	}
	if rarely(t) {
		w.Record.Monitor = Monitor{Since: noon, Until: noon.Add(time.Minute)}
	}
	if w.Desired == kept && oneOf(t, false, true) { // a change that started first, and has passed
		old := runtime.Instance{Tag: runtime.Tag{Name: name, Hash: "0"}, ID: name + " old", State: runtime.Running}
		next := runtime.Instance{Tag: runtime.Tag{Name: name, Hash: kept.Hash, Facts: kept.Facts}, ID: name + " new", State: runtime.Running}
		w.Instances, w.Record = []runtime.Instance{old, next}, w.Passed(kept, next, noon.Add(-time.Second))
		w.Record.Previous = old.ID
	}
	if w.Desired != nil && rarely(t) {
		w.Record = w.Rejected(Task{Goal: w.Desired}, "it crashed", nil, noon)
	}
	if rarely(t) {
		w.Memo.Succeeded(Task{Op: Switch, Goal: kept}, noon)
		w.Memo.Failed(Task{Op: Switch, Goal: kept}, "no space", nil, noon)
	}
	return w
}

var worlds = rapid.Custom(func(t *rapid.T) World {
	world := World{
		Now: noon.Add(oneOf(t, 0, time.Hour)), Paused: rarely(t), AllAnswered: !rarely(t), SpecFiles: []string{"site.yaml"}, MaxParallel: oneOf(t, 0, 0, 1),
		Policy: Policy{Agent: oneOf(t, true, false), Began: noon, Force: rarely(t), Pull: rarely(t), Prune: rarely(t), NoWait: rarely(t)},
	}
	if rarely(t) {
		world.Policy.Names = someOf(t, names...)
	}
	admissions := map[string]Admission{}
	for _, name := range names {
		w := drawWorkload(t, name)
		if world.Workloads = append(world.Workloads, w); !w.Absent() {
			world.Declared++
		}
		admissions[name] = Admission{HasSlot: oneOf(t, false, true), Halted: oneOf(t, "", "", "it failed elsewhere"), Released: rarely(t)}
	}
	world.Fleet = oneOf(t, nil, nil, &Fleet{Workloads: admissions})
	return world
})

func TestDecideChangesNothingAndGivesTheSameStepsTwice(t *testing.T) {
	var ops []Op
	for seed := range 250 {
		// One seed gives equal worlds that share no memory.
		world, untouched := worlds.Example(seed), worlds.Example(seed)
		steps := Decide(world)
		if !reflect.DeepEqual(world, untouched) {
			t.Fatalf("seed %d: Decide changed its input", seed)
		}
		if again := Decide(untouched); !reflect.DeepEqual(steps, again) {
			t.Fatalf("seed %d: first\n%+v\nand then\n%+v", seed, steps, again)
		}
		for _, step := range steps {
			ops = append(ops, step.Task.Op)
		}
	}
	for op := Idle; op <= Delete; op++ {
		if !slices.Contains(ops, op) {
			t.Errorf("no world led to the op %d", op)
		}
	}
}
