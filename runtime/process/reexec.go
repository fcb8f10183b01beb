//go:build linux

package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"refit/runtime/process/internal/supervise"
)

// spawn executes this binary again, in a session of its own. The returned socket is the new
// process's standard input, and carries its orders and its answer.
func spawn(output io.Writer, extra []*os.File, args ...string) (*exec.Cmd, *os.File, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		// This is the running binary, even when its file has been replaced or deleted.
		Path:        "/proc/self/exe",
		Args:        args,
		Env:         []string{"GOMAXPROCS=1", "GOGC=50"}, // for less memory
		Dir:         "/",
		Stdin:       theirs,
		Stdout:      output,
		ExtraFiles:  extra,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   time.Second,
	}
	for name, value := range supervise.InheritedEnvironment() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("start %s: %w", args[0], err), ours.Close())
	}
	return cmd, ours, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	// Reads on a non-blocking file are interrupted by closing it.
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control"), nil
}
