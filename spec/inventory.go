package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"refit/internal/budget"
	"refit/internal/suggest"
)

// inventory is the hosts that the directory serves, each with its variables.
type inventory struct {
	// hosts is nil if the groups cannot be walked.
	hosts  []*Host
	byName map[string]*Host
	// self is nil if the host is not among them, or none has been chosen yet.
	self *Host
	// visiting is set in a copy whose self is another host.
	visiting bool
	// hostNames is nil for a directory that lists none, and serves any.
	hostNames, groupNames   []string
	knownHosts, knownGroups *suggest.Names
	// members is nil without `inventory`.
	members     map[string][]string
	playbookDir string
	written     *hierarchy
	varsFiles   varsFiles
	// bySSH is set if any host has the key ssh.
	bySSH bool
}

// context is what a string of the host sees outside any workload.
func (inv *inventory) context(host *Host) Context {
	return Context{Hosts: inv.hosts, Host: host, Groups: inv.groupNames, Members: inv.members, PlaybookDir: inv.playbookDir, Visiting: inv.visiting}
}

// adviceToAdd says where a host or group is added, which without `inventory` is under key.
func (inv *inventory) adviceToAdd(key string) string {
	if inv.members != nil {
		return "add it to the inventory"
	}
	return "add it under " + key
}

// Hosts names those that the directory lists, as far as it can be read. With none, it serves any.
func Hosts(fsys fs.FS) []string {
	dir := newDirectory(fsys)
	if dir.readMain() {
		dir.readDropIns()
	}
	h, _ := dir.hierarchy()
	return h.hostNames()
}

// hierarchy reads `inventory` or `hosts`. It also returns the folder of each of the former's sources.
func (dir *directory) hierarchy() (h *hierarchy, folders []string) {
	h = newHierarchy(&dir.report)
	var sources []at[localPath]
	for _, list := range dir.settings["inventory"] {
		var listed []at[localPath]
		dir.decode(&listed, "inventory", list)
		sources = append(sources, listed...)
	}
	if entries := dir.sections["hosts"]; entries != nil && sources != nil {
		dir.fail(entries[0].key.pos(), "hosts cannot be combined with the inventory at %s; move these hosts there, and their vars to host_vars/", sources[0].Pos)
	} else {
		dir.addHostEntries(h)
	}
	before := len(dir.problems)
	for _, source := range sources {
		folders = append(folders, dir.readInventory(h, string(source.Value), source.Pos, 0))
	}
	if sources != nil && h.hosts == nil && len(dir.problems) == before {
		dir.fail(sources[0].Pos, "the inventory lists no host; add one, or remove this key to serve any")
	}
	return h, folders
}

// inventory has the host anyHost alone if the directory lists none.
func (dir *directory) inventory(anyHost string, expander Expander) *inventory {
	h, folders := dir.hierarchy()
	files := newVarsFiles(dir)
	dir.addGroupEntries(h, files)
	inv := &inventory{hostNames: h.hostNames(), playbookDir: dir.playbookDir(folders != nil), written: h, varsFiles: files}
	inv.bySSH = slices.ContainsFunc(h.hosts, func(host *member) bool { return host.ssh.Valid })
	if !h.complete() || folders != nil && h.hosts == nil {
		return inv
	}
	if h.hosts == nil {
		h.host(anyHost, Pos{})
	}
	for _, g := range h.groups {
		// Without `inventory`, ungrouped is a name like any other.
		if folders != nil || g.name != ungrouped || g.hosts != nil || g.own != nil {
			inv.groupNames = append(inv.groupNames, g.name)
		}
	}
	if folders != nil {
		h.settleUngrouped()
		inv.members = h.members()
	}
	if inv.playbookDir != "" {
		folders = append(folders, inv.playbookDir)
	}
	inv.knownHosts, inv.knownGroups = suggest.NewNames(inv.hostNames), suggest.NewNames(inv.groupNames)
	inv.hosts, inv.byName = dir.defineHosts(h, dir.varsFolders(folders)), map[string]*Host{}
	for _, host := range inv.hosts {
		inv.byName[host.Name] = host
	}
	dir.addFacts(inv.hosts)
	files.addTo(inv, expander)
	return inv
}

