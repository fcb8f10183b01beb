package fleet

import (
	"slices"
	"strconv"
)

// halted reports whether a host's failure still tells of the workload's config: that has not changed
// at all, or some host is still to run the very same.
func (s schedule) halted(key pair) bool {
	halt := s.halts[key]
	return halt.exists() && !halt.value.Resumed &&
		(s.manifest.unchangedSince(key.first, halt.value.Revision) || slices.Contains(s.manifest.Workloads[key.first].Failing, halt.value.Config))
}

// haltsInForce maps each rollout that must not go on to a failure that stops it. That includes the
// removals that came with the failed change, or before it, as it may be their successor.
func (s schedule) haltsInForce() map[string]pair {
	inForce := map[string]pair{}
	for _, key := range slices.Backward(sortedPairs(s.halts)) {
		if s.halted(key) {
			inForce[key.first] = key
		}
	}
	for _, key := range sortedPairs(s.halts) {
		if inForce[key.first] != key {
			continue
		}
		for name, w := range s.manifest.Workloads {
			if w.Digest == "" && w.Since <= s.manifest.Workloads[key.first].Since && inForce[name].first == "" {
				inForce[name] = key
			}
		}
	}
	return inForce
}

// freeSlots lists those that a host may try for. Slots from when there were more count as taken.
func (s schedule) freeSlots(name, host string, pushed bool) []pair {
	var free []pair
	slots, taken := s.manifest.slots(name), len(s.holders(name))+s.missingReplicas(name, host)+len(s.hostsDown(name, pushed))
	// A revision may die seconds after it was ready, so until it is stable, half of the hosts are spared.
	left := min(slots, max(slots, s.manifest.Workloads[name].Hosts/2)-len(s.hostsAtRisk(name))) - taken
	for i := 0; len(free) < left; i++ {
		if key := (pair{name, strconv.Itoa(i)}); !s.slots[key].exists() {
			free = append(free, key)
		}
	}
	return free
}

// applicant is all that freeSlots depends on. Most hosts are the same applicant.
type applicant struct {
	name, host string
	pushed     bool
}

// freeSlotsOnce is freeSlots for a caller that asks for many hosts, while the view stays as it is.
func (s schedule) freeSlotsOnce() func(name, host string, pushed bool) []pair {
	known := map[applicant][]pair{}
	return func(name, host string, pushed bool) []pair {
		a := applicant{name: name, pushed: pushed}
		if p := s.placements[pair{name, host}]; p.exists() && p.value.Stage != Built {
			a.host = host
		}
		if _, asked := known[a]; !asked {
			known[a] = s.freeSlots(name, host, pushed)
		}
		return known[a]
	}
}

// missingReplicas counts those, on other hosts, that are on their way or whose build has failed. One
// for which there has never been a host is no loss.
func (s schedule) missingReplicas(name, host string) int {
	underWay, failed, placed := 0, 0, 0
	for key, p := range s.placements {
		if key.first != name {
			continue
		} else if p.value.counts() {
			placed++
		}
		switch stage := p.value.Stage; {
		case stage == Abandoned && s.manifest.unchangedSince(name, p.value.Revision):
			failed++
		case key.second != host && (stage == Building || stage == Ended || stage == Leaving && p.value.Failure != nil):
			underWay++
		}
	}
	return underWay + max(0, min(failed, s.manifest.Workloads[name].Replicas-placed))
}

func (v *view) holders(name string) []string {
	var hosts []string
	for key, held := range v.slots {
		if key.first == name {
			hosts = append(hosts, held.value.Host)
		}
	}
	slices.Sort(hosts)
	return hosts
}
