package bridges

import (
	"context"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

const (
	lanAndNAT     = "bridges: {br0: {ports: [eth0]}, br1: {nat: true, pool: {subnet: 10.99.0.0/24}}}\n"
	twoContainers = "bridges: {br0: {ports: [eth0], " + pool + "}, br1: {nat: true, pool: {subnet: 10.99.0.0/24}}}\n" + guest +
		"containers: {lan: {extends: guest}, nat: {extends: guest, interfaces: [{bridge: br1}]}}"
	// unusedVM makes refit set the rules for guests on br0, with no engine to run any.
	unusedVM   = "vms: {vm: {disk: {base: /nonexistent}, interfaces: [{bridge: br0}]}}\n"
	bridgeCall = "/proc/sys/net/bridge/bridge-nf-call-"
	refitRules = "(iptables-save; ip6tables-save; nft list table inet firewalld) 2>/dev/null | grep -c refit: || true"
)

// newFilteringSite has a host that puts bridged traffic under its firewall.
func newFilteringSite(t *testing.T) *site {
	t.Helper()
	if _, err := os.Stat(bridgeCall + "iptables"); err != nil {
		t.Skip("br_netfilter is not loaded")
	}
	return newSite(t)
}

// plugGuest puts a network namespace on the bridge, where a guest would be.
func (s *site) plugGuest(link, bridge, address, gateway string) {
	s.t.Helper()
	s.sh("link=" + link + "; ip netns add $link; ip link add $link type veth peer eth0 netns $link; ip link set $link master " + bridge + " up\n" +
		"ip -n $link link set eth0 up; ip -n $link address add " + address + "/24 dev eth0; ip -n $link route add default via " + gateway + "\n" +
		"ip netns exec $link setsid -f busybox httpd -p 22 -h /run >/dev/null 2>&1")
}

// deployGuests deploys lanAndNAT, with the guest "lan" on br0, and "nat" and "nat2" on br1.
func (s *site) deployGuests() {
	s.t.Helper()
	s.Spec(lanAndNAT)
	s.OK("deploy")
	s.plugGuest("lan", "br0", "10.0.0.7", "10.0.0.1")
	s.plugGuest("nat", "br1", "10.99.0.7", "10.99.0.1")
	s.plugGuest("nat2", "br1", "10.99.0.8", "10.99.0.1")
	s.lan.Router.Sh("ip route add 10.99.0.0/24 via 10.0.0.5")
}

// connects tries TCP, as ufw forwards pings anyway. The prefix is a command that enters a guest.
func connects(host *lab.Host, prefix, endpoint string) bool {
	return host.Command(context.Background(), "sh", "-c", prefix+" busybox nc -w 1 "+endpoint+" </dev/null").Run() == nil
}

func (s *site) guestConnects(guest, address string) bool {
	return connects(s.Host, "ip netns exec "+guest, address+" 22")
}

func (s *site) awaitGuests() {
	s.t.Helper()
	lab.Eventually(s.t, "the LAN to reach its guest", func() bool { return connects(s.lan.Router, "", "10.0.0.7 22") })
	for guest, address := range map[string]string{"lan": "10.0.0.1", "nat": "192.0.2.1", "nat2": "10.99.0.7"} {
		lab.Eventually(s.t, guest+" to reach "+address, func() bool { return s.guestConnects(guest, address) })
	}
}

func (s *site) expectHostClosed() {
	s.t.Helper()
	s.sh("setsid -f busybox httpd -p 8080 -h /run >/dev/null 2>&1")
	lab.Eventually(s.t, "the host to listen", func() bool { return connects(s.Host, "", "127.0.0.1 8080") })
	expect(s.t, "the LAN reaches the host's port", connects(s.lan.Router, "", "10.0.0.5 8080"), false)
}

// expectClosed checks that neither the host nor the private bridge of deployGuests has been opened.
func (s *site) expectClosed() {
	s.t.Helper()
	s.expectHostClosed()
	expect(s.t, "a guest reaches the host's port", connects(s.Host, "ip netns exec nat", "10.99.0.1 8080"), false)
	expect(s.t, "the LAN reaches the private guest", connects(s.lan.Router, "", "10.99.0.7 22"), false)
}

var firewallFinding = regexp.MustCompile(`(?m)^(?:warning|failure) +firewall .*\n.*`)

func (s *site) firewallFindings() string {
	s.t.Helper()
	return strings.Join(firewallFinding.FindAllString(s.Run("doctor").Stdout, -1), "\n")
}

// followDoctor runs the commands of the firewall's findings, which must be these, and sees them all go.
func (s *site) followDoctor(findings ...string) {
	s.t.Helper()
	said := s.firewallFindings()
	fixes := regexp.MustCompile("fix: run `([^`]+)`").FindAllStringSubmatch(said, -1)
	expect(s.t, "the fixes in\n"+said, len(fixes), len(findings))
	for i, finding := range findings {
		expect(s.t, finding+", in\n"+said, strings.Contains(said, finding), true)
		s.sh(fixes[i][1])
	}
	if strings.Contains(said, "and then `refit deploy`") {
		s.OK("deploy")
	}
	expect(s.t, "findings after the fixes", s.firewallFindings(), "")
}

// wrap puts a script in the place of a program, which it finds in $real.
func (s *site) wrap(program, script string) {
	s.t.Helper()
	s.Host.Run("sh", "-ec", `printf '#!/bin/sh\nreal=/usr/sbin/%s\n%s\n' "$0" "$1" >/run/lab/bin/$0; chmod +x /run/lab/bin/$0`, program, script)
}

func TestAnExternalBridgeGetsPhysdevRulesOnlyForProtocolsThatAreFiltered(t *testing.T) {
	s := newFilteringSite(t)
	const physdev = "echo $(iptables -S FORWARD | grep -c physdev) $(ip6tables-save | grep -c physdev)"
	ours := runtime.GuestLink(spec.Interface{Bridge: "br0"})
	s.sh(`ip link add br0 up type bridge; ip link set eth0 master br0; iptables -P FORWARD DROP
		echo 0 >` + bridgeCall + "iptables; echo 0 >" + bridgeCall + "ip6tables")
	s.plugGuest(ours, "br0", "10.0.0.7", "10.0.0.1")
	s.plugGuest("other", "br0", "10.0.0.8", "10.0.0.1")
	s.Spec("bridges: {br0: {external: true}}\n" + unusedVM)
	s.OK("deploy", "br0")
	s.expectOutput(refitRules, "0")
	expect(t, "findings", s.firewallFindings(), "")

	s.sh("echo 1 >/sys/class/net/br0/bridge/nf_call_iptables")
	s.Prints(0, "deploy br0", "its firewall rules are missing")
	s.expectOutput(physdev, "2 0")
	lab.Eventually(t, "refit's guest to pass", func() bool { return s.guestConnects(ours, "10.0.0.1") })
	expect(t, "another's guest passes", s.guestConnects("other", "10.0.0.1"), false)
	s.followDoctor("drops the traffic of other guests on br0")
	lab.Eventually(t, "another's guest to pass", func() bool { return s.guestConnects("other", "10.0.0.1") })

	// This is also how an upgrade finds the rules of a release, which set them in any case.
	s.sh("echo 0 >/sys/class/net/br0/bridge/nf_call_iptables")
	s.OK("deploy", "br0")
	s.expectOutput(refitRules, "0")
}

func TestOnlyNATNeedsIptablesAndItsModules(t *testing.T) {
	s := newSite(t)
	s.wrap("iptables", `case "$*" in *" -m "*) echo "Extension comment revision 0 not supported" >&2; exit 4;; esac; exec $real "$@"`)
	s.Spec(uplink)
	s.Prints(0, "deploy", "1 created")
	expect(t, "steps left", strings.Contains(s.OK("plan").Output(), "firewall"), false)
	s.sh("echo 0 >/proc/sys/net/ipv4/ip_forward")
	s.Spec(lanAndNAT)
	s.Prints(1, "deploy", "see that the kernel has xt_conntrack and xt_comment", "kernel-modules-extra")
	s.expectOutput("cat /proc/sys/net/ipv4/ip_forward", "0")

	for _, breakIt := range []string{"printf '#!/bin/sh\nexit 1' >/run/lab/bin/iptables", "rm /run/lab/bin/iptables /usr/sbin/iptables /usr/sbin/nft"} {
		s.sh(breakIt + "; ip link delete br0")
		s.Prints(1, "deploy", "nat needs iptables", "install it")
		s.expectOutput(master("eth0"), "br0")
	}
}

func TestGuestsPassFirewalldThroughAReloadAndTheHostStaysClosed(t *testing.T) {
	s := newFilteringSite(t)
	s.Host.StartFirewalld()
	s.Spec(lanAndNAT)
	expect(t, "findings before the deploy", s.firewallFindings(), "")
	s.deployGuests()
	s.awaitGuests()

	agent := s.Agent("--rescan", "1h")
	s.sh("firewall-cmd --reload")
	agent.Await("its firewall rules are missing")
	s.awaitGuests()
	s.expectClosed()
	s.sh("ip link delete lan; ip link delete nat; ip link delete nat2")
	s.Spec("")
	s.OK("deploy", "--prune")
	s.awaitOutput(refitRules, "0")
}

func TestDoctorGivesFirewalldsCommandsForZonesOfTheOperators_Long(t *testing.T) {
	s := newFilteringSite(t)
	s.Host.StartFirewalld()
	s.sh(`firewall-cmd --permanent --new-zone=office; firewall-cmd --permanent --zone=office --add-port=8081/tcp
		firewall-cmd --permanent --zone=office --add-interface=eth0
		firewall-cmd --permanent --zone=dmz --add-interface=br1; firewall-cmd --reload; setsid -f busybox httpd -p 8081 -h /run >/dev/null 2>&1`)
	s.Spec(uplink)
	said := s.Prints(1, "doctor", "firewalld has eth0 in the zone office, but its bridge br0 in public").Stdout
	s.sh(regexp.MustCompile("run `(firewall-cmd[^`]+)`").FindStringSubmatch(said)[1])
	s.deployGuests()
	expect(t, "the zone's port answers", connects(s.lan.Router, "", "10.0.0.5 8081"), true)
	expect(t, "a guest passes its zone", s.guestConnects("lan", "10.0.0.1") || s.guestConnects("nat", "192.0.2.1"), false)
	s.followDoctor("firewalld drops the traffic of guests on br0", "firewalld drops the traffic between guests on br1 and the outside")
	s.awaitGuests()
	s.expectClosed()
}

func TestDoctorGivesFirewalldsCommandsWhereRefitCannotAddRules_Long(t *testing.T) {
	for name, setUp := range map[string]func(*site){
		"its table is owned": func(s *site) { // as from firewalld 2.2 on
			s.wrap("nft", `$real "$@" | sed 's/"name": "firewalld"/&, "flags": ["owner", "persist"]/'`)
		},
		"it uses iptables": func(s *site) {
			s.sh("sed -i s/^FirewallBackend=.*/FirewallBackend=iptables/ /etc/firewalld/firewalld.conf")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFilteringSite(t)
			setUp(s)
			s.Host.StartFirewalld()
			s.deployGuests()
			expect(t, "a guest passes", s.guestConnects("lan", "10.0.0.1") || s.guestConnects("nat", "192.0.2.1"), false)
			s.followDoctor("firewalld drops the traffic of guests on br0", "firewalld drops the traffic of guests on br1")
			s.awaitGuests()
			s.expectClosed()
		})
	}
}

