// Package netfilter reads the rules of iptables and nftables, and follows a forwarded packet through them.
package netfilter

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Table is one of iptables or nftables, as far as it takes to follow a packet through it.
type Table struct {
	// Family and Name are known only in nftables.
	Family, Name string
	// Owned is set if only the program that made the table can change it.
	Owned bool
	// Hooks are the chains that forwarded packets enter.
	Hooks  []Hook
	Chains map[string][]Rule
}

// Hook is a chain that the kernel calls.
type Hook struct {
	Chain string
	// drops is its policy.
	drops bool
}

// Rule is one in a chain.
type Rule struct {
	conditions []condition
	verdict    verdict
	// target is the chain of a jump or goTo.
	target  string
	Comment string
	// Handle is known only in nftables.
	Handle int
}

type verdict int

const (
	proceed verdict = iota
	accept
	drop
	jump
	goTo
	// leave returns from the chain.
	leave
)

// Field is something about a packet that a rule can ask for.
type Field int

// The fields.
const (
	// otherField is all else, such as a TCP port. No packet has it.
	otherField Field = iota
	In
	Out
	Source
	Destination
	State
	Family
	// Port is the guest's port in the bridge, and Bridge the bridge as nftables' bridge family sees it.
	Port
	Bridge
	Bridged
)

// Yes is the value of Bridged for a packet that is.
const Yes = "yes"

// Packet stands for some traffic at large. It lacks the fields that vary, and so meets no
// condition on them.
type Packet map[Field]string

type condition struct {
	field   Field
	negated bool
	// values are names, which may end in *, or subnets. One has to match.
	values []string
}

func (c condition) lists(value string) bool {
	address, _ := netip.ParseAddr(value) // an invalid one is in no subnet
	return slices.ContainsFunc(c.values, func(pattern string) bool {
		subnet, _ := netip.ParsePrefix(pattern)
		start, wildcard := strings.CutSuffix(pattern, "*")
		return pattern == value || wildcard && strings.HasPrefix(value, start) || subnet.Contains(address)
	})
}

// meets reports whether the packet meets the conditions that it has fields for, and whether those are all.
func (r Rule) meets(p Packet) (met, all bool) {
	all = true
	for _, c := range r.conditions {
		if value, known := p[c.field]; !known {
			all = false
		} else if c.lists(value) == c.negated {
			return false, false
		}
	}
	return true, all
}

func (r Rule) names(link string) bool {
	return !strings.HasPrefix(r.Comment, "refit:") && slices.ContainsFunc(r.conditions, func(c condition) bool {
		return (c.field == In || c.field == Out) && c.lists(link)
	})
}

// ChainsNaming lists the chains in which a rule that is not refit's asks for the link.
func (t Table) ChainsNaming(link string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Chains)), func(name string) bool {
		return !slices.ContainsFunc(t.Chains[name], func(r Rule) bool { return r.names(link) })
	})
}

// Drops reports whether the packet is dropped, and whether a rule on its way accepted a part of such
// traffic from its link, such as one TCP port.
func (t Table) Drops(h Hook, p Packet) (dropped, partly bool) {
	way := trace{Table: t, packet: p}
	result := way.follow(h.Chain)
	return result == drop || result == leave && h.drops, way.partly
}

// trace is a packet's way through a table.
type trace struct {
	Table
	packet Packet
	partly bool
}

// follow returns accept, drop or leave. The kernel allows no loop among chains.
func (t *trace) follow(chain string) verdict {
	for _, r := range t.Chains[chain] {
		switch met, all := r.meets(t.packet); {
		case !met, r.verdict == proceed:
		case !all:
			t.partly = t.partly || r.verdict == accept && r.names(t.packet[In])
		case r.verdict == goTo:
			return t.follow(r.target)
		case r.verdict != jump:
			return r.verdict
		default:
			if result := t.follow(r.target); result != leave {
				return result
			}
		}
	}
	return leave
}
