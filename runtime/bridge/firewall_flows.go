//go:build linux

package bridge

import (
	"fmt"
	"net/netip"

	"github.com/coreos/go-iptables/iptables"

	"refit/runtime"
	"refit/spec"
)

// flow is traffic of guests that the host has to forward.
type flow struct {
	kind flowKind
	link string
	// subnet is that of a bridge with `nat`, for what is routed.
	subnet netip.Prefix
}

type flowKind int

const (
	// bridged goes from one port of the link to another.
	bridged flowKind = iota
	// outbound is routed from the subnet to anywhere else, and replies come back.
	outbound
	replies
)

func (s *survey) flowsOf(b spec.Bridge) []flow {
	var flows []flow
	if !b.External || len(s.want.Users[b.Name]) > 0 {
		flows = append(flows, flow{link: b.Name})
	}
	if s.hasContainers(b.Name) {
		flows = append(flows, flow{link: runtime.SideBridge(b.Name)})
	}
	for _, subnet := range natSubnets(b) {
		flows = append(flows, flow{outbound, b.Name, subnet}, flow{replies, b.Name, subnet})
	}
	return flows
}

func natSubnets(b spec.Bridge) []netip.Prefix {
	var subnets []netip.Prefix
	for _, own := range b.Addresses {
		if b.NAT && own.Addr().Is4() {
			subnets = append(subnets, own.Masked())
		}
	}
	return subnets
}

// filtered reports whether the firewall sees the flow's packets of this protocol.
func (f flow) filtered(protocol iptables.Protocol) bool {
	if f.kind == bridged {
		return filtered(f.link, protocol)
	}
	return protocol == ip4
}

// iptablesRule accepts the flow. Its digest is in the rule's comment, so a new spelling replaces the rule.
func (f flow) iptablesRule() string {
	switch f.kind {
	case outbound:
		return fmt.Sprintf("-s %s -i %s ! -o %[2]s -j ACCEPT", f.subnet, f.link)
	case replies:
		return fmt.Sprintf("-d %s ! -i %s -o %[2]s -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT", f.subnet, f.link)
	}
	return fmt.Sprintf("-i %s -o %[1]s -j ACCEPT", f.link)
}

// nftRule accepts the flow.
func (f flow) nftRule() string {
	switch f.kind {
	case outbound:
		return fmt.Sprintf("iifname %q oifname != %[1]q ip saddr %s accept", f.link, f.subnet)
	case replies:
		return fmt.Sprintf("oifname %q ip daddr %s ct state established,related accept", f.link, f.subnet)
	}
	return fmt.Sprintf("iifname %q oifname %[1]q accept", f.link)
}
