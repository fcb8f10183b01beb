package agent

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"refit/agent/internal/desired"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/renderers"
	"refit/spec"
)

// renameGuard is the directory under a host name that the operator has not confirmed. It is invalid
// whenever that name would change something, so all that runs stays as it is.
type renameGuard struct {
	// Source reads the directory as to, and before as from.
	desired.Source
	before   desired.Source
	from, to string
	store    *store.Store
}

// harmless reports whether the new name is certain to change nothing.
func (g renameGuard) harmless() bool {
	site, err := g.Load()
	return err == nil && !slices.ContainsFunc(site.Workloads, func(w *renderers.Workload) bool { return w.Err != nil })
}

// Load implements desired.Source.
func (g renameGuard) Load() (*renderers.Site, error) { return g.judge(g.Source.Load()) }

// Read is Load, and passes on the unfinished changes that hold only some workloads.
func (g renameGuard) Read() (*renderers.Site, []source.Wait, error) {
	waiting, ok := g.Source.(interface {
		Read() (*renderers.Site, []source.Wait, error)
	})
	if !ok {
		site, err := g.Load()
		return site, nil, err
	}
	site, waits, err := waiting.Read()
	site, err = g.judge(site, err)
	return site, waits, err
}

// judge takes what was read under the new name.
func (g renameGuard) judge(site *renderers.Site, err error) (*renderers.Site, error) {
	if errors.As(err, new(*source.BusyError)) {
		return site, err
	}
	before, beforeErr := g.before.Load()
	switch {
	case errors.As(beforeErr, new(*source.BusyError)):
		return before, beforeErr
	case err != nil && beforeErr != nil:
		return site, err
	case err != nil:
		return before, multierror.Append(g.problem("the directory is valid only for "+g.from, "mend the directory, and confirm"), err)
	}
	deployed := deployedWorkloads(g.store)
	was, changes := byName(before.Workloads), bridgeChanges(before.Bridges, site.Bridges)
	if beforeErr != nil { // as when the old name has left `hosts`
		was, changes = deployed, nil
		if kept, _ := os.ReadDir(g.store.EngineDir(string(spec.KindBridge))); len(kept)+len(site.Bridges) > 0 {
			changes = []string{"deploy the bridges of " + g.to}
		}
	}
	if changes = append(workloadChanges(was, byName(site.Workloads), deployed), changes...); len(changes) == 0 {
		return site, nil
	}
	const most = 6
	if len(changes) > most {
		changes = append(changes[:most], fmt.Sprintf("make %d more changes", len(changes)-most))
	}
	return before, g.problem("that would "+strings.Join(changes, ", "), "confirm")
}

func (g renameGuard) problem(effect, confirm string) error {
	return &spec.Problem{Pos: spec.Pos{File: "refit.yaml"}, Message: fmt.Sprintf(
		"this host was deployed as %s and is now called %s, and %s; pass --host %[1]s to go on as before, or %[4]s the new name with `refit deploy --host %[2]s --rename-host`",
		g.from, g.to, effect, confirm)}
}

type workloadsByName map[string]*renderers.Workload

func byName(workloads []*renderers.Workload) workloadsByName {
	named := workloadsByName{}
	for _, w := range workloads {
		named[w.Name] = w
	}
	return named
}

// deployedWorkloads has the revision that each record targets. Of one that cannot be read, it has only the hash.
func deployedWorkloads(stored *store.Store) workloadsByName {
	deployed := workloadsByName{}
	names, _ := stored.Names() // the view reports a state folder that cannot be read
	for _, name := range names {
		if record, _ := stored.Record(name); record.Target.Hash != "" {
			if deployed[name], _ = stored.Revision(name, record.Target); deployed[name] == nil {
				deployed[name] = &renderers.Workload{Name: name, Hash: record.Target.Hash}
			}
		}
	}
	return deployed
}

func sameHashes(a, b workloadsByName) bool {
	return maps.EqualFunc(a, b, func(a, b *renderers.Workload) bool { return a.Hash == b.Hash })
}

// workloadChanges says what the new name does. An edit that both names would deploy is none of its doing.
func workloadChanges(was, now, deployed workloadsByName) (changes []string) {
	all := maps.Clone(deployed)
	maps.Copy(all, was)
	maps.Copy(all, now)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch differs := !sameWorkload(was[name], now[name]) && (now[name] == nil || !sameWorkload(deployed[name], now[name])); {
		case differs && now[name] == nil:
			changes = append(changes, "remove "+name)
		case differs && now[name].Err != nil:
			changes = append(changes, "make "+name+" invalid")
		case differs && was[name] == nil && deployed[name] == nil:
			changes = append(changes, "create "+name)
		case differs:
			changes = append(changes, "replace "+name)
		case derivesIdentity(now[name]) || derivesIdentity(deployed[name]):
			changes = append(changes, "give "+name+" another MAC or UUID")
		}
	}
	return changes
}

// sameWorkload also compares what the hash leaves out: the watched paths, and the values of secrets.
func sameWorkload(a, b *renderers.Workload) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Hash == b.Hash && slices.Equal(a.Watch, b.Watch) && (a.Secrets == nil) == (b.Secrets == nil) &&
		(a.Secrets == nil || maps.Equal(a.Secrets.Variables, b.Secrets.Variables))
}

// derivesIdentity reports whether a workload has a MAC or a UUID that follows from the host's name.
func derivesIdentity(w *renderers.Workload) bool {
	if w == nil || w.Definition == nil {
		return false
	}
	if w.Kind == spec.KindMachine {
		return false // its MAC and UUID are its server's
	}
	vm, isVM := w.Definition.(*spec.VM)
	return isVM && vm.UUID == "" || slices.ContainsFunc(spec.InterfacesOf(w.Definition), func(link spec.Interface) bool { return link.MAC == "" })
}

func bridgeChanges(was, now []spec.Bridge) (changes []string) {
	for _, b := range was {
		if !slices.ContainsFunc(now, func(other spec.Bridge) bool { return other.Name == b.Name }) {
			changes = append(changes, "remove the bridge "+b.Name)
		}
	}
	for _, b := range now {
		switch i := slices.IndexFunc(was, func(other spec.Bridge) bool { return other.Name == b.Name }); {
		case i < 0:
			changes = append(changes, "create the bridge "+b.Name)
		case was[i].Hash() != b.Hash() || !reflect.DeepEqual(was[i].Pool, b.Pool):
			changes = append(changes, "change the bridge "+b.Name)
		case !b.External && b.MAC == "" && len(b.Ports) == 0:
			changes = append(changes, "give the bridge "+b.Name+" another MAC")
		}
	}
	return changes
}
