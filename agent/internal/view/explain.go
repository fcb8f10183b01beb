package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"refit/agent/internal/desired"
	"refit/agent/internal/plan"
	"refit/renderers"
	"refit/runtime"
)

// Explain says how a revision differs from what runs.
func (s *Site) Explain(content *renderers.Workload, goal, running plan.Ref) []renderers.Change {
	var changes []renderers.Change
	old, _ := s.Store.Revision(content.Name, running) // without it, less is said
	if goal.Hash != running.Hash {
		if old != nil {
			changes = renderers.Compare(old, content)
		}
		if len(changes) == 0 {
			changes = []renderers.Change{{Summary: "its config changed; the state folder no longer has the old one to compare"}}
		}
	}
	all := runtime.Facts{}
	maps.Copy(all, goal.Facts)
	maps.Copy(all, running.Facts)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch from, to := running.Facts[name], goal.Facts[name]; {
		case from == to || told(changes, name):
		case name == desired.SecretsFact:
			// It covers all that the workload is given, and so differs whenever the hash does.
			if goal.Hash == running.Hash || len(renderers.ChangedSecrets(old, content)) > 0 {
				changes = append(changes, renderers.Change{Summary: explainSecrets(old, content)})
			}
		default:
			changes = append(changes, renderers.Change{Summary: explainFact(name, from, to)})
		}
	}
	return changes
}

// told reports whether the fact's key has a line already.
func told(changes []renderers.Change, fact string) bool {
	if strings.HasPrefix(fact, runtime.FactAddress) {
		fact = "interfaces"
	}
	return slices.ContainsFunc(changes, func(c renderers.Change) bool { return strings.HasPrefix(c.Summary, fact) })
}

func explainFact(name, from, to string) string {
	path, watched := strings.CutPrefix(name, runtime.FactWatch)
	switch {
	case watched && from == "":
		return "it now watches " + path
	case watched && to == "":
		return "it no longer watches " + path
	case watched:
		return path + " changed on the host"
	case strings.HasPrefix(name, runtime.FactAddress) && to == "":
		return fmt.Sprintf("its %s, %s, is not in the pool's subnet any more", name, from)
	case name == runtime.FactImage && to == "":
		return "its image has to be pulled"
	case name == runtime.FactImage && from == "":
		return "it has a new image"
	case name == runtime.FactImage:
		short := func(id string) string { return plan.Short(strings.TrimPrefix(id, "sha256:")) }
		return "its image changed on the host: " + short(from) + " -> " + short(to)
	}
	return name + ": " + cmp.Or(from, "none") + " -> " + cmp.Or(to, "none")
}

func explainSecrets(old, content *renderers.Workload) string {
	if names := renderers.ChangedSecrets(old, content); len(names) > 0 {
		return "a secret changed, in " + strings.Join(names, " or ")
	}
	return "it uses its secrets in another way, or one changed"
}
