package spec

import "gopkg.in/yaml.v3"

// Scope expands the templates in a workload's strings. It is for one goroutine at a time.
type Scope interface {
	// Expand renders text, which was written at pos. Text that is one whole expression keeps that
	// expression's type. Pos has no column for a block of text, whose lines are then the file's.
	// An error that lies elsewhere, as in a variable, wraps a *Problem. The node is nil for `omit`.
	// A list or map with a Value may be used as that text too.
	Expand(text string, pos Pos) (*yaml.Node, error)
}

// Expander returns a new Scope on each call. It is safe for concurrent use.
type Expander func(Context) Scope

// Context is everything that the strings of one workload can see.
type Context struct {
	// Hosts are in the order written. A directory that lists none has Host alone.
	Hosts []*Host
	Host  *Host
	// Groups names every group, also one that has no host.
	Groups []string
	// Members has the hosts of each group in Ansible's order, which Groups is then in too. It is nil without `inventory`.
	Members map[string][]string
	// Workload is empty for a string outside any workload.
	Workload string
	// Roles are the workload's and then the file's. Later ones win.
	Roles []*Role
	// Vars are the workload's own, which win over its roles' and the host's.
	Vars Vars
	// FileVars are those of one file, which win over the workload's.
	FileVars Vars
	// Parent is the workload's scope, where this one is for a single file. It counts the file's secrets as its own.
	Parent Scope
	// PlaybookDir is the folder that stands for that of Ansible's playbook, or "" if there is none.
	PlaybookDir string
	// PlacedHosts and PlacedGroups name where the workload runs. Both are nil until that is known.
	PlacedHosts, PlacedGroups []string
	// Visiting is set where Host is not the one being loaded, so that no value is shared with that one's workloads.
	Visiting bool
	// AllowSecrets lets a string outside any workload use them.
	AllowSecrets bool
}

// Host is one host that the directory serves.
type Host struct {
	Name string
	// Groups are sorted, and leave out "all".
	Groups []string
	// Vars run from the lowest precedence to the highest. Hosts share the maps.
	Vars []Vars
	// Facts win over Vars. It is nil without `facts`.
	Facts func() (Facts, error)
	// InventoryFile is the one that names the host first, or "" without `inventory`.
	InventoryFile string
	// ExtraVars are in the order of Vars, and win over all other variables.
	ExtraVars []Vars
}

// Vars holds variables by name. Their values have no aliases or merge keys left, and each string
// that must not be expanded has the tag !raw.
type Vars map[string]*Var

func (v *Vars) decodeFrom(d *decoder, layers []node) {
	*v = Vars{}
	for _, layer := range layers {
		if layer.expression != nil && layer.isMap() { // what a template gave is not expanded again
			layer.Node = &yaml.Node{Kind: yaml.MappingNode, Content: markRaw(layer.Content)}
		}
		for _, p := range d.pairs(layer, "vars") {
			(*v)[p.name()] = p.variable()
		}
	}
}

func (p pair) variable() *Var {
	return &Var{Name: p.name(), Value: p.value.Node, Pos: p.key.pos()}
}
