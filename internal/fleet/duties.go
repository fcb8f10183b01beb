package fleet

import (
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
)

// turnPerHost spreads the hosts' tries for a free slot, so that the first one's success spares the rest theirs.
const turnPerHost = 2 * time.Millisecond

// duty is the next write that the status calls for. Every failure and each health is told before any slot is freed.
func (s *session) duty(status *NodeStatus) (change, bool) {
	names := maps.Clone(status.Workloads)
	for _, keys := range []iter.Seq[pair]{maps.Keys(s.halts), maps.Keys(s.health), maps.Keys(s.services)} {
		for key := range keys {
			if key.second == s.host {
				names[key.first] = status.Workloads[key.first]
			}
		}
	}
	maps.DeleteFunc(s.turns, func(name string, _ time.Time) bool { return !status.Workloads[name].NeedsSlot })
	sorted := slices.Sorted(maps.Keys(names))
	for _, duty := range []func(string, WorkloadStatus) change{s.syncHalt, s.syncPlacement, s.syncHealth, s.releaseSlot, s.syncService, s.takeSlot} {
		for _, name := range sorted {
			if workload := names[name]; !workload.Unknown {
				if c := duty(name, workload); c.ops != nil {
					return c, true
				}
			}
		}
	}
	return change{}, false
}

// swap replaces a key that is still at the version, or deletes it for a nil value.
func (f *Fleet) swap(key string, version int64, value any, opts ...etcd.OpOption) change {
	op := f.remove(key)
	if value != nil {
		op = f.put(key, value, opts...)
	}
	return change{[]etcd.Cmp{f.unchanged(key, version)}, []etcd.Op{op}}
}

func (s *session) syncHalt(name string, workload WorkloadStatus) change {
	key := pair{name, s.host}
	switch halt := s.halts[key]; {
	case workload.Stage == Leaving: // a failed build moves on, and halts nothing
	case halt.value.Resumed && workload.NeedsSlot: // it ends as the slot is taken
	case !workload.Desired && s.schedule().halted(key): // the config is no better for having left this host
	case workload.Failure == nil && halt.exists():
		return s.fleet.swap(key.in(haltFolder), halt.version, nil)
	case workload.Failure != nil && (!halt.exists() || halt.value.Config != workload.Failure.Config):
		return s.fleet.swap(key.in(haltFolder), halt.version, Halt{Revision: s.head.value.Number, Failure: *workload.Failure})
	}
	return change{}
}

func (s *session) syncPlacement(name string, workload WorkloadStatus) change {
	key := pair{name, s.host}
	p, version := s.placements[key].value, s.placements[key].version
	switch {
	case version == 0 || version != workload.Placement:
		return change{}
	case workload.Gone && p.Failure != nil:
		p.Stage = Abandoned
	case workload.Gone:
		p.Stage = Ended
	case workload.Stage == Leaving:
		p.Stage, p.Failure, p.Revision = Leaving, workload.Failure, s.head.value.Number
	default:
		p.Stage = workload.Stage
	}
	return s.fleet.swap(key.in(placementFolder), version, p)
}

func (s *session) releaseSlot(name string, workload WorkloadStatus) change {
	if workload.Release != 0 {
		for key, held := range s.slots {
			if key.first == name && held.version == workload.Release {
				return s.fleet.swap(key.in(slotFolder), held.version, nil)
			}
		}
	}
	return change{}
}

func (s *session) syncService(name string, workload WorkloadStatus) change {
	key, w := pair{name, s.host}, s.manifest.Workloads[name]
	now, wanted := s.services[key], service{Since: w.Since, Ready: workload.Ready}
	switch serves := w.Awaited && workload.Started; {
	case serves && now.value != wanted:
		return s.fleet.swap(key.in(serviceFolder), now.version, wanted, etcd.WithLease(s.lease.Lease()))
	case !serves && now.exists():
		return s.fleet.swap(key.in(serviceFolder), now.version, nil)
	}
	return change{}
}

// takeSlot succeeds only if no halt or health has been written that the view lacks.
func (s *session) takeSlot(name string, workload WorkloadStatus) change {
	if !workload.NeedsSlot {
		return change{}
	}
	directive, free := s.assignment.Directives[name], s.schedule().freeSlots(name, s.host, workload.Pushed)
	if directive.Slot != 0 || directive.Halted != "" || len(free) == 0 {
		delete(s.turns, name)
		return change{}
	}
	if s.turns[name].IsZero() {
		s.turns[name] = time.Now().Add(rand.N(turnPerHost * time.Duration(1+s.manifest.Workloads[name].Hosts)))
	}
	if time.Now().Before(s.turns[name]) {
		return change{}
	}
	delete(s.turns, name)
	c := s.fleet.swap(free[rand.N(len(free))].in(slotFolder), 0, slot{s.host})
	if own := (pair{name, s.host}); s.halts[own].value.Resumed {
		c.ops = append(c.ops, s.fleet.remove(own.in(haltFolder)))
	}
	for _, folder := range []string{haltFolder, healthFolder} {
		c.conditions = append(c.conditions, s.fleet.unwrittenSince(pair{first: name}.in(folder), s.seen.Revision))
	}
	return c
}

func (s *session) nextTurn() <-chan time.Time {
	if len(s.turns) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(slices.Collect(maps.Values(s.turns)), time.Time.Compare)))
}
