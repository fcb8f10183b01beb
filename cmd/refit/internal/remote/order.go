package remote

import (
	"fmt"
	"maps"
	"slices"

	"refit/agent"
	"refit/renderers"
	"refit/spec"
)

// Host is one host of a rollout.
type Host struct {
	Name string
	// Site is rendered on the operator's machine, and Survey comes from the host.
	Site   *renderers.Site
	Survey agent.Survey
}

// Turn is one deploy on one host.
type Turn struct {
	Host string
	// Names are what it is for, and Except what has another turn.
	Names, Except []string
	// slots is how many hosts may be changing with it, itself included.
	slots int
}

// Waves numbers the workloads, so that each comes after those that it needs from other hosts, and not before those on its own.
func Waves(hosts []Host) (map[string]int, error) {
	type edge struct {
		from, to string
		gap      int
	}
	edges, places := map[edge]bool{}, map[string]spec.Pos{}
	for _, h := range hosts {
		local := workloadsOf(h)
		for _, w := range h.Site.Workloads {
			places[w.Name] = w.Pos
			for _, dep := range w.Rules.DependsOn {
				if local[dep.Name] != nil {
					edges[edge{w.Name, dep.Name, 0}] = true
				} else {
					edges[edge{w.Name, dep.Name, 1}] = true
				}
			}
		}
	}
	waves := map[string]int{}
	for round := 0; ; round++ {
		var raised []string
		for e := range edges {
			if wave := waves[e.to] + e.gap; wave > waves[e.from] {
				waves[e.from], raised = wave, append(raised, e.from)
			}
		}
		if raised == nil {
			return waves, nil
		} else if round > len(places) { // no chain is that long
			name := slices.Min(raised)
			return nil, &spec.Problem{Pos: places[name], Message: fmt.Sprintf(
				"%s waits for workloads on different hosts that wait for each other; remove one dependency, or give it `required: false`", name)}
		}
	}
}

func workloadsOf(h Host) map[string]*renderers.Workload {
	byName := make(map[string]*renderers.Workload, len(h.Site.Workloads))
	for _, w := range h.Site.Workloads {
		byName[w.Name] = w
	}
	return byName
}

// Order returns the batches of a rollout. The turns of one run at once, and a host with nothing to do has none.
func Order(hosts []Host, waves map[string]int) (batches [][]Turn) {
	running := map[string]int{}
	for _, h := range hosts {
		for _, w := range h.Site.Workloads {
			running[w.Name]++
		}
	}
	// A host that only removes comes last, as what it gives up may be moving to another.
	removals, byWave := len(running)+1, map[int][]Turn{}
	for _, h := range hosts {
		local, turns := workloadsOf(h), map[int]*Turn{}
		add := func(wave int, name string, slots int) {
			if turns[wave] == nil {
				turns[wave] = &Turn{Host: h.Name, slots: slots}
			}
			turns[wave].Names, turns[wave].slots = append(turns[wave].Names, name), min(turns[wave].slots, slots)
		}
		staying, leaving := work(h.Survey)
		for _, name := range staying {
			if w := local[name]; w != nil {
				add(waves[name], name, w.Rules.Rollout.MaxUnavailable(running[name]))
			} else {
				add(0, name, h.Site.Rollout.MaxUnavailable(len(hosts)))
			}
		}
		// Any deploy removes, so that a successor gets its ports.
		first := slices.Min(append(slices.Collect(maps.Keys(turns)), removals))
		for _, name := range leaving {
			add(first, name, h.Site.Rollout.MaxUnavailable(len(hosts)))
		}
		for wave, turn := range turns {
			turn.Except = slices.DeleteFunc(slices.Clone(staying), func(name string) bool { return slices.Contains(turn.Names, name) })
			byWave[wave] = append(byWave[wave], *turn)
		}
	}
	for _, wave := range slices.Sorted(maps.Keys(byWave)) {
		slots := 0
		for _, turn := range byWave[wave] {
			if last := len(batches) - 1; slots > 0 && len(batches[last]) < min(slots, turn.slots) {
				batches[last], slots = append(batches[last], turn), min(slots, turn.slots)
			} else {
				batches, slots = append(batches, []Turn{turn}), turn.slots
			}
		}
	}
	return batches
}

// work names what a deploy would see to.
func work(s agent.Survey) (staying, leaving []string) {
	for _, step := range s.Plan.Steps {
		if step.Action == "remove" {
			leaving = append(leaving, step.Name)
		} else {
			staying = append(staying, step.Name)
		}
	}
	return append(staying, s.Unsettled...), leaving
}
