//go:build linux

package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"refit/internal/account"
	"refit/internal/wait"
	"refit/runtime/process/internal/ps"
	"refit/runtime/process/internal/runas"
)

// processTree is one run of a command: its main process and all that descend from it. The caller must be a
// subreaper with no other children, so that having no child left means having no descendant.
type processTree struct {
	// main is also the process group.
	main int
	// changed says when to call reap.
	changed chan os.Signal
	// release ends the thread that started it, if it needed one of its own.
	release func()

	paused, exited bool
	exitCode       int
	empty          bool
}

// streams are a command's standard files. Without an input, it gets /dev/null.
type streams struct {
	in, out, err *os.File
	// terminal makes the input its controlling terminal.
	terminal bool
}

func writingTo(output *os.File) streams { return streams{out: output, err: output} }

func startTree(t Task, files streams) (*processTree, error) {
	tree := &processTree{changed: make(chan os.Signal, 1), release: func() {}}
	signal.Notify(tree.changed, syscall.SIGCHLD)
	if err := tree.start(t, files); err != nil {
		signal.Stop(tree.changed)
		tree.release()
		return nil, fmt.Errorf("cannot start %q: %w", t.Command[0], err)
	}
	return tree, nil
}

func (tree *processTree) start(t Task, files streams) error {
	user, err := runas.FindUser(t.User)
	if err == nil {
		err = t.prepareFolders(user)
	}
	if err != nil {
		return err
	}
	if files.in == nil {
		if files.in, err = os.Open(os.DevNull); err != nil {
			return err
		}
		defer files.in.Close()
	}
	sys := &syscall.SysProcAttr{Setpgid: !files.terminal, Setsid: files.terminal, Setctty: files.terminal, Pdeathsig: syscall.SIGKILL}
	fork := func() error {
		program, environ, err := t.resolve(user)
		if err == nil {
			tree.main, err = syscall.ForkExec(program, t.Command, &syscall.ProcAttr{
				Dir: t.Dir, Env: environ, Files: []uintptr{files.in.Fd(), files.out.Fd(), files.err.Fd()}, Sys: sys,
			})
		}
		return err
	}
	if !runas.SwitchesTo(user) {
		return fork()
	}
	sys.Credential = runas.Credential(user)
	if err := files.giveTo(user); err != nil {
		return err
	}
	tree.release, err = runas.OnOwnThread(func() error {
		if err := runas.Reveal(user, t.Dir, t.DataDir); err != nil {
			return err
		}
		return fork()
	})
	return err
}

// giveTo lets the user open the pipes or the terminal again, as a program that logs to /dev/stderr does.
func (s streams) giveTo(user *account.Account) error {
	for _, file := range []*os.File{s.in, s.out, s.err} {
		info, err := file.Stat()
		if err == nil && (s.terminal || info.Mode()&os.ModeNamedPipe != 0) {
			err = file.Chown(user.UID, -1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reap collects what has happened to the children, without blocking.
func (tree *processTree) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED|syscall.WCONTINUED, nil)
		switch {
		case pid <= 0:
			tree.empty = errors.Is(err, syscall.ECHILD)
			return
		case pid != tree.main || tree.exited:
		case status.Exited():
			tree.exited, tree.exitCode = true, status.ExitStatus()
		case status.Signaled():
			tree.exited, tree.exitCode = true, 128+int(status.Signal())
		default:
			tree.paused = status.Stopped()
		}
	}
}

// stop signals the tree, and gives it its grace period to end. The main process gets the first chance to wind
// down those that left its group; they are signalled once it has gone.
func (tree *processTree) stop(p Policy) {
	deadline := time.After(p.Grace)
	tree.signalGroup(p.StopSignal)
	tree.signalGroup(syscall.SIGCONT)
	if !tree.await(&tree.exited, deadline) || tree.empty {
		return
	}
	for _, stat := range ps.Descendants() {
		if stat.PGRP != tree.main {
			ps.IdentityOf(stat).Signal(p.StopSignal, syscall.SIGCONT)
		}
	}
	tree.await(&tree.empty, deadline)
}

// kill kills every process in the tree, and returns when none is left. Every run must end with it.
func (tree *processTree) kill() {
	defer tree.release()
	defer signal.Stop(tree.changed)
	tree.signalGroup(syscall.SIGKILL)
	backoff := wait.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	// Each round catches those that were forked during the one before.
	for round := 0; !tree.empty; round++ {
		for _, stat := range ps.Descendants() {
			ps.IdentityOf(stat).Signal(syscall.SIGKILL)
		}
		tree.await(&tree.empty, time.After(backoff.Delay(round)))
	}
}

func (tree *processTree) signalGroup(sig syscall.Signal) {
	// Until the main process is reaped its pid cannot be reused, so the number is still ours.
	if tree.exited {
		return
	}
	_ = syscall.Kill(-tree.main, sig)
	if group, err := syscall.Getpgid(tree.main); err == nil && group != tree.main {
		_ = syscall.Kill(tree.main, sig)
	}
}

// await reaps until the flag, one of the tree's own, is set.
func (tree *processTree) await(flag *bool, deadline <-chan time.Time) bool {
	for tree.reap(); !*flag; tree.reap() {
		select {
		case <-tree.changed:
		case <-deadline:
			return false
		}
	}
	return true
}
