package netboot

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"refit/internal/wait"
	"refit/runtime"
	"refit/spec"
)

// claimTimeout bounds the wait for another refit. It outlasts an install.
const claimTimeout = 2 * time.Hour

var (
	lockDir = runtime.HostRunDir

	// claimsMu guards claims and all that is in them.
	claimsMu sync.Mutex
	claims   = map[string]*claim{}
)

// claim is this process's hold on an interface. The kernel frees its lock if the process is killed.
type claim struct {
	name  string
	lock  *flock.Flock
	users int
	// listeners is nil unless a server is armed.
	listeners *listeners
}

// Reserve waits until no other refit process boots servers on the interface, and keeps it so until release. Nothing listens.
// Arm does this too. Call it earlier, so that no machine is powered off and then has to wait.
func Reserve(ctx context.Context, config spec.Netboot, report func(string)) (release func(), err error) {
	held, err := claimInterface(ctx, config.Interface, report)
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(held.release), nil
}

func claimInterface(ctx context.Context, name string, report func(string)) (*claim, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, claimTimeout, fmt.Errorf("it has not finished in %s", claimTimeout))
	defer cancel()
	for tries := 0; ; tries++ {
		if held, err := tryClaim(name); held != nil || err != nil {
			return held, err
		}
		if tries == 0 && report != nil {
			report("waiting for another refit, which is booting a server on " + name)
		}
		if !wait.Sleep(ctx, 100*time.Millisecond) {
			return nil, fmt.Errorf("waiting for another refit, which is booting a server on %s: %w", name, context.Cause(ctx))
		}
	}
}

// tryClaim returns nil if another process has the interface.
func tryClaim(name string) (*claim, error) {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	if claims[name] == nil {
		lock := flock.New(filepath.Join(lockDir, "netboot-"+url.PathEscape(name)+".lock"))
		locked, err := false, os.MkdirAll(lockDir, 0o700)
		if err == nil {
			locked, err = lock.TryLock()
		}
		if err != nil {
			return nil, fmt.Errorf("cannot take the lock on network boot, which needs root: %w", err)
		}
		if !locked {
			return nil, nil
		}
		claims[name] = &claim{name: name, lock: lock}
	}
	claims[name].users++
	return claims[name], nil
}

func (c *claim) release() {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	if c.users--; c.users == 0 {
		c.lock.Close()
		delete(claims, c.name)
	}
}

// add listens if a is the first. The others share its address and port.
func (c *claim) add(a *Armed) error {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	if c.listeners == nil {
		opened, err := listen(a.config)
		if err != nil {
			return err
		}
		c.listeners = opened
	}
	return c.listeners.responder.add(a)
}

func (c *claim) remove(a *Armed) {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	if c.listeners != nil && c.listeners.responder.remove(a) == 0 {
		c.listeners.close()
		c.listeners = nil
	}
}
