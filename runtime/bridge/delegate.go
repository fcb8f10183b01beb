//go:build linux

package bridge

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"refit/spec"
)

// claim finds the network manager that has a port, and the port's config there. Most ports have neither.
func (s *survey) claim(name string) (manager string, config *portConfig, err error) {
	port := s.links[name]
	if port == nil { // refit is about to make it
		return "", nil, nil
	}
	for _, m := range s.makers {
		if !m.runs() {
			continue
		}
		if config, err = m.claim(name, port); config != nil {
			config.Identity = config.Identity.or(s.record.Identities[port.MAC])
		}
		if config != nil || err != nil {
			return m.name(), config, err
		}
	}
	return "", nil, nil
}

// delegate has the port's network manager, if it has one, make the bridge. It comes before the port lends anything.
func (d *draft) delegate(b spec.Bridge, name string) error {
	e := d.entry(b.Name)
	if e.Delegation.has(name) {
		return nil
	}
	manager, config, err := d.claim(name)
	if err != nil || config == nil && e.Delegation == nil {
		return err
	}
	lends := len(shown(d.links[name].Addresses)) > 0
	borrowed := slices.ContainsFunc(d.links[b.Name].Addresses, func(a address) bool {
		return !a.automatic() && !slices.Contains(b.Addresses, a.CIDR) && indexOf(e.Ports[name].Addresses, a.CIDR) < 0
	})
	switch {
	case config == nil && !lends:
		return nil
	case config == nil, e.Delegation != nil && e.Delegation.Manager != manager:
		return fmt.Errorf("%s makes %s, but does not manage %s; let it manage that port too, or give the port a bridge of its own", e.Delegation.Manager, b.Name, name)
	case borrowed && (lends || e.Delegation == nil):
		return fmt.Errorf("%s manages %s, and %s has another port's addresses; a bridge that it makes takes those of one port, so give %[2]s a bridge of its own", manager, name, b.Name)
	}
	d.addDelegated(b.Name, manager, name, *config, lends)
	return nil
}

func (d *draft) addDelegated(bridge, manager, name string, config portConfig, lends bool) {
	e := d.entry(bridge)
	if e.Delegation == nil {
		e.Delegation = &delegation{Manager: manager, Ports: map[string]portConfig{}}
		d.ledger.Bridges[bridge] = e
	}
	told := e.Delegation
	if told.Ports[name] = config; lends || told.Lender == "" || config.WantsAddress && !told.Ports[told.Lender].WantsAddress {
		told.Lender = name
	}
}

// undelegate takes a port out of what the manager is told, and reports whether it was the lender.
// The bridge stays the manager's until it is removed.
func (e entry) undelegate(name string) (lender bool) {
	if !e.Delegation.has(name) {
		return false
	}
	delete(e.Delegation.Ports, name)
	if lender = e.Delegation.Lender == name; lender {
		e.Delegation.Lender = ""
	}
	return lender
}

// edited returns the ports whose own config is no longer the one that the bridge was made from, with the new one.
func (s *survey) edited(told *delegation) map[string]portConfig {
	edits := map[string]portConfig{}
	for name, known := range told.Ports {
		_, now, _ := s.claim(name) // a config that has gone, or cannot be read now, stays as it was
		if now != nil && !reflect.DeepEqual(now.Sections, known.Sections) {
			now.Identity = known.Identity
			edits[name] = *now
		}
	}
	return edits
}

// refresh takes up edits of the ports' own config. That waits to be asked for, as they may be meant for the next boot.
func (d *draft) refresh(bridge string) {
	e := d.entry(bridge)
	if e.Delegation == nil || !slices.Contains(d.want.Refresh, bridge) {
		return
	}
	edits := d.edited(e.Delegation)
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		e.Delegation.Ports[name] = edits[name]
		d.change(bridge, "the config of %s in %s has changed", name, e.Delegation.Manager)
		if lent := e.Ports[name]; name == e.Delegation.Lender {
			lent.Addresses, lent.Routes = nil, nil
			e.Ports[name], d.renumbered[bridge] = lent, true
		}
	}
}

// tell puts the drafted bridge into what its manager is told. That changes only with the links, so a
// correct bridge is never touched.
func (d *draft) tell(b spec.Bridge) error {
	told := d.entry(b.Name).Delegation
	if told == nil || !d.risky[b.Name] {
		return nil
	}
	told.follow(b, d.links)
	if d.survey.ledger.Bridges[b.Name].Delegation == nil {
		d.note(b.Name, "%s is asked to make it", told.Manager)
	}
	return d.checkManager(b.Name, told)
}

func (d *delegation) follow(b spec.Bridge, all links) {
	bridge := all[b.Name]
	d.MAC, d.MTU, d.STP, d.Addresses = bridge.MAC, bridge.MTU, bridge.STP, b.Addresses
	for name, config := range d.Ports {
		config.MTU = all[name].MTU
		d.Ports[name] = config
	}
}

func (s *survey) checkManager(bridge string, told *delegation) error {
	if told == nil || slices.ContainsFunc(s.makers, func(m maker) bool { return m.name() == told.Manager && m.runs() }) {
		return nil
	}
	return fmt.Errorf("%s makes %s, and is not running; start it", told.Manager, bridge)
}

// markDelegated adds to the walk the bridges that a manager is to change, with all that is in them,
// as a manager may take that out.
func (p plan) markDelegated(w walk) {
	changed := w.order()
	for bridge, risky := range p.risky {
		before, after := p.survey.ledger.Bridges[bridge], p.ledger.Bridges[bridge]
		if !risky || before.Delegation == nil && after.Delegation == nil {
			continue
		}
		for _, name := range slices.Concat([]string{bridge}, p.survey.links.members(bridge), p.links.members(bridge)) {
			_, isPort := after.Ports[name]
			managed := name == bridge || before.Delegation.has(name) || after.Delegation.has(name)
			mark := func(side, all links) {
				if all[name] == nil {
					return
				}
				l := *all[name]
				if l.Managed = managed; !managed && !slices.Contains(changed, name) || p.renumbered[name] {
					l.Guest, l.Addresses, l.Routes = !managed && !isPort, nil, nil
				}
				side[name] = &l
			}
			mark(w.from, p.survey.links)
			mark(w.to, p.links)
			if p.renumbered[name] && w.from[name] != nil { // its leases are at risk all the same
				w.from[name].Addresses, w.to[name].Renumbered = p.survey.links[name].leases(), true
			}
		}
	}
}
