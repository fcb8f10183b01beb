package bridges

import (
	"fmt"
	"strings"
	"testing"

	"refit/test/internal/rig"
)

func TestBridgingTheOnlyPortKeepsConnectionsAndRemovalGivesAllBack(t *testing.T) {
	s := newSite(t)
	s.sh(`ip address add 10.0.0.6/24 broadcast + dev eth0 label eth0:vip; ip address add fd00::6/64 dev eth0
		ip address add 10.1.0.5/24 dev eth0 noprefixroute; ip route add 10.1.0.0/24 dev eth0 proto kernel metric 100
		ip route add 10.7.0.0/16 via 10.0.0.1 src 10.0.0.6 metric 7 mtu 1400 table 9
		ip route add 10.8.0.0/16 via 172.31.0.1 dev eth0 onlink; ip route add fd07::/48 via fe80::1 dev eth0`)
	const routes = "ip route show table all | grep -v -e 'table local' -e ^fe80 | sort"
	before, routesBefore := s.network(), s.sh(routes)
	end4, end6 := s.lan.Converse("10.0.0.5"), s.lan.Converse("fd00::5")

	s.Spec("bridges: {br0: {ports: [eth0], verify: ['10.0.0.1:22', '10.0.0.1:23']}}")
	s.Prints(0, "plan", "+ create   br0  bridge", "it takes the port eth0, with 10.0.0.5/24")
	expect(t, "the network after a plan", s.network(), before)
	s.Prints(0, "deploy", "still reaches 10.0.0.1:22, gateway 10.0.0.1 and gateway fd00::1", "no answer before either: 10.0.0.1:23")
	expect(t, "its MAC", s.setting("br0", "address"), "02:00:00:00:00:05")
	expect(t, "its routes", s.sh(routes), strings.ReplaceAll(routesBefore, "eth0", "br0"))
	s.expectOutput("ip -o address show eth0", "")
	status := s.Status()["br0"]
	expect(t, "status", fmt.Sprint(status.Kind, " ", status.State, " ", status.InSync, " ", status.Addresses[0]), "bridge ready true 10.0.0.5")
	s.Prints(0, "deploy", "nothing to do, 1 unchanged")

	s.Spec("")
	s.Prints(0, "deploy", "only `refit deploy --prune` removes it")
	s.Prints(0, "destroy --yes", "only `refit deploy --prune` removes it")
	s.Remove("../state")
	s.Prints(0, "deploy --prune", "it gives back the port eth0", "1 removed (br0)")
	end4()
	end6()
	expect(t, "the network after a round trip", s.network(), before)
}

func TestTwentyDeploysBesideAnotherSitesMakeABridgeOnce(t *testing.T) {
	s := newSite(t)
	other := s.neighbour()
	s.Spec(uplink)
	other.Spec("bridges: {br1: {addresses: [10.9.0.1/24]}}")
	other.Env = []string{"REFIT_RUN=" + t.TempDir()}
	deploys := []*rig.Process{other.Start("deploy"), other.Start("deploy")}
	for range 20 {
		deploys = append(deploys, s.Start("deploy"))
	}
	said := ""
	for _, deploy := range deploys {
		result := deploy.Wait()
		expect(t, result.String(), result.Code, 0)
		said += result.Stderr
	}
	expect(t, "changes begun", strings.Count(said, "  bridge  "), 2)
	s.expectOutput(master("eth0"), "br0")

	other.Spec(uplink)
	other.Prints(1, "deploy", fmt.Sprintf("br0 belongs to site %q", s.Name))
}

func TestAChangeAltersOnlyWhatDiffersAndGuestsAlterNothing(t *testing.T) {
	s := newSite(t)
	s.Host.Cable("eth1", s.lan.Router, "storage")
	s.lan.Router.Sh("ip link set storage arp off up")
	s.sh("ip link set eth1 up; ip address add 10.2.0.5/24 dev eth1")
	s.Spec("bridges: {br0: {ports: [eth0]}, br1: {addresses: [10.9.0.1/24]}}")
	s.OK("deploy")
	index, end := s.setting("br0", "ifindex")+s.setting("br1", "ifindex"), s.lan.Converse("10.0.0.5")

	for _, bridge := range []string{"br0", "br1"} {
		own := s.setting(bridge, "address") + " 1500"
		s.sh("ip link add guest address 00:00:00:00:00:02 mtu 1300 up master " + bridge + " type veth peer name inside")
		s.expectOutput("cd /sys/class/net/"+bridge+"; echo $(cat address mtu); ip link delete guest", own)
	}

	s.Spec("bridges: {br0: {ports: [eth0], addresses: [10.0.0.9/24]}, br1: {ports: [eth1], mtu: 9000, stp: true, mac: '02:00:00:00:00:09'}}")
	s.Prints(0, "deploy", "it gets the address 10.0.0.9/24", "it loses the address 10.9.0.1/24", "mtu: 1500 -> 9000", "stp: false -> true", "2 updated")
	s.expectOutput("cd /sys/class/net; echo $(cat eth1/mtu br1/mtu br1/bridge/stp_state br1/address)", "9000 9000 1 02:00:00:00:00:09")
	expect(t, "addresses", fmt.Sprint(s.Status()["br1"].Addresses), "[10.2.0.5]")

	s.Spec("bridges: {br0: {ports: [eth0, eth1]}, br1: {}}")
	s.Prints(0, "deploy", "it gives back the port eth1, with 10.2.0.5/24", "it takes the port eth1, with 10.2.0.5/24")
	s.expectOutput("cd /sys/class/net; echo $(cat eth1/mtu br0/address)", "1500 02:00:00:00:00:05")
	expect(t, "addresses", fmt.Sprint(s.Status()["br0"].Addresses), "[10.0.0.5 10.2.0.5 fd00::5]")
	expect(t, "their indexes", s.setting("br0", "ifindex")+s.setting("br1", "ifindex"), index)
	end()

	s.sh("ip link add guest master br1 type veth peer name inside")
	s.Spec(uplink)
	s.Prints(0, "deploy --prune", "not removed while it has guests: guest")
	s.expectOutput("ip -4 -brief address show eth1 | grep -o '10[^ ]*'", "10.2.0.5/24")
}

