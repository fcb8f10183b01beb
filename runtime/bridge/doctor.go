//go:build linux

package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"

	"refit/runtime"
)

var _ runtime.Examiner = (*manager)(nil)

const bridgeFilterSetting = "/proc/sys/net/bridge/bridge-nf-call-iptables"

// Examine finds what would drop guests' traffic in spite of refit's own rules.
func (m *manager) Examine(ctx context.Context, _ runtime.Exam) ([]runtime.Finding, error) {
	if os.Geteuid() != 0 {
		return []runtime.Finding{{Check: runtime.CheckFirewall, Verdict: runtime.Note, Text: "only root can read the firewall", Fix: "run doctor as root"}}, nil
	}
	f, err := readFirewall(m.site.Name)
	if err != nil {
		return nil, err
	}
	findings, err := f.examineForwarding()
	native, nativeErr := examineNftables(ctx)
	if findings, err = append(findings, native...), errors.Join(err, nativeErr); len(findings) == 0 && err == nil {
		findings = append(findings, runtime.Finding{Check: runtime.CheckFirewall, Verdict: runtime.Fine, Text: "no forwarding policy shuts out guests on bridges"})
	}
	return findings, err
}

func (f firewall) examineForwarding() ([]runtime.Finding, error) {
	tool := f.tools[iptables.ProtocolIPv4]
	if tool == nil {
		return []runtime.Finding{{
			Check: runtime.CheckFirewall, Verdict: runtime.Warning,
			Text: "there is no iptables, so a bridge with `nat` cannot work", Fix: "install iptables",
		}}, nil
	}
	rules, err := tool.List(forward.table, forward.name)
	setting, _ := os.ReadFile(bridgeFilterSetting) // without br_netfilter, bridged traffic is not filtered
	// Rules come in their order, after the policy. One without a match ends the chain.
	end := slices.IndexFunc(rules, func(rule string) bool {
		return strings.HasPrefix(rule, "-A FORWARD -j DROP") || strings.HasPrefix(rule, "-A FORWARD -j REJECT")
	})
	drops := end >= 0 || slices.Contains(rules, "-P FORWARD DROP")
	if end >= 0 {
		rules = rules[:end]
	}
	if !drops || !strings.HasPrefix(string(setting), "1") || slices.Contains(rules, "-A FORWARD -j "+dockerUser.name) {
		return nil, err
	}
	return []runtime.Finding{{
		Check: runtime.CheckFirewall, Verdict: runtime.Failure,
		Text: "the FORWARD chain drops bridged traffic, and does not pass it to DOCKER-USER, where refit accepts its guests'",
		Fix:  "run `iptables -N DOCKER-USER; iptables -I FORWARD -j DOCKER-USER`, and keep that in the firewall's own config",
	}}, err
}

// examineNftables finds the tables that iptables does not show. A drop there outweighs any accept elsewhere.
func examineNftables(ctx context.Context) (findings []runtime.Finding, err error) {
	path, _ := exec.LookPath("nft")
	output, err := exec.CommandContext(ctx, cmp.Or(path, "/usr/sbin/nft"), "--json", "list", "chains").Output()
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var listed struct {
		Nftables []struct {
			Chain struct{ Family, Table, Name, Hook, Policy string }
		}
	}
	if err = cmp.Or(err, json.Unmarshal(output, &listed)); err != nil {
		return nil, fmt.Errorf("nft list chains: %w", err)
	}
	for _, item := range listed.Nftables {
		finding := runtime.Finding{Check: runtime.CheckFirewall, Verdict: runtime.Warning}
		switch c := item.Chain; {
		case c.Hook != "forward" || strings.HasPrefix(c.Family, "ip") && c.Table == forward.table && c.Name == forward.name:
			continue
		case c.Table == "firewalld":
			finding.Text = "firewalld filters forwarded traffic, whatever refit's rules accept"
			finding.Fix = "run `firewall-cmd --permanent --zone=ZONE --add-interface=BRIDGE` for each bridge, with a zone that lets its guests through"
		case c.Policy == "drop":
			finding.Text = fmt.Sprintf("the nftables chain %s %s %s drops forwarded traffic, whatever refit's rules accept", c.Family, c.Table, c.Name)
			finding.Fix = "accept each bridge's traffic there, as with `iifname BRIDGE oifname BRIDGE accept`"
		default:
			continue
		}
		findings = append(findings, finding)
	}
	return findings, nil
}
