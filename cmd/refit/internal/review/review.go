// Package review tells, offline, what deploying one version of a directory over another would do.
package review

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"refit/agent"
	"refit/renderers"
	"refit/spec"
)

// Step is a plan's, for all the hosts on which it is the same.
type Step struct {
	agent.Step
	Hosts []string `json:"hosts"`
	// Uncertain says that it may turn out to be no change at all.
	Uncertain bool `json:"uncertain,omitempty"`
}

// Review is the steps of several hosts.
type Review struct {
	Site  string   `json:"site"`
	Hosts []string `json:"hosts"`
	Steps []*Step  `json:"steps"`
	// Unchanged counts a workload once for each host.
	Unchanged int             `json:"unchanged"`
	Errors    []*spec.Problem `json:"errors,omitempty"`
	Warnings  []*spec.Problem `json:"warnings,omitempty"`
	// Placeholders is set when secrets were not decrypted.
	Placeholders bool `json:"placeholders,omitempty"`
	// Remedy is the next step for that.
	Remedy string `json:"-"`

	byText map[string]*Step
}

// Add compares what the two versions ask of one host. Workloads that are now invalid get no step.
func (r *Review) Add(host string, before, after *renderers.Site) {
	r.Site, r.Remedy = cmp.Or(r.Site, after.Name), cmp.Or(r.Remedy, after.Remedy())
	if before.Name != after.Name && before.Name != "" && after.Name != "" {
		r.Warnings = spec.Sorted(append(r.Warnings, &spec.Problem{Pos: spec.Pos{File: "refit.yaml"}, Message: fmt.Sprintf(
			"site %s becomes %s, so everything is created anew, without its volumes, and what runs is left running", before.Name, after.Name)}))
		before = &renderers.Site{}
	}
	c := newComparison(before, after)
	steps := c.bridgeSteps()
	for _, name := range namesOfBoth(c.before, c.after) {
		w := c.after[name]
		r.Placeholders = r.Placeholders || w != nil && w.Sealed()
		if step := c.step(name); step != nil {
			steps = append(steps, step)
		} else if w != nil && w.Err == nil {
			r.Unchanged++
		}
	}
	for _, step := range steps {
		r.merge(host, step)
	}
}

// merge drops the hashes of a step that is otherwise the same on hosts whose hashes differ.
func (r *Review) merge(host string, step *Step) {
	bare := *step
	bare.From, bare.To = "", ""
	text, _ := json.Marshal(bare) // plain data always encodes
	known := r.byText[string(text)]
	if known == nil {
		if r.byText == nil {
			r.byText = map[string]*Step{}
		}
		known, r.byText[string(text)] = step, step
		r.Steps = slices.Insert(r.Steps, r.placeFor(step), step)
	}
	if known.Hosts = append(known.Hosts, host); known.From != step.From || known.To != step.To {
		known.From, known.To = "", ""
	}
}

// placeFor keeps bridges first, and then the order of names.
func (r *Review) placeFor(step *Step) int {
	key := func(s *Step) string { return fmt.Sprint(s.Kind != spec.KindBridge, " ", s.Name) }
	i, _ := slices.BinarySearchFunc(r.Steps, key(step), func(s *Step, wanted string) int { return cmp.Or(cmp.Compare(key(s), wanted), -1) })
	return i
}
