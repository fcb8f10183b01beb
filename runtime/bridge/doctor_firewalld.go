//go:build linux

package bridge

import (
	"fmt"
	"net/netip"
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

// nowAndPermanently needs no reload, which would drop what others have set at run time.
func nowAndPermanently(zone, option string) []string {
	return []string{fmt.Sprintf("firewall-cmd --zone=%s %s", zone, option), fmt.Sprintf("firewall-cmd --permanent --zone=%s %s", zone, option)}
}

// examineZones finds a port whose zone would give way to the default one.
func (e *examination) examineZones(b spec.Bridge, ports []string) {
	if e.zones == nil || e.zones.applyingTo(b.Name) != e.zones.defaultZone {
		return
	}
	for _, port := range ports {
		zone := e.zones.applyingTo(port)
		if zone != e.zones.defaultZone && (e.links[b.Name] != nil || zone != e.networkManagersZone(port)) {
			e.found(e.portVerdict(b, port), toRun(nowAndPermanently(zone, "--change-interface="+b.Name)),
				"firewalld has %s in the zone %s, but its bridge %s in %s, and only the bridge's counts", port, zone, b.Name, e.zones.defaultZone)
			return
		}
	}
}

// networkManagersZone returns the zone in the port's profile, which the bridge's takes over.
func (s *survey) networkManagersZone(port string) string {
	if manager, config, _ := s.claim(port); config != nil && manager == (networkManager{}).name() { // the plan reports an error
		return profileOf(config.Sections).text("connection", "zone")
	}
	return ""
}

func (e *examination) reportFirewalld(b spec.Bridge, blocked blockage) {
	// A new bridge follows its port into a zone, so it is too early to tell.
	if e.zones == nil || e.links[b.Name] == nil && slices.ContainsFunc(e.newDraft().portsOf(b), func(port string) bool { return e.zones.of[port] != "" }) {
		return
	}
	fix := zoneFix{zones: e.zones}
	for _, f := range blocked.flows {
		fix.allow(b, f)
	}
	e.report(b, blocked, "firewalld", fix.String())
}

// zoneFix collects the commands that let one bridge's flows through.
type zoneFix struct {
	*zones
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

func (z *zoneFix) add(commands ...string) {
	for _, command := range commands {
		if !slices.Contains(z.commands, command) {
			z.commands = append(z.commands, command)
		}
	}
}

func (z *zoneFix) permanently(format string, args ...any) {
	z.add("firewall-cmd --permanent " + fmt.Sprintf(format, args...))
	z.reload = true
}

func (z *zoneFix) allow(b spec.Bridge, f flow) {
	// The names of zones and policies have room for neither every bridge's name nor its dots.
	own := "refit-" + strings.TrimPrefix(runtime.SideBridge(b.Name), "rd")
	zone := z.of[f.link]
	if zone == "" && b.NAT && f.link == b.Name { // a new zone keeps the host closed, and a policy can name it
		zone = own
		z.permanently("--new-zone=%s", zone)
		z.permanently("--zone=%s --add-interface=%s", zone, f.link)
		z.permanently("--zone=%s --add-forward", zone)
	} else if f.kind == bridged {
		z.allowBridged(f.link)
	}
	if f.kind == outbound {
		z.allowOutbound(own+"-out", zone, f.subnet)
	}
}

// allowBridged puts the link in the zone that applies to it already, so that the host stays as closed as it is.
func (z *zoneFix) allowBridged(link string) {
	zone := z.applyingTo(link)
	if z.of[link] == "" {
		z.add(nowAndPermanently(zone, "--add-interface="+link)...)
	}
	if !z.forwards[zone] {
		z.add(nowAndPermanently(zone, "--add-forward")...)
	}
	z.shared = append(z.shared, zone)
}

func (z *zoneFix) allowOutbound(policy, zone string, subnet netip.Prefix) {
	if !slices.Contains(z.policies, policy) {
		z.permanently("--new-policy=%s", policy)
	}
	z.permanently("--policy=%s --add-ingress-zone=%s", policy, zone)
	z.permanently("--policy=%s --add-egress-zone=ANY", policy)
	z.permanently("--policy=%s --add-rich-rule='rule family=ipv4 source address=%s accept'", policy, subnet)
}
