package review

import (
	"maps"
	"slices"
	"strings"

	"refit/agent"
	"refit/renderers"
	"refit/spec"
)

// comparison is one host's.
type comparison struct {
	before, after          map[string]*renderers.Workload
	oldBridges, newBridges map[string]spec.Bridge
	// steps has nil for a workload that does not change.
	steps map[string]*Step
}

func newComparison(before, after *renderers.Site) *comparison {
	c := &comparison{steps: map[string]*Step{}}
	c.before, c.oldBridges = byName(before)
	c.after, c.newBridges = byName(after)
	return c
}

func byName(site *renderers.Site) (map[string]*renderers.Workload, map[string]spec.Bridge) {
	workloads, bridges := map[string]*renderers.Workload{}, map[string]spec.Bridge{}
	for _, w := range site.Workloads {
		workloads[w.Name] = w
	}
	for _, b := range site.Bridges {
		bridges[b.Name] = b
	}
	return workloads, bridges
}

func namesOfBoth[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func (c *comparison) step(name string) *Step {
	if _, known := c.steps[name]; !known {
		c.steps[name] = nil // invalid workloads can wait for each other
		c.steps[name] = c.decide(c.before[name], c.after[name])
	}
	return c.steps[name]
}

func (c *comparison) decide(before, after *renderers.Workload) *Step {
	switch {
	case after == nil && before == nil, after != nil && after.Err != nil:
		return nil
	case after == nil:
		return &Step{Step: agent.Step{Name: before.Name, Kind: before.Kind, Action: "remove", From: before.Hash, Reasons: []string{"it is not in the directory"}}}
	case before == nil:
		return &Step{Step: agent.Step{Name: after.Name, Kind: after.Kind, Action: "create", To: after.Hash, Reasons: append([]string{"new"}, installReasons(nil, after)...)}}
	case after.Rules.Job == spec.JobOnce && before.Rules.Job != "":
		return nil
	case after.Rules.Job == spec.JobOnImageChange && before.Rules.Job != "" && sameImage(before, after):
		return nil
	}
	step := &Step{Step: agent.Step{Name: after.Name, Kind: after.Kind, Action: "replace", From: before.Hash, To: after.Hash}}
	if before.Err != nil {
		step.Reasons, step.Uncertain = []string{"it was invalid before, so what runs is not known"}, true
		return step
	}
	if after.Rules.Job == spec.JobManual && before.Rules.Job != "" {
		step.Action = "update" // which does not run it
	}
	step.Explain(renderers.Compare(before, after))
	if !slices.Equal(before.Watch, after.Watch) {
		step.Reasons = append(step.Reasons, "it watches other paths")
	}
	moved := c.poolReasons(after)
	sure, unsure := secretReasons(before, after)
	step.Reasons = slices.Concat(step.Reasons, moved, sure, installReasons(before.Definition, after))
	// Only an instance that was started with `reload` can take other files, and a secret that cannot be read may be in its environment.
	reloads := renderers.Reloads(before, after) && (before.Rules.Reload != nil || step.Reasons == nil) && moved == nil && unsure == nil
	for _, dep := range after.Rules.DependsOn {
		leader, reason := c.step(dep.Name), "it is reloaded with "+dep.Name
		if !dep.Restart && !dep.Reload || leader == nil || leader.Action != "replace" {
			continue
		} else if dep.Restart {
			reloads, reason = false, "it restarts with "+dep.Name
		}
		if leader.Uncertain {
			unsure = append(unsure, reason)
		} else {
			step.Reasons = append(step.Reasons, reason)
		}
	}
	if reloads {
		step.Action = "reload"
	}
	step.Uncertain, step.Reasons = step.Reasons == nil, append(step.Reasons, unsure...)
	if step.Reasons == nil {
		return nil
	}
	return step
}

func sameImage(before, after *renderers.Workload) bool {
	was, wasContainer := before.Definition.(*spec.Container)
	is, isContainer := after.Definition.(*spec.Container)
	return wasContainer && isContainer && was.Image == is.Image && was.Platform == is.Platform
}

// installReasons tells a change that waits for an operator from one that a deploy makes. The old definition may be nil.
func installReasons(before spec.Definition, after *renderers.Workload) []string {
	was, _ := before.(*spec.Machine)
	if is, isMachine := after.Definition.(*spec.Machine); !isMachine || was != nil && was.Image == is.Image {
		return nil
	}
	return []string{"it waits for `refit deploy --install " + after.Name + "`, which erases a server's disk"}
}

// poolReasons are the edits that give a workload another address.
func (c *comparison) poolReasons(after *renderers.Workload) (reasons []string) {
	for _, link := range spec.InterfacesOf(after.Definition) {
		was, is := c.oldBridges[link.Bridge].Pool, c.newBridges[link.Bridge].Pool
		if link.Address == spec.AutoAddress && was != nil && is != nil && was.Subnet != is.Subnet {
			reasons = append(reasons, "the pool of "+link.Bridge+" has another subnet")
		}
	}
	return reasons
}

func secretReasons(before, after *renderers.Workload) (sure, unsure []string) {
	names := renderers.ChangedSecrets(before, after)
	switch list := strings.Join(names, " or "); {
	case before.Secrets == nil || after.Secrets == nil:
	case before.Sealed() || after.Sealed():
		if len(names) > 0 {
			unsure = []string{"a secret was encrypted anew, in " + list + "; only the key can tell whether its value changed"}
		} else if before.Sealed() && after.Sealed() && before.Hash == after.Hash && before.Secrets.Unkeyed != after.Secrets.Unkeyed {
			unsure = []string{"it uses its secrets in another way; only the key can tell whether that changes what it gets"}
		}
	case before.Secrets.Unkeyed == after.Secrets.Unkeyed:
	case len(names) > 0:
		sure = []string{"a secret changed, in " + list}
	case before.Hash == after.Hash:
		sure = []string{"it uses its secrets in another way"}
	}
	return sure, unsure
}

func (c *comparison) bridgeSteps() []*Step {
	var steps []*Step
	for _, name := range namesOfBoth(c.oldBridges, c.newBridges) {
		before, after := c.oldBridges[name], c.newBridges[name]
		step := agent.Step{Name: name, Kind: spec.KindBridge}
		switch had := before.Name != "" && !before.External; {
		case after.External || after.Name == "" && !had || before.Hash() == after.Hash():
			continue
		case after.Name == "":
			step.Action, step.From, step.Reasons = "remove", before.Hash(), []string{"it is not in the directory"}
		case !had:
			step.Action, step.To, step.Reasons = "create", after.Hash(), renderers.CompareBridges(spec.Bridge{Name: name}, after)
		default:
			step.Action, step.From, step.To, step.Reasons = "update", before.Hash(), after.Hash(), renderers.CompareBridges(before, after)
		}
		if step.Reasons == nil {
			step.Reasons = []string{"new"}
		}
		steps = append(steps, &Step{Step: step})
	}
	return steps
}
