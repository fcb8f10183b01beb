package variables

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"refit/renderers/internal/jinja"
	"refit/renderers/internal/jinja/py"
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
		all := &v.scope.site.directory.groups
		all.once.Do(func() { all.value, all.digest = groups(context) })
		return all.value, all.digest
	case name == "hostvars":
		return hostVars{v.scope}, v.scope.hostIndex().digest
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
	host := s.hostIndex().byName[name]
	if host == nil {
		return nil, false, nil
	}
	if s.others == nil {
		s.others = map[string]*view{}
	}
	if s.others[name] == nil {
		s.pay(1)
		s.others[name] = newView(s, host, "hostvars["+name+"].")
	}
	return s.others[name], true, nil
}

// Suggest spares each host the search for a slip that all of them make.
func (h hostVars) Suggest(name string) string {
	known := h.scope.hostIndex().suggestions
	text, found := known.Load(name)
	if !found {
		text = py.Suggest(name, h.Keys())
		known.Store(name, text)
	}
	return text.(string)
}

type hostIndex struct {
	byName map[string]*spec.Host
	// digest is that of the names.
	digest      string
	suggestions *sync.Map
}

func (s *Scope) hostIndex() hostIndex {
	if len(s.context.Hosts) == 1 { // in a directory that lists none, it may be any
		return newHostIndex(s.context.Hosts)
	}
	all := &s.site.directory.hosts
	all.once.Do(func() { all.index = newHostIndex(s.context.Hosts) })
	return all.index
}

func newHostIndex(hosts []*spec.Host) hostIndex {
	byName, names := make(map[string]*spec.Host, len(hosts)), make([]string, len(hosts))
	for i, host := range hosts {
		byName[host.Name], names[i] = host, host.Name
	}
	return hostIndex{byName, digestOf(names), new(sync.Map)}
}
