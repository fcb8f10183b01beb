// Package suggest finds the name that someone meant to type.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the candidate nearest to name, or "" if none is near enough to be a likely slip.
func Closest(name string, candidates []string) string {
	const longestName = 100 // comparing takes the square of the length
	if len(name) > longestName {
		return ""
	}
	// Two edits cover swapped letters; in a name of one or two letters they would match anything.
	limit := min(max(2, len(name)/3), len(name)-1)
	best := ""
	for _, candidate := range candidates {
		if max(len(name)-len(candidate), len(candidate)-len(name)) > limit {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < limit || distance == limit && (best == "" || candidate < best) {
			best, limit = candidate, distance
		}
	}
	return best
}

// Hint returns `did you mean "x"?`, or otherwise if no candidate is near.
func Hint(name string, candidates []string, otherwise string) string {
	return hint(Closest(name, candidates), otherwise)
}

func hint(closest, otherwise string) string {
	if closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return otherwise
}
