package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"refit/internal/budget"
	"refit/internal/suggest"
)

// commonKeys are those of every kind of workload.
type commonKeys struct {
	Extends     []at[string]                   `yaml:"extends"`
	Vars        Vars                           `yaml:"vars"`
	Roles       []localPath                    `yaml:"roles"`
	Placement   placementEntry                 `yaml:"placement"`
	Enabled     bool                           `yaml:"enabled"`
	Files       map[string]at[fileEntry]       `yaml:"files"`
	Watch       []absolutePath                 `yaml:"watch"`
	Ready       at[readyEntry]                 `yaml:"ready"`
	DependsOn   map[string]at[dependencyEntry] `yaml:"depends_on,list"`
	OnFailure   at[OnFailure]                  `yaml:"on_failure" enum:"rollback,keep"`
	Window      Window                         `yaml:"window"`
	Rollout     rolloutEntry                   `yaml:"rollout"`
	Reload      at[reloadEntry]                `yaml:"reload"`
	OnUnready   at[string]                     `yaml:"on_unready" enum:"report,restart"`
	FailureLogs []at[string]                   `yaml:"failure_logs"`
}

func (c *commonKeys) common() *commonKeys { return c }

// presence says whether this host runs a workload. One too broken to tell is present and invalid,
// so that it is never taken for removed.
type presence int

const (
	present presence = iota
	disabled
	elsewhere
)

// draft is a workload while it is being loaded.
type draft struct {
	*Workload
	decoder
	loader   *loader
	kind     kind
	written  node
	presence presence
	needs    []need
	holdings []holding
	rollout  rolloutEntry // its own keys
	// placement is as this host reads it. Another may read it otherwise if it is placedByTemplate.
	placement        placementEntry
	placedByTemplate bool
	// servers are a machine's.
	servers []at[string]
	// context is that of its scope, which sees what a kind adds to Vars.
	context Context
}

func (w *draft) String() string { return fmt.Sprintf("%s %q", w.Kind, w.Name) }

// locate reads as much as it takes to tell whether this host runs the workload. The layers are nil if that fails.
func (w *draft) locate() ([]node, presence) {
	if !w.written.isMap() {
		w.fail(w.Pos, "%s holds %s; write its keys under it", w, w.written.shape())
		return nil, present
	}
	w.context = w.loader.context(w.loader.self)
	w.context.Workload = w.Name
	w.enter()
	layers := w.withPresets(nil, w.written, nil)
	w.context.Vars, w.fileScope = Vars{}, w.enterFile
	w.decode(&w.context.Vars, "vars", valuesOf("vars", layers...)...)
	w.enter()
	presence := w.decidePresence(layers)
	if len(w.problems) > 0 || !w.affordNodes(layers...) {
		return nil, present
	}
	return layers, presence
}

func (w *draft) load() {
	layers, presence := w.locate()
	if layers == nil {
		return
	}
	e := w.kind.newEntry()
	if w.presence = presence; presence != present {
		// Its values may need variables that this host lacks, but its keys can be checked.
		w.checkKeys(reflect.ValueOf(e).Elem(), w.String(), layers)
		w.warnings = append(w.warnings, w.problems...)
		return
	}
	w.value(reflect.ValueOf(e).Elem(), &field{name: w.String()}, layers, w.Pos)
	w.applyCommon(e.common())
	w.Definition = e.define(w)
	w.Rules.Reload = w.reload(e.common().Reload)
	w.applyRollout(e.common().Rollout)
}

// enter gives the workload a scope for its context as it now is.
func (w *draft) enter() {
	w.scope = w.loader.expander(w.context)
	w.Scope = w.scope
}

func (w *draft) addRoles(layers []node) {
	if w.context.Roles = w.loader.roles.named(&w.decoder, layers); w.context.Roles != nil {
		w.enter()
	}
}

// withPresets appends the presets that n extends, each once, and then n. The chain names the
// presets that led here.
func (w *draft) withPresets(layers []node, n node, chain []string) []node {
	var names []at[string]
	w.decode(&names, "extends", valuesOf("extends", n)...)
	for _, name := range names {
		preset, known := w.loader.presets[name.Value]
		switch {
		case !w.afford(budget.Value, len(layers)/10), !known && !w.afford(budget.Value, len(w.loader.presets)):
			return append(layers, n)
		case len(chain) == maxPresetChain:
			w.fail(name.Pos, "presets extend each other more than %d deep; shorten the chain", maxPresetChain)
		case !known:
			w.fail(name.Pos, "unknown preset %q; %s", name.Value,
				suggest.Hint(name.Value, sortedKeys(w.loader.presets), "add it under presets"))
		case slices.Contains(chain, name.Value):
			w.fail(name.Pos, "presets extend each other: %s; remove one extends", cycleText(chain, name.Value))
		case preset.isNull() || slices.Contains(layers, preset):
		case !preset.isMap():
			w.fail(preset.pos(), "preset %q holds %s; write its keys under it", name.Value, preset.shape())
		default:
			layers = w.withPresets(layers, preset, append(chain, name.Value))
		}
	}
	return append(layers, n)
}

// cycleText spells out the part of the chain that leads back to name.
func cycleText(chain []string, name string) string {
	return strings.Join(chain[slices.Index(chain, name):], " -> ") + " -> " + name
}

func (w *draft) decidePresence(layers []node) presence {
	// The roles of another host's workload are read only if it takes them to tell.
	written := valuesOf("placement", layers...)
	needsRoles := slices.ContainsFunc(written, node.holdsTemplate)
	w.placedByTemplate = needsRoles
	if needsRoles {
		w.addRoles(layers)
	}
	w.decode(&w.placement, "placement", written...)
	if w.placement.check(&w.report, w.loader.inventory); !w.placement.includes(w.loader.self) {
		return elsewhere
	}
	if !needsRoles {
		w.addRoles(layers)
	}
	w.context.PlacedHosts, w.context.PlacedGroups = w.placement.names()
	w.enter()
	var enabled at[bool]
	before := len(w.problems)
	w.decode(&enabled, "enabled", valuesOf("enabled", layers...)...)
	switch {
	case enabled.Valid && !enabled.Value:
		return disabled
	case !enabled.Valid && enabled.Pos != Pos{} && len(w.problems) == before:
		w.fail(enabled.Pos, "enabled has no value; write true or false")
	}
	return present
}

func (w *draft) applyCommon(c *commonKeys) {
	w.Files = w.fileRules(c.Files)
	w.Watch = asSet(c.Watch)
	for _, name := range w.Watch {
		w.warnOfWatched(w.Pos, name)
	}
	w.Rules = Rules{Ready: w.ready(c.Ready), OnFailure: c.OnFailure.Value, Window: c.Window}
	w.Rules.Replicas = c.Placement.replicas(&w.report)
	w.Rules.RestartUnready, w.Rules.FailureLogs = c.OnUnready.Value == "restart", w.failureLogs(c.FailureLogs)
	if ready := w.Rules.Ready; w.Rules.RestartUnready && ready.Exec != nil && ready.Port == 0 && ready.Interval == 0 {
		w.warn(c.OnUnready.Pos, "on_unready will not hear of a hang, as exec is run again only with an interval; add one to ready, such as 30s")
	}
	for _, name := range sortedKeys(c.DependsOn) {
		w.needs = append(w.needs, c.DependsOn[name].Value.need(name, c.DependsOn[name].Pos))
	}
}
