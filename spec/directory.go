package spec

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"refit/internal/budget"
	"refit/internal/lazy"
	"refit/internal/litter"
)

const (
	mainFile     = "refit.yaml"
	dropInFolder = "refit.d"
)

var (
	settingKeys = []string{"version", "site", "vars_files", "extra_vars_files", "inventory", "playbook_dir", "facts", "recipients", "rollout", "notify", "netboot"}
	sectionKeys = []string{"vars", "presets", "hosts", "groups", "volumes", "networks", "bridges", "servers"}
)

// Names become path parts and parts of engines' names. A site's is also the same on a file system
// that ignores case.
var (
	siteNames     = lazy.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)
	workloadNames = lazy.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
)

// directory is the top level of all spec files together, with nothing below it decoded yet.
type directory struct {
	decoder
	fsys fs.FS
	// files are those that hold a key.
	files    []string
	settings map[string][]node
	sections map[string][]pair
	// defined has the place of each name in each namespace.
	defined map[[2]string]Pos
}

// SiteName returns the directory's `site`. It reads no more than it must, and ignores faults elsewhere.
func SiteName(fsys fs.FS) (string, error) {
	dir := newDirectory(fsys)
	if dir.readMain() && dir.settings["site"] == nil {
		dir.readDropIns()
	}
	if name := dir.siteName(); name != "" {
		return name, nil
	}
	return "", dir.err()
}

func newDirectory(fsys fs.FS) *directory {
	dir := &directory{fsys: fsys, settings: map[string][]node{}, sections: map[string][]pair{}, defined: map[[2]string]Pos{}}
	dir.budget = new(budget.Budget)
	return dir
}

// readMain reports whether there is a refit.yaml.
func (dir *directory) readMain() bool {
	if _, err := fs.Stat(dir.fsys, mainFile); errors.Is(err, fs.ErrNotExist) {
		advice := "name the directory with --config, or start one with `refit init`"
		if _, err := fs.Stat(dir.fsys, "refit.yml"); err == nil {
			advice = "rename refit.yml to " + mainFile
		}
		dir.fail(Pos{File: mainFile}, "not found; %s", advice)
		return false
	}
	dir.readFile(mainFile)
	return true
}

func (dir *directory) readDropIns() {
	entries, err := fs.ReadDir(dir.fsys, dropInFolder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		dir.failWith(Pos{File: dropInFolder}, err)
	}
	for _, entry := range entries {
		if ext := path.Ext(entry.Name()); (ext == ".yaml" || ext == ".yml") && !isIgnored(entry.Name()) {
			dir.readFile(path.Join(dropInFolder, entry.Name()))
		}
	}
}

// isIgnored reports whether a wildcard passes over the name. As in a shell, it skips hidden files.
func isIgnored(name string) bool { return name[0] == '.' || litter.Is(name) }

func (dir *directory) readFile(name string) {
	data, err := fs.ReadFile(dir.fsys, name)
	if err != nil {
		dir.failWith(Pos{File: name}, err)
		return
	}
	pairs := (&parser{report: &dir.report, file: name}).parse(data).pairs()
	if len(pairs) > 0 {
		dir.files = append(dir.files, name)
	}
	for _, p := range pairs {
		dir.add(p)
	}
}

func (dir *directory) add(top pair) {
	key := top.name()
	switch {
	case isExtension(key):
	case slices.Contains(settingKeys, key):
		dir.settings[key] = append(dir.settings[key], top.value)
	case key == "bridges" || slices.Contains(workloadSections(), key): // which plans list side by side
		for _, p := range dir.pairs(top.value, key) {
			if !isExtension(p.name()) {
				dir.define(key, "workloads", p)
			}
		}
	case slices.Contains(sectionKeys, key):
		for _, p := range dir.pairs(top.value, key) {
			dir.define(key, key, p)
		}
	case key == "services":
		dir.fail(top.key.pos(), `unknown key "services"; refit calls them "containers"`)
	default:
		dir.failUnknownKey(top.key, slices.Concat(settingKeys, sectionKeys, workloadSections()))
	}
}

func workloadSections() []string {
	sections := make([]string, len(kinds))
	for i, k := range kinds {
		sections[i] = k.section
	}
	return sections
}

func (dir *directory) define(section, namespace string, p pair) {
	id := [2]string{namespace, p.name()}
	if first, repeated := dir.defined[id]; repeated {
		dir.fail(p.key.pos(), "%q is defined twice, first at %s; rename or remove one", p.name(), first)
		return
	}
	dir.defined[id] = p.key.pos()
	dir.sections[section] = append(dir.sections[section], p)
}

// siteName returns "" after reporting why there is none.
func (dir *directory) siteName() string {
	values := dir.settings["site"]
	if len(values) == 0 {
		if len(dir.problems) == 0 { // or it may be in a file that did not parse
			dir.fail(Pos{mainFile, 1, 1}, "the site has no name; add a line such as `site: lab`")
		}
		return ""
	}
	for _, again := range values[1:] {
		dir.fail(again.pos(), "site is defined twice, first at %s; remove one", values[0].pos())
	}
	if name := values[0]; name.isNull() || !siteNames.MatchString(name.Value) {
		dir.fail(name.pos(), "site cannot be %q; write up to 63 of a-z, 0-9, - and _, starting with a letter or digit", name.Value)
		return ""
	}
	return values[0].Value
}

func (dir *directory) checkVersion() {
	for _, version := range dir.settings["version"] {
		if version.Value != "1" {
			dir.fail(version.pos(), "version %q is not known to this refit; write 1, or upgrade refit", version.Value)
		}
	}
}