func TestGuestsPassUFWAndDoctorCopiesItsRulesForThePort_Long(t *testing.T) {
	s := newFilteringSite(t)
	s.sh(`ufw deny in on eth0 to any port 8080 comment 'not on eth0 ever'; ufw allow in on eth0 to any port 8080:8081 proto tcp
		ufw --force enable; setsid -f busybox httpd -p 8081 -h /run >/dev/null 2>&1`)
	s.Spec(lanAndNAT)
	s.followDoctor("ufw has rules for eth0, which do not match once it is in br0")
	s.deployGuests()
	expect(t, "the allowed port answers", connects(s.lan.Router, "", "10.0.0.5 8081"), true)
	s.sh("ufw reload")
	s.awaitGuests()
	s.expectClosed()
}

func TestDoctorGivesUFWsCommandsWhereItRejects_Long(t *testing.T) {
	s := newFilteringSite(t)
	s.sh("ufw default reject routed; ufw --force enable")
	s.deployGuests()
	expect(t, "a guest passes", s.guestConnects("lan", "10.0.0.1") || s.guestConnects("nat", "192.0.2.1"), false)
	s.followDoctor("ufw drops the traffic of guests on br0", "ufw drops the traffic of guests on br1")
	s.awaitGuests()
	s.expectClosed()
}

