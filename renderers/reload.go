package renderers

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"refit/spec"
)

// Reloads reports whether next has `reload`, and differs from old at most in the bytes of files that this covers.
func Reloads(old, next *Workload) bool {
	if next.Rules.Reload == nil || old.Kind != next.Kind {
		return false
	}
	// A stored definition equals its original only as JSON.
	before, beforeErr := json.Marshal(old.Definition)
	after, afterErr := json.Marshal(next.Definition)
	return beforeErr == nil && afterErr == nil && bytes.Equal(before, after) && slices.EqualFunc(old.Files, next.Files, func(a, b spec.File) bool {
		same := bytes.Equal(a.Content, b.Content)
		a.Content, b.Content = nil, nil
		return reflect.DeepEqual(a, b) && (same || next.Rules.Reload.Covers(b.Path))
	})
}
