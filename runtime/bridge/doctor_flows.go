//go:build linux

package bridge

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
	"golang.org/x/sys/unix"

	"refit/runtime"
	"refit/runtime/internal/netfilter"
	"refit/spec"
)

// blockage is what one firewall drops of a bridge's flows.
type blockage struct {
	flows []flow
	// whole is unset if it accepts a part of each, as its author may have meant it to.
	whole bool
}

func (k *blockage) add(whole bool, flows ...flow) {
	for _, f := range flows {
		if k.whole = k.whole || whole; !slices.Contains(k.flows, f) {
			k.flows = append(k.flows, f)
		}
	}
}

// examineFlows follows a packet of each flow through each table, with the rules that refit is still to add.
func (e *examination) examineFlows(b spec.Bridge) {
	missing := e.firewall.towards(b.Name, e.rulesFor(b), false).add
	var byFirewalld, byUFW blockage
	for _, protocol := range slices.Sorted(maps.Keys(e.iptables)) {
		table := withRules(e.iptables[protocol], missing, protocol)
		for _, h := range table.Hooks {
			switch blocked := e.blocked(b, table, h, packetsOf(protocol)); {
			case isFirewallds(table):
				byFirewalld.add(blocked.whole, blocked.flows...)
			case blocked.flows == nil && protocol == ip4:
				e.examineOtherGuests(b, table, h)
			case isUFWs(table):
				byUFW.add(blocked.whole, blocked.flows...)
			default:
				e.report(b, blocked, iptablesChain(protocol), iptablesFix(protocol, blocked))
			}
		}
	}
	for _, t := range e.nftables {
		for _, h := range t.Hooks {
			blocked := e.blocked(b, t, h, packetsIn(t))
			if place := fmt.Sprint(t.Family, " ", t.Name, " ", h.Chain); t.Name != firewalldForward.table {
				e.report(b, blocked, "the nftables chain "+place, nftablesFix(t, place, blocked))
				continue
			}
			byFirewalld.add(blocked.whole, slices.DeleteFunc(blocked.flows, func(f flow) bool {
				return slices.ContainsFunc(missing, func(r rule) bool { return strings.Join(r.words, " ") == f.nftRule() })
			})...)
		}
	}
	e.report(b, byUFW, "ufw", ufwFix(byUFW))
	e.reportFirewalld(b, byFirewalld)
}

// withRules returns a filter table as it will be once refit has added the rules.
func withRules(t netfilter.Table, rules []rule, protocol iptables.Protocol) netfilter.Table {
	t.Chains = maps.Clone(t.Chains)
	for _, r := range rules {
		switch added := []netfilter.Rule{netfilter.ParseIptablesRule(r.iptablesWords())}; {
		case r.protocol != protocol || r.table != forward(protocol).table:
		case r.first():
			t.Chains[r.name] = slices.Concat(added, t.Chains[r.name])
		default:
			t.Chains[r.name] = slices.Concat(t.Chains[r.name], added)
		}
	}
	return t
}

// packetMaker returns what a table sees of a flow, given what all its packets have in common.
type packetMaker func(f flow, common netfilter.Packet) []netfilter.Packet

func packetsOf(protocol iptables.Protocol) packetMaker {
	return func(f flow, common netfilter.Packet) []netfilter.Packet {
		if !f.filtered(protocol) || protocol == ip6 && common[netfilter.State] == "untracked" { // containers have only IPv4
			return nil
		}
		p := maps.Clone(common)
		if p[netfilter.Family] = "ipv4"; protocol == ip6 {
			p[netfilter.Family] = "ipv6"
			delete(p, netfilter.Source)
		}
		return []netfilter.Packet{p}
	}
}

func packetsIn(t netfilter.Table) packetMaker {
	return func(f flow, common netfilter.Packet) []netfilter.Packet {
		switch protocol, single := nftFamilies[t.Family]; {
		case single:
			return packetsOf(protocol)(f, common)
		case t.Family == "inet":
			return slices.Concat(packetsOf(ip4)(f, common), packetsOf(ip6)(f, common))
		case t.Family == "bridge" && f.kind == bridged: // which needs no br_netfilter
			return []netfilter.Packet{{netfilter.Bridge: f.link}}
		}
		return nil
	}
}

