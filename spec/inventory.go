package spec

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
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

// addVarsFiles puts the variable files under each host's other variables. A pattern may be a
// template, so each host has a list of its own.
func (dir *directory) addVarsFiles(inv *inventory, expander Expander) {
	hosts := inv.hosts
	files := varsFiles{dir: dir, byPattern: map[localPath][]Vars{}, matched: map[string]bool{}}
	var own []at[localPath]
	layers := make([][]Vars, len(hosts))
	for i, host := range hosts {
		d := dir.newDecoder(expander(Context{Hosts: hosts, Host: host, Groups: inv.groupNames}))
		for _, list := range dir.settings["vars_files"] {
			patterns := d.patterns(list)
			if host == inv.self {
				own = append(own, patterns...)
			}
			for _, pattern := range patterns {
				if matches := files.matching(pattern); d.afford(budget.Value, len(matches)) {
					layers[i] = append(layers[i], matches...)
				}
			}
		}
		if dir.problems = append(dir.problems, d.problems...); host == inv.self {
			dir.warnings = append(dir.warnings, d.warnings...)
		}
	}
	for _, pattern := range own {
		files.warnOfPattern(pattern)
	}
	for i, host := range hosts {
		host.Vars = append(layers[i], host.Vars...)
	}
}

// patterns reads vars_files, in which a template may give a list of them.
func (d *decoder) patterns(list node) (all []at[localPath]) {
	items := []node{list}
	if list.isList() {
		items = list.items()
	}
	for _, item := range items {
		if list.isList() && !item.isTemplate() { // as a list of one, so that an empty item or a nested list is refused
			item = item.child(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{item.Node}, Line: item.Line, Column: item.Column})
		}
		var patterns []at[localPath]
		d.decode(&patterns, "vars_files", item)
		all = append(all, patterns...)
	}
	return all
}

// varsFiles parses the files of each pattern once, for all hosts.
type varsFiles struct {
	dir       *directory
	byPattern map[localPath][]Vars
	// matched has the files that any host reads.
	matched map[string]bool
}

func (f varsFiles) matching(pattern at[localPath]) []Vars {
	layers, known := f.byPattern[pattern.Value]
	if known {
		return layers
	}
	names, err := glob(f.dir.fsys, string(pattern.Value))
	if err != nil {
		f.dir.fail(pattern.Pos, "vars_files: %v", err)
	}
	for _, name := range names {
		layers, f.matched[name] = append(layers, f.read(name, pattern.Pos)), true
	}
	f.byPattern[pattern.Value] = layers
	return layers
}

func (f varsFiles) read(name string, pos Pos) Vars {
	data, err := fs.ReadFile(f.dir.fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		f.dir.fail(pos, "%q does not exist; create it, or remove it from vars_files", name)
	} else if err != nil {
		f.dir.failWith(pos, err)
	}
	vars := Vars{}
	for _, p := range (&parser{report: &f.dir.report, file: name, lastKeyWins: true}).parse(data).pairs() {
		vars[p.name()] = p.variable()
	}
	return vars
}

// glob differs from fs.Glob in that an unreadable folder is an error: taken for empty, it would
// change variables and restart workloads. A name without wildcards is returned as it is.
func glob(fsys fs.FS, pattern string) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	folders, err := glob(fsys, path.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, folder := range folders {
		if info, err := fs.Stat(fsys, folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
			continue
		}
		entries, err := fs.ReadDir(fsys, folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			matches, err := path.Match(path.Base(pattern), entry.Name())
			if err != nil {
				return nil, err
			}
			if matches && !isIgnored(entry.Name()) {
				names = append(names, path.Join(folder, entry.Name()))
			}
		}
	}
	return names, nil
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }
