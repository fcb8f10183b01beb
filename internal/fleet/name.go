package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"refit/internal/statefile"
)

// nameTaken is another machine's claim to the host's name.
type nameTaken struct{ error }

// claimName makes the host a member. After a loss in etcd, the host's keys there are out of date.
func (s *session) claimName(ctx context.Context, wentBack bool) error {
	f := s.fleet
	claim, earlierLease, err := s.mayClaim(ctx)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	granted, err := f.client.Grant(limited, int64(silence.Seconds()))
	if err != nil {
		return f.explain(err)
	}
	if s.lease, err = concurrency.NewSession(f.client, concurrency.WithLease(granted.ID), concurrency.WithContext(ctx)); err != nil {
		return f.explain(err)
	}
	if claim.ops = []etcd.Op{f.put(s.own(aliveKey), s.self.Machine, etcd.WithLease(granted.ID)), s.putContact()}; wentBack {
		claim.ops = append(claim.ops, f.remove(s.own(reportKey)))
		claim = claim.and(s.retakeSlots())
	}
	done, err := f.commit(ctx, claim)
	if err != nil {
		return err
	} else if done == 0 {
		return fmt.Errorf("another agent claimed the name %s at the same moment", s.host)
	}
	for _, lease := range slices.Compact([]int64{s.self.Lease, earlierLease}) {
		if lease != 0 {
			f.revoke(ctx, etcd.LeaseID(lease)) // so that it leads no longer
		}
	}
	s.self.Lease, s.memory.Contact, s.coordinated = int64(granted.ID), done, snapshot{}
	return statefile.Write(s.home.Path(identityFile), s.self)
}

// mayClaim returns the conditions under which the name is this machine's to take, and the lease that holds it, or 0.
func (s *session) mayClaim(ctx context.Context) (change, int64, error) {
	f, own := s.fleet, s.fleet.mirrorOf(s.own(""))
	found, err := f.get(ctx, f.prefix+s.own(aliveKey))
	if err == nil {
		err = errors.Join(own.load(ctx), s.load(ctx))
	}
	if err != nil {
		return change{}, 0, err
	}
	var lease int64
	for _, kv := range found.Kvs {
		lease = kv.Lease
	}
	alive, last := own.alive[s.host], own.contacts[s.host]
	// A restore brings back claims from before this machine's last. One made since the loss is newer, whatever its version.
	superseded := last.version < s.memory.Contact && last.version <= s.recovery.value.Began
	foreign := last.value.Machine != s.self.Machine && !superseded
	// A machine that has lost its identity is known by the workloads that it still has. One that has kept it
	// is not, as a machine that was fenced and replaced has those too.
	replaced := last.exists() && s.self.Lease != 0
	stranger := foreign && s.owes(s.host) &&
		(replaced || !slices.ContainsFunc(s.hooks.Present(ctx), func(name string) bool { return s.holds(s.host, name) }))
	switch {
	case alive.exists() && last.value.Machine != s.self.Machine && (stranger || !s.owes(s.host)):
		err = nameTaken{fmt.Errorf("another machine is in the fleet as %s; give this one its own name with --host, or stop the other's agent", s.host)}
	case alive.exists() && lease != s.self.Lease && (!superseded || last.value.Machine != s.self.Machine):
		err = fmt.Errorf("the name %s is held by an earlier run, for up to %s, or by a machine with a copy of this state folder", s.host, silence)
	case stranger && !last.value.Fenced:
		err = nameTaken{fmt.Errorf("another machine was in the fleet as %s, and has replicas or a slot; if it is off, `refit fleet fence %[1]s`", s.host)}
	}
	return change{conditions: []etcd.Cmp{f.unchanged(s.own(aliveKey), alive.version), f.unchanged(s.own(contactKey), last.version)}}, lease, err
}

// holds reports whether a host has a replica or a slot of the workload.
func (v *view) holds(host, name string) bool {
	return v.placements[pair{name, host}].value.counts() || slices.Contains(v.holders(name), host)
}

// owes reports whether a host has anything that only it, or a fence, can give up.
func (v *view) owes(host string) bool {
	return slices.ContainsFunc(sortedPairs(v.placements), func(key pair) bool { return key.second == host && v.placements[key].value.counts() }) ||
		slices.ContainsFunc(sortedPairs(v.slots), func(key pair) bool { return v.slots[key].value.Host == host })
}

func (f *Fleet) revoke(ctx context.Context, lease etcd.LeaseID) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = f.client.Revoke(ctx, lease) // it also ends by itself
}
