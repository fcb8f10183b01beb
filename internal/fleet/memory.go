package fleet

import (
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	memoryFile = "seen.json"
	// mostKnown bounds the revisions that a host remembers.
	mostKnown = 1000
)

// memory is what a host last saw in etcd. With it, the host can tell that etcd has been restored or
// wiped, and put back what was lost. It is kept on disk, and its methods are pure.
type memory struct {
	// Host and Machine say whose it is.
	Host    string `json:"host"`
	Machine string `json:"machine"`
	// Contact is the version of the host's last write to its contact.
	Contact   int64    `json:"contact"`
	Live      snapshot `json:"live"`
	Addresses snapshot `json:"addresses"`
	// Taken is the last revision that the host took. Known has its checkout, and those of all before it.
	Taken Revision `json:"taken"`
	Known []string `json:"known,omitempty"`
	// Repeats has the times of those that the host has seen.
	Repeats []time.Time `json:"repeats,omitempty"`
}

// snapshot is a range of keys as it was at one of etcd's revisions.
type snapshot struct {
	Revision int64            `json:"revision"`
	Keys     map[string]entry `json:"keys,omitempty"`
	// Orders is set in a hostMirror's, whose Revision holds only for the shared keys. It is when the orders were read.
	Orders int64 `json:"orders,omitempty"`
}

// entry is a key's value, with the revisions at which it was last written and first written.
type entry struct {
	Value   string `json:"value"`
	Version int64  `json:"version"`
	Created int64  `json:"created"`
}

func (s snapshot) clone() snapshot { return snapshot{s.Revision, maps.Clone(s.Keys), s.Orders} }

func (s snapshot) latest() int64 { return max(s.Revision, s.Orders) }

// knownUntil is the revision up to which the snapshot has every write to a key.
func (s snapshot) knownUntil(key string) int64 {
	switch {
	case s.Orders == 0, shared(key):
		return s.Revision
	case strings.HasPrefix(key, orderFolder):
		return s.Orders
	}
	return 0
}

// leadsTo reports whether now can have come of s by writes alone.
func (s snapshot) leadsTo(now snapshot) bool {
	if head, had := s.Keys[headKey]; now.Revision < s.latest() || had && head.Created != now.Keys[headKey].Created {
		return false
	}
	for key, e := range now.Keys {
		if e.Version <= s.knownUntil(key) && e != s.Keys[key] {
			return false
		}
	}
	return now.recovery().Epoch >= s.recovery().Epoch
}

// wentBack reports whether etcd lacks something that the host has seen. ownContact is the version of
// the host's contact there, or 0.
func (m memory) wentBack(live, addresses snapshot, ownContact int64) bool {
	if !m.Live.leadsTo(live) || !m.Addresses.leadsTo(addresses) {
		return true
	} else if ownContact != 0 {
		return ownContact < m.Contact
	}
	// The host's own keys may have been deleted by hand, which says nothing of the rest.
	for key, p := range m.Live.view().placements {
		if _, kept := live.Keys[key.in(placementFolder)]; key.second == m.Host && p.value.counts() && !kept {
			return true
		}
	}
	return false
}

// supersedes reports whether the host has taken a revision that was pushed after head.
func (m memory) supersedes(head Revision) bool {
	switch {
	case head.checkout() == m.Taken.checkout():
		return false
	case slices.Contains(m.Known, head.checkout()):
		return true
	case head.Number > m.Taken.Number, slices.ContainsFunc(m.Known, func(known string) bool { return revisionOf(known).Number == head.Number }):
		return false // a number that comes a second time belongs to a push since etcd went back
	}
	// The host never heard of that number, so only the clocks of those who pushed can tell.
	return m.Taken.Time.IsZero() || head.Time.Before(m.Taken.Time)
}

// refuses reports whether the host is to stay on its revision. It obeys a repeat that is news to it, and
// was given after that revision was pushed.
func (m memory) refuses(head Revision, again repeat) bool {
	meant := again.Checkout == head.checkout() && !m.Taken.Time.IsZero() && again.Time.After(m.Taken.Time) && !slices.ContainsFunc(m.Repeats, again.Time.Equal)
	return head.Number == 0 || m.supersedes(head) && !meant
}

// noting returns the memory of a host that has obeyed a repeat, or had no need to.
func (m memory) noting(again repeat) memory {
	const most = 100
	if again.Checkout != "" && !slices.ContainsFunc(m.Repeats, again.Time.Equal) {
		m.Repeats = append(slices.Clone(m.Repeats[max(0, len(m.Repeats)-most):]), again.Time)
	}
	return m
}

// taking returns the memory of a host that takes head, while etcd keeps the given revisions.
func (m memory) taking(head Revision, kept []Revision) memory {
	known := slices.Clone(m.Known)
	for _, r := range append(slices.DeleteFunc(slices.Clone(kept), func(r Revision) bool { return r.Number >= head.Number }), head) {
		if !slices.Contains(known, r.checkout()) {
			known = append(known, r.checkout())
		}
	}
	m.Taken, m.Known = head, known[max(0, len(known)-mostKnown):]
	return m
}

// differsFrom leaves out the keys that the leader and the coordinator write again by themselves.
func (m memory) differsFrom(other memory) bool {
	lasting := func(m memory) map[string]entry {
		keys := maps.Clone(m.Live.Keys)
		maps.DeleteFunc(keys, func(key string, _ entry) bool { return key == scheduledKey || strings.HasPrefix(key, dependencyFolder) })
		return keys
	}
	return m.Host != other.Host || m.Machine != other.Machine || m.Taken.checkout() != other.Taken.checkout() ||
		!slices.EqualFunc(m.Repeats, other.Repeats, time.Time.Equal) ||
		!maps.Equal(m.Addresses.Keys, other.Addresses.Keys) || !maps.Equal(lasting(m), lasting(other))
}
