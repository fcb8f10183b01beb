//go:build linux

package bridge

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"

	"refit/runtime"
	"refit/spec"
)

// chain is a place for rules.
type chain struct {
	protocol    iptables.Protocol
	table, name string
}

// Docker makes its own chain if it starts first, and keeps ours if it starts second.
var (
	dockerUser  = chain{iptables.ProtocolIPv4, "filter", "DOCKER-USER"}
	dockerUser6 = chain{iptables.ProtocolIPv6, "filter", "DOCKER-USER"}
	forward     = chain{iptables.ProtocolIPv4, "filter", "FORWARD"}
	postrouting = chain{iptables.ProtocolIPv4, "nat", "POSTROUTING"}
	untracked   = chain{iptables.ProtocolIPv4, "raw", "PREROUTING"}
)

const forwardingSetting = "/proc/sys/net/ipv4/ip_forward"

// rule is one of refit's iptables rules. It is known by its comment, refit:SITE:BRIDGE:DIGEST, as iptables
// respells the rest.
type rule struct {
	chain
	comment string
	words   []string
}

func (r rule) bridge() string { return strings.Split(r.comment, ":")[2] }

// firewall is the site's part of the host's.
type firewall struct {
	// tools lacks a protocol that the host has no iptables for. Docker then has no rules there either.
	tools      map[iptables.Protocol]*iptables.IPTables
	rules      []rule
	forwarding bool
}

func readFirewall(site string) (firewall, error) {
	const lockSeconds = 30
	f := firewall{tools: map[iptables.Protocol]*iptables.IPTables{}}
	for protocol, program := range map[iptables.Protocol]string{iptables.ProtocolIPv4: "iptables", iptables.ProtocolIPv6: "ip6tables"} {
		path, _ := exec.LookPath(program)
		path = cmp.Or(path, "/usr/sbin/"+program) // which cron's PATH lacks
		tool, err := iptables.New(iptables.IPFamily(protocol), iptables.Path(path), iptables.Timeout(lockSeconds))
		if err == nil {
			f.tools[protocol] = tool
		} else if !errors.Is(err, os.ErrNotExist) {
			return f, fmt.Errorf("reading the firewall: %w", err)
		}
	}
	for _, c := range []chain{dockerUser, dockerUser6, forward, postrouting, untracked} {
		if f.tools[c.protocol] == nil {
			continue
		}
		lines, _ := f.tools[c.protocol].List(c.table, c.name) // a missing chain is made, and that reports any other fault
		for _, line := range lines {
			words := strings.Fields(strings.ReplaceAll(line, `"`, ""))
			if i := slices.Index(words, "--comment") + 1; i > 0 && i < len(words) && strings.HasPrefix(words[i], "refit:"+site+":") {
				f.rules = append(f.rules, rule{c, words[i], words[2:]})
			}
		}
	}
	if _, err := os.Stat("/proc/sys/net/ipv6"); err != nil {
		delete(f.tools, iptables.ProtocolIPv6)
	}
	setting, err := os.ReadFile(forwardingSetting)
	f.forwarding = strings.HasPrefix(string(setting), "1")
	return f, err
}

// rulesFor lists what guests need. On an external bridge, the rules concern only refit's own guests.
func (s *survey) rulesFor(b spec.Bridge) []rule {
	var rules []rule
	add := func(c chain, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); s.firewall.tools[c.protocol] != nil {
			comment := fmt.Sprintf("refit:%s:%s:%.3x", s.site.Name, b.Name, sha256.Sum256([]byte(text)))
			rules = append(rules, rule{c, comment, append(strings.Fields(text), "-m", "comment", "--comment", comment)})
		}
	}
	for _, c := range []chain{dockerUser, dockerUser6} {
		if !b.External {
			add(c, "-i %s -o %[1]s -j ACCEPT", b.Name)
		} else if len(s.want.Users[b.Name]) > 0 {
			for _, direction := range []string{"in", "out"} {
				add(c, "-i %s -o %[1]s -m physdev --physdev-is-bridged --physdev-%s %s+ -j ACCEPT", b.Name, direction, runtime.GuestLinkPrefix(b.Name))
			}
		}
	}
	if s.hasContainers(b.Name) {
		// A connection that is first seen on the side bridge can no longer be translated.
		add(untracked, "-i %s -j CT --notrack", runtime.SideBridge(b.Name))
	}
	for _, own := range b.Addresses {
		if subnet := own.Masked(); b.NAT && own.Addr().Is4() {
			add(postrouting, "-s %s ! -o %s -j MASQUERADE", subnet, b.Name)
			add(forward, "-s %s -i %s ! -o %[2]s -j ACCEPT", subnet, b.Name)
			add(forward, "-d %s ! -i %s -o %[2]s -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT", subnet, b.Name)
			for _, c := range []chain{dockerUser, forward} { // Docker puts its own rules first again when it restarts
				add(c, "-d %s ! -i %s -o %[2]s -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP", subnet, b.Name)
			}
		}
	}
	return rules
}

// ruleChange takes one bridge's rules to what is wanted.
type ruleChange struct {
	add, drop []rule
	forward   bool
}

func (c ruleChange) empty() bool { return len(c.add)+len(c.drop) == 0 && !c.forward }

func (f firewall) towards(bridge string, wanted []rule, nat bool) ruleChange {
	without := func(rules, others []rule) []rule {
		return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool {
			return r.bridge() != bridge || slices.ContainsFunc(others, func(o rule) bool { return o.chain == r.chain && o.comment == r.comment })
		})
	}
	return ruleChange{add: without(wanted, f.rules), drop: without(f.rules, wanted), forward: nat && !f.forwarding}
}

func (f firewall) apply(change ruleChange) error {
	var errs []error
	for _, r := range change.add {
		tool := f.tools[r.protocol]
		if r.name != dockerUser.name && !slices.Contains(r.words, "DROP") {
			errs = append(errs, tool.Append(r.table, r.name, r.words...))
			continue
		}
		_ = tool.NewChain(r.table, r.name)                               // it usually exists
		errs = append(errs, tool.Insert(r.table, r.name, 1, r.words...)) // before Docker's RETURN, or any ACCEPT
	}
	for _, r := range change.drop {
		errs = append(errs, f.tools[r.protocol].Delete(r.table, r.name, r.words...))
	}
	if change.forward {
		errs = append(errs, writeSetting(forwardingSetting, "1"))
	}
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("setting its firewall rules: %w", err)
	}
	return nil
}