func TestRulesComeBackAfterAFlushAndDoctorGivesThoseForChainsOfTheOperators(t *testing.T) {
	s := newFilteringSite(t)
	s.deployGuests()
	rules := s.sh(refitRules)
	s.Agent("--rescan", "1h")
	s.sh("nft flush ruleset")
	s.awaitOutput(refitRules, rules)

	s.sh(`nft 'add table inet own; add chain inet own forward { type filter hook forward priority 0; policy drop; }'
		iptables -I FORWARD -i br0 -o br0 -j REJECT`)
	expect(t, "a guest passes", s.guestConnects("lan", "10.0.0.1"), false)
	s.followDoctor("the FORWARD chain of iptables drops the traffic of guests on br0",
		"inet own forward drops the traffic of guests on br0", "inet own forward drops the traffic of guests on br1")
	s.awaitGuests()

	s.sh("iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE; iptables -A INPUT -i eth0 -p udp -j DROP")
	s.Prints(0, "doctor", "rules that name eth0 do not match once it is in br0: see `iptables -S INPUT` and `nft list chain ip nat POSTROUTING`")
}

func TestContainersPassFirewalldAndTheirSideBridgeDoesNotOpenTheHost_Long(t *testing.T) {
	s := newFilteringSite(t)
	s.Host.StartFirewalld()
	s.Host.StartDocker()
	s.Spec(twoContainers)
	s.OK("deploy")
	s.inContainer("lan", "nc -w 30 10.0.0.1 22")
	s.inContainer("nat", "nc -w 30 192.0.2.1 22")
	expect(t, "findings", s.firewallFindings(), "")

	// Docker has put the side bridge in a zone that accepts everything, and the LAN's broadcasts arrive there too.
	s.sh("sysctl -w net.ipv4.conf.all.rp_filter=0 net.ipv4.conf." + runtime.SideBridge("br0") + ".rp_filter=0")
	var listener, sender net.PacketConn
	s.Host.InNetwork(func() (err error) { listener, err = net.ListenPacket("udp4", ":5000"); return err })
	defer listener.Close()
	s.lan.Router.InNetwork(func() (err error) { sender, err = net.ListenPacket("udp4", "10.0.0.1:0"); return err })
	defer sender.Close()
	broadcast := func(text string) {
		_, err := sender.WriteTo([]byte(text), &net.UDPAddr{IP: net.IPv4bcast, Port: 5000})
		expect(t, "sending", err, nil)
	}
	broadcast("closed")
	s.sh("firewall-cmd --add-port=5000/udp")
	broadcast("opened")
	first := make([]byte, len("opened"))
	expect(t, "setting a deadline", listener.SetDeadline(time.Now().Add(lab.Patience)), nil)
	_, _, err := listener.ReadFrom(first)
	expect(t, "receiving", err, nil)
	expect(t, "the first broadcast to arrive", string(first), "opened")
}