// packet returns what the packets of one of the bridge's flows have in common.
func (e *examination) packet(b spec.Bridge, f flow) netfilter.Packet {
	switch f.kind {
	case outbound:
		return netfilter.Packet{netfilter.In: f.link, netfilter.Out: e.uplink(), netfilter.Source: f.subnet.Addr().String(), netfilter.State: "new", netfilter.Bridged: ""}
	case replies:
		return netfilter.Packet{netfilter.In: e.uplink(), netfilter.Out: f.link, netfilter.Destination: f.subnet.Addr().String(), netfilter.State: "established", netfilter.Bridged: ""}
	}
	p := netfilter.Packet{netfilter.In: f.link, netfilter.Out: f.link, netfilter.Port: runtime.GuestLinkPrefix(b.Name), netfilter.State: "new", netfilter.Bridged: netfilter.Yes}
	if f.link != b.Name {
		p[netfilter.State] = "untracked"
	}
	if b.Pool != nil {
		p[netfilter.Source] = b.Pool.Subnet.Addr().String()
	}
	return p
}

// uplink names the link with the default route, or is "".
func (e *examination) uplink() string {
	for _, name := range e.links.names() {
		if slices.ContainsFunc(e.links[name].Routes, func(r route) bool { return r.To.Addr().Is4() && r.To.Bits() == 0 && r.Table == unix.RT_TABLE_MAIN }) {
			return name
		}
	}
	return ""
}

func (e *examination) blocked(b spec.Bridge, t netfilter.Table, h netfilter.Hook, packets packetMaker) (result blockage) {
	for _, f := range e.flowsOf(b) {
		// Docker sets up the side bridge's firewall with its first container, and Podman's are no ports of it.
		if f.link != b.Name && len(e.newDraft().containersOn(b.Name)) == 0 {
			continue
		}
		for _, p := range packets(f, e.packet(b, f)) {
			if dropped, partly := t.Drops(h, p); dropped {
				result.add(!partly, f)
			}
		}
	}
	return result
}

func (e *examination) report(b spec.Bridge, blocked blockage, who, fix string) {
	verdict, what := runtime.Warning, "some of the traffic"
	if blocked.whole {
		verdict, what = runtime.Failure, "the traffic"
	}
	if slices.ContainsFunc(blocked.flows, func(f flow) bool { return f.kind == bridged }) {
		e.found(verdict, fix, "%s drops %s of guests on %s", who, what, b.Name)
	} else if len(blocked.flows) > 0 {
		e.found(verdict, fix, "%s drops %s between guests on %s and the outside", who, what, b.Name)
	}
}

// examineOtherGuests finds guests on an external bridge that are not refit's, and that the chain cuts off.
func (e *examination) examineOtherGuests(b spec.Bridge, t netfilter.Table, h netfilter.Hook) {
	others := slices.DeleteFunc(e.links.members(b.Name), func(name string) bool { return strings.HasPrefix(name, runtime.GuestLinkPrefix(b.Name)) })
	f := flow{link: b.Name}
	p := e.packet(b, f)
	delete(p, netfilter.Port)
	// One of the others is its uplink.
	if dropped, partly := t.Drops(h, p); !b.External || len(others) < 2 || !f.filtered(ip4) || !dropped || partly {
		return
	}
	all := blockage{flows: []flow{f}}
	who, fix := iptablesChain(ip4), iptablesFix(ip4, all)
	if isUFWs(t) {
		who, fix = "ufw", ufwFix(all)
	}
	e.found(runtime.Warning, fix+". If an earlier release of refit loaded that module, a reboot also ends this",
		"%s drops the traffic of other guests on %s, as br_netfilter is loaded", who, b.Name)
}

// commands has one for each flow.
func (k blockage) commands(command func(flow) string) []string {
	commands := make([]string, len(k.flows))
	for i, f := range k.flows {
		commands[i] = command(f)
	}
	return slices.Compact(commands)
}

const andKeep = ", and keep that in the firewall's own config"

func iptablesChain(protocol iptables.Protocol) string {
	return "the FORWARD chain of " + iptablesName(protocol)
}

func iptablesFix(protocol iptables.Protocol, blocked blockage) string {
	return toRun(blocked.commands(func(f flow) string { return iptablesName(protocol) + " -I FORWARD " + f.iptablesRule() })) + andKeep
}

func nftablesFix(t netfilter.Table, place string, blocked blockage) string {
	return toRun(blocked.commands(func(f flow) string {
		text := f.nftRule()
		if t.Family == "bridge" {
			text = fmt.Sprintf("meta ibrname %q accept", f.link)
		}
		return "nft " + runtime.ShellWord("insert rule "+place+" "+text)
	})) + andKeep
}
