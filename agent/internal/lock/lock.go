// Package lock serialises refit processes with file locks, which die with their holder.
package lock

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"refit/agent/internal/owner"
)

const (
	retryEvery = 5 * time.Millisecond
	// quietWait is how long a lock is waited for before its holder is named.
	quietWait = 500 * time.Millisecond
	// MaxWait outlasts any check and grace period in ordinary use.
	MaxWait = 15 * time.Minute
)

// Holder says who has a lock.
type Holder struct {
	PID       int    `json:"pid"`
	Command   string `json:"command"`
	Directory string `json:"directory"`
	State     string `json:"state"`
	// Host is the name that it was given, which it may not go by.
	Host string `json:"host,omitempty"`
}

func (h Holder) String() string {
	if h.PID == 0 {
		return "another refit"
	}
	return fmt.Sprintf("refit %s (pid %d)", h.Command, h.PID)
}

// Locks are one site's.
type Locks struct {
	// Dir is the site's folder for locks and sockets.
	Dir string
	me  Holder
}

// For returns the locks of a site, to be taken in the name of me.
func For(site string, me Holder) (*Locks, error) {
	root, err := runDir()
	if err == nil {
		err = owner.Check(root, site, "$REFIT_RUN")
	}
	me.PID = os.Getpid()
	return &Locks{Dir: filepath.Join(root, site), me: me}, err
}

func runDir() (string, error) {
	switch {
	case os.Getenv("REFIT_RUN") != "":
		return filepath.Abs(os.Getenv("REFIT_RUN"))
	case os.Geteuid() == 0:
		return "/run/refit", nil
	}
	// Not $XDG_RUNTIME_DIR: a login and a cron job of one user must meet at the same lock.
	dir := "/tmp/refit-" + strconv.Itoa(os.Geteuid())
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, _ := info.Sys().(*syscall.Stat_t); !info.IsDir() || int(stat.Uid) != os.Geteuid() || info.Mode().Perm() != 0o700 {
		return "", fmt.Errorf("%s is not a private folder of this user; set REFIT_RUN to one, and to the same one for the agent and every command", dir)
	}
	return dir, nil
}

// Workload locks one workload. If that takes a while, it tells waiting who holds it.
func (l *Locks) Workload(ctx context.Context, name string, patience time.Duration, waiting func(Holder)) (unlock func(), err error) {
	path := filepath.Join(l.Dir, "workloads", name+".lock")
	unlock, err = l.take(ctx, path, quietWait)
	if errors.Is(err, errHeld) {
		waiting(holderOf(path))
		unlock, err = l.take(ctx, path, patience)
	}
	if errors.Is(err, errHeld) {
		return nil, fmt.Errorf("%s has held the lock on %s for over %s", holderOf(path), name, patience)
	}
	return unlock, err
}

// Run marks a run of `refit run` as under way. It fails at once if that is marked already.
func (l *Locks) Run(id string) (unlock func(), err error) {
	path := filepath.Join(l.Dir, "runs", id+".lock")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file := flock.New(path)
	if locked, err := file.TryLock(); !locked {
		return nil, cmp.Or(err, errHeld)
	}
	return func() {
		_ = os.Remove(path) // its id never comes again
		_ = file.Close()
	}, nil
}

func (l *Locks) agentPath() string { return filepath.Join(l.Dir, "agent.lock") }

// Agent marks this process as the site's one agent.
func (l *Locks) Agent(ctx context.Context) (unlock func(), err error) {
	// RunningAgent takes the lock for an instant, hence the wait.
	unlock, err = l.take(ctx, l.agentPath(), quietWait)
	if errors.Is(err, errHeld) {
		holder := holderOf(l.agentPath())
		return nil, fmt.Errorf("%s already runs this site, from %s; stop it first", holder, holder.Directory)
	}
	return unlock, err
}

// RunningAgent returns the site's agent, if there is one.
func (l *Locks) RunningAgent() (Holder, bool) {
	if !isHeld(l.agentPath()) {
		return Holder{}, false
	}
	return holderOf(l.agentPath()), true
}

var errHeld = errors.New("the lock is held")

func (l *Locks) take(ctx context.Context, path string, wait time.Duration) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file := flock.New(path)
	waitCtx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	every := retryEvery
	if wait > MaxWait {
		every = quietWait // as it may go on for hours
	}
	if _, err := file.TryLockContext(waitCtx, every); err != nil {
		if ctx.Err() == nil && waitCtx.Err() != nil {
			return nil, errHeld
		}
		return nil, err
	}
	// The note only informs waiters, so a full disk must not cost the lock.
	if note, err := json.Marshal(l.me); err == nil {
		_ = os.WriteFile(path, note, 0o600)
	}
	return func() { _ = file.Close() }, nil
}

func holderOf(path string) Holder {
	var holder Holder
	if note, err := os.ReadFile(path); err != nil || json.Unmarshal(note, &holder) != nil {
		return Holder{}
	}
	return holder
}
