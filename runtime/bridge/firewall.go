//go:build linux

package bridge

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"

	"refit/runtime"
	"refit/runtime/internal/netfilter"
	"refit/spec"
)

const (
	ip4 = iptables.ProtocolIPv4
	ip6 = iptables.ProtocolIPv6

	forwardingSetting = "/proc/sys/net/ipv4/ip_forward"
)

// chain is a place for rules.
type chain struct {
	protocol    iptables.Protocol
	table, name string
}

func forward(protocol iptables.Protocol) chain { return chain{protocol, "filter", "FORWARD"} }

// Docker makes this chain if it starts first, and keeps ours if it starts second.
func dockerUser(protocol iptables.Protocol) chain { return chain{protocol, "filter", "DOCKER-USER"} }

var (
	hostInput   = chain{ip4, "filter", "INPUT"}
	postrouting = chain{ip4, "nat", "POSTROUTING"}
	untracked   = chain{ip4, "raw", "PREROUTING"}
	// firewalld's is in nftables, for both protocols. Its rejections outweigh what any other table accepts,
	// and it has no setting at run time that would let a bridge's guests through and nothing else.
	firewalldForward = chain{table: "firewalld", name: "filter_FORWARD"}
)

// rule is one of refit's. It is known by its comment, refit:SITE:BRIDGE:DIGEST, as the rest is respelled.
type rule struct {
	chain
	comment string
	// words add it. For a rule that was read, they delete it.
	words []string
	// optional is set if guests can do without it, as the host is now. Adding it is no change, and may fail.
	optional bool
}

func (r rule) bridge() string { return strings.Split(r.comment, ":")[2] }

// first reports whether it goes before the host's own rules. One that goes last leaves them the first word.
func (r rule) first() bool {
	return r.chain == dockerUser(r.protocol) || r.chain == firewalldForward || slices.Contains(r.words, "DROP")
}

// firewall is the host's, as far as the site's rules depend on it.
type firewall struct {
	// tools lacks a protocol that the host has no working iptables for.
	tools map[iptables.Protocol]*iptablesTool
	// firewalld has no chains unless firewalld runs, and lets others add to its table.
	firewalld  netfilter.Table
	rules      []rule
	forwarding bool
}

func readFirewall(site string) (firewall, error) {
	f := firewall{tools: map[iptables.Protocol]*iptablesTool{}}
	prefix := "refit:" + site + ":"
	f.readIptables(prefix)
	f.readFirewalld(prefix)
	setting, err := os.ReadFile(forwardingSetting)
	f.forwarding = strings.HasPrefix(string(setting), "1")
	return f, err
}

// systemProgram finds a program also where cron's PATH does not look.
func systemProgram(name string) string {
	path, _ := exec.LookPath(name)
	return cmp.Or(path, "/usr/sbin/"+name)
}

// filtered reports whether the firewall sees the traffic between a bridge's ports. That takes the module
// br_netfilter, and a setting for all bridges or for this one.
func filtered(bridge string, protocol iptables.Protocol) bool {
	all, err := os.ReadFile("/proc/sys/net/bridge/bridge-nf-call-" + iptablesName(protocol))
	own, _ := os.ReadFile(bridgeSetting(bridge, "nf_call_"+iptablesName(protocol))) // it may not exist yet
	return err == nil && (strings.HasPrefix(string(all), "1") || strings.HasPrefix(string(own), "1"))
}

// checkNAT says why the bridge cannot have `nat`.
func (f firewall) checkNAT(b spec.Bridge) error {
	if b.NAT && f.tools[ip4] == nil {
		return fmt.Errorf("nat needs iptables, which is missing or does not run; install it (%s)", rhelPackages)
	}
	return nil
}

// ruleList collects one bridge's rules.
type ruleList struct {
	firewall
	prefix string
	rules  []rule
}

func (l *ruleList) add(c chain, optional bool, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); c == firewalldForward || l.tools[c.protocol] != nil {
		comment := fmt.Sprintf("%s%.3x", l.prefix, sha256.Sum256([]byte(text)))
		l.rules = append(l.rules, rule{c, comment, strings.Fields(text), optional})
	}
}

// rulesFor lists what guests need. On an external bridge, the rules concern only refit's own guests.
func (s *survey) rulesFor(b spec.Bridge) []rule {
	l := &ruleList{firewall: s.firewall, prefix: "refit:" + s.site.Name + ":" + b.Name + ":"}
	if s.hasContainers(b.Name) {
		l.addSide(b)
	}
	if !b.External || len(s.want.Users[b.Name]) > 0 {
		l.addBridged(b, ip4)
		l.addBridged(b, ip6)
	}
	l.addNAT(b)
	for _, f := range s.flowsOf(b) {
		// A bridge that is in a zone has the operator's policy. nftables cannot tell an external one's guests apart.
		left := f.link == b.Name && (b.External || len(l.firewalld.ChainsNaming(b.Name)) > 0)
		if l.firewalld.Chains != nil && !left && f.kind != replies && (f.filtered(ip4) || f.filtered(ip6)) {
			l.add(firewalldForward, false, "%s", f.nftRule())
		}
	}
	return l.rules
}

