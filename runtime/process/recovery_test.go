//go:build linux

package process

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/process/internal/ps"
	"refit/runtime/process/internal/supervise"
)

func TestOrphansOfAKilledSupervisorAreReportedAndEnded(t *testing.T) {
	for name, end := range map[string]func(*fixture, runtime.Instance) error{
		"by Stop":     func(f *fixture, inst runtime.Instance) error { return f.driver.Stop(f.ctx, inst) },
		"by Remove":   func(f *fixture, inst runtime.Instance) error { return f.driver.Remove(f.ctx, inst) },
		"by Activate": func(f *fixture, inst runtime.Instance) error { return f.driver.Activate(f.ctx, inst) },
		"by a successor, with the state lost too": func(f *fixture, _ runtime.Instance) error {
			f.must(os.RemoveAll(f.base + "/state"))
			return f.driver.Activate(f.ctx, f.stage(withShortGrace(shell("exec sleep 1000"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			inst := f.start(withShortGrace(shell("trap '' TERM; " + forkStrays + "exec sleep 1000")))
			tree := f.tree()
			f.killSupervisor(inst)
			if now := f.only(); now.State != runtime.Running || now.Stale == "" {
				t.Errorf("got %+v, want it running and stale", now)
			}
			f.must(end(f, inst))
			f.expectDead(tree)
		})
	}
}

func TestWatchReportsAKilledSupervisor(t *testing.T) {
	f := newFixture(t)
	inst := f.start(shell("echo $$ > main; exec sleep 1000"))
	f.pidFiles("main")
	ctx, cancel := context.WithCancel(f.ctx)
	var names []string
	_ = f.driver.Watch(ctx, func(name string) {
		if names = append(names, name); name == "" {
			f.killSupervisor(inst)
		} else {
			cancel()
		}
	})
	cancel()
	if len(names) != 2 || names[1] != "app" {
		t.Errorf("got the calls %q", names)
	}
	f.await(runtime.Stopped)
}

func TestWatchEndsWhenTheStateFolderIsDeleted(t *testing.T) {
	f := newFixture(t)
	err := f.driver.Watch(f.ctx, func(string) { f.must(os.RemoveAll(f.base + "/state")) })
	if err == nil || !strings.Contains(err.Error(), "was deleted") {
		t.Errorf("got %v", err)
	}
}

func TestAProcessThatReusesASupervisorsPidIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	cmd := exec.CommandContext(t.Context(), "sleep", "1000")
	f.must(cmd.Start())
	bystander, _ := ps.Identify(cmd.Process.Pid)
	earlier, beforeReboot := bystander, bystander
	earlier.Started--
	beforeReboot.Boot = "another boot"

	for _, supervisor := range []ps.Identity{earlier, beforeReboot} {
		rec, err := f.driver.store.read(f.stage(shell("true")).ID)
		f.must(err)
		rec.State, rec.Supervisor = supervise.Running, supervisor
		f.must(f.driver.store.file(store.recordPath, rec.ID).Write(rec))
		inst := f.only()
		if inst.State != runtime.Stopped || inst.PID != 0 {
			t.Errorf("got %+v, want it stopped", inst)
		}
		supervisor.Signal(syscall.SIGTERM)
		f.must(f.driver.Stop(f.ctx, inst))
		f.must(f.driver.Remove(f.ctx, inst))
	}
	f.must(cmd.Process.Kill())
	if err := cmd.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("the bystander ended with %v, before the test killed it", err)
	}
}

func TestASupervisorRestoresWhatWasLost(t *testing.T) {
	for name, lose := range map[string]func(s store, id string) error{
		"the whole folder": func(s store, _ string) error { return os.RemoveAll(s.dir) },
		"its record":       func(s store, id string) error { return os.Remove(s.recordPath(id)) },
		"half its record":  func(s store, id string) error { return os.Truncate(s.recordPath(id), 40) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			before := f.start(shell("echo hello; exec sleep 1000"))
			f.awaitOutput("hello")
			f.must(lose(f.driver.store, before.ID))
			if now := f.only(); now.ID != before.ID || now.Hash != before.Hash || now.PID != before.PID {
				t.Errorf("the instance was %+v and is now %+v", before, now)
			}
			f.awaitOutput("hello")

			// The supervisor was asked until its record was back, so it may still be writing.
			lab.Eventually(t, "the second loss", func() bool { return lose(f.driver.store, before.ID) == nil })
			f.must(f.driver.Stop(f.ctx, before))
			f.expectDead(f.processes())
		})
	}
}

