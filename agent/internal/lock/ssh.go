package lock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"refit/internal/wait"
)

// Rollout marks this process as the one that serves a `deploy --ssh` of the site. The operator is who runs that.
func (l *Locks) Rollout(ctx context.Context, operator string) (unlock func(), err error) {
	own, path := *l, filepath.Join(l.Dir, "ssh.lock")
	own.me.Command += " --ssh by " + operator
	unlock, err = own.take(ctx, path, quietWait)
	if errors.Is(err, errHeld) {
		return nil, fmt.Errorf("%s is at work on this machine; try again when it has ended", holderOf(path))
	}
	return unlock, err
}

// Turn waits until a deploy whose operator has gone has given way, as the wait for a bad start must not keep out its fix.
// The context that it returns ends when this one is to give way in turn.
func (l *Locks) Turn(ctx context.Context) (_ context.Context, unlock func(), err error) {
	next := filepath.Join(l.Dir, "ssh-next.lock")
	stopAsking, err := l.take(ctx, next, MaxWait)
	if err != nil {
		return nil, nil, err
	}
	release, err := l.take(ctx, filepath.Join(l.Dir, "ssh-turn.lock"), MaxWait)
	if stopAsking(); err != nil {
		return nil, nil, fmt.Errorf("an earlier deploy has not ended: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for wait.Sleep(ctx, 200*time.Millisecond) && !isHeld(next) {
		}
	}()
	return ctx, func() { cancel(); release() }, nil
}

func isHeld(path string) bool {
	file := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer file.Close()
	free, err := file.TryRLock()
	return !free && err == nil
}