// of returns a copy whose self is that host, and reports to dir what is wrong for it alone.
func (inv inventory) of(dir *directory, self string) *inventory {
	switch inv.self = inv.byName[self]; {
	case inv.hosts == nil:
	case inv.self != nil:
		inv.varsFiles.warnFor(dir, inv.self)
	case inv.members != nil:
		dir.fail(dir.settings["inventory"][0].pos(), "host %q is not in the inventory; %s", self,
			inv.knownHosts.Hint(self, "add it, or name one such as "+inv.hostNames[0]+" with --host"))
	default:
		dir.fail(inv.written.hosts[0].pos, "host %q is not among hosts; %s", self, inv.knownHosts.Hint(self, "add it, or name one of them with --host"))
	}
	return &inv
}

func (dir *directory) playbookDir(hasInventory bool) string {
	folder := dir.folderSetting("playbook_dir")
	if !folder.Valid && hasInventory {
		return "."
	} else if !folder.Valid {
		return ""
	}
	if info, err := fs.Stat(dir.fsys, string(folder.Value)); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		dir.fail(folder.Pos, "playbook_dir %q is no folder; name the one that holds the playbook", folder.Value)
	} else if err != nil {
		dir.failWith(folder.Pos, err)
	}
	return string(folder.Value)
}

// folderSetting reads a top-level key that takes one path.
func (dir *directory) folderSetting(key string) (folder at[localPath]) {
	for i, value := range dir.settings[key] {
		if i > 0 {
			dir.fail(value.pos(), "%s is defined twice, first at %s; remove one", key, folder.Pos)
		} else {
			dir.decode(&folder, key, value)
		}
	}
	return folder
}

// defineHosts gives each its groups and variables. Hosts that were put in the same groups share the work.
func (dir *directory) defineHosts(h *hierarchy, folders []*varsFolder) (hosts []*Host) {
	siteVars := Vars{}
	for _, p := range dir.sections["vars"] {
		siteVars[p.name()] = p.variable()
	}
	alike := map[string]Host{}
	for _, m := range h.hosts {
		var key strings.Builder
		for _, g := range m.groups {
			fmt.Fprintf(&key, "%q", g.name)
		}
		host, known := alike[key.String()]
		if !known {
			groups := h.groupsOf(m)
			for _, g := range groups {
				host.Groups = append(host.Groups, g.name)
			}
			slices.Sort(host.Groups)
			host.Vars = withoutEmpty(append([]Vars{siteVars}, groupLayers(h.groupByName[allHosts], groups, folders)...))
			alike[key.String()] = host
		}
		own := []Vars{m.inline}
		for _, folder := range folders {
			own = append(own, folder.hosts.of(m.name))
		}
		host.Name, host.InventoryFile, host.Vars = m.name, m.file, slices.Concat(host.Vars, withoutEmpty(append(own, m.own)))
		dir.afford(budget.Member, len(host.Vars)) // which fails the whole directory later
		hosts = append(hosts, &host)
	}
	return hosts
}

// groupLayers is Ansible's order: inventory files, and then group_vars/ for all and for the other groups.
// What `groups` adds follows the folders each time.
func groupLayers(all *group, groups []*group, folders []*varsFolder) []Vars {
	layers := []Vars{all.inline}
	for _, g := range groups {
		layers = append(layers, g.inline)
	}
	if len(groups) == 0 {
		groups = []*group{{name: ungrouped}}
	}
	for _, tier := range [][]*group{{all}, groups} {
		for _, folder := range folders {
			for _, g := range tier {
				layers = append(layers, folder.groups.of(g.name))
			}
		}
		for _, g := range tier {
			layers = append(layers, g.own)
		}
	}
	return layers
}

func withoutEmpty(layers []Vars) []Vars {
	return slices.DeleteFunc(layers, func(vars Vars) bool { return len(vars) == 0 })
}
