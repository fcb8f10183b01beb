package spec

import (
	"io/fs"
	"slices"

	"refit/internal/suggest"
)

// allHosts is the group that every host is in.
const allHosts = "all"

type hostEntry struct {
	Groups []string `yaml:"groups"`
	Vars   Vars     `yaml:"vars"`
}

type groupEntry struct {
	Vars Vars `yaml:"vars"`
}

// inventory is the hosts that the directory serves, each with its variables.
type inventory struct {
	hosts []*Host
	// self is nil if the host is not among them.
	self *Host
	// hostNames is nil for a directory without `hosts`, which serves any.
	hostNames, groupNames []string
	playbookDir           string
}

// context is what a string of the host sees outside any workload.
func (inv *inventory) context(host *Host) Context {
	return Context{Hosts: inv.hosts, Host: host, Groups: inv.groupNames, PlaybookDir: inv.playbookDir}
}

// Hosts names those that the directory lists, as far as it can be read. With none, it serves any.
func Hosts(fsys fs.FS) []string {
	dir := newDirectory(fsys)
	if dir.readMain() {
		dir.readDropIns()
	}
	var names []string
	for _, p := range dir.sections["hosts"] {
		names = append(names, p.name())
	}
	return names
}

func (dir *directory) inventory(self string, expander Expander) *inventory {
	siteVars := Vars{}
	for _, p := range dir.sections["vars"] {
		siteVars[p.name()] = p.variable()
	}
	groupVars := map[string]Vars{}
	for _, p := range dir.sections["groups"] {
		var group groupEntry
		dir.decode(&group, "group "+p.name(), p.value)
		groupVars[p.name()] = group.Vars
	}
	inv := &inventory{groupNames: append(sortedKeys(groupVars), allHosts)}
	for _, p := range dir.sections["hosts"] {
		var host hostEntry
		dir.decode(&host, "host "+p.name(), p.value)
		inv.hosts = append(inv.hosts, host.define(p.name(), siteVars, groupVars))
		inv.hostNames = append(inv.hostNames, p.name())
		inv.groupNames = append(inv.groupNames, host.Groups...)
	}
	if inv.hosts == nil {
		inv.hosts = []*Host{hostEntry{}.define(self, siteVars, groupVars)}
	}
	inv.groupNames = asSet(inv.groupNames)
	if i := slices.IndexFunc(inv.hosts, func(h *Host) bool { return h.Name == self }); i >= 0 {
		inv.self = inv.hosts[i]
	} else {
		dir.fail(dir.sections["hosts"][0].key.pos(), "host %q is not among hosts; %s", self,
			suggest.Hint(self, inv.hostNames, "add it, or name one of them with --host"))
	}
	dir.addVarsFiles(inv, expander)
	return inv
}

func (e hostEntry) define(name string, siteVars Vars, groupVars map[string]Vars) *Host {
	host := &Host{Name: name, Vars: []Vars{siteVars, groupVars[allHosts]}}
	host.Groups = slices.DeleteFunc(asSet(e.Groups), func(group string) bool { return group == allHosts })
	for _, group := range host.Groups {
		host.Vars = append(host.Vars, groupVars[group])
	}
	host.Vars = append(host.Vars, e.Vars)
	return host
}
