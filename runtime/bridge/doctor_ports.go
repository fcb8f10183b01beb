//go:build linux

package bridge

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"refit/runtime"
	"refit/runtime/internal/netfilter"
	"refit/spec"
)

// examinePorts finds rules that name a port. The firewall sees the host's traffic on the bridge in its place.
func (e *examination) examinePorts(ctx context.Context, b spec.Bridge) {
	ports := e.newDraft().portsOf(b)
	e.examineZones(b, ports)
	for _, port := range ports {
		if isUFWs(e.iptables[ip4]) {
			e.examineUFWRules(ctx, b, port)
		}
		if places := e.chainsForPortOnly(port, b.Name); len(places) > 0 {
			e.found(runtime.Warning, fmt.Sprintf("give each such rule a copy that names %s, also in the firewall's own config", b.Name),
				"rules that name %s do not match once it is in %s: see %s", port, b.Name, and(places))
		}
	}
}

// portVerdict is a failure while a deploy could still lock the operator out.
func (e *examination) portVerdict(b spec.Bridge, port string) runtime.Verdict {
	if l := e.links[port]; l != nil && l.Master == b.Name {
		return runtime.Warning
	}
	return runtime.Failure
}

// chainsForPortOnly lists, as commands that show them, the chains that name the port and not the bridge.
// It leaves out those of firewalld and ufw, which have commands of their own.
func (e *examination) chainsForPortOnly(port, bridge string) []string {
	var places []string
	add := func(table netfilter.Table, command string) {
		for _, name := range table.ChainsNaming(port) {
			if !slices.Contains(table.ChainsNaming(bridge), name) && !isUFWsOwn(name) {
				places = append(places, "`"+command+" "+runtime.ShellWord(name)+"`")
			}
		}
	}
	for _, protocol := range slices.Sorted(maps.Keys(e.iptables)) {
		if table := e.iptables[protocol]; !isFirewallds(table) {
			add(table, iptablesName(protocol)+" -S")
		}
	}
	for _, t := range e.nftables {
		// The families bridge and netdev still see the port.
		if t.Name != firewalldForward.table && t.Family != "bridge" && t.Family != "netdev" {
			add(t, "nft list chain "+t.Family+" "+runtime.ShellWord(t.Name))
		}
	}
	return places
}
