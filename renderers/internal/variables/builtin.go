package variables

import (
	"fmt"
	"maps"
	"slices"

	"refit/renderers/internal/jinja"
	"refit/renderers/internal/snapshot"
	"refit/spec"
)

// managed is Ansible's default, so that templates brought over give the same bytes.
const managed = "Ansible managed"

// builtinNames leaves hostvars out of a host's own entry in hostvars, which could otherwise never be printed.
func (v *view) builtinNames() []string {
	names := []string{"inventory_hostname", "group_names", "groups", "ansible_managed"}
	if v.isOwn() {
		names = append(names, "hostvars", "workload")
	}
	return names
}

// builtin returns nil for a name that is not built in.
func (v *view) builtin(name string) (value jinja.Value, digest string) {
	context := v.scope.context
	switch {
	case name == "inventory_hostname":
		return v.host.Name, digestOf(v.host.Name)
	case name == "group_names":
		return textList(groupNames(v.host)), digestOf(v.host.Groups)
	case name == "groups":
		v.scope.pay(len(context.Hosts) + len(context.Groups))
		all := &v.scope.site.groups
		all.once.Do(func() { all.value, all.digest = groups(context) })
		return all.value, all.digest
	case name == "hostvars":
		v.scope.pay(len(context.Hosts))
		return hostVars{v.scope}, digestOf(hostVars{v.scope}.Keys())
	case name == "ansible_managed":
		return managed, digestOf(managed)
	case name == "workload" && v.isOwn() && context.Workload != "":
		workload := jinja.NewDict()
		workload.Set("name", context.Workload)
		return workload, digestOf(context.Workload)
	}
	return nil, ""
}

func digestOf(value any) string { return snapshot.Digest(fmt.Appendf(nil, "%q", value)) }

func textList(texts []string) *jinja.List {
	items := make([]jinja.Value, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return jinja.NewList(items...)
}

func groupNames(host *spec.Host) []string {
	if len(host.Groups) == 0 {
		return []string{"ungrouped"}
	}
	return host.Groups
}

func groups(context spec.Context) (value jinja.Value, digest string) {
	if context.Members != nil {
		dict := jinja.NewDict()
		for _, group := range context.Groups {
			dict.Set(group, textList(context.Members[group]))
		}
		return dict, digestOf(context.Members)
	}
	members := map[string][]string{"ungrouped": nil}
	for _, group := range context.Groups {
		members[group] = nil
	}
	for _, host := range context.Hosts {
		members["all"] = append(members["all"], host.Name)
		for _, group := range groupNames(host) {
			members[group] = append(members[group], host.Name)
		}
	}
	dict := jinja.NewDict()
	for _, group := range slices.Sorted(maps.Keys(members)) {
		dict.Set(group, textList(members[group]))
	}
	return dict, digestOf(members)
}

// hostVars maps each host's name to its variables.
type hostVars struct{ scope *Scope }

// Keys implements jinja.Mapping.
func (h hostVars) Keys() []string {
	h.scope.pay(len(h.scope.context.Hosts) / 20) // a copy is cheap
	names := make([]string, len(h.scope.context.Hosts))
	for i, host := range h.scope.context.Hosts {
		names[i] = host.Name
	}
	return names
}

// Get implements jinja.Mapping.
func (h hostVars) Get(name string) (jinja.Value, bool, error) {
	s := h.scope
	if s.others == nil {
		s.pay(len(s.context.Hosts))
		s.others = map[string]*view{}
		for _, host := range s.context.Hosts {
			s.others[host.Name] = newView(s, host, "hostvars["+host.Name+"].")
		}
	}
	if other := s.others[name]; other != nil {
		return other, true, nil
	}
	return nil, false, nil
}
