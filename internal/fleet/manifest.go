package fleet

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"maps"
	"slices"

	"refit/renderers"
	"refit/spec"
)

// manifest is what all hosts must agree on about a revision, so that none has to render for another.
type manifest struct {
	// Hosts is empty for a directory that serves any.
	Hosts []string `json:"hosts,omitempty"`
	// Prune allows removals that look like an accident.
	Prune bool `json:"prune,omitempty"`
	// Workloads also has Bridges, and those that were removed lately.
	Workloads map[string]outline `json:"workloads"`
}

// outline is one workload across the fleet.
type outline struct {
	// Digest covers its config on every host, and is empty once it has been removed.
	Digest string `json:"digest,omitempty"`
	// Since is the revision in which the digest last changed.
	Since int `json:"since"`
	// Hosts counts those that run it, and Slots how many may be changing it at once.
	Hosts    int `json:"hosts"`
	Slots    int `json:"slots"`
	Replicas int `json:"replicas,omitempty"`
	// Awaited is set if a workload on another host may depend on it.
	Awaited bool `json:"awaited,omitempty"`
	// Failing are the configs that have halted it, and that some host is still to run.
	Failing []string `json:"failing,omitempty"`
}

func (m manifest) slots(name string) int { return max(1, m.Workloads[name].Slots) }

// unchangedSince reports whether a failure at a revision still tells of the workload's config.
func (m manifest) unchangedSince(name string, revision int) bool {
	return revision >= m.Workloads[name].Since
}

// census gathers a manifest, host by host.
type census map[string]*tally

type tally struct {
	sum      hash.Hash
	configs  map[string]bool
	hosts    int
	rollout  spec.Rollout
	replicas int
	awaited  bool
}

func (c census) of(name string) *tally {
	if c[name] == nil {
		c[name] = &tally{sum: sha256.New(), configs: map[string]bool{}}
	}
	return c[name]
}

func (t *tally) note(host, config string) {
	t.configs[config] = true
	t.sum.Write(encode([]any{host, config, t.replicas}))
}

// ConfigOf digests all in the directory that could mend a workload's failure. It is the same with a key and without.
func ConfigOf(w *renderers.Workload) string {
	var ciphertexts map[string]string
	if w.Secrets != nil {
		ciphertexts = w.Secrets.Variables
	}
	parts := []any{w.Hash, w.Shown().Rules.Ready, w.Rules.Check, w.Syntax, ciphertexts}
	if w.Rules.Reload != nil {
		parts = append(parts, w.Rules.Reload)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(encode(parts)))
}

// ConfigOfBridges is ConfigOf for all of a host's.
func ConfigOfBridges(bridges []spec.Bridge) string {
	var hashes []string
	for _, bridge := range bridges {
		hashes = append(hashes, bridge.Hash())
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(encode(hashes)))
}

// add takes a site without errors, and returns those that only show across hosts.
func (c census) add(host string, site *renderers.Site) (problems []*spec.Problem) {
	pinned := map[string]bool{}
	for _, w := range site.Workloads {
		pinned[w.Name] = w.Rules.Replicas == 0
	}
	for _, w := range site.Workloads {
		t, rules := c.of(w.Name), w.Rules
		if t.hosts > 0 && (t.replicas != rules.Replicas || t.rollout != rules.Rollout) {
			problems = append(problems, &spec.Problem{Pos: w.Pos, Message: fmt.Sprintf(
				"replicas and rollout of %s differ between hosts; take them from variables that all hosts share", w.Name)})
		} else {
			t.hosts, t.rollout, t.replicas = t.hosts+1, rules.Rollout, rules.Replicas
		}
		t.note(host, ConfigOf(w))
		for _, dependency := range rules.DependsOn {
			other := c.of(dependency.Name)
			other.awaited = other.awaited || !pinned[dependency.Name]
		}
	}
	if len(site.Bridges) > 0 {
		t := c.of(Bridges)
		t.hosts, t.rollout = t.hosts+1, site.Rollout
		t.note(host, ConfigOfBridges(site.Bridges))
	}
	return problems
}

func (c census) outlines(number int, previous map[string]outline, halts map[pair]stored[Halt]) map[string]outline {
	all := map[string]outline{}
	for name, t := range c {
		running := t.hosts
		if t.replicas > 0 {
			running = t.replicas
		}
		all[name] = outline{Digest: fmt.Sprintf("%.16x", t.sum.Sum(nil)), Hosts: running, Slots: t.rollout.MaxUnavailable(running), Replicas: t.replicas, Awaited: t.awaited}
	}
	for _, key := range sortedPairs(halts) {
		if w, config := all[key.first], halts[key].value.Config; c[key.first] != nil && c[key.first].configs[config] {
			w.Failing = append(w.Failing, config)
			all[key.first] = w
		}
	}
	for name, before := range previous {
		// A removal rolls out at the pace that the workload had.
		if c[name] == nil && (before.Digest != "" || before.Since > number-keptRevisions) {
			all[name] = outline{Hosts: before.Hosts, Slots: before.Slots}
		}
	}
	for _, name := range slices.Collect(maps.Keys(all)) {
		now := all[name]
		if now.Since = number; previous[name].Digest == now.Digest {
			now.Since = previous[name].Since
		}
		all[name] = now
	}
	return all
}
