package source

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"refit/internal/litter"
)

// settleTime is how long a change must last if it is of a kind that tools make in passing.
const settleTime = 5 * time.Second

// passingKind is a kind of change that tools make in passing. Its value words the wait.
type passingKind string

const (
	gone      passingKind = "%s has gone; waiting %s in case it comes back"
	emptied   passingKind = "%s has become empty; waiting %s in case it is filled again"
	temporary passingKind = "%s looks like a temporary file; waiting %s in case it is renamed"
)

// passingChange is one that has yet to last for settleTime.
type passingChange struct {
	path string
	kind passingKind
	// since is zero while the change could not be applied anyway, as the tree may then be being filled again.
	since time.Time
	// stamp is a temporary file's latest, and otherwise the last one before the change.
	stamp stamp
	// users are the workloads that use the file, if that is known.
	users []string
}

func (c *passingChange) blocker(settle time.Duration) *blocker {
	return until(c.since.Add(settle), fmt.Sprintf(string(c.kind), c.path, settle))
}

// isIn reports whether the change still stands in a later footprint.
func (c *passingChange) isIn(seen *footprint) bool {
	switch c.kind {
	case gone:
		return seen.misses(c.path)
	case emptied:
		return seen.read[c.path] && seen.stamps[c.path].size == 0
	default:
		return seen.stamps[c.path].exists
	}
}

// settling finds the passing changes of one tree, from load to load.
type settling struct {
	// last is nil before the first load, which takes the tree as it is.
	last    *footprint
	changes map[string]*passingChange
}

// update takes the next footprint, and returns the changes that are applicable and younger than settle, by path.
func (s *settling) update(seen *footprint, settle time.Duration, applicable func(*passingChange) bool) []*passingChange {
	if s.last == nil {
		s.changes = map[string]*passingChange{}
	} else if s.last != seen {
		s.find(seen)
	}
	s.last = seen
	var young []*passingChange
	for _, path := range slices.Sorted(maps.Keys(s.changes)) {
		c, current := s.changes[path], seen.stamps[path]
		current.sum = ""
		if c.kind == temporary && current != c.stamp { // it is still growing
			c.since, c.stamp = time.Now(), current
		} else if c.since.IsZero() {
			c.since = time.Now()
		}
		switch {
		case !c.isIn(seen):
			delete(s.changes, path)
		case !applicable(c):
			c.since = time.Time{}
		case time.Since(c.since) >= settle:
			delete(s.changes, path)
		default:
			young = append(young, c)
		}
	}
	return young
}

func (s *settling) find(seen *footprint) {
	add := func(path string, kind passingKind) {
		s.changes[path] = &passingChange{path: path, kind: kind, stamp: s.last.stamps[path]}
	}
	for path, then := range s.last.stamps {
		switch c := s.changes[path]; {
		case c != nil && c.kind == temporary, !then.exists:
		case seen.misses(path):
			add(path, gone)
		case then.size > 0 && seen.read[path] && seen.stamps[path].size == 0:
			add(path, emptied)
		}
	}
	for path, current := range seen.stamps {
		_, wasListed := s.last.listings[filepath.Dir(path)]
		switch c := s.changes[path]; {
		case c != nil && c.kind == gone && c.stamp.size > 0 && seen.read[path] && current.size == 0:
			c.kind = emptied // it is back, but not its content
		case c == nil && wasListed && current.exists && !s.last.stamps[path].exists && litter.MayBe(filepath.Base(path)):
			add(path, temporary)
		}
	}
}

// restart has all changes wait anew.
func (s *settling) restart() {
	for _, c := range s.changes {
		c.since = time.Time{}
	}
}
