//go:build linux

package bridge

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"refit/spec"
)

// portsOf names the links that are to be in the bridge.
func (d *draft) portsOf(b spec.Bridge) []string {
	ports := make([]string, len(b.Ports))
	for i, declared := range b.Ports {
		ports[i] = d.portName(declared, b.VLAN)
	}
	return ports
}

// portName finds a tagged link under whatever name it has.
func (d *draft) portName(declared string, vlan int) string {
	const longest = 15
	if vlan == 0 {
		return declared
	}
	for name, l := range d.links {
		if l.Kind == kindVLAN && l.Parent == declared && l.VLAN == vlan {
			return name
		}
	}
	if name := fmt.Sprintf("%s.%d", declared, vlan); len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%.4s%.3x.%d", declared, sha256.Sum256([]byte(declared)), vlan)
}

// join puts a port in the bridge, and returns the name of its link.
func (d *draft) join(b spec.Bridge, declared string) (string, error) {
	if d.links[declared] == nil {
		return "", d.noSuchPort(declared)
	}
	name := d.portName(declared, b.VLAN)
	if b.VLAN != 0 {
		if err := d.tag(b, declared, name); err != nil {
			return "", err
		}
	}
	port, e := d.links[name], d.entry(b.Name)
	lent, known := e.Ports[name]
	if !known {
		lent = loan{MTU: port.MTU, Up: port.Up}
	}
	// A port can get its address late, as when ifupdown runs after refit.
	if port.Master != b.Name || len(shown(port.Addresses)) > 0 {
		if err := d.admit(b, name); err != nil {
			return "", err
		}
		d.change(b.Name, "it takes the port %s%s", name, describe(port.Addresses, port.Routes))
		lent.Addresses = append(lacking(lent.Addresses, port.Addresses), port.Addresses...)
		lent.Routes = append(routesLacking(lent.Routes, port.Routes), port.Routes...)
		d.links[b.Name].gain(port.Addresses, port.Routes)
		port.Master, port.Addresses, port.Routes = b.Name, nil, nil
	} else if !port.Up {
		d.change(b.Name, "its port %s is down", name)
	}
	port.Up, e.Ports[name] = true, lent
	return name, nil
}

func (d *draft) tag(b spec.Bridge, declared, name string) error {
	parent := d.links[declared]
	if !parent.Up {
		parent.Up = true
		d.change(b.Name, "it sets %s up", declared)
	}
	switch l := d.links[name]; {
	case l == nil:
		d.links[name] = &link{Kind: kindVLAN, Parent: declared, VLAN: b.VLAN, Alias: tagPrefix + d.site.Name, MAC: parent.MAC, MTU: parent.MTU}
	case l.Parent != declared || l.VLAN != b.VLAN:
		return fmt.Errorf("%s exists, and is not VLAN %d on %s; rename it", name, b.VLAN, declared)
	}
	return nil
}

// release gives a port what it lent. The last that lent anything also gets what others have added since.
func (d *draft) release(b spec.Bridge, name string) error {
	e, bridge, port := d.entry(b.Name), d.links[b.Name], d.links[name]
	lent := e.Ports[name]
	delete(e.Ports, name)
	managed, lender := e.Delegation.has(name), e.undelegate(name)
	if lender { // the bridge's leases are newer than the loan's
		lent.Addresses = nil
	}
	if port == nil || port.Master != b.Name && port.Master != "" {
		d.note(b.Name, "its port %s has gone", name)
		return nil
	}
	addresses := lacking(lent.Addresses, lacking(lent.Addresses, bridge.Addresses))
	if lender || !e.hasLender() && (len(shown(lent.Addresses)) > 0 || len(e.Ports) == 0) {
		addresses = append(addresses, slices.DeleteFunc(lacking(bridge.Addresses, addresses), func(a address) bool {
			return a.automatic() || slices.Contains(b.Addresses, a.CIDR)
		})...)
	}
	routes := bridge.lose(addresses, lent.Routes)
	if err := checkRoutes(b.Name, routes, managed); err != nil {
		return err
	}
	if port.owner() == d.site.Name && len(shown(addresses)) == 0 {
		delete(d.links, name)
		d.change(b.Name, "it deletes its port %s", name)
		return nil
	}
	port.gain(addresses, routes)
	port.Master, port.Up = "", lent.Up || len(shown(addresses)) > 0
	if e.Config.MTU != 0 {
		port.MTU = lent.MTU
	}
	d.change(b.Name, "it gives back the port %s%s", name, describe(addresses, routes))
	return nil
}
