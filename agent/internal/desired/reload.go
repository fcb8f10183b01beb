package desired

import (
	"maps"
	"strings"

	"refit/renderers"
	"refit/runtime"
)

// Reloads reports whether a reload can take an instance from old to next, which have these facts.
func Reloads(old, next *renderers.Workload, oldFacts, nextFacts runtime.Facts) bool {
	return renderers.Reloads(old, next) && maps.Equal(beyondReload(oldFacts), beyondReload(nextFacts))
}

// beyondReload leaves out the facts about bytes. Where a secret has changed, the revisions themselves tell.
func beyondReload(facts runtime.Facts) runtime.Facts {
	rest := maps.Clone(facts)
	maps.DeleteFunc(rest, func(name, _ string) bool { return name == SecretsFact || strings.HasPrefix(name, runtime.FactWatch) })
	return rest
}
