package spec

import (
	"cmp"
	"slices"

	"refit/internal/budget"
	"refit/internal/suggest"
)

const (
	// allHosts is the group that every host is in, and ungrouped that of the hosts with no other.
	allHosts  = "all"
	ungrouped = "ungrouped"
)

type hostEntry struct {
	Groups []string        `yaml:"groups"`
	Vars   Vars            `yaml:"vars"`
	SSH    at[destination] `yaml:"ssh"`
}

type groupEntry struct {
	Children  []at[string]    `yaml:"children"`
	VarsFiles []at[localPath] `yaml:"vars_files"`
	Vars      Vars            `yaml:"vars"`
}

// hierarchy is the groups and hosts as they were written, each in the order of its first mention.
type hierarchy struct {
	*report
	groups      []*group
	hosts       []*member
	groupByName map[string]*group
	hostByName  map[string]*member
	// joined has each pair of a group and a host or child of it.
	joined map[[2]any]bool
}

type group struct {
	name              string
	pos               Pos
	hosts             []*member
	children, parents []*group
	// inline are the variables in an inventory file, and own those under `groups`.
	inline, own Vars
	priority    int
	// depth is the longest way up to all, once it is measured.
	depth     int
	measuring bool
}

// member is a host.
type member struct {
	name string
	pos  Pos
	// file is the inventory file that names it first.
	file        string
	groups      []*group
	inline, own Vars
	ssh         at[destination]
}

func newHierarchy(r *report) *hierarchy {
	h := &hierarchy{report: r, groupByName: map[string]*group{}, hostByName: map[string]*member{}, joined: map[[2]any]bool{}}
	h.addChild(h.group(allHosts, Pos{}), h.group(ungrouped, Pos{}))
	return h
}

// group returns the one of that name, which it adds if need be.
func (h *hierarchy) group(name string, pos Pos) *group {
	if h.groupByName[name] == nil {
		h.groupByName[name] = &group{name: name, pos: pos, inline: Vars{}, priority: 1}
		h.groups = append(h.groups, h.groupByName[name])
	}
	return h.groupByName[name]
}

func (h *hierarchy) host(name string, pos Pos) *member {
	if h.hostByName[name] == nil {
		h.hostByName[name] = &member{name: name, pos: pos, inline: Vars{}}
		h.hosts = append(h.hosts, h.hostByName[name])
	}
	return h.hostByName[name]
}

func (h *hierarchy) addChild(parent, child *group) {
	if link := [2]any{parent, child}; !h.joined[link] {
		h.joined[link], parent.children, child.parents = true, append(parent.children, child), append(child.parents, parent)
	}
}

func (h *hierarchy) addHost(g *group, host *member) {
	if link := [2]any{g, host}; !h.joined[link] {
		h.joined[link], g.hosts, host.groups = true, append(g.hosts, host), append(host.groups, g)
	}
}

func (h *hierarchy) hostNames() (names []string) {
	for _, host := range h.hosts {
		names = append(names, host.name)
	}
	return names
}

// addHostEntries reads `hosts`.
func (dir *directory) addHostEntries(h *hierarchy) {
	for _, p := range dir.sections["hosts"] {
		var entry hostEntry
		dir.decode(&entry, "host "+p.name(), p.value)
		host := h.host(p.name(), p.key.pos())
		host.own, host.ssh = entry.Vars, entry.SSH
		for _, name := range entry.Groups {
			h.addHost(h.group(name, p.key.pos()), host)
		}
	}
}