func (l *ruleList) addBridged(b spec.Bridge, protocol iptables.Protocol) {
	tool, seen := l.tools[protocol], filtered(b.Name, protocol)
	// The physdev match would load br_netfilter, and so put every bridge of the host under the firewall.
	if tool == nil || b.External && !seen {
		return
	}
	matches := []string{""}
	if b.External {
		const guests = "-m physdev --physdev-is-bridged --physdev-%s %s+ "
		matches = []string{fmt.Sprintf(guests, "in", runtime.GuestLinkPrefix(b.Name)), fmt.Sprintf(guests, "out", runtime.GuestLinkPrefix(b.Name))}
	}
	for _, match := range matches {
		const accept = "-i %s -o %[1]s %s-j ACCEPT"
		l.add(dockerUser(protocol), !seen || !tool.docker, accept, b.Name, match) // Docker may start later
		if seen && tool.drops && !tool.docker {
			l.add(forward(protocol), false, accept, b.Name, match)
		}
	}
}

func (l *ruleList) addSide(b spec.Bridge) {
	side := runtime.SideBridge(b.Name)
	seen := filtered(side, ip4)
	// A connection that is first seen on the side bridge can no longer be translated.
	l.add(untracked, !seen || !b.NAT, "-i %s -j CT --notrack", side)
	// Docker has firewalld accept all that comes from its bridges, which here includes the LAN's broadcasts.
	l.add(hostInput, true, "-i %s -j DROP", side)
	if tool := l.tools[ip4]; seen && tool != nil && tool.drops {
		l.add(forward(ip4), tool.docker, "%s", flow{link: side}.iptablesRule()) // Docker has such a rule too
	}
}

// addNAT puts what shuts others out first, so that nothing is opened if that fails.
func (l *ruleList) addNAT(b spec.Bridge) {
	for _, subnet := range natSubnets(b) {
		for _, c := range []chain{dockerUser(ip4), forward(ip4)} { // Docker puts its own rules first again when it restarts
			l.add(c, false, "-d %s ! -i %s -o %[2]s -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP", subnet, b.Name)
		}
		l.add(postrouting, false, "-s %s ! -o %s -j MASQUERADE", subnet, b.Name)
		l.add(forward(ip4), false, "%s", flow{outbound, b.Name, subnet}.iptablesRule())
		l.add(forward(ip4), false, "%s", flow{replies, b.Name, subnet}.iptablesRule())
	}
}

// ruleChange takes one bridge's rules to what is wanted.
type ruleChange struct {
	add, drop []rule
	forward   bool
}

// empty reports whether it has nothing to do but for optional rules.
func (c ruleChange) empty() bool {
	return !c.forward && !slices.ContainsFunc(slices.Concat(c.add, c.drop), func(r rule) bool { return !r.optional })
}

func (f firewall) towards(bridge string, wanted []rule, nat bool) ruleChange {
	without := func(rules, others []rule) []rule {
		return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool {
			return r.bridge() != bridge || slices.ContainsFunc(others, func(o rule) bool { return o.chain == r.chain && o.comment == r.comment })
		})
	}
	return ruleChange{add: without(wanted, f.rules), drop: without(f.rules, wanted), forward: nat && !f.forwarding}
}

// apply stops at the first error.
func (f firewall) apply(change ruleChange) error {
	for _, r := range change.add {
		if err := f.addRule(r); err != nil && !r.optional {
			return fmt.Errorf("setting its firewall rules: %w", err)
		}
	}
	for _, r := range change.drop {
		if err := f.dropRule(r); err != nil && !r.optional {
			return fmt.Errorf("deleting its firewall rules: %w", err)
		}
	}
	if change.forward {
		return writeSetting(forwardingSetting, "1")
	}
	return nil
}

func (f firewall) addRule(r rule) error {
	if r.chain == firewalldForward {
		return editFirewalld("insert", slices.Concat(r.words, []string{"comment", `"` + r.comment + `"`}))
	}
	return f.tools[r.protocol].add(r)
}

func (f firewall) dropRule(r rule) error {
	if r.chain == firewalldForward {
		return editFirewalld("delete", r.words)
	}
	return f.tools[r.protocol].Delete(r.table, r.name, r.words...)
}

// setOptionalRules sees to those of a plan that has no changes.
func (p plan) setOptionalRules() {
	for _, c := range p.active() {
		if len(c.rules.add)+len(c.rules.drop) > 0 && p.want.Hold(c.Name, "update", true) == "" {
			_ = p.firewall.apply(c.rules) // which reports no optional rule's error
		}
	}
}
