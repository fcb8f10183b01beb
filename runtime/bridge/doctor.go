//go:build linux

package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"

	"refit/runtime"
	"refit/runtime/internal/netfilter"
	"refit/spec"
)

var _ runtime.Examiner = (*manager)(nil)

// examination is one look at the host's firewalls.
type examination struct {
	*survey
	// iptables has each protocol's filter table, and nftables all other tables.
	iptables map[iptables.Protocol]netfilter.Table
	nftables []netfilter.Table
	// zones is nil unless firewalld runs.
	zones    *zones
	findings []runtime.Finding
	err      error
}

// Examine finds what would drop guests' traffic in spite of refit's own rules, and rules for a port that
// would no longer match once it is in its bridge.
func (m *manager) Examine(ctx context.Context, exam runtime.Exam) ([]runtime.Finding, error) {
	if os.Geteuid() != 0 {
		return []runtime.Finding{{Check: runtime.CheckFirewall, Verdict: runtime.Note, Text: "only root can read the firewall", Fix: "run doctor as root"}}, nil
	}
	s, err := m.survey(exam.Bridges)
	if err != nil {
		return nil, err
	}
	e := &examination{survey: s}
	bridges := e.bridges()
	if len(bridges) > 0 {
		e.readTables(ctx)
	}
	for _, b := range bridges {
		e.examineOwnRules(b)
		e.examinePorts(ctx, b)
		e.examineFlows(b)
	}
	if len(e.findings) == 0 && e.err == nil {
		e.found(runtime.Fine, "", "no firewall shuts out guests on the site's bridges")
	}
	return e.findings, e.err
}

func (e *examination) found(verdict runtime.Verdict, fix, format string, args ...any) {
	f := runtime.Finding{Check: runtime.CheckFirewall, Verdict: verdict, Text: fmt.Sprintf(format, args...), Fix: fix}
	if !slices.Contains(e.findings, f) { // both protocols may have the same
		e.findings = append(e.findings, f)
	}
}

// toRun words a fix that is commands.
func toRun(commands []string) string { return "run `" + strings.Join(commands, " && ") + "`" }

// bridges lists the declared ones, and the site's others that are still there.
func (e *examination) bridges() []spec.Bridge {
	var bridges []spec.Bridge
	for _, name := range e.names() {
		if declared := e.declared(name); declared != nil {
			bridges = append(bridges, *declared)
		} else if running, usable := e.running(name, e.links, e.ledger); usable {
			bridges = append(bridges, running)
		}
	}
	return bridges
}

func (e *examination) readTables(ctx context.Context) {
	e.iptables = map[iptables.Protocol]netfilter.Table{}
	for protocol := range e.firewall.tools {
		// It cannot list a table of that name that was written for nftables, which nft then does.
		if listing, err := firewallOutput(ctx, iptablesName(protocol), "--wait", "-S"); err == nil {
			e.iptables[protocol] = netfilter.ParseIptables(listing)
		}
	}
	e.zones, e.err = readZones(ctx)
	tables, err := listNftables(ctx, "list", "ruleset")
	if errors.Is(err, os.ErrNotExist) && e.zones != nil {
		e.found(runtime.Warning, "install nftables", "firewalld runs, and without the program nft, refit can neither read its rules nor let guests through")
	} else if !errors.Is(err, os.ErrNotExist) {
		e.err = cmp.Or(e.err, err)
	}
	e.nftables = slices.DeleteFunc(tables, func(t netfilter.Table) bool {
		return isIptables(t) && e.iptables[nftFamilies[t.Family]].Chains != nil
	})
}

var nftFamilies = map[string]iptables.Protocol{"ip": ip4, "ip6": ip6}

// isIptables reports whether it is the filter table as iptables-nft makes it.
func isIptables(t netfilter.Table) bool {
	_, single := nftFamilies[t.Family]
	return single && t.Name == "filter" && !slices.ContainsFunc(t.Hooks, func(h netfilter.Hook) bool { return h.Chain != "FORWARD" })
}

func (e *examination) examineOwnRules(b spec.Bridge) {
	running, usable := e.running(b.Name, e.links, e.ledger)
	if !usable || e.want.Hold == nil { // without a pass, it is not known which guests need rules
		return
	}
	if change := e.firewall.towards(b.Name, e.rulesFor(running), running.NAT); !change.empty() {
		e.found(runtime.Warning, "`refit deploy "+b.Name+"` sets them, or says what the host lacks", "refit's rules for %s are missing or outdated", b.Name)
	}
}