// With its nftables backend, Docker has no DOCKER-USER and sets no policy, but its iptables backend may have left one.
// The table is as Docker 29 makes it for a side bridge.
func TestContainersPassATableLikeThatOfDockersNftablesBackend_Long(t *testing.T) {
	s := newFilteringSite(t)
	side := runtime.SideBridge("br0")
	s.sh(`iptables -P FORWARD DROP; nft -f - <<END
		table ip docker-bridges {
			chain to-side { ct state established,related accept; iifname ` + side + ` accept; drop; }
			chain from-side { ct state established,related accept; accept; }
			map in-jumps { type ifname : verdict; elements = { ` + side + ` : jump to-side }; }
			map out-jumps { type ifname : verdict; elements = { ` + side + ` : jump from-side }; }
			chain filter-FORWARD { type filter hook forward priority filter; oifname vmap @in-jumps; iifname vmap @out-jumps; }
		}
END`)
	s.Spec(uplink + guest + "containers: {web: {extends: guest, interfaces: [{bridge: br0, address: 10.0.0.7/24}]}}")
	s.OK("deploy", "br0")
	s.plugGuest("web", side, "10.0.0.7", "10.0.0.1")
	lab.Eventually(t, "the LAN to reach the container", func() bool { return connects(s.lan.Router, "", "10.0.0.7 22") })
	expect(t, "findings", s.firewallFindings(), "")

	s.sh("nft insert rule ip docker-bridges to-side drop") // as with icc=false
	s.Prints(1, "doctor", "ip docker-bridges filter-FORWARD drops the traffic of guests on br0")
}