func TestADamagedRecordCanBeReplaced(t *testing.T) {
	f := newFixture(t)
	id := f.stage(shell("true")).ID
	f.must(os.Truncate(f.driver.store.recordPath(id), 0))
	inst := f.only()
	if inst.ID != id || inst.Name != "app" || inst.Hash != "" || inst.State != runtime.Stopped {
		t.Errorf("got %+v", inst)
	}
	f.must(f.driver.Stop(f.ctx, inst))
	f.must(f.driver.Remove(f.ctx, inst))
	f.start(shell("exec sleep 1000"))
}

func TestARecordOfALaterFormatIsAnError(t *testing.T) {
	f := newFixture(t)
	f.must(os.WriteFile(f.driver.store.recordPath(f.stage(shell("true")).ID), []byte(`{"version": 2, "tag": 1}`), 0o600))
	if _, err := f.driver.List(f.ctx, ""); err == nil || !strings.Contains(err.Error(), "upgrade refit") {
		t.Errorf("got %v", err)
	}
}

func TestAJobsExitIsRecordedOnceTheDiskTakesIt(t *testing.T) {
	f := newFixture(t)
	f.start(job("echo $$ > main; until [ -e release ]; do sleep 0.01; done; exit 9"))
	main, records := f.pidFiles("main")[0], f.driver.store.recordsDir()
	f.must(os.RemoveAll(records))
	f.must(os.WriteFile(records, []byte("in the way"), 0o600))
	f.touch("release")
	f.must(main.AwaitExit(f.ctx))
	f.must(os.Remove(records))
	if inst := f.await(runtime.Exited); inst.ExitCode != 9 {
		t.Errorf("got %+v", inst)
	}
}

func TestASupervisorRunsNothingIfRefitDiesBeforeGivingItsOrders(t *testing.T) {
	f := newFixture(t)
	cmd, control, err := spawn(nil, nil, supervise.SupervisorName, f.stage(shell("true")).ID, f.driver.store.dir)
	f.must(err)
	f.must(control.Close())
	if err := cmd.Wait(); err == nil || f.only().State != runtime.Created {
		t.Errorf("the supervisor ended with %v and left %+v", err, f.only())
	}
}

func TestListingCreatesNothing(t *testing.T) {
	f := newFixture(t)
	_, err := f.driver.List(f.ctx, "")
	f.must(err)
	if _, err := os.Stat(f.base + "/state"); !os.IsNotExist(err) {
		t.Errorf("got %v, want no state folder", err)
	}
}

func TestACheckLeavesNothingBehind(t *testing.T) {
	const script = forkStrays + `mkdir -p "$REFIT_DATA/a/b"; chmod 500 "$REFIT_DATA/a"; until [ -e release ]; do sleep 0.01; done`
	for name, end := range map[string]func(f *fixture, refit *os.Process){
		"when it ends":         func(f *fixture, _ *os.Process) { f.touch("release") },
		"when refit is killed": func(f *fixture, refit *os.Process) { f.must(refit.Kill()) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			refit := f.refit("check", "echo $PPID > runner; "+script)
			f.must(refit.Start())
			processes := append(f.pidFiles("runner"), f.tree()...)
			end(f, refit.Process)
			_ = refit.Wait()
			lab.Eventually(t, "the runner to end", func() bool { return !processes[0].Alive() })
			f.expectDead(processes)
			if left, err := os.ReadDir(f.driver.store.scratchRoot()); len(left) > 0 {
				t.Errorf("left %v (%v)", left, err)
			}
		})
	}
}

func TestACheckIsOverWhenItsCancelledCallReturns(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	process, ended := shell(forkStrays+"exec sleep 1000"), make(chan error, 1)
	go func() {
		_, err := f.driver.Check(ctx, revisionIn(f.base, process), process.Command, lab.Patience)
		ended <- err
	}()
	tree := f.tree()
	cancel()
	if err := <-ended; err == nil {
		t.Error("got no error")
	}
	f.expectDead(tree)
}

func TestACheckThatCannotStartFailsAndSaysWhy(t *testing.T) {
	f := newFixture(t)
	result, err := f.driver.Check(f.ctx, revisionIn(f.base, shell("true")), []string{"no-such-tool"}, lab.Patience)
	if err != nil || result.ExitCode != runtime.ExitNotFound || !strings.Contains(result.Output, "no such program") {
		t.Errorf("got %+v and %v", result, err)
	}
}
