package spec

import (
	"io/fs"
	"slices"
	"sync"

	"refit/internal/budget"
	"refit/internal/parallel"
)

// Directory is all that is the same for every host: the parsed spec files, the inventory and the variables.
// Loading a host from it takes no longer for the number of other hosts. It is safe for concurrent use.
type Directory struct {
	dir *directory
	// loader has no host yet. It is nil without a refit.yaml.
	loader   *loader
	warnings []*Problem
}

// loader holds what all workloads of a host share. They only read it.
type loader struct {
	*inventory
	fsys      fs.FS
	site      string
	expander  Expander
	roles     *roleCache
	presets   map[string]node
	workloads *workloadIndex
	rollout   siteRolloutEntry
	volumes   resources[volumeEntry]
	networks  resources[networkEntry]
	// bridges has nil for one that is invalid.
	bridges map[string]*Bridge
}

// Load reads what the directory asks of the host. The error lists what spoils the whole directory;
// the Site then still holds whatever could be loaded. A fault in one workload is in its Err alone.
func Load(fsys fs.FS, host string, expander Expander) (*Site, error) {
	d := Read(fsys, host, expander)
	site, err := d.Load(fsys, host, expander)
	site.Warnings = Sorted(slices.Concat(site.Warnings, d.Warnings()))
	return site, err
}

// Read does the part of Load that hosts have in common. The host matters only to a directory that lists none.
func Read(fsys fs.FS, host string, expander Expander) *Directory {
	dir := newDirectory(fsys)
	if !dir.readMain() {
		return &Directory{dir: dir}
	}
	dir.readDropIns()
	l := &loader{site: dir.siteName(), roles: &roleCache{shared: new(sync.Map)}, presets: map[string]node{}}
	dir.checkVersion()
	dir.recipients()
	l.inventory = dir.inventory(host, expander)
	for _, p := range dir.sections["presets"] {
		l.presets[p.name()] = p.value
	}
	l.workloads = l.indexWorkloads(dir)
	l.volumes, l.networks = newResources[volumeEntry](dir, "volumes", "volume"), newResources[networkEntry](dir, "networks", "network")
	dir.problems = Sorted(dir.problems) // each host may have added the same
	d := &Directory{dir: dir, loader: l}
	if l.hostNames != nil && dir.budget.Err() == nil {
		d.warnings, dir.warnings = Sorted(dir.warnings), nil
	}
	return d
}

// Hosts names those that the directory lists. With none, it can load only the host that it was read for.
func (d *Directory) Hosts() []string {
	if d.loader == nil {
		return nil
	}
	return d.loader.hostNames
}

// Warnings are those that hold for every listed host. There may be some for each host's files, so no Site repeats them.
func (d *Directory) Warnings() []*Problem { return d.warnings }

// Load is the function Load, without those Warnings. It reads roles and other files that workloads name from fsys, which must show what Read saw.
func (d *Directory) Load(fsys fs.FS, host string, expander Expander) (*Site, error) {
	if d.loader == nil {
		return &Site{}, d.dir.err()
	}
	dir, l := d.dir.fork(fsys), *d.loader
	l.inventory, l.fsys, l.expander, l.roles = l.of(dir, host), fsys, expander, &roleCache{dir: dir, shared: l.roles.shared}
	site := &Site{Name: l.site, Files: dir.files, Declared: l.workloads.names.Len()}
	if l.self != nil {
		l.load(dir, site)
	}
	site.Warnings = Sorted(dir.warnings)
	if l.bySSH { // --ssh does what a fleet would
		site.Warnings = slices.DeleteFunc(site.Warnings, func(p *Problem) bool { return p.WithoutFleet })
	}
	if err := dir.budget.Err(); err != nil { // what else was found depends on which workloads came first
		return &Site{Name: site.Name}, &Problem{Pos: Pos{File: mainFile}, Message: err.Error()}
	}
	return site, dir.err()
}

// fork returns a copy for one host, whose problems and budget begin with those so far.
func (dir *directory) fork(fsys fs.FS) *directory {
	own := *dir
	own.fsys, own.report = fsys, report{slices.Clip(dir.problems), slices.Clip(dir.warnings), new(budget.Budget)}
	_ = own.budget.Add(dir.budget) // Load reports a failure
	return &own
}

func (l *loader) load(dir *directory, site *Site) {
	scope := l.expander(l.context(l.self))
	l.rollout = dir.rollout(scope)
	l.volumes.expand(dir, l.scopeWithSecrets)
	l.networks.expand(dir, func() Scope { return scope })
	site.Rollout, site.MaxParallel = Rollout(l.rollout.MaxUnavailable.Value), l.rollout.MaxParallel.Value
	site.Bridges = l.readBridges(dir, l.expander(l.context(l.self)))
	site.Notify = dir.notify(l.scopeWithSecrets())
	drafts := l.drafts(dir)
	parallel.For(len(drafts), func(i int) { drafts[i].load() })
	l.link(drafts)
	site.Hardware, site.ServerSources = l.readHardware(dir, drafts)
	dir.warnings = slices.Concat(dir.warnings, l.volumes.unusedFaults(), l.networks.unusedFaults())
	checkHostPorts(drafts)
	checkHoldings(site.Bridges, drafts, &dir.report)
	site.Workloads = collect(drafts, &dir.report)
}

func (l *loader) scopeWithSecrets() Scope {
	context := l.context(l.self)
	context.AllowSecrets = true
	return l.expander(context)
}

func collect(drafts []*draft, site *report) []*Workload {
	var workloads []*Workload
	for _, w := range drafts {
		site.warnings = append(site.warnings, w.warnings...)
		if w.presence == present {
			w.Err = w.err()
			workloads = append(workloads, w.Workload)
		}
	}
	return workloads
}
