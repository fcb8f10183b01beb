//go:build linux

package process

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/process/internal/ps"
	"refit/spec"
)

func TestTheEnvironmentIsOnlyWhatIsPromised(t *testing.T) {
	for name, value := range map[string]string{"HOME": "/home/a", "USER": "a", "LANG": "C", "TOKEN": "secret"} {
		t.Setenv(name, value)
	}
	f := newFixture(t)
	f.start(&spec.Process{
		Command:     []string{"env"},
		Environment: map[string]string{"LANG": "de", "ODD": `$(a) "b"`},
		Lifecycle:   spec.Lifecycle{Restart: "no"},
	})
	f.await(runtime.Exited)
	want := fmt.Sprintf("HOME=/home/a\nLANG=de\nODD=$(a) \"b\"\nPATH=%s\nREFIT_DATA=%s/state/data/app\nUSER=a\n", os.Getenv("PATH"), f.base)
	if got := f.logs(runtime.LogOptions{}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestTheCommandIsFoundFromItsOwnFolderAndPath(t *testing.T) {
	for _, process := range []*spec.Process{
		{Command: []string{"./tool"}},
		{Command: []string{"tool"}, Environment: map[string]string{"PATH": "/nowhere:."}},
	} {
		f := newFixture(t)
		f.must(os.WriteFile(f.work+"/tool", []byte("#!/bin/sh\necho found"), 0o700))
		f.start(process)
		f.awaitOutput("found")
	}
}

func TestActivateSaysWhyACommandCannotStart(t *testing.T) {
	for command, want := range map[string]string{
		"no-such-tool": `cannot start "no-such-tool": no such program in PATH`,
		"./absent":     `cannot start "./absent": no such file`,
		"./plain":      `cannot start "./plain": permission denied`,
	} {
		f := newFixture(t)
		f.touch("plain")
		err := f.driver.Activate(f.ctx, f.stage(&spec.Process{Command: []string{command}}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if inst := f.only(); inst.State != runtime.Exited || inst.ExitCode != runtime.ExitNotFound {
			t.Errorf("%s left %+v", command, inst)
		}
		f.awaitOutput(want)
	}
}

func TestStageRefusesWhatCannotRun(t *testing.T) {
	f := newFixture(t)
	for want, spoil := range map[string]func(*runtime.Revision, *spec.Process){
		"with a command": func(_ *runtime.Revision, p *spec.Process) { p.Command = nil },
		"stop signal":    func(_ *runtime.Revision, p *spec.Process) { p.StopSignal = "SIGNONE" },
		"restart policy": func(_ *runtime.Revision, p *spec.Process) { p.Restart = "sometimes" },
		"needs a count":  func(_ *runtime.Revision, p *spec.Process) { p.Restart = "on-failure:x" },
		"cannot name":    func(r *runtime.Revision, _ *spec.Process) { r.Name = "../app" },
	} {
		process := shell("true")
		rev := revisionIn(f.base, process)
		spoil(&rev, process)
		if _, err := f.driver.Stage(f.ctx, rev); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRestartPolicies(t *testing.T) {
	const succeedsThirdTime = `echo >> runs; [ $(wc -l < runs) = 3 ]`
	for _, tt := range []struct {
		policy, script     string
		restarts, exitCode int
	}{
		{"no", "kill -9 $$", 0, 137},
		{"on-failure", succeedsThirdTime, 2, 0},
		{"on-failure:1", succeedsThirdTime, 1, 1},
	} {
		f := newFixture(t)
		process := shell(tt.script)
		process.Restart = tt.policy
		f.start(process)
		if inst := f.await(runtime.Exited); inst.Restarts != tt.restarts || inst.ExitCode != tt.exitCode {
			t.Errorf("%+v gave %+v", tt, inst)
		}
	}
}

func TestARestartUsesTheFolderThatIsThereNow(t *testing.T) {
	f := newFixture(t)
	f.start(shell("ls; echo $$ > main; exec sleep 1000"))
	main := f.pidFiles("main")[0]
	f.must(os.RemoveAll(f.work))
	main.Signal(syscall.SIGKILL)
	f.awaitOutput("working folder")

	f.must(os.MkdirAll(f.base+"/next/rewritten", 0o700))
	f.must(os.Rename(f.base+"/next", f.work))
	f.awaitOutput("rewritten")
}

func TestStopSendsTheStopSignalAndWaitsForTheWholeGroup(t *testing.T) {
	f := newFixture(t)
	f.must(os.WriteFile(f.work+"/server", []byte(`trap 'touch stopping; until [ -e release ]; do sleep 0.01; done; echo drained; exit' USR2
		echo up; while :; do sleep 0.01; done`), 0o600))
	process := shell("sh server; echo unreachable")
	process.StopSignal = "SIGUSR2"
	inst := f.start(process)
	f.awaitOutput("up")

	stopped := make(chan error, 1)
	go func() { stopped <- f.driver.Stop(f.ctx, inst) }()
	lab.Eventually(t, "the signal", func() bool { _, err := os.Stat(f.work + "/stopping"); return err == nil })
	f.touch("release")
	f.must(<-stopped)
	if inst, out := f.only(), f.logs(runtime.LogOptions{}); inst.ExitCode != 128+int(syscall.SIGUSR2) || !strings.Contains(out, "drained") {
		t.Errorf("got %+v with the output %q", inst, out)
	}
}

func TestStopEndsEveryDescendant(t *testing.T) {
	for name, process := range map[string]*spec.Process{
		"that obeys":   shell(forkStrays + "exec sleep 1000"),
		"that is deaf": withShortGrace(shell("trap '' TERM; " + forkStrays + "exec sleep 1000")),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			inst := f.start(process)
			tree := f.tree()
			f.must(f.driver.Stop(f.ctx, inst))
			f.expectDead(append(tree, f.processes()...))
		})
	}
}

func TestDescendantsEndWithTheMainProcess(t *testing.T) {
	f := newFixture(t)
	f.start(job("trap '' TERM; " + forkStrays + "exec sleep 1000"))
	tree := f.tree()
	tree[0].Signal(syscall.SIGKILL)
	f.await(runtime.Exited)
	f.expectDead(tree)
}

func TestAFrozenProcessOrSupervisorIsPausedAndCanBeStopped(t *testing.T) {
	for _, which := range []string{"main", "supervisor"} {
		f := newFixture(t)
		inst := f.start(shell("echo $PPID > supervisor; echo $$ > main; exec sleep 1000"))
		target := f.pidFiles(which)[0]
		target.Signal(syscall.SIGSTOP)
		f.await(runtime.Paused)
		target.Signal(syscall.SIGCONT)
		f.await(runtime.Running)
		target.Signal(syscall.SIGSTOP)
		f.await(runtime.Paused)
		f.must(f.driver.Stop(f.ctx, inst))
		if inst := f.only(); inst.State != runtime.Stopped || inst.ExitCode != 128+int(syscall.SIGTERM) {
			t.Errorf("with %s frozen, Stop left %+v", which, inst)
		}
	}
}

func TestRemoveRefusesARunningInstance(t *testing.T) {
	f := newFixture(t)
	if err := f.driver.Remove(f.ctx, f.start(shell("exec sleep 1000"))); err == nil || f.only().State != runtime.Running {
		t.Errorf("got %v and %+v", err, f.only())
	}
}

func TestASupervisorOutlivesRefitAndKeepsNothingOfIt(t *testing.T) {
	f := newFixture(t)
	lock, err := os.Create(f.base + "/lock")
	f.must(err)
	f.must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	refit := f.refit("start", "echo $$ > main; exec sleep 1000")
	cmd := exec.CommandContext(f.ctx, "sh", append([]string{"-c", `trap '' HUP INT; exec "$@"`, "sh"}, refit.Args...)...)
	cmd.ExtraFiles, cmd.Dir = []*os.File{lock}, f.base
	f.run(cmd)
	f.must(lock.Close())

	probe := flock.New(lock.Name())
	defer probe.Close()
	if free, err := probe.TryLock(); !free {
		t.Errorf("refit's lock is still held (%v)", err)
	}
	inst, main := f.only(), f.pidFiles("main")[0]
	supervisor, _ := ps.LiveStat(inst.PID)
	command, _ := ps.LiveStat(main.PID)
	cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", inst.PID))
	if supervisor.Session != inst.PID || cwd != "/" || command.PPID != inst.PID || command.PGRP != main.PID {
		t.Errorf("the supervisor is %+v in %s, and the command %+v", supervisor, cwd, command)
	}
	main.Signal(syscall.SIGINT)
	f.must(main.AwaitExit(f.ctx))
}

func TestAnInstanceStartsAfterTheBinaryWasDeleted(t *testing.T) {
	f := newFixture(t)
	refit := f.refit("upgrade and start", "echo again")
	f.run(exec.Command("cp", refit.Path, f.base+"/refit"))
	f.run(exec.CommandContext(f.ctx, f.base+"/refit", refit.Args[1:]...))
	f.awaitOutput("again\nagain\n")
}

func TestStateIsPrivateAndGoesWithTheInstance(t *testing.T) {
	f := newFixture(t)
	inst := f.start(job("echo hello"))
	f.await(runtime.Exited)
	files := func() (names []string) {
		f.must(filepath.Walk(f.base+"/state", func(path string, info fs.FileInfo, err error) error {
			f.must(err)
			if info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has mode %s", path, info.Mode())
			}
			names = append(names, info.Name())
			return nil
		}))
		return names
	}
	if names := files(); !slices.Contains(names, inst.ID+".json") {
		t.Errorf("the state folder holds %q", names)
	}
	f.must(os.WriteFile(filepath.Join(f.driver.store.recordsDir(), "."+inst.ID+".json123"), []byte("{"), 0o600))
	f.must(f.driver.Remove(f.ctx, f.only()))
	if names := files(); !slices.Equal(names, []string{"state", "data", "app", "instances", "logs"}) {
		t.Errorf("the state folder holds %q", names)
	}
}

func TestACrashHasItsTimeAlsoOnceTheProcessRunsAgain(t *testing.T) {
	f := newFixture(t)
	before := f.start(shell("exec sleep 1000"))
	f.crash(before)
	if now := f.only(); !before.EndedAt.IsZero() || now.EndedAt.Before(before.StartedAt) || now.EndedAt.After(now.StartedAt) {
		t.Errorf("it was %+v, and is %+v", before, now)
	}
}
