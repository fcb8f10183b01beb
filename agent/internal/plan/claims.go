package plan

import (
	"fmt"
	"slices"

	"refit/runtime"
)

// placeClaim stands for whatever a workload holds without declaring it. A new workload with the
// hash of a departing one is taken for its renaming.
func placeClaim(hash string) string { return "place " + hash }

// anyClaim stands for those of a departing workload whose instances have not been seen yet.
const anyClaim = ""

func (p *planner) indexReleases() {
	p.releasing = map[string][]*Workload{}
	for _, w := range p.Workloads {
		if w.Absent() && w.Observing && len(w.Instances) == 0 && w.Record.Target.Hash != "" {
			p.releasing[anyClaim] = append(p.releasing[anyClaim], w)
		}
		for _, inst := range w.Instances {
			var claims []string
			switch {
			case inst.Scratch:
			case w.Absent():
				claims = append(slices.Clone(inst.Claims), placeClaim(inst.Hash))
			case w.Desired != nil && Active(inst):
				claims = without(inst.Claims, w.Desired.Claims)
			}
			for _, claim := range claims {
				p.releasing[claim] = append(p.releasing[claim], w)
			}
		}
	}
}

// needs lists the claims that w would take and has not held yet. What it has run with before, such
// as a volume that it shares, must not keep it from being repaired.
func needs(w *Workload) []string {
	current := w.Current()
	switch {
	case current == nil && w.Record.Target.Hash == "":
		return append(slices.Clone(w.Desired.Claims), placeClaim(w.Desired.Hash))
	case current != nil && current.State != runtime.Created:
		return without(w.Desired.Claims, current.Claims)
	case w.Kept != nil && w.Record.LastGood().Equal(w.Kept.Ref):
		return without(w.Desired.Claims, w.Kept.Claims)
	}
	return w.Desired.Claims
}

// claims holds a start until the workloads that are giving up what it needs have done so.
func (p *planner) claims(w *Workload, t Task) Hold {
	if t.Op != Switch {
		return Hold{}
	}
	for _, claim := range needs(w) {
		if unseen := p.releasing[anyClaim]; len(unseen) > 0 {
			return Hold{Cause: Claimed, On: unseen[0].Name, Text: fmt.Sprintf("waiting to learn what %s holds", unseen[0].Name)}
		}
		for _, holder := range p.releasing[claim] {
			if holder == w {
				continue
			}
			if claim == placeClaim(w.Desired.Hash) {
				claim = "its place"
			}
			return Hold{Cause: Claimed, On: holder.Name, Text: fmt.Sprintf("waiting for %s to give up %s", holder.Name, claim)}
		}
	}
	return Hold{}
}

// successors maps each departing workload to one that is to take over something it holds,
// preferring one that has passed its checks and waits for nothing else.
func (p *planner) successors() map[*Workload]*Step {
	successors := map[*Workload]*Step{}
	for _, w := range p.Workloads {
		step := p.steps[w.Name]
		if w.Desired == nil || !step.Action.starts() || step.Hold.Cause == OutOfScope {
			continue
		}
		for _, claim := range needs(w) {
			for _, holder := range p.releasing[claim] {
				if successors[holder] == nil || step.Hold.Cause == Claimed {
					successors[holder] = step
				}
			}
		}
	}
	return successors
}

// breakClaimCycles stops a workload whose claim is waited for by one that it waits for in turn,
// as when two trade ports.
func (p *planner) breakClaimCycles() {
	stopping := map[*Step]bool{}
	for _, w := range p.Workloads {
		waiter := p.steps[w.Name]
		if waiter.Hold.Cause != Claimed {
			continue
		}
		cycle := p.cycleFrom(waiter)
		if len(cycle) == 0 || slices.ContainsFunc(cycle, func(s *Step) bool { return stopping[s] }) {
			continue
		}
		holder, giver := cycle[0], p.byName[cycle[0].Name]
		stopping[holder] = true
		shutdown := Task{Op: Shutdown, Change: Change{Stop, Reasons{{MakesWay, w.Name}}}}
		if hold := firstHold(p.retry(giver, shutdown), p.operation(giver, shutdown), p.slotToStop(giver)); hold.Held() {
			holder.recheckAt(hold.Until)
		} else {
			holder.Task = shutdown
		}
	}
}

// cycleFrom lists the steps by which waits lead from first back to it, if they do.
func (p *planner) cycleFrom(first *Step) []*Step {
	var cycle []*Step
	for step := first; step.Hold.Cause == Claimed || step.Hold.Cause == Dependency; {
		if step = p.steps[step.Hold.On]; slices.Contains(cycle, step) {
			break
		}
		if cycle = append(cycle, step); step == first {
			return cycle
		}
	}
	return nil
}

// madeWay reports whether w's kept revision has a claim that is going to another workload.
func (p *planner) madeWay(w *Workload) bool {
	given := without(w.Kept.Claims, w.Desired.Claims)
	return slices.ContainsFunc(p.Workloads, func(other *Workload) bool {
		return other.Desired != nil && other.Record.FailureOf(other.Desired) == nil && len(without(given, other.Desired.Claims)) < len(given)
	})
}

func without(all, some []string) []string {
	var rest []string
	for _, item := range all {
		if !slices.Contains(some, item) {
			rest = append(rest, item)
		}
	}
	return rest
}
