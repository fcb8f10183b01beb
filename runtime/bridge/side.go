//go:build linux

package bridge

import (
	"reflect"
	"slices"

	"refit/runtime"
	"refit/spec"
)

// sideLinks names the ends of the veth pair between a bridge and its side bridge.
func sideLinks(bridge string) (inSide, inBridge string) {
	return runtime.SideBridge(bridge) + "-link", runtime.GuestLinkPrefix(bridge) + "-link"
}

func (s *survey) hasContainers(bridge string) bool {
	return slices.ContainsFunc(s.want.Users[bridge], func(u runtime.BridgeUser) bool { return u.Kind == spec.KindContainer })
}

// side keeps the bridge's side bridge for as long as any site has containers there. After a reboot,
// Docker may have made it first.
func (d *draft) side(name string) {
	sites := slices.DeleteFunc(slices.Clone(d.ledger.Sides[name]), func(site string) bool { return site == d.site.Name })
	if d.hasContainers(name) {
		sites = slices.Sorted(slices.Values(append(sites, d.site.Name)))
	}
	if d.ledger.Sides[name] = sites; len(sites) == 0 {
		delete(d.ledger.Sides, name)
	}

	side := runtime.SideBridge(name)
	inSide, inBridge := sideLinks(name)
	switch bridge := d.links[name]; {
	case len(sites) > 0 && bridge != nil && bridge.Kind == kindBridge:
		// A bridge whose MAC was never set takes its lowest port's.
		high := "fe" + runtime.DerivedMAC(d.site.Identity(inBridge))[2:]
		changed := slices.Contains([]bool{
			d.ensure(side, link{Kind: kindBridge, MTU: bridge.MTU}),
			d.ensure(inSide, link{Kind: kindVeth, Parent: inBridge, Master: side, MTU: bridge.MTU}),
			d.ensure(inBridge, link{Kind: kindVeth, Parent: inSide, Master: name, MTU: bridge.MTU, MAC: high}),
		}, true)
		if changed && len(d.reasons[name]) == 0 && d.survey.links[name] != nil {
			d.note(name, "it needs its link for containers")
		}
	case len(sites) == 0 && d.links[side] != nil && len(d.containersOn(name)) == 0:
		for _, gone := range []string{side, inSide, inBridge} {
			delete(d.links, gone)
		}
		if d.links[name] != nil {
			d.note(name, "no container needs its link any more")
		}
	}
}

// ensure puts the wanted link in the draft, and reports whether that changed anything.
func (d *draft) ensure(name string, wanted link) bool {
	if d.links[name] == nil {
		d.links[name] = &wanted
	}
	l := d.links[name]
	l.Master, l.MTU, l.Up, l.Silent = wanted.Master, wanted.MTU, true, true
	return !reflect.DeepEqual(l, d.survey.links[name])
}

func (d *draft) containersOn(bridge string) []string {
	inSide, _ := sideLinks(bridge)
	return slices.DeleteFunc(d.links.members(runtime.SideBridge(bridge)), func(name string) bool { return name == inSide })
}
