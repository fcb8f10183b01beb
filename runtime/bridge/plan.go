//go:build linux

package bridge

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"refit/runtime"
	"refit/spec"
)

// plan is a draft that nothing stands in the way of.
type plan struct {
	*draft
	courses []*course
}

// plan drafts all bridges together, and again with a lesser aim for each that meets an obstacle.
func (s *survey) plan() plan {
	var courses []*course
	for _, name := range s.names() {
		courses = append(courses, s.newCourse(name))
	}
	for {
		if p := (plan{s.newDraft(), courses}); p.try() {
			return p
		}
	}
}

// active are the courses that still have an aim.
func (p plan) active() []*course {
	return slices.DeleteFunc(slices.Clone(p.courses), func(c *course) bool { return len(c.aims) == 0 })
}

func (p plan) try() bool {
	for _, half := range []func(*course) error{p.firstHalf, p.secondHalf} {
		for _, c := range p.active() {
			if err := half(c); err != nil {
				action, reasons := p.describe(c)
				if action == "" {
					action, reasons = "update", []string{"it is not as the directory says"}
				}
				c.giveUp(action, reasons, "", err.Error())
				return false
			}
		}
	}
	for _, c := range p.active() {
		action, reasons := p.describe(c)
		if held, fault, gated := p.obstacle(c, action); held+fault != "" {
			c.Gated = c.Gated || gated && !c.settled
			c.giveUp(action, reasons, held, fault)
			return false
		}
	}
	return true
}

func (p plan) firstHalf(c *course) error {
	switch aim := c.aims[0]; {
	case aim.remove:
		return p.remove(c.Name)
	case aim.config != nil:
		return p.shed(*aim.config)
	}
	return nil
}

func (p plan) secondHalf(c *course) error {
	if config := c.aims[0].config; config != nil {
		if err := p.firewall.checkNAT(*config); err != nil {
			return err
		}
		if err := p.take(*config); err != nil {
			return err
		}
	}
	var rules []rule
	running, usable := p.running(c.Name, p.links, p.ledger)
	if usable || p.links[c.Name] == nil {
		p.side(c.Name)
	}
	if usable {
		rules = p.rulesFor(running)
	}
	c.rules = p.firewall.towards(c.Name, rules, running.NAT)
	return nil
}

// running returns the config that a bridge has, and whether the site's guests may join it.
func (s *survey) running(name string, all links, made ledger) (spec.Bridge, bool) {
	l, declared := all[name], s.declared(name)
	switch {
	case l == nil || l.Kind != kindBridge:
		return spec.Bridge{}, false
	case l.owner() != s.site.Name || declared != nil && declared.External:
		return spec.Bridge{Name: name, External: true}, declared == nil || declared.External
	case made.Bridges[name].Config.Name != "":
		return made.Bridges[name].Config, true
	}
	return spec.Bridge{Name: name}, true
}

// walk returns the plan's walk, with only the links that differ.
func (p plan) walk() walk {
	w := walk{from: maps.Clone(p.survey.links), to: maps.Clone(p.links)}
	for name, before := range p.survey.links {
		if after := p.links[name]; after != nil && before.equal(*after) {
			delete(w.from, name)
			delete(w.to, name)
		}
	}
	p.markDelegated(w)
	return w
}

func (l link) equal(other link) bool {
	same := slices.Equal(l.Addresses, other.Addresses) && slices.Equal(l.Routes, other.Routes)
	l.Addresses, l.Routes, other.Addresses, other.Routes = nil, nil, nil, nil
	return same && reflect.DeepEqual(l, other)
}

// recordAfter is the site's record once the plan has been carried out.
func (p plan) recordAfter() record {
	after := record{Good: map[string]spec.Bridge{}, Failures: slices.Clone(p.record.Failures), Identities: map[string]identity{}}
	maps.Copy(after.Good, p.record.Good)
	for _, c := range p.active() {
		aim, declared := c.aims[0], p.declared(c.Name)
		switch {
		case aim.config != nil:
			after.Good[c.Name] = *aim.config
		case aim.remove, declared != nil && declared.External, declared == nil && !p.want.Invalid && !c.settled && !p.owns(c.Name):
			delete(after.Good, c.Name)
		default:
			continue
		}
		after.Failures = slices.DeleteFunc(after.Failures, func(f failure) bool { return f.Bridge == c.Name && f.Hash == aim.hash() })
	}
	after.Failures = slices.DeleteFunc(after.Failures, func(f failure) bool { return !p.stands(f) })
	maps.Copy(after.Identities, p.record.Identities)
	for _, e := range p.ledger.Bridges {
		if told := e.Delegation; e.Site == p.site.Name && told != nil && p.links[told.Lender] != nil {
			after.Identities[p.links[told.Lender].MAC] = told.Ports[told.Lender].Identity
		}
	}
	return after
}

// steps tell of the host as it is, and of the first aim of each course.
func (p plan) steps() []runtime.BridgeStep {
	var steps []runtime.BridgeStep
	for _, c := range p.courses {
		step, declared := c.BridgeStep, p.declared(c.Name)
		if !c.settled {
			step.Action, step.Reasons = p.describe(c)
		}
		running, usable := p.running(c.Name, p.survey.links, p.survey.ledger)
		if step.Usable = usable; usable {
			step.Running, step.Addresses = running.Hash(), shown(p.survey.links[c.Name].Addresses)
			step.Note = p.notesOn(c.Name)
			step.Sound = step.Action == "" || step.Running != step.Desired
		} else if declared != nil && declared.External {
			step.Note = "it is external, and this host has no Linux bridge of that name"
		}
		if declared != nil || step.Action != "" || p.owns(c.Name) {
			steps = append(steps, step)
		}
	}
	return steps
}

func (p plan) notesOn(bridge string) string {
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(p.survey.ledger.Bridges[bridge].Ports)) {
		if port := p.survey.links[name]; port != nil && port.Up && !port.carrier {
			notes = append(notes, name+" has no carrier")
		}
	}
	if told := p.survey.ledger.Bridges[bridge].Delegation; told != nil {
		for _, name := range slices.Sorted(maps.Keys(p.edited(told))) {
			notes = append(notes, fmt.Sprintf("the config of %s in %s has changed; `refit deploy %s` or a reboot applies it", name, told.Manager, bridge))
		}
	}
	if slices.ContainsFunc(p.containersOn(bridge), func(name string) bool { return p.links[name].MTU > p.survey.links[bridge].MTU }) {
		notes = append(notes, "its containers have a larger MTU, and lose large packets; remove them all with `docker rm --force`, and deploy")
	}
	return strings.Join(notes, "; ")
}
