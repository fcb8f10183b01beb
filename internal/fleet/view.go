package fleet

import (
	"encoding/json"
	"net/url"
	"strings"
)

// stored is a value with its version, which is 0 if there is none.
type stored[T any] struct {
	value   T
	version int64
}

func (s stored[T]) exists() bool { return s.version != 0 }

// view is a site's keys at one moment. A host's own has only what its hostMirror follows.
type view struct {
	head      stored[Revision]
	repeat    stored[repeat]
	scheduled stored[int]
	recovery  stored[recovery]

	slots      map[pair]stored[slot]
	halts      map[pair]stored[Halt]
	health     map[pair]stored[Health]
	placements map[pair]stored[Placement]
	services   map[pair]stored[service]
	requests   map[pair]stored[request]
	// keptSlots are copies of the slots whose holders went silent, for all hosts to remember.
	keptSlots map[pair]stored[slot]

	dependencies map[string]stored[service]
	// trouble has the host that last found a workload crashed or down. Its version is what counts.
	trouble map[string]stored[string]

	drains         map[string]stored[order]
	recalledDrains map[string]stored[bool]
	alive          map[string]stored[string]
	contacts       map[string]stored[contact]
	reports        map[string]stored[Report]
}

// apply takes in one key, whose value is nil if it was deleted. It passes over keys that a later release may add.
func (v *view) apply(key string, value []byte, version int64) error {
	in := func(folder string) bool { return strings.HasPrefix(key, folder) }
	parts := strings.Split("/"+key, "/")
	var end pair
	end.first, _ = url.PathUnescape(parts[len(parts)-2]) // refit wrote it
	end.second, _ = url.PathUnescape(parts[len(parts)-1])
	switch {
	case key == headKey:
		return v.head.set(value, version)
	case key == repeatKey:
		return v.repeat.set(value, version)
	case key == scheduledKey:
		return v.scheduled.set(value, version)
	case key == recoveryKey:
		return v.recovery.set(value, version)
	case in(slotFolder):
		return setIn(&v.slots, end, value, version)
	case in(haltFolder):
		return setIn(&v.halts, end, value, version)
	case in(healthFolder):
		return setIn(&v.health, end, value, version)
	case in(placementFolder):
		return setIn(&v.placements, end, value, version)
	case in(serviceFolder):
		return setIn(&v.services, end, value, version)
	case in(requestFolder):
		return setIn(&v.requests, end, value, version)
	case in(keptSlotFolder):
		return setIn(&v.keptSlots, end, value, version)
	case in(dependencyFolder):
		return setIn(&v.dependencies, end.second, value, version)
	case in(troubleFolder):
		return setIn(&v.trouble, end.second, value, version)
	case in(drainFolder):
		return setIn(&v.drains, end.second, value, version)
	case in(recalledDrainFolder):
		return setIn(&v.recalledDrains, end.second, value, version)
	case in(hostFolder) && end.second == aliveKey:
		return setIn(&v.alive, end.first, value, version)
	case in(hostFolder) && end.second == contactKey:
		return setIn(&v.contacts, end.first, value, version)
	case in(hostFolder) && end.second == reportKey:
		return setIn(&v.reports, end.first, value, version)
	}
	return nil
}

func (s snapshot) view() *view {
	v := &view{}
	for key, e := range s.Keys {
		_ = v.apply(key, []byte(e.Value), e.Version) // a mirror has read it before
	}
	return v
}

// drained goes by the operator's order or by what hosts recall of it, whichever was written last.
func (v *view) drained(host string) bool {
	if recalled := v.recalledDrains[host]; recalled.version > v.drains[host].version {
		return recalled.value
	}
	return v.drains[host].exists()
}

func (s *stored[T]) set(value []byte, version int64) error {
	if *s = (stored[T]{}); value == nil {
		return nil
	}
	s.version = version
	return json.Unmarshal(value, &s.value)
}

func setIn[K comparable, T any](all *map[K]stored[T], key K, value []byte, version int64) error {
	var s stored[T]
	if err := s.set(value, version); err != nil || !s.exists() {
		delete(*all, key)
		return err
	}
	if *all == nil {
		*all = map[K]stored[T]{}
	}
	(*all)[key] = s
	return nil
}
