package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/docker/go-units"
)

const (
	// mostFailedBuilds is how many hosts are tried in vain for one config of a workload.
	mostFailedBuilds = 3
	// leastMemory is counted for a replica of no stated size, so that several spread out.
	leastMemory = 64 << 20
)

// schedule is the fleet at one moment, with all that follows from it. Its methods are pure.
type schedule struct {
	*view
	manifest manifest
}

// move is one change to a placement; a nil one deletes it.
type move struct {
	key pair
	to  *Placement
}

// counts reports whether the replica may be running.
func (p Placement) counts() bool { return p.Stage.Runs() || p.Stage == Leaving }

func (m manifest) replicated() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.Workloads)), func(name string) bool { return m.Workloads[name].Replicas == 0 })
}

// next returns a move, or nil once every replica is where it is to stay for now.
func (s schedule) next() *move {
	if s.outdated() {
		return nil
	}
	keys := sortedPairs(s.placements)
	for _, key := range keys {
		if p := s.placements[key].value; p.Stage == Abandoned && (!s.manifest.unchangedSince(key.first, p.Revision) || p.Revision > s.head.value.Number) {
			return &move{key: key}
		}
	}
	for _, name := range s.manifest.replicated() {
		if m := s.nextFor(name); m != nil {
			return m
		}
	}
	for _, key := range keys {
		if s.placements[key].value.Stage == Ended {
			return &move{key: key}
		}
	}
	return nil
}

func (s schedule) nextFor(name string) *move {
	wanted, running := s.manifest.Workloads[name].Replicas, s.hostsAt(name, Building, Built)
	placed := len(s.hostsAt(name, Building, Built, Leaving))
	draining := slices.DeleteFunc(slices.Clone(running), func(host string) bool { return !s.drained(host) || !s.alive[host].exists() })
	switch {
	case len(running) > wanted:
		return s.leave(name, slices.MaxFunc(running, func(a, b string) int { return cmp.Compare(s.spareness(name, a), s.spareness(name, b)) }))
	case placed < wanted:
		if host, _ := s.choose(name); host != "" {
			offer := s.reports[host].value.Offers[name]
			return &move{pair{name, host}, &Placement{Stage: Building, Kind: offer.Kind, Memory: max(offer.Memory, leastMemory)}}
		}
	case len(draining) > 0 && s.mayMove(name, draining[0]):
		if host, _ := s.choose(name); host != "" {
			return s.leave(name, draining[0])
		}
	}
	return nil
}

// mayMove reports whether a replica may leave a host. One moves at a time, and none while it would be built from a halted config.
func (s schedule) mayMove(name, from string) bool {
	return s.haltsInForce()[name].first == "" && !slices.ContainsFunc(s.hostsAt(name, Building, Leaving), func(host string) bool { return host != from })
}

func (s schedule) leave(name, host string) *move {
	p := s.placements[pair{name, host}].value
	p.Stage = Leaving
	return &move{pair{name, host}, &p}
}

// spareness is higher for a replica that is less of a loss.
func (s schedule) spareness(name, host string) int {
	switch row, _ := s.row(host, name); {
	case s.drained(host):
		return 3
	case !s.alive[host].exists():
		return 2
	case row.Progress != Done:
		return 1
	}
	return 0
}

func (v *view) hostsAt(name string, stages ...Stage) []string {
	var hosts []string
	for key, p := range v.placements {
		if key.first == name && slices.Contains(stages, p.value.Stage) {
			hosts = append(hosts, key.second)
		}
	}
	slices.Sort(hosts)
	return hosts
}

func (v *view) row(host, name string) (Row, bool) {
	rows := v.reports[host].value.Rows
	if i := slices.IndexFunc(rows, func(r Row) bool { return r.Name == name }); i >= 0 {
		return rows[i], true
	}
	return Row{}, false
}

// current reports whether a host is in touch, and has answered the head.
func (v *view) current(host string) bool {
	report := v.reports[host].value
	return v.alive[host].exists() && report.Revision == v.head.value.Number && report.AheadOf == ""
}

// ahead reports whether a host runs a later revision than the head, which etcd has lost.
func (v *view) ahead(host string) bool {
	return v.reports[host].value.AheadOf == v.head.value.checkout()
}

// outdated reports whether any host is ahead. The head then says nothing of what the fleet is to run.
func (v *view) outdated() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(v.reports)), v.ahead)
}

// lastNumber is the highest that a revision is known to have had.
func (v *view) lastNumber() int {
	last := v.head.value.Number
	for _, report := range v.reports {
		last = max(last, report.value.Revision)
	}
	return last
}

// choose returns the host for one more replica, or else why there is none. One that already runs the
// workload comes first, and then the one with the most free memory.
func (s schedule) choose(name string) (best, whyNone string) {
	if failed := s.hostsAt(name, Abandoned); len(failed) >= mostFailedBuilds {
		return "", fmt.Sprintf("its build failed on %s, so no more hosts are tried", strings.Join(failed, ", "))
	}
	free := s.freeMemory()
	var obstacles []string
	for _, host := range slices.Sorted(maps.Keys(s.reports)) {
		offer, offered := s.reports[host].value.Offers[name]
		if !offered || s.placements[pair{name, host}].value.counts() {
			continue
		}
		if row, _ := s.row(host, name); row.Running != "" {
			free[host] = math.MaxInt64
		}
		if obstacle := s.obstacle(name, host, offer, free[host]); obstacle != "" {
			obstacles = append(obstacles, host+": "+obstacle)
		} else if best == "" || free[host] > free[best] {
			best = host
		}
	}
	const most = 5
	if len(obstacles) > most {
		obstacles = append(obstacles[:most], fmt.Sprintf("%d more", len(obstacles)-most))
	}
	if obstacles == nil {
		return best, "no other host that it may run on has joined"
	}
	return best, "no other host can take it (" + strings.Join(obstacles, "; ") + ")"
}

func (s schedule) obstacle(name, host string, offer Offer, free int64) string {
	switch stage := s.placements[pair{name, host}].value.Stage; {
	case !s.alive[host].exists():
		return "silent"
	case !s.current(host):
		return "not on this revision"
	case s.drained(host):
		return "drained"
	case stage == Abandoned:
		return "its build failed there"
	case stage == Fenced:
		return "it has yet to remove the one that it had"
	case free < offer.Memory:
		return fmt.Sprintf("%s free of the %s that it needs", units.BytesSize(float64(max(free, 0))), units.BytesSize(float64(offer.Memory)))
	}
	return offer.Unfit
}

func (v *view) freeMemory() map[string]int64 {
	free := map[string]int64{}
	for host, last := range v.contacts {
		free[host] = last.value.FreeMemory
	}
	for key, p := range v.placements {
		if p.value.Stage == Building {
			free[key.second] -= p.value.Memory
		}
	}
	return free
}
