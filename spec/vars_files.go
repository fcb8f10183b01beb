package spec

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sort"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
)

// addTo puts extra_vars_files above each host's other variables, and then vars_files under them.
func (f varsFiles) addTo(inv *inventory, expander Expander) {
	for i, layers := range f.ofEachHost("extra_vars_files", inv, expander) {
		inv.hosts[i].ExtraVars = layers
	}
	for i, layers := range f.ofEachHost("vars_files", inv, expander) {
		inv.hosts[i].Vars = append(layers, inv.hosts[i].Vars...)
	}
}

// ofEachHost reads the files under a top-level key. A pattern may be a template, so each host has a list of its own.
func (f varsFiles) ofEachHost(key string, inv *inventory, expander Expander) [][]Vars {
	if f.dir.settings[key] == nil {
		return nil
	}
	layers := make([][]Vars, len(inv.hosts))
	for i, host := range inv.hosts {
		d := f.dir.newDecoder(expander(inv.context(host)))
		for _, list := range f.dir.settings[key] {
			patterns := d.patterns(key, list)
			f.patternsOf[host] = append(f.patternsOf[host], patterns...)
			for _, pattern := range patterns {
				if matches := f.matching(key, pattern); d.afford(budget.Value, len(matches)) {
					layers[i] = append(layers[i], matches...)
				}
			}
		}
		f.dir.problems, f.warningsOf[host] = append(f.dir.problems, d.problems...), append(f.warningsOf[host], d.warnings...)
	}
	return layers
}

// warnFor gives dir the warnings about one host's patterns. It changes nothing that hosts share.
func (f varsFiles) warnFor(dir *directory, host *Host) {
	f.dir, f.listings = dir, map[string][]fs.DirEntry{}
	dir.warnings = append(dir.warnings, f.warningsOf[host]...)
	for _, pattern := range f.patternsOf[host] {
		f.warnOfPattern(pattern)
	}
}

// ofGroup returns the variables of an entry under `groups`, whose vars win over its files.
func (f varsFiles) ofGroup(entry groupEntry) Vars {
	vars := Vars{}
	for _, pattern := range entry.VarsFiles {
		if hasTemplate(string(pattern.Value)) {
			f.dir.fail(pattern.Pos, "a group's vars_files cannot be a template; write the path, or move it to the top-level vars_files")
			continue
		}
		for _, layer := range f.matching("vars_files", pattern) {
			if f.dir.afford(budget.Value, len(layer)) {
				maps.Copy(vars, layer)
			}
		}
		f.warnOfPattern(pattern)
	}
	maps.Copy(vars, entry.Vars)
	return vars
}

// patterns reads vars_files, in which a template may give a list of them.
func (d *decoder) patterns(key string, list node) (all []at[localPath]) {
	items := []node{list}
	if list.isList() {
		items = list.items()
	}
	for _, item := range items {
		if list.isList() && !item.isTemplate() { // as a list of one, so that an empty item or a nested list is refused
			item = item.child(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{item.Node}, Line: item.Line, Column: item.Column})
		}
		var patterns []at[localPath]
		d.decode(&patterns, key, item)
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
	// listings has each folder that a pattern has searched, as each host's may search the same.
	listings   map[string][]fs.DirEntry
	patternsOf map[*Host][]at[localPath]
	warningsOf map[*Host][]*Problem
}

func newVarsFiles(dir *directory) varsFiles {
	return varsFiles{
		dir: dir, byPattern: map[localPath][]Vars{}, matched: map[string]bool{}, listings: map[string][]fs.DirEntry{},
		patternsOf: map[*Host][]at[localPath]{}, warningsOf: map[*Host][]*Problem{},
	}
}

func (f varsFiles) matching(key string, pattern at[localPath]) []Vars {
	layers, known := f.byPattern[pattern.Value]
	if known {
		return layers
	}
	names, err := f.glob(string(pattern.Value))
	if err != nil {
		f.dir.fail(pattern.Pos, "%s: %v", key, err)
	}
	for _, name := range names {
		layers, f.matched[name] = append(layers, f.dir.readVars(&f.dir.report, name, key, pattern.Pos)), true
	}
	f.byPattern[pattern.Value] = layers
	return layers
}

// readVars reads any file of variables, which key names at pos. Several goroutines may call it, each with its own report.
func (dir *directory) readVars(r *report, name, key string, pos Pos) Vars {
	data, err := fs.ReadFile(dir.fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		r.fail(pos, "%q does not exist; create it, or remove it from %s", name, key)
		return Vars{}
	}
	return r.parseVars(name, data, err, pos)
}

// readNamedVars reads the first file or folder that exists of stem with each extension, as Ansible finds main or a group's name.
func (dir *directory) readNamedVars(r *report, stem string, extensions []string) Vars {
	vars := Vars{}
	for _, extension := range extensions {
		if _, err := fs.Stat(dir.fsys, stem+extension); !errors.Is(err, fs.ErrNotExist) {
			dir.readVarsTree(r, vars, stem+extension, 0)
			break
		}
	}
	return vars
}

// readVarsTree adds the variables of a file, or those of a folder's files in order of name.
func (dir *directory) readVarsTree(r *report, vars Vars, name string, depth int) {
	pos := Pos{File: name}
	if info, err := fs.Stat(dir.fsys, name); err != nil || !info.IsDir() {
		maps.Copy(vars, dir.readVars(r, name, "its folder", pos))
		return
	}
	if depth > maxFolderDepth {
		r.fail(pos, "folders are nested more than %d deep; flatten them, or remove the link that loops", maxFolderDepth)
		return
	}
	entries, err := fs.ReadDir(dir.fsys, name)
	if err != nil {
		r.failWith(pos, err)
	}
	for _, entry := range entries {
		ext := path.Ext(entry.Name())
		if !isIgnored(entry.Name()) && (ext == "" || slices.Contains(roleExtensions, ext) && !entry.IsDir()) {
			dir.readVarsTree(r, vars, path.Join(name, entry.Name()), depth+1)
		}
	}
}

// glob differs from fs.Glob in that an unreadable folder is an error: taken for empty, it would
// change variables and restart workloads. A name without wildcards is returned as it is.
func (f varsFiles) glob(pattern string) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	folders, err := f.glob(path.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, folder := range folders {
		if info, err := fs.Stat(f.dir.fsys, folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
			continue
		}
		entries, err := f.candidates(folder, path.Base(pattern))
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

// candidates returns the folder's entries that begin as the pattern does.
func (f varsFiles) candidates(folder, pattern string) (entries []fs.DirEntry, err error) {
	entries, listed := f.listings[folder]
	if !listed {
		if entries, err = fs.ReadDir(f.dir.fsys, folder); err != nil {
			return nil, err
		}
		f.listings[folder] = entries
	}
	if _, malformed := path.Match(pattern, ""); malformed != nil && len(entries) > 0 {
		return nil, malformed
	}
	prefix := pattern[:strings.IndexAny(pattern+"*", `*?[\`)]
	entries = entries[sort.Search(len(entries), func(i int) bool { return entries[i].Name() >= prefix }):]
	entries = entries[:sort.Search(len(entries), func(i int) bool { return !strings.HasPrefix(entries[i].Name(), prefix) })]
	return entries, f.dir.budget.Spend(budget.Value, len(entries))
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }
