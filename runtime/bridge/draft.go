//go:build linux

package bridge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"refit/runtime"
	"refit/spec"
)

const (
	defaultMTU = 1500
	missing    = "it no longer exists"
)

// draft is the host as it is to be. Making one changes nothing.
type draft struct {
	*survey
	links  links
	ledger ledger
	// reasons say what changes about each bridge. The risky ones could cut the host off.
	reasons map[string][]string
	risky   map[string]bool
	// renumbered are the bridges whose addresses and routes only their manager can know.
	renumbered map[string]bool
}

func (s *survey) newDraft() *draft {
	return &draft{survey: s, links: s.links.clone(), ledger: s.ledger.clone(), reasons: map[string][]string{}, risky: map[string]bool{}, renumbered: map[string]bool{}}
}

func (d *draft) note(bridge, format string, args ...any) {
	d.reasons[bridge] = append(d.reasons[bridge], fmt.Sprintf(format, args...))
}

func (d *draft) change(bridge, format string, args ...any) {
	d.note(bridge, format, args...)
	d.risky[bridge] = true
}

// open makes sure that the bridge exists, is up, and has what its ports lent it.
func (d *draft) open(name string) error {
	bridge, e := d.links[name], d.entry(name)
	switch {
	case bridge == nil:
		bridge = &link{Kind: kindBridge, Alias: tagPrefix + d.site.Name}
		d.links[name], d.risky[name] = bridge, true
		if e.Config.Name != "" {
			d.note(name, missing)
		}
	case bridge.owner() != d.site.Name || bridge.Kind != kindBridge:
		return foreign(name, bridge)
	case bridge.Up:
		d.restoreLoans(name)
		return nil
	default:
		d.change(name, "it is down")
	}
	bridge.Up = true
	for portName, lent := range e.Ports {
		if e.Delegation.has(portName) {
			continue
		}
		if port := d.links[portName]; port != nil && len(shown(port.Addresses)) > 0 { // which replace the old ones
			lent.Addresses, lent.Routes = nil, nil
			e.Ports[portName] = lent
		}
		bridge.gain(lent.Addresses, lent.Routes)
	}
	return nil
}

func foreign(name string, l *link) error {
	switch {
	case l.Kind != kindBridge:
		return fmt.Errorf("%s exists, and is no Linux bridge; choose another name", name)
	case l.owner() != "":
		return fmt.Errorf("%s belongs to site %q; to share it, write `external: true`", name, l.owner())
	}
	return fmt.Errorf("%s exists and was not made by refit; to use it as it is, write `external: true`", name)
}

// entry returns a bridge's entry in the ledger. It makes one if need be, from the last good config if the
// bridge has outlived the ledger.
func (d *draft) entry(name string) entry {
	e, found := d.ledger.Bridges[name]
	if found && e.Site == d.site.Name {
		return e
	}
	e = entry{Site: d.site.Name, Ports: map[string]loan{}}
	if d.owns(name) {
		e.Config = d.record.Good[name]
	}
	d.ledger.Bridges[name] = e
	for _, port := range d.portsOf(e.Config) {
		if l := d.links[port]; l != nil {
			e.Ports[port] = loan{MTU: l.MTU, Up: true}
		}
		if manager, config, _ := d.claim(port); config != nil { // what stands in the way of a port is found when it joins
			d.addDelegated(name, manager, port, *config, false)
			d.ledger.Bridges[name].Delegation.follow(e.Config, d.survey.links)
		}
	}
	return d.ledger.Bridges[name]
}

// shed is the first half of a change: it sets the bridge's addresses, and releases the ports that it loses.
// All bridges shed before any takes, so a port can move between two.
func (d *draft) shed(b spec.Bridge) error {
	if err := d.open(b.Name); err != nil {
		return err
	}
	e, bridge, kept := d.entry(b.Name), d.links[b.Name], d.portsOf(b)
	for _, cidr := range b.Addresses { // first, so that routes can rest on them
		brought := slices.ContainsFunc(kept, func(port string) bool { return d.links[port] != nil && indexOf(d.links[port].Addresses, cidr) >= 0 })
		if indexOf(bridge.Addresses, cidr) < 0 && !brought {
			if err := d.checkAddress(b, cidr); err != nil {
				return err
			}
			bridge.gain([]address{{CIDR: cidr}}, nil)
			d.change(b.Name, "it gets the address %s", cidr)
		}
	}
	for _, cidr := range e.Config.Addresses {
		if i := indexOf(bridge.Addresses, cidr); i >= 0 && !slices.Contains(b.Addresses, cidr) && !e.lent(cidr) {
			routes := bridge.lose([]address{bridge.Addresses[i]}, nil)
			d.change(b.Name, "it loses the address %s%s", cidr, describe(nil, routes))
		}
	}
	for _, port := range slices.Sorted(maps.Keys(e.Ports)) {
		if !slices.Contains(kept, port) {
			if err := d.release(b, port); err != nil {
				return err
			}
		}
	}
	return nil
}

// take is the second half of a change: it joins the bridge's ports, and applies its settings.
func (d *draft) take(b spec.Bridge) error {
	before, known := d.survey.links[b.Name], d.entry(b.Name).Config
	var ports []string
	for _, declared := range b.Ports {
		port, err := d.join(b, declared)
		if err != nil {
			return err
		}
		ports = append(ports, port)
	}
	bridge := d.links[b.Name]
	bridge.MTU, bridge.STP = d.setMTU(b, ports), b.STP
	if before == nil || b.MAC != "" || known.MAC != "" || d.portsChanged(b.Name) {
		bridge.MAC = d.chooseMAC(b, ports)
	}
	if before != nil {
		d.noteSettings(b.Name, before, bridge)
	}
	if known.Name != "" && known.NAT != b.NAT {
		d.note(b.Name, "nat: %t -> %t", known.NAT, b.NAT)
	}
	if known.Name != "" && !slices.Equal(known.Verify, b.Verify) {
		d.note(b.Name, "verify: [%s] -> [%s]", strings.Join(known.Verify, ", "), strings.Join(b.Verify, ", "))
	}
	d.reattach(b.Name)
	d.refresh(b.Name)
	e := d.entry(b.Name)
	e.Config = b
	d.ledger.Bridges[b.Name] = e
	return d.tell(b)
}

// reattach puts back the guests that lost the bridge, and lets all of refit's follow its MTU.
func (d *draft) reattach(name string) {
	before, mtu := d.survey.links[name], d.links[name].MTU
	_, toSide := sideLinks(name)
	strays := 0
	for guestName, guest := range d.links {
		if !strings.HasPrefix(guestName, runtime.GuestLinkPrefix(name)) || guestName == toSide {
			continue
		}
		if guest.Master == "" && guest.Up && guest.carrier { // without one, its engine is setting it up or taking it down
			guest.Master, guest.Guest = name, true
			strays++
		}
		if before != nil && before.MTU != mtu {
			guest.MTU, guest.Guest = mtu, true
		}
	}
	if strays > 0 {
		d.note(name, "guests to attach again: %d", strays)
	}
}

// remove gives the ports back what they lent, also if the bridge has been deleted by hand.
func (d *draft) remove(name string) error {
	if err := cmp.Or(d.checkManager(name, d.entry(name).Delegation), d.shed(spec.Bridge{Name: name})); err != nil {
		return err
	}
	delete(d.links, name)
	delete(d.ledger.Bridges, name)
	d.risky[name] = true
	return nil
}
