//go:build linux

package supervise

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// This binary is executed again under these names. Supervisors of earlier releases are found by
// theirs, so it must not change.
const (
	SupervisorName = "refit-supervisor"
	RunnerName     = "refit-runner"
)

// init takes over, and never returns, if the driver started this process.
func init() {
	switch {
	case len(os.Args) == 3 && os.Args[0] == SupervisorName:
		becomeParent("supervisor")
		syscall.Exit(runSupervisor(os.Stdin))
	case len(os.Args) == 1 && os.Args[0] == RunnerName:
		becomeParent("runner")
		syscall.Exit(runTask(os.Stdin, os.Stdout))
	case len(os.Args) == 2 && os.Args[0] == RunnerName:
		files := inheritedStreams()
		becomeParent("runner")
		syscall.Exit(runAttached(os.Stdin, files))
	}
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
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
