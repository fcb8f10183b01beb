//go:build linux

package bridge

import (
	"cmp"
	"maps"
	"slices"

	"refit/runtime"
	"refit/spec"
)

func (d *draft) portsChanged(bridge string) bool {
	return !maps.EqualFunc(d.survey.ledger.Bridges[bridge].Ports, d.entry(bridge).Ports, func(loan, loan) bool { return true })
}

func (d *draft) noteSettings(name string, before, after *link) {
	if before.MTU != after.MTU {
		d.change(name, "mtu: %d -> %d", before.MTU, after.MTU)
	}
	if before.MAC != after.MAC {
		d.change(name, "mac: %s -> %s", before.MAC, after.MAC)
	}
	if before.STP != after.STP {
		d.change(name, "stp: %t -> %t", before.STP, after.STP)
	}
}

// setMTU gives the ports theirs, and returns the bridge's.
func (d *draft) setMTU(b spec.Bridge, ports []string) int {
	e, lowest := d.entry(b.Name), 0
	for _, name := range ports {
		port := d.links[name]
		mtu := cmp.Or(b.MTU, port.MTU)
		if b.MTU == 0 && e.Config.MTU != 0 {
			mtu = e.Ports[name].MTU
		}
		if mtu != port.MTU && d.survey.links[name] != nil {
			d.change(b.Name, "the MTU of %s: %d -> %d", name, port.MTU, mtu)
		}
		if parent := d.links[port.Parent]; port.Kind == kindVLAN && parent != nil && parent.MTU < mtu {
			d.change(b.Name, "the MTU of %s: %d -> %d", port.Parent, parent.MTU, mtu)
			parent.MTU = mtu
		}
		port.MTU, lowest = mtu, min(cmp.Or(lowest, mtu), mtu)
	}
	return cmp.Or(b.MTU, lowest, defaultMTU)
}

// chooseMAC picks the bridge's MAC. It keeps the one that the neighbours know the host by.
func (d *draft) chooseMAC(b spec.Bridge, ports []string) string {
	var ofLenders, ofOthers []string
	for _, name := range ports {
		e := d.entry(b.Name)
		waits := e.Delegation.has(name) && e.Delegation.Lender == name && e.Delegation.Ports[name].WantsAddress
		if waits || len(shown(e.Ports[name].Addresses)) > 0 {
			ofLenders = append(ofLenders, d.links[name].MAC)
		} else {
			ofOthers = append(ofOthers, d.links[name].MAC)
		}
	}
	choices := slices.Concat(ofLenders, ofOthers, []string{runtime.DerivedMAC(d.site.Identity(b.Name))})
	if present := d.links[b.Name].MAC; slices.Contains(ofLenders, present) || slices.Contains(ofOthers, present) {
		return cmp.Or(b.MAC, present)
	}
	return cmp.Or(b.MAC, choices[0])
}
