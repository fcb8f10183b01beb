//go:build linux

package bridge

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
)

const rhelPackages = "on RHEL, the packages iptables-nft and kernel-modules-extra"

// iptablesTool is one protocol's iptables.
type iptablesTool struct {
	*iptables.IPTables
	// drops is set if the policy of FORWARD is to drop, and docker if FORWARD leads to Docker's chains.
	drops, docker bool
}

func iptablesName(protocol iptables.Protocol) string {
	if protocol == ip6 {
		return "ip6tables"
	}
	return "iptables"
}

// readIptables finds the tools, and the rules whose comment has the prefix.
func (f *firewall) readIptables(prefix string) {
	const lockSeconds = 30
	for _, protocol := range []iptables.Protocol{ip4, ip6} {
		if _, err := os.Stat("/proc/sys/net/ipv6"); protocol == ip6 && err != nil {
			continue
		}
		tool, err := iptables.New(iptables.IPFamily(protocol), iptables.Path(systemProgram(iptablesName(protocol))), iptables.Timeout(lockSeconds))
		if err == nil {
			f.tools[protocol] = &iptablesTool{IPTables: tool}
		}
	}
	for _, c := range []chain{dockerUser(ip4), dockerUser(ip6), forward(ip4), forward(ip6), hostInput, postrouting, untracked} {
		tool := f.tools[c.protocol]
		if tool == nil {
			continue
		}
		lines, _ := tool.List(c.table, c.name) // a missing chain is made, and that reports any other fault
		if c == forward(c.protocol) {
			tool.drops = slices.Contains(lines, "-P FORWARD DROP")
			// Any of Docker's chains counts, as it takes the jump to DOCKER-USER out for a moment with each new network.
			tool.docker = slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, " -j DOCKER") })
		}
		for _, line := range lines {
			words := strings.Fields(strings.ReplaceAll(line, `"`, ""))
			if i := slices.Index(words, "--comment") + 1; i > 0 && i < len(words) && strings.HasPrefix(words[i], prefix) {
				f.rules = append(f.rules, rule{chain: c, comment: words[i], words: words[2:]})
			}
		}
	}
}

func (r rule) iptablesWords() []string {
	return slices.Concat(r.words, []string{"-m", "comment", "--comment", r.comment})
}

func (t *iptablesTool) add(r rule) (err error) {
	words := r.iptablesWords()
	if r.chain == dockerUser(r.protocol) {
		_ = t.NewChain(r.table, r.name) // it usually exists
	}
	// It could add the rule all the same, but would never find it, and so add it again in every pass.
	if _, err := t.List(r.table, r.name); err != nil {
		return fmt.Errorf("%s; if that chain has rules that were written for nftables, move them to a table with another name; "+
			"otherwise see that the kernel has the table %s (%s)", strings.Join(strings.Fields(err.Error()), " "), r.table, rhelPackages)
	}
	if r.first() {
		err = t.Insert(r.table, r.name, 1, words...)
	} else {
		err = t.Append(r.table, r.name, words...)
	}
	if refusal, refused := errors.AsType[*iptables.Error](err); refused {
		return fmt.Errorf("%s; see that the kernel has %s (%s)", strings.Join(strings.Fields(refusal.Error()), " "), and(modulesFor(words)), rhelPackages)
	}
	return err
}

// modulesFor names the kernel's modules for a rule's matches and target.
func modulesFor(words []string) []string {
	var modules []string
	for i, word := range words[1:] {
		if words[i] == "-m" || words[i] == "-j" && word != "ACCEPT" && word != "DROP" {
			modules = append(modules, "xt_"+word)
		}
	}
	return modules
}
