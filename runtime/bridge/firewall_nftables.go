//go:build linux

package bridge

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"refit/runtime/internal/netfilter"
)

// nftTimeout ends a call of nft that would otherwise hold the host's lock for ever.
const nftTimeout = 30 * time.Second

// firewallOutput runs one of the firewall's programs, and returns what it prints.
func firewallOutput(ctx context.Context, program string, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, systemProgram(program), args...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		reason, _, _ := strings.Cut(string(exit.Stderr), "\n")
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, reason)
	}
	return strings.TrimSpace(string(output)), err
}

// readFirewalld finds firewalld's table, and the rules there whose comment has the prefix.
func (f *firewall) readFirewalld(prefix string) {
	ctx, cancel := context.WithTimeout(context.Background(), nftTimeout)
	defer cancel()
	tables, _ := listNftables(ctx, "--terse", "list", "table", "inet", firewalldForward.table) // most hosts have none
	// From firewalld 2.2 on, it is owned.
	if len(tables) == 0 || tables[0].Owned || tables[0].Chains[firewalldForward.name] == nil {
		return
	}
	f.firewalld = tables[0]
	for _, r := range f.firewalld.Chains[firewalldForward.name] {
		if strings.HasPrefix(r.Comment, prefix) {
			// Deleting it is no change: NetworkManager puts a new bridge in a zone just after its rules were planned.
			f.rules = append(f.rules, rule{firewalldForward, r.Comment, []string{"handle", strconv.Itoa(r.Handle)}, true})
		}
	}
}

func editFirewalld(verb string, words []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), nftTimeout)
	defer cancel()
	_, err := firewallOutput(ctx, "nft", slices.Concat([]string{verb, "rule", "inet", firewalldForward.table, firewalldForward.name}, words)...)
	return err
}

func listNftables(ctx context.Context, args ...string) ([]netfilter.Table, error) {
	listing, err := firewallOutput(ctx, "nft", append([]string{"--json"}, args...)...)
	if err != nil {
		return nil, err
	}
	return netfilter.ParseNftables(listing)
}
