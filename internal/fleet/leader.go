package fleet

import (
	"context"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"refit/internal/wait"
)

// offerTimeout is how long the leader waits for every host's offers on a new revision.
const offerTimeout = 5 * time.Second

// overview is a mirror of all hosts, with the manifest of its head.
type overview struct {
	*mirror
	manifest manifest
	// loaded is the version of that head.
	loaded int64
}

// refresh reports whether the head is a new one.
func (o *overview) refresh(ctx context.Context) (fresh bool, err error) {
	if !o.head.exists() && !o.outdated() {
		return false, o.fleet.noRevision()
	} else if o.loaded == o.head.version {
		return false, nil
	}
	o.loaded = o.head.version
	o.manifest, err = o.fleet.manifestOf(ctx, o.head.value)
	return true, err
}

func (o *overview) schedule() schedule { return schedule{&o.view, o.manifest} }

// await absorbs what comes within a short while, as a busy fleet never stops changing.
func (o *overview) await(ctx context.Context, alarm <-chan time.Time) error {
	const gather = 20 * time.Millisecond
	for gathering := false; ; {
		select {
		case response, open := <-o.events:
			if err := o.absorb(ctx, response, open); err != nil {
				return err
			}
			if !gathering {
				gathering, alarm = true, time.After(gather)
			}
		case <-alarm:
			return nil
		}
	}
}

// campaign waits until the host is elected. The condition holds for as long as it is.
func (s *session) campaign(ctx context.Context, folder string) (etcd.Cmp, error) {
	ctx = etcd.WithRequireLeader(ctx) // a member that has lost its quorum would never tell that the office is free
	election := concurrency.NewElection(s.lease, s.fleet.prefix+folder)
	err := election.Campaign(ctx, "")
	for interrupted(err) && wait.Sleep(ctx, reconnectDelay) {
		err = election.Campaign(ctx, "")
	}
	return etcd.Compare(etcd.CreateRevision(election.Key()), "=", election.Rev()), s.fleet.explain(err)
}

// lead waits to be elected, and then places replicas until an error, or the context's end.
func (s *session) lead(ctx context.Context) error {
	f := s.fleet
	elected, err := s.campaign(ctx, electionFolder)
	if err != nil {
		return err
	}
	m, err := f.follow(ctx, hostFolder)
	o := &overview{mirror: m}
	for due := (time.Time{}); err == nil; {
		var fresh bool
		var done int64
		if fresh, err = o.refresh(ctx); err != nil {
			break
		} else if fresh {
			due = time.Now().Add(offerTimeout)
		}
		if o.schedule().awaitsOffers() && time.Now().Before(due) {
			err = o.await(ctx, time.After(time.Until(due)))
			continue
		}
		if c := o.nextChange(); c.ops != nil {
			c.conditions = append(c.conditions, elected, f.unchanged(headKey, o.head.version))
			done, err = o.commit(ctx, c)
		}
		if done == 0 && err == nil {
			err = o.await(ctx, nil)
		}
	}
	return err
}

// awaitsOffers reports whether a host may be about to answer the head. After a loss in etcd, that includes
// one that has not returned yet, as it may have replicas. A first revision may follow a wipe.
func (s schedule) awaitsOffers() bool {
	mayBeLost := s.recovery.exists() || s.head.value.Number == 1
	return slices.ContainsFunc(s.hostNames(), func(host string) bool {
		return s.alive[host].exists() && !s.current(host) || mayBeLost && s.contacts[host].version <= s.recovery.value.Began
	})
}

func (o *overview) nextChange() change {
	f := o.fleet
	switch m := o.schedule().next(); {
	case m == nil && !o.outdated() && o.scheduled.value != o.head.value.Number:
		return f.swap(scheduledKey, o.scheduled.version, o.head.value.Number)
	case m == nil:
		return change{}
	case m.to == nil:
		return f.swap(m.key.in(placementFolder), o.placements[m.key].version, nil)
	default:
		c, host := f.swap(m.key.in(placementFolder), o.placements[m.key].version, m.to), m.key.second
		c.conditions = append(c.conditions, f.unchanged(pair{host, aliveKey}.in(hostFolder), o.alive[host].version))
		return c
	}
}
