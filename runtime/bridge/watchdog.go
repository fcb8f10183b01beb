//go:build linux

package bridge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

const (
	watchdogName = "refit-bridge-watchdog"
	// watchdogTimeout bounds a transaction, and is far beyond what one takes.
	watchdogTimeout = 2 * time.Minute
)

// Watchdog carries out a transaction and exits, if this process was started for that. Otherwise it returns at
// once. It must be called first in main.
func Watchdog() {
	if os.Args[0] != watchdogName {
		return
	}
	// The title lacks "refit" so that `pkill -9 refit` spares it.
	_ = os.WriteFile("/proc/self/comm", []byte("bridge-watchdog"), 0o600)
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	var j journal
	outcome, err := "", json.NewDecoder(os.Stdin).Decode(&j)
	if err == nil {
		outcome, err = j.run()
	}
	if err != nil {
		fmt.Print(err)
		syscall.Exit(1)
	}
	fmt.Print(outcome)
	syscall.Exit(0)
}

// transact has a process in a session of its own make, verify and if need be undo the change. That
// one inherits the lock, and goes on if refit dies; if it dies itself, refit undoes the change.
// It also stores the journal, as one that refit had left behind would blame a change that never began.
func transact(j *journal, lock *os.File) (string, error) {
	handed, err := json.Marshal(j)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), watchdogTimeout)
	defer cancel()
	var said bytes.Buffer
	watchdog := exec.CommandContext(ctx, "/proc/self/exe")
	watchdog.Args, watchdog.Dir, watchdog.Stdin, watchdog.Stdout = []string{watchdogName}, "/", bytes.NewReader(handed), &said
	watchdog.ExtraFiles, watchdog.SysProcAttr = []*os.File{lock}, &syscall.SysProcAttr{Setsid: true}
	ended := watchdog.Run()

	undone, err := recoverPending()
	if said.String() == errOutdated.Error() {
		ended = errOutdated
	} else if ended != nil && said.Len() > 0 {
		ended = errors.New(said.String())
	}
	return said.String(), cmp.Or(undone, err, ended)
}
