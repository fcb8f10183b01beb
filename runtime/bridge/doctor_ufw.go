//go:build linux

package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"refit/internal/lazy"
	"refit/runtime/internal/netfilter"
	"refit/spec"
)

// isUFWs reports whether a filter table has the rules of a ufw that is enabled.
func isUFWs(t netfilter.Table) bool {
	return len(t.Chains["ufw-before-forward"])+len(t.Chains["ufw6-before-forward"]) > 0
}

// isUFWsOwn reports whether the chain has the rules that the command ufw adds.
func isUFWsOwn(chain string) bool {
	return strings.HasPrefix(chain, "ufw-user-") || strings.HasPrefix(chain, "ufw6-user-")
}

func ufwFix(blocked blockage) string {
	return toRun(blocked.commands(func(f flow) string {
		if f.kind == bridged {
			return fmt.Sprintf("ufw route prepend allow in on %s out on %[1]s", f.link)
		}
		return fmt.Sprintf("ufw route prepend allow in on %s from %s", f.link, f.subnet) // and so the replies
	}))
}

func (e *examination) examineUFWRules(ctx context.Context, b spec.Bridge, port string) {
	if !slices.ContainsFunc(slices.Concat(e.iptables[ip4].ChainsNaming(port), e.iptables[ip6].ChainsNaming(port)), isUFWsOwn) {
		return
	}
	added, err := firewallOutput(ctx, "ufw", "show", "added")
	e.err = cmp.Or(e.err, err)
	if commands := ufwCopies(added, port, b.Name); len(commands) > 0 {
		e.found(e.portVerdict(b, port), toRun(commands), "ufw has rules for %s, which do not match once it is in %s", port, b.Name)
	}
}

var (
	ufwAdded = lazy.MustCompile(`(?m)^(ufw (?:route )?)(.*?)(?: comment '.*)?$`)
	ufwIPv6  = lazy.MustCompile(` (from|to) \S*:`)
)

// ufwCopies takes what `ufw show added` prints. For each rule that names the port, it returns a command
// that puts a copy for the bridge beside it, as the first rule that matches decides.
func ufwCopies(added, port, bridge string) []string {
	var commands []string
	rules := ufwAdded.FindAllStringSubmatch(added, -1)
	for i, r := range rules {
		command, text := r[1], r[2]
		copied := strings.TrimSpace(strings.ReplaceAll(text+" ", " on "+port+" ", " on "+bridge+" "))
		switch {
		case copied == text, slices.ContainsFunc(rules, func(other []string) bool { return other[1] == command && other[2] == copied }):
		case ufwIPv6.MatchString(text): // such rules come last, and their numbers are not their places in this list
			commands = append(commands, command+copied)
		default: // the last first, so that the numbers hold
			commands = slices.Insert(commands, 0, fmt.Sprintf("%sinsert %d %s", command, i+1, copied))
		}
	}
	return commands
}
