//go:build linux

package process

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"refit/internal/boot"
	"refit/internal/wait"
)

// identity names one process for good. A pid alone comes round again.
type identity struct {
	PID int `json:"pid"`
	// Started is in clock ticks since Boot.
	Started uint64 `json:"started"`
	Boot    string `json:"boot"`
}

var procFS = sync.OnceValues(procfs.NewDefaultFS)

func openProc(pid int) (procfs.Proc, error) {
	fs, err := procFS()
	if err != nil {
		return procfs.Proc{}, err
	}
	return fs.Proc(pid)
}

func allProcs() (procfs.Procs, error) {
	fs, err := procFS()
	if err != nil {
		return nil, err
	}
	return fs.AllProcs()
}

// liveStat reads a process's status. It fails for one that has ended, also when nobody has reaped it yet.
func liveStat(pid int) (procfs.ProcStat, bool) {
	proc, err := openProc(pid)
	if err != nil {
		return procfs.ProcStat{}, false
	}
	stat, err := proc.Stat()
	// A process whose first thread has ended shows as a zombie while the others run on.
	ended := stat.State == "X" || (stat.State == "Z" && stat.NumThreads <= 1)
	return stat, err == nil && !ended
}

func identityOf(stat procfs.ProcStat) identity {
	return identity{PID: stat.PID, Started: stat.Starttime, Boot: boot.ID()}
}

func identify(pid int) (identity, bool) {
	stat, ok := liveStat(pid)
	return identityOf(stat), ok
}

func (p identity) alive() bool {
	now, ok := identify(p.PID)
	return ok && now == p
}

func (p identity) frozen() bool {
	stat, ok := liveStat(p.PID)
	return ok && identityOf(stat) == p && stat.State == "T"
}

// signal sends the signals to this process, and never to another with its pid. Callers learn the outcome by
// watching for its effect.
func (p identity) signal(signals ...syscall.Signal) {
	for _, sig := range signals {
		_ = p.send(sig)
	}
}

// send is signal for a caller that needs to know whether it was sent.
func (p identity) send(sig syscall.Signal) error {
	// The handle holds a pidfd, so the pid cannot change hands between the check and the signal.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !p.alive() {
		return os.ErrProcessDone
	}
	return handle.Signal(sig)
}

// awaitExit waits for the process to end. It returns an error only when the context ends first.
func (p identity) awaitExit(ctx context.Context) error {
	p.sleepOnPidfd(ctx)
	return poll(ctx, func() (bool, error) { return !p.alive(), nil })
}

// sleepOnPidfd blocks until the process ends, on kernels that have pidfds. That spares awaitExit its polling.
func (p identity) sleepOnPidfd(ctx context.Context) {
	fd, err := unix.PidfdOpen(p.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	defer context.AfterFunc(ctx, func() { _ = pidfd.Close() })()
	if conn, err := pidfd.SyscallConn(); err == nil {
		_ = conn.Read(func(uintptr) bool { return !p.alive() })
	}
}

// poll asks until done says yes or fails, quickly at first.
func poll(ctx context.Context, done func() (bool, error)) error {
	backoff := wait.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}
	for round := 0; ; round++ {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !wait.Sleep(ctx, backoff.Delay(round)) {
			return context.Cause(ctx)
		}
	}
}
