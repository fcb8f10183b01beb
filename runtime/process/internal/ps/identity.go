//go:build linux

package ps

import (
	"context"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"refit/internal/boot"
	"refit/internal/wait"
)

// Identity names one process for good. A pid alone comes round again.
type Identity struct {
	PID int `json:"pid"`
	// Started is in clock ticks since Boot.
	Started uint64 `json:"started"`
	Boot    string `json:"boot"`
}

func IdentityOf(stat Stat) Identity {
	return Identity{PID: stat.PID, Started: stat.Starttime, Boot: boot.ID()}
}

func Identify(pid int) (Identity, bool) {
	stat, ok := LiveStat(pid)
	return IdentityOf(stat), ok
}

func (p Identity) Alive() bool {
	now, ok := Identify(p.PID)
	return ok && now == p
}

func (p Identity) Frozen() bool {
	stat, ok := LiveStat(p.PID)
	return ok && IdentityOf(stat) == p && stat.State == "T"
}

// Signal sends the signals to this process, and never to another with its pid. Callers learn the outcome by
// watching for its effect.
func (p Identity) Signal(signals ...syscall.Signal) {
	for _, sig := range signals {
		_ = p.Send(sig)
	}
}

// Send is Signal for a caller that needs to know whether it was sent.
func (p Identity) Send(sig syscall.Signal) error {
	// The handle holds a pidfd, so the pid cannot change hands between the check and the signal.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !p.Alive() {
		return os.ErrProcessDone
	}
	return handle.Signal(sig)
}

// AwaitExit waits for the process to end. It returns an error only when the context ends first.
func (p Identity) AwaitExit(ctx context.Context) error {
	p.sleepOnPidfd(ctx)
	return wait.Poll(ctx, func() (bool, error) { return !p.Alive(), nil })
}

// sleepOnPidfd blocks until the process ends, on kernels that have pidfds. That spares AwaitExit its polling.
func (p Identity) sleepOnPidfd(ctx context.Context) {
	fd, err := unix.PidfdOpen(p.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	defer context.AfterFunc(ctx, func() { _ = pidfd.Close() })()
	if conn, err := pidfd.SyscallConn(); err == nil {
		_ = conn.Read(func(uintptr) bool { return !p.Alive() })
	}
}
