package agent

import (
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"strconv"
	"time"

	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/internal/wait"
)

// fakeFleet is the rest of a fleet, as one host sees it. It grants a slot that is asked for unless the
// rollout is halted or the other hosts have them all. It is under the sim's mutex.
type fakeFleet struct {
	sim        *sim
	directives map[string]fleet.Directive
	// away is set while etcd is out of reach, and full while other hosts have every slot.
	away, full bool
	// status is the host's latest, and version the last that a slot was given.
	status  *fleet.NodeStatus
	version int64
	changed chan struct{}
}

// joinFleet makes the host a fleet's. Each save is then a push.
func (s *sim) joinFleet() *fakeFleet {
	s.dir = filepath.Join(s.root, "state", checkout.Fleet, siteName, "site")
	s.fleet = &fakeFleet{sim: s, directives: map[string]fleet.Directive{}, changed: make(chan struct{}, 1)}
	s.save()
	return s.fleet
}

func (f *fakeFleet) wake() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// update changes the fleet, and tells the host.
func (f *fakeFleet) update(change func()) {
	f.sim.locked(change)
	f.wake()
}

func (f *fakeFleet) direct(name string, change func(*fleet.Directive)) {
	f.update(func() {
		d := f.directives[name]
		change(&d)
		f.directives[name] = d
	})
}

// SetStatus implements node.Member.
func (f *fakeFleet) SetStatus(status *fleet.NodeStatus) { f.update(func() { f.status = status }) }

// Run implements node.Member.
func (f *fakeFleet) Run(ctx context.Context, last fleet.Assignment, hooks fleet.Hooks) error {
	for f.update(func() { f.status = nil }); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-f.changed:
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) { // the way to etcd and back
			return nil
		}
		next := last
		f.sim.locked(func() {
			if next.Trouble = "etcd does not answer"; !f.away {
				next = f.assign(last)
			}
		})
		if !reflect.DeepEqual(next, last) {
			last = next
			hooks.Changed(next)
		}
	}
}

// assign answers the host's status.
func (f *fakeFleet) assign(last fleet.Assignment) fleet.Assignment {
	a := fleet.Assignment{Revision: f.sim.saves, Checkout: strconv.Itoa(f.sim.saves)}
	if f.status != nil && f.status.Checkout == a.Checkout {
		for name, status := range f.status.Workloads {
			d := f.directives[name]
			if status.Unknown {
				continue
			} else if status.Release == d.Slot {
				d.Slot = 0
			}
			if status.NeedsSlot && d.Slot == 0 && d.Halted == "" && !f.full {
				f.version++
				d.Slot = f.version
			}
			d.Resumed = d.Resumed && (status.Failure != nil || !last.Directives[name].Resumed)
			f.directives[name] = d
		}
	}
	a.Directives = maps.Clone(f.directives)
	return a
}
