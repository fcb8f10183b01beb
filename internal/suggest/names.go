package suggest

import (
	"maps"
	"slices"
	"sync"
)

// Names is a set that may be large, and that many ask about the same slip. It is safe for concurrent use.
type Names struct {
	has map[string]bool
	// closest maps each name that was asked for to the answer.
	closest sync.Map
}

// NewNames returns the set of those names.
func NewNames(names []string) *Names {
	n := &Names{has: make(map[string]bool, len(names))}
	for _, name := range names {
		n.has[name] = true
	}
	return n
}

// Has reports whether the name is in the set.
func (n *Names) Has(name string) bool { return n.has[name] }

// Len counts the names.
func (n *Names) Len() int { return len(n.has) }

// Closest is the function Closest, among these names.
func (n *Names) Closest(name string) string {
	closest, known := n.closest.Load(name)
	if !known {
		closest = Closest(name, slices.Collect(maps.Keys(n.has)))
		n.closest.Store(name, closest)
	}
	return closest.(string)
}

// Hint is the function Hint, among these names.
func (n *Names) Hint(name, otherwise string) string { return hint(n.Closest(name), otherwise) }
