package fleet

import (
	"iter"
	"maps"
	"slices"

	etcd "go.etcd.io/etcd/client/v3"
)

// duty is the next write that the status calls for. Every failure and each health is told before any slot is freed.
func (s *session) duty(status *NodeStatus) (change, bool) {
	names := maps.Clone(status.Workloads)
	for _, keys := range []iter.Seq[pair]{maps.Keys(s.halts), maps.Keys(s.told.health), maps.Keys(s.told.services)} {
		for key := range keys {
			if key.second == s.host {
				names[key.first] = status.Workloads[key.first]
			}
		}
	}
	sorted := slices.Sorted(maps.Keys(names))
	for _, duty := range []func(string, WorkloadStatus) change{s.syncHalt, s.syncPlacement, s.syncHealth, s.releaseSlot, s.syncService, s.seekSlot} {
		for _, name := range sorted {
			if workload := names[name]; !workload.Unknown {
				if c := duty(name, workload); c.ops != nil {
					return c, true
				}
			}
		}
	}
	c := s.withdrawRequest(status)
	return c, c.ops != nil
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
	now, wanted := s.told.services[key], service{Since: w.Since, Ready: workload.Ready}
	switch serves := w.Awaited && workload.Started; {
	case serves && now.value != wanted:
		return s.tell(key.in(serviceFolder), wanted)
	case !serves && now.exists():
		return change{ops: []etcd.Op{s.fleet.remove(key.in(serviceFolder))}}
	}
	return change{}
}

// tell puts one of the host's own keys on its lease, so that it ends when the host is gone.
func (s *session) tell(key string, value any) change {
	return change{ops: []etcd.Op{s.fleet.put(key, value, etcd.WithLease(s.lease.Lease()))}}
}

func (s *session) wantsSlot(name string, workload WorkloadStatus) bool {
	directive := s.assignment.Directives[name]
	return workload.NeedsSlot && directive.Slot == 0 && directive.Halted == ""
}

// seekSlot asks the coordinator for a slot, and takes it when invited. The host takes it itself, so that
// one which has died meanwhile holds none.
func (s *session) seekSlot(name string, workload WorkloadStatus) change {
	f, key := s.fleet, pair{s.host, name}
	asked := s.queue.requests[key]
	switch {
	case !s.wantsSlot(name, workload):
		return change{}
	case !asked.exists() || asked.value.Pushed != workload.Pushed:
		return s.tell(key.in(requestFolder), request{Pushed: workload.Pushed})
	case !asked.value.invited():
		return change{}
	}
	c := f.swap(pair{name, asked.value.Slot}.in(slotFolder), 0, slot{s.host}).and(f.swap(key.in(requestFolder), asked.version, nil))
	if own := (pair{name, s.host}); s.halts[own].value.Resumed {
		c = c.and(f.swap(own.in(haltFolder), s.halts[own].version, nil))
	}
	// It fails after a halt that the host has not seen, or a push or a crash that the coordinator had not. That then invites anew.
	// Any workload's halt counts, as it may stop this one's removal.
	c.conditions = append(c.conditions, f.unwrittenSince(haltFolder, s.seen.Revision),
		f.notAfter(headKey, asked.value.AsOf), f.notAfter(named(troubleFolder, name), asked.value.AsOf))
	return c
}

// withdrawRequest ends one that is no longer wanted. While a workload's state is unknown, the host keeps its place until its turn comes.
func (s *session) withdrawRequest(status *NodeStatus) change {
	for key, asked := range s.queue.requests {
		if workload := status.Workloads[key.second]; !s.wantsSlot(key.second, workload) && (!workload.Unknown || asked.value.invited()) {
			return s.fleet.swap(key.in(requestFolder), asked.version, nil)
		}
	}
	return change{}
}
