package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"sync/atomic"

	"refit/internal/budget"
	"refit/internal/suggest"
)

type volumeEntry struct {
	Name       at[string]            `yaml:"name"`
	External   externalEntry         `yaml:"external"`
	Adopt      bool                  `yaml:"adopt"`
	Driver     string                `yaml:"driver"`
	DriverOpts map[string]string     `yaml:"driver_opts"`
	Labels     map[string]at[string] `yaml:"labels,list"`
}

// externalEntry is true, or Compose's older {name: NAME}.
type externalEntry struct {
	Is   bool   `yaml:",short"`
	Name string `yaml:"name"`
}

type networkEntry struct {
	volumeEntry
	Internal   bool `yaml:"internal"`
	Attachable bool `yaml:"attachable"`
	EnableIPv6 bool `yaml:"enable_ipv6"`
	IPAM       struct {
		Driver string        `yaml:"driver"`
		Config []subnetEntry `yaml:"config"`
	} `yaml:"ipam"`
}

type subnetEntry struct {
	Subnet       ipPrefix          `yaml:"subnet,required"`
	IPRange      ipPrefix          `yaml:"ip_range"`
	Gateway      ipAddress         `yaml:"gateway"`
	AuxAddresses map[string]string `yaml:"aux_addresses"`
}

// ipPrefix is a subnet in its standard spelling.
type ipPrefix string

func (v *ipPrefix) UnmarshalText(text []byte) error {
	prefix, err := netip.ParsePrefix(string(text))
	if err != nil {
		return fmt.Errorf("%q is no subnet; write one such as 10.0.0.0/24", text)
	}
	*v = ipPrefix(prefix.String())
	return nil
}

// declaration is a top-level volume or network. Its faults spoil only the workloads that use it.
type declaration[E any] struct {
	entry    E
	pos      Pos
	problems []*Problem
	scope    Scope
	used     atomic.Bool
}

func declare[E any](d decoder, what string, p pair) *declaration[E] {
	item := &declaration[E]{pos: p.key.pos(), scope: d.scope}
	d.decode(&item.entry, fmt.Sprintf("%s %q", what, p.name()), p.value)
	item.problems = d.problems
	return item
}

// resources are the directory's volumes, or its networks.
type resources[E any] struct {
	what  string
	names *suggest.Names
	// fixed are valid and the same on every host. Each host reads the rest into its own.
	fixed, own map[string]*declaration[E]
	rest       []pair
}

func newResources[E any](dir *directory, section, what string) resources[E] {
	r := resources[E]{what: what, fixed: map[string]*declaration[E]{}}
	var names []string
	for _, p := range dir.sections[section] {
		if names = append(names, p.name()); !p.value.holdsTemplate() {
			if item := declare[E](dir.newDecoder(nil), what, p); item.problems == nil {
				r.fixed[p.name()] = item
				continue
			}
		}
		r.rest = append(r.rest, p)
	}
	r.names = suggest.NewNames(names)
	return r
}

// expand reads those that are not fixed, for one host.
func (r *resources[E]) expand(dir *directory, newScope func() Scope) {
	r.own = map[string]*declaration[E]{}
	for _, p := range r.rest {
		r.own[p.name()] = declare[E](dir.newDecoder(newScope()), r.what, p)
	}
}

// unusedFaults returns the problems that no workload of this host has reported as its own.
func (r *resources[E]) unusedFaults() []*Problem {
	var problems []*Problem
	for _, item := range r.own {
		if !item.used.Load() {
			problems = append(problems, item.problems...)
		}
	}
	return problems
}

// use returns the entry for a name and its place. One that is not declared has every default.
func (r *resources[E]) use(w *draft, name string, pos Pos) (E, Pos) {
	item := cmp.Or(r.fixed[name], r.own[name])
	if item == nil && name != defaultNetwork && w.afford(budget.Value, r.names.Len()) {
		if near := r.names.Closest(name); near != "" {
			w.warn(pos, "%s %q is not declared, so it is a new one; did you mean %q? If not, declare it", r.what, name, near)
		}
	}
	if item == nil {
		item = &declaration[E]{pos: pos}
	}
	item.used.Store(true)
	if scope, ok := w.scope.(secretScope); ok {
		scope.UseSecretsOf(item.scope)
	}
	if w.afford(budget.Value, len(item.problems)) {
		w.problems = append(w.problems, item.problems...)
	}
	w.checkEngineName(item.pos, r.what, name)
	return item.entry, item.pos
}

func (l *loader) resourceName(name string) string { return l.site + "_" + name }

func (w *draft) volume(name string, pos Pos) (string, Resource) {
	e, pos := w.loader.volumes.use(w, name, pos)
	return w.resource(e, name, "local", pos)
}

func (w *draft) network(name string, pos Pos) Network {
	e, pos := w.loader.networks.use(w, name, pos)
	network := Network{
		Internal: e.Internal, Attachable: e.Attachable, EnableIPv6: e.EnableIPv6,
		IPAMDriver: unless(e.IPAM.Driver, "default"),
	}
	network.Name, network.Resource = w.resource(e.volumeEntry, name, "bridge", pos)
	for _, s := range e.IPAM.Config {
		network.Subnets = append(network.Subnets, Subnet{string(s.Subnet), string(s.IPRange), string(s.Gateway), s.AuxAddresses})
	}
	return network
}

// resource returns the engine's name for a volume or network, and how it is made.
func (w *draft) resource(e volumeEntry, name, defaultDriver string, pos Pos) (string, Resource) {
	if !w.afford(budget.Value, len(e.DriverOpts)+len(e.Labels)) {
		return name, Resource{}
	}
	resource := Resource{
		External: e.External.Is || e.External.Name != "", Adopt: e.Adopt, Driver: unless(e.Driver, defaultDriver),
		DriverOpts: nilIfEmpty(e.DriverOpts), Labels: w.labels(e.Labels),
	}
	if e.Name.Valid {
		w.checkEngineName(e.Name.Pos, "volume or network", e.Name.Value)
	}
	if !resource.External {
		return cmp.Or(e.Name.Value, w.loader.resourceName(name)), resource
	}
	if resource.Driver != "" || resource.DriverOpts != nil || resource.Labels != nil {
		w.fail(pos, "%q is external, so refit does not make it; remove its driver, driver_opts and labels", name)
	}
	return cmp.Or(e.Name.Value, e.External.Name, name), resource
}
