package spec

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/internal/suggest"
)

// workloadIndex finds the workloads that a host may run, so that it need not look at those of all other hosts.
type workloadIndex struct {
	names *suggest.Names
	// byHost and byGroup have those whose placement is valid and takes no template. Every host looks at the rest.
	byHost, byGroup map[string][]*declaredWorkload
	rest            []*declaredWorkload
	// warnings are for the hosts that do not run one of those workloads.
	warnings map[Problem][]*declaredWorkload
}

type declaredWorkload struct {
	pair
	kind kind
}

func (d *declaredWorkload) draft(l *loader, decoder decoder) *draft {
	workload := &Workload{Name: d.name(), Kind: d.kind.name, Pos: d.key.pos()}
	return &draft{Workload: workload, decoder: decoder, loader: l, kind: d.kind, written: d.value}
}

func (l *loader) indexWorkloads(dir *directory) *workloadIndex {
	index := &workloadIndex{
		byHost: map[string][]*declaredWorkload{}, byGroup: map[string][]*declaredWorkload{}, warnings: map[Problem][]*declaredWorkload{},
	}
	var names []string
	apart := new(budget.Budget) // as each host pays for its own workloads
	for _, k := range kinds {
		for _, p := range dir.sections[k.section] {
			if !workloadNames.MatchString(p.name()) {
				dir.fail(p.key.pos(), "%q cannot name a workload; write up to 63 letters, digits, -, _ and ., starting with a letter or digit", p.name())
				continue
			}
			names = append(names, p.name())
			// Every host checks its machines against all others.
			if declared := (&declaredWorkload{p, k}); len(l.hosts) < 2 || k.name == KindMachine || !index.place(declared, l, apart) {
				index.rest = append(index.rest, declared)
			}
		}
	}
	index.names = suggest.NewNames(names)
	return index
}

// place files the workload under its hosts and groups, and reports whether that was possible.
func (index *workloadIndex) place(declared *declaredWorkload, l *loader, total *budget.Budget) bool {
	if !declared.value.isMap() {
		return false
	}
	w := declared.draft(l, decoder{report: report{budget: total}, scope: noHost{}})
	layers := w.withPresets(nil, w.written, nil)
	written := valuesOf("placement", layers...)
	if slices.ContainsFunc(written, node.holdsTemplate) {
		return false
	}
	w.decode(new(Vars), "vars", valuesOf("vars", layers...)...)
	w.decode(&w.placement, "placement", written...)
	w.placement.check(&w.report, l.inventory)
	hosts, groups := w.placement.names()
	if w.problems != nil || slices.Contains(groups, allHosts) {
		return false
	}
	if w.checkKeys(reflect.ValueOf(w.kind.newEntry()).Elem(), w.String(), layers); !w.affordNodes(layers...) {
		return false
	}
	for _, problem := range slices.Concat(w.warnings, w.problems) {
		index.warnings[*problem] = append(index.warnings[*problem], declared)
	}
	for _, host := range hosts {
		index.byHost[host] = append(index.byHost[host], declared)
	}
	for _, group := range groups {
		index.byGroup[group] = append(index.byGroup[group], declared)
	}
	return true
}

// noHost is the Scope of what is read once for all hosts. What fails in it is read again for each.
type noHost struct{}

func (noHost) Expand(string, Pos) (*yaml.Node, error) {
	return nil, errors.New("a template needs a host")
}

// drafts returns one for each workload that the host may run, sorted by name. It warns of the faults in all others.
func (l *loader) drafts(dir *directory) (drafts []*draft) {
	lists := [][]*declaredWorkload{l.workloads.rest, l.workloads.byHost[l.self.Name]}
	for _, group := range l.self.Groups {
		lists = append(lists, l.workloads.byGroup[group])
	}
	taken := map[*declaredWorkload]bool{}
	for _, declared := range slices.Concat(lists...) {
		if !taken[declared] {
			taken[declared], drafts = true, append(drafts, declared.draft(l, dir.newDecoder(nil)))
		}
	}
	for warning, workloads := range l.workloads.warnings {
		if slices.ContainsFunc(workloads, func(w *declaredWorkload) bool { return !taken[w] }) {
			dir.warnings = append(dir.warnings, &warning)
		}
	}
	slices.SortFunc(drafts, func(a, b *draft) int { return cmp.Compare(a.Name, b.Name) })
	return drafts
}
