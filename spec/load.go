package spec

import (
	"cmp"
	"io/fs"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// loader holds what all workloads of a directory share. They only read it.
type loader struct {
	*inventory
	fsys     fs.FS
	site     string
	expander Expander
	roles    *roleCache
	presets  map[string]node
	rollout  siteRolloutEntry
	volumes  map[string]*declaration[volumeEntry]
	networks map[string]*declaration[networkEntry]
	// bridges has nil for one that is invalid.
	bridges map[string]*Bridge
}

// Load reads what the directory asks of the host. The error lists what spoils the whole directory;
// the Site then still holds whatever could be loaded. A fault in one workload is in its Err alone.
func Load(fsys fs.FS, host string, expander Expander) (*Site, error) {
	dir := newDirectory(fsys)
	if !dir.readMain() {
		return &Site{}, dir.err()
	}
	dir.readDropIns()
	site := &Site{Name: dir.siteName(), Files: dir.files}
	dir.checkVersion()
	dir.recipients()
	l := &loader{inventory: dir.inventory(host, expander), fsys: fsys, site: site.Name, expander: expander, roles: &roleCache{dir: dir}}
	drafts := dir.drafts(l)
	site.Declared = len(drafts)
	if l.self != nil {
		l.readShared(dir)
		site.Rollout, site.MaxParallel = Rollout(l.rollout.MaxUnavailable.Value), l.rollout.MaxParallel.Value
		site.Bridges = l.readBridges(dir, expander(l.context(l.self)))
		site.Notify = dir.notify(l.scopeWithSecrets())
		loadAll(drafts)
		link(drafts)
		site.Hardware, site.ServerSources = l.readHardware(dir, drafts)
		dir.warnings = slices.Concat(dir.warnings, unusedFaults(l.volumes), unusedFaults(l.networks))
		checkHostPorts(drafts)
		checkHoldings(site.Bridges, drafts, &dir.report)
		site.Workloads = collect(drafts, &dir.report)
	}
	site.Warnings = Sorted(dir.warnings)
	if slices.ContainsFunc(l.written.hosts, func(host *member) bool { return host.ssh.Valid }) { // --ssh does what a fleet would
		site.Warnings = slices.DeleteFunc(site.Warnings, func(p *Problem) bool { return p.WithoutFleet })
	}
	if err := dir.budget.Err(); err != nil { // what else was found depends on which workloads came first
		return &Site{Name: site.Name}, &Problem{Pos: Pos{File: mainFile}, Message: err.Error()}
	}
	return site, dir.err()
}

func (dir *directory) drafts(l *loader) []*draft {
	var drafts []*draft
	for _, k := range kinds {
		for _, p := range dir.sections[k.section] {
			if !workloadNames.MatchString(p.name()) {
				dir.fail(p.key.pos(), "%q cannot name a workload; write up to 63 letters, digits, -, _ and ., starting with a letter or digit", p.name())
				continue
			}
			workload := &Workload{Name: p.name(), Kind: k.name, Pos: p.key.pos()}
			drafts = append(drafts, &draft{Workload: workload, decoder: dir.newDecoder(nil), loader: l, kind: k, written: p.value})
		}
	}
	slices.SortFunc(drafts, func(a, b *draft) int { return cmp.Compare(a.Name, b.Name) })
	return drafts
}

func (l *loader) readShared(dir *directory) {
	l.presets = map[string]node{}
	for _, p := range dir.sections["presets"] {
		l.presets[p.name()] = p.value
	}
	scope := l.expander(l.context(l.self))
	l.rollout = dir.rollout(scope)
	l.volumes = declare[volumeEntry](dir, "volumes", "volume", l.scopeWithSecrets)
	l.networks = declare[networkEntry](dir, "networks", "network", func() Scope { return scope })
}

func (l *loader) scopeWithSecrets() Scope {
	context := l.context(l.self)
	context.AllowSecrets = true
	return l.expander(context)
}

func loadAll(drafts []*draft) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, w := range drafts {
		group.Go(func() error {
			w.load()
			return nil
		})
	}
	_ = group.Wait() // each draft keeps its own problems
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
