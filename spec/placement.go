package spec

import (
	"slices"

	"refit/internal/budget"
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

// check reports the hosts and groups that the directory lacks.
func (e placementEntry) check(r *report, inv *inventory) {
	for _, host := range e.Hosts {
		if inv.hostNames != nil && !inv.knownHosts.Has(host.Value) && r.afford(budget.Value, len(inv.hostNames)) {
			r.fail(host.Pos, "unknown host %q; %s", host.Value, inv.knownHosts.Hint(host.Value, inv.adviceToAdd("hosts")))
		}
	}
	for _, group := range e.Groups {
		if !inv.knownGroups.Has(group.Value) && r.afford(budget.Value, inv.knownGroups.Len()) {
			r.fail(group.Pos, "unknown group %q; %s", group.Value, inv.knownGroups.Hint(group.Value, inv.adviceToAdd("groups")))
		}
	}
}

// includes reports whether the host is named, or is in a group that is.
func (e placementEntry) includes(host *Host) bool {
	hosts, groups := e.names()
	return slices.Contains(hosts, host.Name) ||
		slices.ContainsFunc(groups, func(group string) bool { return group == allHosts || slices.Contains(host.Groups, group) })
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