func TestWhatCannotBeBridgedSafelyIsRefusedUntouched(t *testing.T) {
	s := newSite(t)
	s.sh(`for n in leased inside multi object metric; do ip link add $n up type veth peer name $n-x; ip link set $n-x up; done
		ip address add 10.3.0.5/24 dev leased valid_lft 100000 preferred_lft 100000
		ip link add theirs up type bridge; ip link set inside master theirs
		ip address add 10.4.0.5/24 dev multi; ip route add 10.44.0.0/16 nexthop via 10.4.0.1 nexthop via 10.4.0.2
		ip address add 10.5.0.5/24 dev object; ip nexthop add id 7 via 10.5.0.1 dev object; ip route add 10.55.0.0/16 nhid 7
		ip address add 10.6.0.5/24 dev metric metric 50`)
	const state = "ip -o link | sed 's/ mode.*//' | grep -v theirs:; ip -4 -brief address | grep -o '10.*'; ip route | sed 's/linkdown//'"
	before := s.sh(state)
	for bridges, refusal := range map[string]string{
		"br0: {ports: [leased]}":              "has 10.3.0.5/24 from DHCP, which would not be renewed on the bridge; in the host's network config",
		"br0: {ports: [eth9]}":                `this host has no link eth9; did you mean "eth0"`,
		"br0: {ports: [inside]}":              "inside is in theirs already",
		"br0: {ports: [multi]}":               "multipath",
		"br0: {ports: [object]}":              "a route to 10.55.0.0/16 that refit cannot move",
		"br0: {ports: [metric]}":              "a route to 10.6.0.0/24 that refit cannot move",
		"br0: {nat: true, pool: 10.0.0.0/25}": "the private subnet 10.0.0.0/25 overlaps one on eth0",
		"br0: {ports: [lo]}":                  "lo cannot be in a bridge",
		"theirs: {}":                          "exists and was not made by refit; to use it as it is, write `external: true`",
		"eth0: {}":                            "is no Linux bridge",
	} {
		s.Spec("bridges: {" + bridges + "}")
		s.Prints(0, "plan", refusal)
		s.Prints(1, "deploy", refusal)
	}
	s.Spec("bridges: {theirs: {external: true}, absent: {external: true}}")
	s.Prints(0, "deploy --prune", "nothing to do")
	expect(t, "states", s.Status()["theirs"].State+" "+s.Status()["absent"].State, "ready missing")
	expect(t, "the network", s.sh(state), before)

	s.Spec("bridges: {br0: {ports: [eth0], stp: true, addresses: [10.0.0.1/24]}}")
	s.Prints(1, "deploy", "undone, as br0 is to have 10.0.0.1, but the machine with MAC 02:00:00:00:00:01 answers for it")
	expect(t, "the network", s.sh(state), before)
}

func TestAPortThatADHCPClientOfItsOwnKeepsIsRefused(t *testing.T) {
	s := newSite(t)
	s.Spec(uplink)
	client := s.sh("cp /bin/busybox /run/udhcpc; /run/udhcpc -f -i eth0 -s /bin/true >/dev/null 2>&1 & echo $!")
	s.awaitOutput("cat /proc/"+client+"/comm", "udhcpc")
	s.Prints(1, "deploy", "eth0 is configured by DHCP", "and then reboot", "`external: true`")
	s.expectOutput(master("eth0"), "none")
}

func TestRoutesKeepTheirOrderAndOutlastRenumberingAndAFlush(t *testing.T) {
	s := newSite(t)
	s.sh(`ip link add eth1 up type veth peer name far; ip link set far up
		ip address add 10.1.0.5/24 dev eth1; ip route append default via 10.1.0.1`)
	s.Spec("bridges: {br0: {ports: [eth0]}, br1: {addresses: [10.9.0.5/24]}}")
	s.OK("deploy")
	const defaults = "ip -4 route show default | cut -d' ' -f5 | xargs"
	s.expectOutput(defaults, "br0 eth1")

	s.sh("ip route add 10.70.0.0/24 via 10.9.0.1")
	s.Edit("refit.yaml", "10.9.0.5", "10.9.0.6")
	s.OK("deploy")
	s.expectOutput("ip route show 10.70.0.0/24 | cut -d' ' -f5", "br1")

	for _, damage := range []string{"ip link set br0 down; ip link set br0 up", "ip address flush br0"} {
		s.sh(damage)
		s.Prints(0, "deploy", "it has lost what its ports brought")
		s.expectOutput(defaults, "br0 eth1")
		s.sh("busybox " + ping("fd00::1"))
	}
	s.Prints(0, "deploy", "nothing to do")
}

func TestNamingAWorkloadOrReconfiguringLeavesOtherBridgesAlone(t *testing.T) {
	s := newSite(t)
	s.Spec(uplink + "processes: {idle: {command: [sleep, 1000], ready: {stable: 0s}}}")
	s.OK("deploy", "idle")
	s.Prints(0, "reconfigure", "br0: it does not exist yet")
	s.expectOutput(master("eth0"), "none")
	s.Prints(0, "deploy br0", "1 created (br0)")
	s.Prints(0, "history br0", "create", "done", "it takes the port eth0")
}
