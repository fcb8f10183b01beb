//go:build linux

package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"refit/runtime"
	"refit/runtime/internal/netfilter"
	"refit/spec"
)

// isFirewallds reports whether a filter table has the rules of firewalld's iptables backend.
func isFirewallds(t netfilter.Table) bool {
	_, found := t.Chains["FORWARD_direct"]
	return found
}

// askFirewalld returns firewall-cmd's answer, or "" for a no.
func askFirewalld(ctx context.Context, args ...string) string {
	if answer, err := firewallOutput(ctx, "firewall-cmd", args...); err == nil {
		return answer
	}
	return ""
}

// zoneOf returns "" for a link that is in no zone, to which the default zone then applies.
func zoneOf(ctx context.Context, link string) string {
	return askFirewalld(ctx, "--get-zone-of-interface="+link)
}

// nowAndPermanently needs no reload, which would drop what others have set at run time.
func nowAndPermanently(zone, option string) []string {
	return []string{fmt.Sprintf("firewall-cmd --zone=%s %s", zone, option), fmt.Sprintf("firewall-cmd --permanent --zone=%s %s", zone, option)}
}

// examineZones finds a port whose zone would give way to the default one.
func (e *examination) examineZones(ctx context.Context, b spec.Bridge, ports []string) {
	if cmp.Or(zoneOf(ctx, b.Name), e.defaultZone) != e.defaultZone {
		return
	}
	for _, port := range ports {
		zone := cmp.Or(zoneOf(ctx, port), e.defaultZone)
		if zone != e.defaultZone && (e.links[b.Name] != nil || zone != networkManagersZone(ctx, port)) {
			e.found(e.portVerdict(b, port), toRun(nowAndPermanently(zone, "--change-interface="+b.Name)),
				"firewalld has %s in the zone %s, but its bridge %s in %s, and only the bridge's counts", port, zone, b.Name, e.defaultZone)
			return
		}
	}
}

// networkManagersZone returns the zone in the port's profile, which the bridge's takes over.
func networkManagersZone(ctx context.Context, port string) string {
	profile, err := firewallOutput(ctx, "nmcli", "--get-values", "GENERAL.CON-PATH", "device", "show", port)
	if err != nil || profile == "" {
		return ""
	}
	zone, _ := firewallOutput(ctx, "nmcli", "--get-values", "connection.zone", "connection", "show", "apath", profile) // else it has none
	return zone
}

func (e *examination) reportFirewalld(ctx context.Context, b spec.Bridge, blocked blockage) {
	blocked.flows = slices.DeleteFunc(blocked.flows, func(f flow) bool { return e.mayGetZone(ctx, b, f.link) })
	if len(blocked.flows) == 0 {
		return
	}
	fix := zoneFix{defaultZone: e.defaultZone, zones: map[string]string{}}
	for _, f := range blocked.flows {
		fix.allow(ctx, b, f)
	}
	e.report(b, blocked, "firewalld", fix.String())
}

// mayGetZone reports whether a link is in no zone only because it is too early: Docker puts a side bridge in
// its own with the first container, and a new bridge follows its port.
func (e *examination) mayGetZone(ctx context.Context, b spec.Bridge, link string) bool {
	if link != b.Name {
		return len(e.newDraft().containersOn(b.Name)) == 0
	}
	return e.links[link] == nil && slices.ContainsFunc(e.newDraft().portsOf(b), func(port string) bool { return zoneOf(ctx, port) != "" })
}

// zoneFix collects the commands that let one bridge's flows through.
type zoneFix struct {
	defaultZone string
	// zones has each link's, once the commands have run.
	zones    map[string]string
	commands []string
	// shared are the zones in which the commands also let others forward.
	shared []string
	// reload is set by what firewalld cannot make at run time.
	reload bool
}

func (z *zoneFix) String() string {
	if len(z.commands) == 0 {
		return "see which policy does, in `firewall-cmd --list-all-policies`"
	}
	text := toRun(z.commands)
	if z.reload {
		text = toRun(append(z.commands, "firewall-cmd --reload")) + ", and then `refit deploy`, unless the agent runs"
	}
	if len(z.shared) > 0 {
		text += ". That lets firewalld forward among the interfaces of the zone " + and(slices.Compact(z.shared))
	}
	return text
}

func (z *zoneFix) permanently(format string, args ...any) {
	z.commands, z.reload = append(z.commands, "firewall-cmd --permanent "+fmt.Sprintf(format, args...)), true
}

func (z *zoneFix) allow(ctx context.Context, b spec.Bridge, f flow) {
	// A zone's name has room for neither every bridge's nor its dots.
	own := "refit-" + strings.TrimPrefix(runtime.SideBridge(b.Name), "rd")
	zone := cmp.Or(z.zones[f.link], zoneOf(ctx, f.link))
	switch {
	case zone == "" && b.NAT && f.link == b.Name: // a new zone closes the host, and a policy can name it
		zone = own
		z.permanently("--new-zone=%s", zone)
		z.permanently("--zone=%s --add-interface=%s", zone, f.link)
		z.permanently("--zone=%s --add-forward", zone)
	case f.kind == bridged:
		if zone == "" { // the zone that applies to it already, so that the host stays as closed as it is
			zone = z.defaultZone
			z.commands, z.shared = append(z.commands, nowAndPermanently(zone, "--add-interface="+f.link)...), append(z.shared, zone)
		}
		if !slices.Contains(z.commands, nowAndPermanently(zone, "--add-forward")[0]) && askFirewalld(ctx, "--zone="+zone, "--query-forward") == "" {
			z.commands, z.shared = append(z.commands, nowAndPermanently(zone, "--add-forward")...), append(z.shared, zone)
		}
	}
	z.zones[f.link] = zone
	if f.kind == outbound {
		z.allowOutbound(ctx, own+"-out", zone, f)
	}
}

func (z *zoneFix) allowOutbound(ctx context.Context, policy, zone string, f flow) {
	create := "firewall-cmd --permanent --new-policy=" + policy
	if !slices.Contains(z.commands, create) && askFirewalld(ctx, "--permanent", "--info-policy="+policy) == "" {
		z.commands = append(z.commands, create)
	}
	z.permanently("--policy=%s --add-ingress-zone=%s", policy, zone)
	z.permanently("--policy=%s --add-egress-zone=ANY", policy)
	z.permanently("--policy=%s --add-rich-rule='rule family=ipv4 source address=%s accept'", policy, f.subnet)
}
