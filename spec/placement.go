package spec

import (
	"slices"

	"refit/internal/budget"
	"refit/internal/suggest"
)

type placementEntry struct {
	Hosts    []at[string] `yaml:"hosts"`
	Groups   []at[string] `yaml:"groups"`
	Replicas at[int]      `yaml:"replicas"`
}

func (e placementEntry) replicas(r *report) int {
	if e.Replicas.Valid && e.Replicas.Value < 1 {
		r.fail(e.Replicas.Pos, "replicas cannot be %d; write at least 1, or `enabled: false` for none", e.Replicas.Value)
	}
	return e.Replicas.Value
}

// includesSelf reports whether this host is named, or is in a group that is.
func (e placementEntry) includesSelf(r *report, inv *inventory) bool {
	included := e.Hosts == nil && e.Groups == nil
	for _, host := range e.Hosts {
		if inv.hostNames != nil && !slices.Contains(inv.hostNames, host.Value) && r.afford(budget.Value, len(inv.hostNames)) {
			r.fail(host.Pos, "unknown host %q; %s", host.Value, suggest.Hint(host.Value, inv.hostNames, inv.adviceToAdd("hosts")))
		}
		included = included || host.Value == inv.self.Name
	}
	for _, group := range e.Groups {
		if !slices.Contains(inv.groupNames, group.Value) && r.afford(budget.Value, len(inv.groupNames)) {
			r.fail(group.Pos, "unknown group %q; %s", group.Value, suggest.Hint(group.Value, inv.groupNames, inv.adviceToAdd("groups")))
		}
		included = included || group.Value == allHosts || slices.Contains(inv.self.Groups, group.Value)
	}
	return included
}

func (e placementEntry) names() (hosts, groups []string) {
	if e.Hosts == nil && e.Groups == nil {
		return nil, []string{allHosts}
	}
	for _, host := range e.Hosts {
		hosts = append(hosts, host.Value)
	}
	for _, group := range e.Groups {
		groups = append(groups, group.Value)
	}
	return hosts, groups
}