func TestContainersOnPodmanPassFirewalldAndUFW_Long(t *testing.T) {
	for name, start := range map[string]func(*site){
		"firewalld": func(s *site) { s.Host.StartFirewalld() },
		"ufw":       func(s *site) { s.sh("ufw --force enable") },
	} {
		t.Run(name, func(t *testing.T) {
			s := siteOn(t, lab.NewPodmanHost)
			start(s)
			s.Env = []string{"DOCKER_HOST=unix:///run/podman/podman.sock"}
			s.Spec(strings.Replace(twoContainers, "init: true", "stop_signal: SIGKILL", 1))
			s.OK("deploy")
			s.sh("podman exec " + s.Name + "-lan nc -w 30 10.0.0.1 22; podman exec " + s.Name + "-nat nc -w 30 192.0.2.1 22")
			expect(t, "findings", s.firewallFindings(), "")
			s.expectHostClosed()
		})
	}
}

func TestNoRuleIsAddedToAChainThatIptablesCannotList(t *testing.T) {
	s := newSite(t)
	s.sh(`nft 'add table ip filter; add chain ip filter FORWARD { type filter hook forward priority 0; }
		add rule ip filter FORWARD ct state vmap { established : accept, invalid : drop }'`)
	s.Spec("bridges: {br1: {nat: true, pool: {subnet: 10.99.0.0/24}}}")
	s.Prints(1, "deploy", "move them to a table with another name")
	s.expectOutput("nft list chain ip filter FORWARD | grep -c br1 || true", "0")
}

func TestDockerPuttingItsRulesInOrderIsNoChange(t *testing.T) {
	s := newSite(t)
	s.sh(`iptables -P FORWARD DROP; for chain in DOCKER-FORWARD DOCKER-USER; do iptables -N $chain; iptables -I FORWARD -j $chain; done`)
	s.Spec("bridges: {br0: {}}")
	s.OK("deploy")
	s.sh("iptables -D FORWARD -j DOCKER-USER")
	s.Prints(0, "deploy", "nothing to do")
}
