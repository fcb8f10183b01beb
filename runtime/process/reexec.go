//go:build linux

package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This binary is executed again under these names. Supervisors of earlier releases are found by
// theirs, so it must not change.
const (
	supervisorName = "refit-supervisor"
	runnerName     = "refit-runner"
)

// canReexec keeps a program that forgot Supervise from starting copies of itself without end.
var canReexec atomic.Bool

// Supervise runs the supervisor or the runner and exits, if the driver started this process as one. Otherwise
// it returns at once. It must be called first in main.
func Supervise() {
	switch {
	case len(os.Args) == 3 && os.Args[0] == supervisorName:
		becomeParent("supervisor")
		syscall.Exit(runSupervisor(os.Args[2], os.Stdin))
	case len(os.Args) == 1 && os.Args[0] == runnerName:
		becomeParent("runner")
		syscall.Exit(runTask(os.Stdin, os.Stdout))
	case len(os.Args) == 2 && os.Args[0] == runnerName:
		files := inheritedStreams()
		becomeParent("runner")
		syscall.Exit(runAttached(os.Stdin, files))
	}
	canReexec.Store(true)
}

// spawn executes this binary again, in a session of its own. The returned socket is the new
// process's standard input, and carries its orders and its answer.
func spawn(output io.Writer, extra []*os.File, args ...string) (*exec.Cmd, *os.File, error) {
	if !canReexec.Load() {
		return nil, nil, errors.New("this program did not call process.Supervise")
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		// This is the running binary, even when its file has been replaced or deleted.
		Path:        "/proc/self/exe",
		Args:        args,
		Env:         []string{"GOMAXPROCS=1", "GOGC=25"},
		Dir:         "/",
		Stdin:       theirs,
		Stdout:      output,
		ExtraFiles:  extra,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   time.Second,
	}
	for name, value := range inheritedEnvironment() {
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

// becomeParent sheds what came from refit's own caller, and becomes the parent of every descendant that loses its parent.
func becomeParent(title string) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // It cannot fail since Linux 3.4.
	// The title lacks "refit" so that `pkill refit` stops no workload.
	_ = os.WriteFile("/proc/self/comm", []byte(title), 0o600)
	// A signal ignored by nohup or a shell would stay ignored in the command; a handled one does not.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT)
	closeInheritedFiles()
}

// closeInheritedFiles lets go of locks and pipes such as those of flock(1) or make.
// What Go opened itself is close-on-exec, which an inherited file cannot be.
func closeInheritedFiles() {
	self, err := openProc(os.Getpid())
	if err != nil {
		return
	}
	fds, _ := self.FileDescriptors()
	for _, fd := range fds {
		if flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(int(fd))
		}
	}
}
