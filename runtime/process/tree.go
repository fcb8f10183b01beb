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

// processTree is one run of a command: its main process and all that descend from it. The caller must be a
// subreaper with no other children, so that having no child left means having no descendant.
type processTree struct {
	// main is also the process group.
	main int
	// changed says when to call reap.
	changed chan os.Signal

	paused, exited bool
	exitCode       int
	empty          bool
}

func startTree(t task, output *os.File) (*processTree, error) {
	tree := &processTree{changed: make(chan os.Signal, 1)}
	signal.Notify(tree.changed, syscall.SIGCHLD)
	if err := tree.start(t, output); err != nil {
		signal.Stop(tree.changed)
		return nil, fmt.Errorf("cannot start %q: %w", t.Command[0], err)
	}
	return tree, nil
}

func (tree *processTree) start(t task, output *os.File) error {
	program, environ, err := t.prepare()
	if err != nil {
		return err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	tree.main, err = syscall.ForkExec(program, t.Command, &syscall.ProcAttr{
		Dir:   t.Dir,
		Env:   environ,
		Files: []uintptr{null.Fd(), output.Fd(), output.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	return err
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
func (tree *processTree) stop(p policy) {
	deadline := time.After(p.grace)
	tree.signalGroup(p.stopSignal)
	tree.signalGroup(syscall.SIGCONT)
	if !tree.await(&tree.exited, deadline) || tree.empty {
		return
	}
	for _, stat := range descendants() {
		if stat.PGRP != tree.main {
			identityOf(stat).signal(p.stopSignal, syscall.SIGCONT)
		}
	}
	tree.await(&tree.empty, deadline)
}

// kill kills every process in the tree, and returns when none is left. Every run must end with it.
func (tree *processTree) kill() {
	defer signal.Stop(tree.changed)
	tree.signalGroup(syscall.SIGKILL)
	backoff := wait.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	// Each round catches those that were forked during the one before.
	for round := 0; !tree.empty; round++ {
		for _, stat := range descendants() {
			identityOf(stat).signal(syscall.SIGKILL)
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

func childrenByParent() map[int][]procfs.ProcStat {
	procs, _ := allProcs() // A caller that misses a process looks again, or reports that.
	children := map[int][]procfs.ProcStat{}
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	return children
}

func descendants() []procfs.ProcStat {
	children := childrenByParent()
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID)
	}
	return found
}