// addGroupEntries reads `groups`.
func (dir *directory) addGroupEntries(h *hierarchy, files varsFiles) {
	for _, p := range dir.sections["groups"] {
		h.group(p.name(), p.key.pos())
	}
	for _, p := range dir.sections["groups"] {
		var entry groupEntry
		dir.decode(&entry, "group "+p.name(), p.value)
		g := h.groupByName[p.name()]
		g.own = files.ofGroup(entry)
		for _, name := range entry.Children {
			if child := h.groupByName[name.Value]; child != nil {
				h.addChild(g, child)
			} else if dir.afford(budget.Value, len(h.groups)) {
				dir.fail(name.Pos, "unknown group %q; %s", name.Value, suggest.Hint(name.Value, sortedKeys(h.groupByName), "add it under groups"))
			}
		}
	}
}

// complete puts every group under all, and measures its depth. It reports whether the groups can be walked.
func (h *hierarchy) complete() bool {
	for _, g := range h.groups[1:] {
		if g.parents == nil {
			h.addChild(h.groups[0], g)
		}
	}
	return !slices.ContainsFunc(h.groups, func(g *group) bool { return !h.measure(g, nil) })
}

// measure sets the depth of g. The chain names the groups below it that led here.
func (h *hierarchy) measure(g *group, chain []string) bool {
	switch {
	case g.depth > 0:
		return true
	case g.measuring:
		h.fail(cmp.Or(g.pos, h.groupByName[chain[len(chain)-1]].pos, Pos{File: mainFile}),
			"groups are children of each other: %s; remove one from children", cycleText(chain, g.name))
		return false
	}
	g.measuring = true
	depth := 0
	for _, parent := range g.parents {
		if len(chain) <= maxGroupDepth && !h.measure(parent, append(chain, g.name)) {
			return false
		}
		depth = max(depth, parent.depth+1)
	}
	if g.depth, g.measuring = depth, false; max(depth, len(chain)) > maxGroupDepth {
		h.fail(g.pos, "groups are nested more than %d deep; flatten them", maxGroupDepth)
		return false
	}
	return true
}

// settleUngrouped leaves in that group exactly the hosts that have no other.
func (h *hierarchy) settleUngrouped() {
	all, rest := h.groupByName[allHosts], h.groupByName[ungrouped]
	isGrouped := func(host *member) bool {
		return slices.ContainsFunc(host.groups, func(g *group) bool { return g != all && g != rest })
	}
	rest.hosts = slices.DeleteFunc(rest.hosts, isGrouped)
	for _, host := range h.hosts {
		if isGrouped(host) {
			host.groups = slices.DeleteFunc(host.groups, func(g *group) bool { return g == rest })
		} else {
			h.addHost(rest, host)
		}
	}
}

// walk returns the groups and all that next leads to, nearest first and each once.
func (h *hierarchy) walk(start []*group, next func(*group) []*group) []*group {
	reached, seen := slices.Clone(start), map[*group]bool{}
	for _, g := range start {
		seen[g] = true
	}
	for i := 0; i < len(reached) && h.afford(budget.Member, len(next(reached[i]))); i++ {
		for _, g := range next(reached[i]) {
			if !seen[g] {
				seen[g], reached = true, append(reached, g)
			}
		}
	}
	return reached
}

// groupsOf returns all of a host's but all itself, from the lowest precedence to the highest.
func (h *hierarchy) groupsOf(host *member) []*group {
	groups := h.walk(host.groups, func(g *group) []*group { return g.parents })
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority, b.priority), cmp.Compare(a.name, b.name))
	})
	return slices.DeleteFunc(groups, func(g *group) bool { return g.name == allHosts })
}

// members lists each group's hosts in Ansible's order: its own, then its children's, then theirs.
func (h *hierarchy) members() map[string][]string {
	members, listedIn := map[string][]string{}, map[*member]*group{}
	for _, top := range h.groups {
		var names []string
		for _, g := range h.walk([]*group{top}, func(g *group) []*group { return g.children }) {
			if !h.afford(budget.Member, len(g.hosts)) {
				return members
			}
			for _, host := range g.hosts {
				if listedIn[host] != top {
					listedIn[host], names = top, append(names, host.name)
				}
			}
		}
		members[top.name] = names
	}
	return members
}
