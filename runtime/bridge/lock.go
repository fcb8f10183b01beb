//go:build linux

package bridge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"refit/internal/wait"
	"refit/runtime"
)

// lockTimeout bounds the wait for the host's lock. It outlasts many transactions of others.
const lockTimeout = 5 * time.Minute

// lockHost takes the host's lock on bridges, and returns a file to close. The lock lasts until every process
// that has the file has done so, which the flock library cannot offer.
func lockHost(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(runtime.HostRunDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(lockPath, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, fmt.Errorf("another refit has held %s for over %s", lockPath, lockTimeout))
	defer cancel()
	for {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return file, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || !wait.Sleep(ctx, 10*time.Millisecond) {
			return nil, errors.Join(context.Cause(ctx), ignore(err, unix.EWOULDBLOCK), file.Close())
		}
	}
}
