package contract

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"sync"

	"refit/runtime"
)

func newSiteIsEmpty(f *fixture) {
	f.expectListed("")
	f.expectListed("web")
}

func tagIsReadBack(f *fixture) {
	rev := f.revision("web", serving("echo up"))
	facts := runtime.Facts{"watch /etc/a b": `<"quoted", & $(odd)=é>`}
	maps.Copy(facts, rev.Facts)
	rev.Facts = facts
	rev.Claims = append(rev.Claims, "port 80/tcp", "volume a,b")
	expect := func(inst runtime.Instance, state runtime.State) {
		f.Helper()
		if !reflect.DeepEqual(inst.Tag, rev.Tag) || inst.Kind != rev.Definition.Kind() || inst.State != state ||
			inst.ID == "" || inst.Scratch || inst.Stale != "" {
			f.Fatalf("got %+v, want a %s instance with the tag %+v", inst, state, rev.Tag)
		}
	}

	staged := f.stage(rev)
	expect(staged, runtime.Created)
	expect(f.observe(staged), runtime.Created)

	f.must(f.driver.Activate(f.ctx(), staged))
	started := f.awaitState(staged, runtime.Running)
	expect(started, runtime.Running)
	f.expectListed("", started)
	expect(f.list("")[0], runtime.Running)
	if started.StartedAt.IsZero() || started.Restarts != 0 {
		f.Fatalf("got %+v, want a start time and no restarts", started)
	}
}

func listSelectsByName(f *fixture) {
	web := f.stage(f.revision("web", serving("echo up")))
	web2 := f.stage(f.revision("web-2", serving("echo up")))
	f.expectListed("web", web)
	f.expectListed("web-2", web2)
	f.expectListed("we")
	f.expectListed("", web, web2)
}

// A forced replacement stages the very revision that is running.
func idIsNeverReused(f *fixture) {
	rev := f.revision("web", serving("echo up"))
	first := f.running("web")
	second := f.replace(first, rev)
	third := f.replace(second, rev)
	if first.ID == second.ID || second.ID == third.ID || first.ID == third.ID {
		f.Fatalf("the IDs are %s, %s and %s", first.ID, second.ID, third.ID)
	}
	f.discard(first)
	f.expectUndisturbed(third)
}

func stageDisturbsNothing(f *fixture) {
	old := f.running("web")
	staged := f.stage(f.revision("web", serving("echo next")))
	f.expectListed("web", old, staged)
	f.expectState(staged, runtime.Created)
	f.expectUndisturbed(old)

	f.discard(staged)
	f.expectListed("web", old)
	f.expectUndisturbed(old)
}

func replacesFromAnyState(parent *fixture) {
	for _, state := range []struct {
		name  string
		reach func(*fixture) runtime.Instance
	}{
		{"running", func(f *fixture) runtime.Instance { return f.running("web") }},
		{"created", func(f *fixture) runtime.Instance { return f.stage(f.revision("web", crashing())) }},
		{"exited", func(f *fixture) runtime.Instance { return f.awaitState(f.start("web", job("exit 3")), runtime.Exited) }},
		{"crash-looping", reachCrashLoop},
		{"stopped", reachStopped},
		{"paused", reachPaused},
		{"deaf to SIGTERM", reachDeaf},
	} {
		if state.name == "crash-looping" && parent.harness.NeverRestarts {
			continue // a crash leaves it exited
		}
		parent.forAnySite.run(parent.T, state.name, func(f *fixture) {
			next := f.replace(state.reach(f), f.revision("web", serving("echo fixed")))
			f.expectListed("web", next)
			f.awaitOutput(next, "fixed")
		})
	}
}

func reachCrashLoop(f *fixture) runtime.Instance {
	return f.awaitInstance(f.start("web", crashing()), "a crash loop", func(now runtime.Instance) bool {
		return now.State == runtime.Restarting && now.Restarts >= 2 && (now.ExitCode == 3 || f.harness.NoExitCodes)
	})
}

func reachStopped(f *fixture) runtime.Instance {
	inst := f.running("web")
	f.must(f.driver.Stop(f.ctx(), inst))
	f.expectState(inst, runtime.Stopped)
	return f.observe(inst)
}

func reachPaused(f *fixture) runtime.Instance {
	inst := f.running("web")
	f.harness.Pause(f.T, inst)
	return f.awaitState(inst, runtime.Paused)
}

func reachDeaf(f *fixture) runtime.Instance {
	inst := f.start("web", deaf())
	f.awaitOutput(inst, "deaf")
	return f.observe(inst)
}

