//go:build linux

package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"refit/internal/wait"
)

// family is one run of a command: its main process and all that descend from it. It is for a
// subreaper that has no other children, where having no child left means having no descendant.
type family struct {
	// main is also the process group.
	main int
	// changed says when to call reap.
	changed chan os.Signal

	paused, exited bool
	exitCode       int
	extinct        bool
}

func startFamily(t task, output *os.File) (*family, error) {
	f := &family{changed: make(chan os.Signal, 1)}
	signal.Notify(f.changed, syscall.SIGCHLD)
	if err := f.start(t, output); err != nil {
		signal.Stop(f.changed)
		return nil, fmt.Errorf("cannot start %q: %w", t.Command[0], err)
	}
	return f, nil
}

func (f *family) start(t task, output *os.File) error {
	program, environ, err := t.prepare()
	if err != nil {
		return err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	f.main, err = syscall.ForkExec(program, t.Command, &syscall.ProcAttr{
		Dir:   t.Dir,
		Env:   environ,
		Files: []uintptr{null.Fd(), output.Fd(), output.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	return err
}

// reap collects what has happened to the children, without blocking.
func (f *family) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED|syscall.WCONTINUED, nil)
		switch {
		case pid <= 0:
			f.extinct = errors.Is(err, syscall.ECHILD)
			return
		case pid != f.main || f.exited:
		case status.Exited():
			f.exited, f.exitCode = true, status.ExitStatus()
		case status.Signaled():
			f.exited, f.exitCode = true, 128+int(status.Signal())
		default:
			f.paused = status.Stopped()
		}
	}
}

// stop gives the family its grace period to end. The main process gets the first chance to wind
// down those that left its group; they are signalled once it has gone.
func (f *family) stop(p policy) {
	deadline := time.After(p.grace)
	f.signalGroup(p.stopSignal)
	f.signalGroup(syscall.SIGCONT)
	if !f.await(&f.exited, deadline) || f.extinct {
		return
	}
	for _, stat := range descendants() {
		if stat.PGRP != f.main {
			identityOf(stat).signal(p.stopSignal, syscall.SIGCONT)
		}
	}
	f.await(&f.extinct, deadline)
}

// kill returns when nobody is left. It must end every run.
func (f *family) kill() {
	defer signal.Stop(f.changed)
	f.signalGroup(syscall.SIGKILL)
	backoff := wait.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	// Each round catches those that were forked during the one before.
	for round := 0; !f.extinct; round++ {
		for _, stat := range descendants() {
			identityOf(stat).signal(syscall.SIGKILL)
		}
		f.await(&f.extinct, time.After(backoff.Delay(round)))
	}
}

func (f *family) signalGroup(sig syscall.Signal) {
	// Until the main process is reaped its pid cannot be reused, so the number is still ours.
	if f.exited {
		return
	}
	_ = syscall.Kill(-f.main, sig)
	if group, err := syscall.Getpgid(f.main); err == nil && group != f.main {
		_ = syscall.Kill(f.main, sig)
	}
}

// await reaps until the flag, one of f's own, is set.
func (f *family) await(flag *bool, deadline <-chan time.Time) bool {
	for f.reap(); !*flag; f.reap() {
		select {
		case <-f.changed:
		case <-deadline:
			return false
		}
	}
	return true
}

func descendants() []procfs.ProcStat {
	procs, _ := allProcs() // Callers go on until no child is left, so a miss is made up for.
	children := map[int][]procfs.ProcStat{}
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID)
	}
	return found
}
