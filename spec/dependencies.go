package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"refit/internal/budget"
	"refit/internal/suggest"
)

type dependencyEntry struct {
	Condition string `yaml:"condition" enum:"ready,started,completed,service_healthy,service_started,service_completed_successfully"`
	Restart   bool   `yaml:"restart"`
	Reload    bool   `yaml:"reload"`
	Required  *bool  `yaml:"required"`
}

// need is a dependency that has not been checked against the other workloads yet.
type need struct {
	Dependency
	pos       Pos
	optional  bool
	completes bool
	// namespace, if set, is the field that is to name the container whose namespace is shared.
	namespace *string
}

func (e dependencyEntry) need(name string, pos Pos) need {
	n := need{
		Dependency: Dependency{Name: name, Restart: e.Restart, Reload: e.Reload},
		pos:        pos,
		optional:   e.Required != nil && !*e.Required,
		completes:  strings.Contains(e.Condition, "completed"),
	}
	if strings.HasSuffix(e.Condition, "started") {
		n.Condition = ConditionStarted
	}
	return n
}

// link checks what involves more than one workload.
func (l *loader) link(drafts []*draft) {
	byName := make(map[string]*draft, len(drafts))
	for _, w := range drafts {
		byName[w.Name] = w
	}
	g := graph{all: l.workloads.names, byName: byName, finished: map[*draft]bool{}, onPath: map[*draft]bool{}}
	for _, w := range drafts {
		g.visit(w)
	}
	checkContainerNames(drafts)
	l.checkStartFirst(drafts)
}

// graph walks dependencies depth first, so that a workload is resolved after those it needs.
type graph struct {
	// all also names the workloads of other hosts that have no draft.
	all              *suggest.Names
	byName           map[string]*draft
	finished, onPath map[*draft]bool
	path             []string
}

// find returns nil for a name that the directory lacks.
func (g *graph) find(name string) *draft {
	if g.byName[name] == nil && g.all.Has(name) {
		g.byName[name] = &draft{Workload: &Workload{Name: name}, presence: elsewhere}
	}
	return g.byName[name]
}

func (g *graph) visit(w *draft) {
	if g.finished[w] {
		return
	}
	g.onPath[w], g.path = true, append(g.path, w.Name)
	for _, n := range w.needs {
		switch other := g.find(n.Name); {
		case w.budget.Err() != nil, other == nil && !w.afford(budget.Value, g.all.Len()):
		case other == nil:
			w.fail(n.pos, "unknown workload %q; %s", n.Name, g.all.Hint(n.Name, "define it, or remove this"))
		case g.onPath[other]:
			for _, member := range g.path[slices.Index(g.path, n.Name):] {
				g.byName[member].fail(n.pos, "workloads wait for each other: %s; remove one dependency", cycleText(g.path, n.Name))
			}
		case n.namespace != nil:
			g.visit(other)
			w.shareNamespace(n, other)
		default:
			g.visit(other)
			w.dependOn(n, other)
		}
	}
	slices.SortFunc(w.Rules.DependsOn, func(a, b Dependency) int { return cmp.Compare(a.Name, b.Name) })
	g.finished[w], g.onPath[w], g.path = true, false, g.path[:len(g.path)-1]
}

// OnlyAFleetWaits ends the warning about a dependency on other hosts, which a fleet has no use for.
const OnlyAFleetWaits = "so only a fleet on etcd waits for it; add `required: false` if nothing should"

func (w *draft) dependOn(n need, other *draft) {
	switch {
	case other.presence != present && n.optional:
	case other.presence == elsewhere:
		w.warnWithoutFleet(n.pos, strconv.Quote(n.Name)+" is placed on other hosts; without --ssh a host deploys alone, "+OnlyAFleetWaits)
		w.addDependency(n.Dependency)
	case other.presence == disabled:
		w.fail(n.pos, "%q is disabled; enable it, or give this dependency `required: false`", n.Name)
	case other.Rules.Job == JobManual:
		w.fail(n.pos, "%q is a manual job, which no deploy runs, so nothing can wait for it; give it `job: once` or `job: on_change`, or remove this", n.Name)
	case n.completes && other.Rules.Job == "" && len(other.problems) == 0:
		w.fail(n.pos, "%q is no job, so it never completes; give it `job: on_change`, or wait for ready", n.Name)
	default:
		n.Optional = n.optional && other.Rules.Replicas > 0
		w.addDependency(n.Dependency)
	}
}

// addDependency keeps the stricter settings where a workload is needed twice.
func (w *draft) addDependency(added Dependency) {
	for i := range w.Rules.DependsOn {
		if known := &w.Rules.DependsOn[i]; known.Name == added.Name {
			known.Restart, known.Reload = known.Restart || added.Restart, known.Reload || added.Reload
			if added.Condition == ConditionReady {
				known.Condition = ConditionReady
			}
			return
		}
	}
	w.Rules.DependsOn = append(w.Rules.DependsOn, added)
}

func (w *draft) shareNamespace(n need, other *draft) {
	switch {
	case other.Kind != KindContainer || other.presence != present:
		w.fail(n.pos, "%q is no container on this host, so it has no namespace to share; name one that is", n.Name)
	case other.Rules.Job == JobManual:
		w.fail(n.pos, "%q is a manual job, so it has no namespace between its runs; name a service", n.Name)
	case other.Rules.Replicas > 0 || w.Rules.Replicas > 0:
		w.fail(n.pos, "replicas are placed one by one, so they cannot share a namespace; place %q and %q by host or group", w.Name, n.Name)
	case len(other.problems) > 0:
		// The other's name on the engine is not known, and with it this workload's hash.
		w.problems = append(w.problems, other.problems...)
	default:
		*n.namespace = "container:" + other.containerName()
		w.addDependency(n.Dependency)
	}
}

// containerName is the workload's name on the engine, or "" if it is not known to be a container.
func (w *draft) containerName() string {
	if c, ok := w.Definition.(*Container); ok {
		return cmp.Or(c.ContainerName, w.defaultContainerName())
	}
	return ""
}

func (w *draft) defaultContainerName() string { return w.loader.site + "-" + w.Name }

func checkContainerNames(drafts []*draft) {
	holders := map[string]*draft{}
	for _, w := range drafts {
		name := w.containerName()
		if first := holders[name]; first != nil && name != "" {
			for _, holder := range []*draft{first, w} {
				holder.fail(w.Pos, "%q and %q would both be the container %q; change a container_name", first.Name, w.Name, name)
			}
		}
		holders[name] = w
	}
}