func stopAndRemoveRepeat(f *fixture) {
	inst := f.running("web")
	for range 2 {
		f.must(f.driver.Stop(f.ctx(), inst))
		f.expectState(inst, runtime.Stopped)
	}
	for range 2 {
		f.discard(inst)
		f.expectListed("")
	}
	if err := f.driver.Activate(f.ctx(), inst); err == nil {
		f.Fatal("a removed instance was activated")
	}
}

func stoppedStartsAfresh(f *fixture) {
	// Where the engine restarts instances, the first run crashes so that there is a count to reset.
	script, restarts := fmt.Sprintf(`[ -e "%[1]s/ran" ] || { touch "%[1]s/ran"; exit 1; }`, f.harness.DataDir), 1
	if f.harness.NeverRestarts {
		script, restarts = "true", 0
	}
	before := f.awaitInstance(f.start("web", serving(script)), "a lasting run", func(now runtime.Instance) bool {
		return now.State == runtime.Running && now.Restarts == restarts
	})
	if before.ExitCode != restarts && !f.harness.ForgetsCrashes { // its one crash had code 1
		f.Errorf("after %d restarts, its last exit code is %d", restarts, before.ExitCode)
	}
	if after := f.restart(before); after.Restarts != 0 || !after.StartedAt.After(before.StartedAt) {
		f.Fatalf("the instance was %+v and is now %+v, want a later start and no restarts", before, after)
	}
}

func jobKeepsExitCode(f *fixture) {
	for name, code := range map[string]int{"good": 0, "bad": 7} {
		inst := f.awaitState(f.start(name, job(fmt.Sprint("exit ", code))), runtime.Exited)
		f.driver = f.harness.NewDriver(f.T, f.site)
		if now := f.observe(inst); now.State != runtime.Exited || now.ExitCode != code || now.Restarts != 0 {
			f.Errorf("got %+v, want one run that exited with %d", now, code)
		}
	}
}

func stoppedJobHasNotEnded(f *fixture) {
	inst := f.start("job", job("trap 'exit 0' TERM; echo begun; "+idle))
	f.awaitOutput(inst, "begun")
	f.must(f.driver.Stop(f.ctx(), inst))
	f.expectState(inst, runtime.Stopped)
}

func sitesAreIsolated(f *fixture) {
	other := newFixture(f.T, f.forAnySite)
	ours, theirs := f.running("web"), other.running("web")
	f.expectListed("", ours)
	other.expectListed("web", theirs)

	// A driver may refuse a foreign instance or take it for gone, as long as it leaves it alone.
	f.Log("given a foreign instance:", f.driver.Stop(f.ctx(), theirs), f.driver.Remove(f.ctx(), theirs))
	f.expectUndisturbed(ours)
	f.destroy()
	other.expectUndisturbed(theirs)
}

func newDriverSeesInstances(f *fixture) {
	inst := f.running("web")
	staged := f.stage(f.revision("db", serving("echo up")))
	f.driver = f.harness.NewDriver(f.T, f.site)
	f.expectListed("", inst, staged)
	f.expectUndisturbed(inst)

	f.must(f.driver.Activate(f.ctx(), staged))
	f.awaitState(staged, runtime.Running)
	f.discard(inst)
	f.expectListed("", staged)
}

// loseState deletes the state folder, and goes on with a new driver.
func (f *fixture) loseState() {
	f.Helper()
	// An engine may be writing in the folder while it is deleted.
	f.await("the state folder to go", func() (bool, string) {
		err := errors.Join(os.RemoveAll(f.site.StateDir), os.RemoveAll(f.instancesDir()))
		return err == nil, fmt.Sprint(err)
	})
	f.driver = f.harness.NewDriver(f.T, f.site)
}

func instancesOutlastState(f *fixture) {
	inst := f.running("web")
	f.loseState()
	f.expectListed("", inst)
	f.expectUndisturbed(inst)
	f.expectListed("", f.replace(inst, f.revision("web", serving("echo next"))))
}

func workloadsChangeConcurrently(f *fixture) {
	instances, errs := make([]runtime.Instance, 4), make([]error, 4)
	ctx := f.ctx()
	var revs []runtime.Revision
	for i := range instances {
		revs = append(revs, f.revision(fmt.Sprint("web", i), serving("echo up")))
	}
	var workers sync.WaitGroup
	for i, rev := range revs {
		workers.Go(func() {
			if instances[i], errs[i] = f.driver.Stage(ctx, rev); errs[i] == nil {
				errs[i] = f.driver.Activate(ctx, instances[i])
			}
		})
	}
	workers.Wait()
	f.must(errors.Join(errs...))
	f.expectListed("", instances...)
	for _, inst := range instances {
		f.awaitState(inst, runtime.Running)
	}
}
