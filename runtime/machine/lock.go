package machine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/installer"
	"refit/spec"
)

// lockTimeout outlasts a change of a record, and no boot.
const lockTimeout = 3 * time.Second

var (
	errBusy    = errors.New("another refit is at work on it; try again once that has ended")
	errChanged = errors.New("its record or its entry in the directory changed meanwhile; try again")
)

// held is a server that nothing else on this host uses until release. Its record may be changed.
type held struct {
	*server
	d *driver
	// all are the servers as they were once it was locked.
	all   servers
	locks []*flock.Flock
	// controller is set by take. It is the only way to the server's power.
	controller contact
	say        func(string)
	// grace is how long a system that is no instance of refit's gets to shut down.
	grace time.Duration
	// noBoot is set once a network boot has not come about, so that the server may run whatever its disks have.
	noBoot bool
}

// lock locks a server by its MAC and UUID, and reads its record again. It asks no BMC.
func (d *driver) lock(ctx context.Context, s *server, reportedUUID string) (*held, error) {
	h := &held{d: d, grace: new(spec.Machine).GracePeriod()}
	// Two entries that lead to one BMC share the reported UUID, and two that lead to one record share the stored one.
	err := h.lockAll(ctx, slices.Compact([]string{s.MAC, s.storedUUID(), reportedUUID})...)
	if err == nil {
		h.all, err = d.servers()
	}
	if err == nil {
		h.server = h.all.find(func(now *server) bool {
			return now.Server == s.Server && now.listed == s.listed && (s.rec.dir == "" || now.rec.dir == s.rec.dir)
		})
	}
	if h.server == nil {
		h.unlock()
		return nil, cmp.Or(err, errChanged)
	}
	return h, nil
}

func (h *held) lockAll(ctx context.Context, names ...string) error {
	if err := os.MkdirAll(h.d.locksDir, 0o700); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	for _, name := range names {
		if name == "" {
			continue
		}
		lock := flock.New(filepath.Join(h.d.locksDir, name+".lock"))
		if _, err := lock.TryLockContext(waiting, 20*time.Millisecond); err != nil && waiting.Err() != nil {
			return cmp.Or(ctx.Err(), errBusy)
		} else if err != nil {
			return err
		}
		h.locks = append(h.locks, lock)
	}
	return nil
}

func (h *held) unlock() {
	for _, lock := range h.locks {
		_ = lock.Close()
	}
}

// release deletes the files that the stored record does not need, and unlocks the server.
func (h *held) release() {
	if all, err := h.d.servers(); err == nil {
		if stored := all.find(func(s *server) bool { return s.rec.dir != "" && s.rec.dir == h.rec.dir }); stored != nil {
			stored.rec.sweep()
		}
	}
	h.unlock()
}

// take locks a server, and makes sure that its BMC is the right one. say gets a line for each step from then on.
func (d *driver) take(ctx context.Context, s *server, all servers, say func(string)) (*held, error) {
	controller, err := d.contact(ctx, s, all)
	if err != nil {
		return nil, err
	}
	h, err := d.lock(ctx, s, controller.identity.UUID)
	if err != nil {
		return nil, err
	}
	h.controller, h.say = controller, say
	if err := h.vouch(ctx); err != nil {
		h.unlock()
		return nil, err
	}
	h.rec.Site, h.rec.Server = d.site.Name, h.identified(controller.identity)
	if h.rec.dir == "" {
		h.rec.dir = filepath.Join(d.recordsDir, strings.ReplaceAll(h.MAC, ":", "")+"-"+strings.ToLower(rand.Text()[:6]))
	}
	return h, nil
}

// vouch repeats the checks under the lock. A server that is on behind a BMC that nothing ties to it is left alone.
func (h *held) vouch(ctx context.Context) error {
	found := h.controller.identity
	if err := h.checkIdentity(found, h.all); err != nil || h.recognises(found) {
		return err
	}
	power, err := h.controller.Power(ctx)
	if err == nil && power != bmc.Off {
		return fmt.Errorf("it may be %w: it is on, and the BMC at %s has no UUID to tell it by; check `bmc.url`, and switch it off yourself", installer.ErrWrongMachine, h.BMC.URL)
	}
	return err
}

// identified returns the server as it is stored.
func (s *server) identified(found bmc.Identity) spec.Server {
	stored := s.Server
	stored.UUID = cmp.Or(s.UUID, s.storedUUID(), found.UUID)
	return stored
}
