package bridges

import (
	"strings"
	"syscall"
	"testing"
)

func TestAManagersDHCPPortIsBridgedAndGivenBack(t *testing.T) {
	underEachManager(t, byDHCP, func(s managedSite) {
		routes, stored, end := s.routes(), s.sh(s.stored), s.lan.Converse("10.0.0.5")
		s.Spec(uplink)
		s.Prints(0, "plan", "it takes the port eth0, with 10.0.0.5/24", s.name+" is asked to make it")
		s.expectOutput(s.traces, "")
		s.Prints(0, "deploy", "the host still reaches gateway 10.0.0.1")
		s.awaitUplink("br0")
		expect(s.t, "routes", s.routes(), routes)
		expect(s.t, "the manager's own config", s.sh(s.stored), stored)

		s.addGuest()
		traces := s.sh(s.traces)
		for _, upset := range s.upsets {
			s.sh(upset)
			s.awaitUplink("br0")
			s.expectOutput(master("eth0")+"; "+master("guest"), "br0\nbr0")
			s.Prints(0, "deploy br0", "nothing to do")
		}
		s.expectOutput(s.traces, traces)
		s.awaitRenewal()

		s.sh("ip link delete guest")
		s.Spec("")
		s.Prints(0, "deploy --prune", "it gives back the port eth0, with 10.0.0.5/24")
		s.awaitUplink("eth0")
		s.expectOutput(s.traces+"; ls /sys/class/net | xargs", "eth0 lo")
		expect(s.t, "routes", s.routes(), routes)
		s.t.Log("the longest pause was", end())
	})
}

func TestAManagersBridgeIsChangedInPlaceAndRepaired_Long(t *testing.T) {
	underEachManager(t, byFixedAddress, func(s managedSite) {
		s.sh("ip address add 10.0.0.77/32 dev eth0; ip route add 10.71.0.0/24 via 10.0.0.3") // which no manager knows of
		s.awaitOutput("ip -6 -o address show tentative", "")
		routes, ends := s.routes(), []func(){}
		for _, address := range []string{"10.0.0.5", "fd00::5", "10.0.0.77"} {
			end := s.lan.Converse(address)
			ends = append(ends, func() { s.t.Log("the longest pause at", address, "was", end()) })
		}
		s.Spec(uplink)
		s.OK("deploy")
		s.awaitUplink("br0")
		expect(s.t, "routes", s.routes(), routes)

		s.addGuest()
		s.sh("ip link add eth1 type veth peer name far; ip link set far arp off up")
		for _, keys := range []string{"ports: [eth0], mtu: 1400", "ports: [eth0, eth1], mtu: 1400, addresses: [10.9.0.1/24]", "ports: [eth0], stp: true, addresses: [10.9.0.1/24]"} {
			s.Spec("bridges: {br0: {" + keys + "}}")
			s.Prints(0, "deploy", "1 updated (br0)")
			s.expectOutput(master("guest"), "br0")
			s.Prints(0, "deploy", "nothing to do")
		}
		for _, end := range ends {
			end()
		}
		s.sh("ip link delete eth1")
		for _, upset := range s.upsets {
			s.sh(upset)
			s.awaitUplink("br0")
			s.awaitOutput("ip -4 -o address show to 10.9.0.1 | cut -d' ' -f2", "br0")
			s.Prints(0, "deploy", "nothing to do")
		}

		s.Spec(uplink)
		for _, damage := range []string{"ip link set eth0 nomaster", "ip address flush br0", "ip link delete br0"} {
			s.OK("deploy")
			s.sh(damage)
			s.OK("deploy")
			s.awaitUplink("br0")
			s.sh("busybox " + ping("10.0.0.1"))
			s.Prints(0, "deploy", "nothing to do")
		}

		s.sh("rm -r /run/refit")
		s.OK("deploy")
		s.Spec("bridges: {br1: {ports: [eth0]}}")
		s.OK("deploy", "--prune")
		s.awaitUplink("br1")
		expect(s.t, "br0 has left traces", strings.Contains(s.sh(s.traces), "br0"), false)
	})
}

func TestAnEditOfAManagedPortsOwnConfigWaitsToBeAskedFor_Long(t *testing.T) {
	underEachManager(t, byFixedAddress, func(s managedSite) {
		s.Spec(uplink)
		s.OK("deploy")
		s.sh(s.edit)
		s.awaitUplink("br0")
		s.Prints(0, "status", "the config of eth0 in "+s.name+" has changed; `refit deploy br0` or a reboot applies it")
		s.Prints(0, "deploy", "nothing to do")
		s.Prints(0, "deploy br0", "1 updated (br0)")
		s.awaitOutput("set br0; "+s.dns, "10.0.0.54")
		s.Prints(0, "deploy br0", "nothing to do")
	})
}

func TestAManagersBridgeThatCutsTheHostOffIsUndoneWhoeverDies_Long(t *testing.T) {
	underEachManager(t, byDHCP, func(s managedSite) {
		s.forbid()
		routes, end := s.routes(), s.lan.Converse("10.0.0.5")
		s.Spec(uplink)
		for _, alsoTheWatchdog := range []bool{false, true} {
			deploy := s.Start("deploy", "br0")
			s.awaitOutput(master("eth0"), "br0")
			deploy.Signal(syscall.SIGKILL)
			if alsoTheWatchdog {
				s.sh("kill -KILL " + watchdog)
				other := s.neighbour()
				other.Env = s.Env
				other.OK("deploy")
			}
			s.awaitOutput("ls /sys/class/net | xargs", "eth0 lo")
			s.awaitUplink("eth0")
			s.Prints(1, "deploy", "undone, as")
			s.expectOutput(s.traces, "")
			expect(s.t, "routes", s.routes(), routes)
		}
		s.awaitRenewal()
		end()
		expect(s.t, "leases given back", s.dhcpMessages("DHCPRELEASE"), 0)
	})
}

func TestALeaseIsNotPutAtRisk_Long(t *testing.T) {
	underEachManager(t, byDHCP, func(s managedSite) {
		s.Spec(uplink)
		s.stopDHCP()
		s.Prints(1, "deploy", "not begun, as no DHCP server offers 10.0.0.5 to eth0 now")
		s.expectOutput(s.traces+"; ls /sys/class/net | xargs", "eth0 lo")
		s.startDHCP("10.0.0.5")
		s.Prints(0, "deploy", "1 created (br0)") // it is not held against the config

		// At this boot the server is late, and knows the host only by its client ID.
		s.stopDHCP()
		s.Host.PowerCut()
		s.Host.Boot()
		s.lan.Cable()
		s.sh(s.start)
		s.awaitOutput("cat /sys/class/net/eth0/carrier", "1")
		s.expectOutput(s.traces, "")
		s.Prints(0, "deploy", "1 created (br0)")
		s.startDHCP("10.0.0.5")
		s.awaitUplink("br0")
		expect(s.t, "leases", s.lan.Router.Sh("wc -l </run/leases"), "1")
	})
}

func TestAnAddressFromARouterAdvertisementStaysTheSameOnAManagersBridge_Long(t *testing.T) {
	underEachManager(t, byDHCP, func(s managedSite) {
		const advertised = "ip -6 -o address show scope global -tentative | awk '{print $4}'"
		s.stopDHCP()
		s.startDHCP("10.0.0.5", "--dhcp-range=fd00::,ra-only", "--ra-param=lan,4")
		s.awaitOutput(advertised+" | wc -l", "1")
		before := s.sh(advertised)
		s.Spec(uplink)
		s.Prints(0, "deploy", "gateway fe80::")
		s.sh("ip -6 address flush br0 scope global; " + s.upsets[1]) // so only the manager can bring it
		s.awaitOutput(advertised, before)
		s.awaitOutput("ip -6 route show default | cut -d' ' -f5", "br0")
	})
}

func TestABridgeWithALeaseGetsItsPortBack_Long(t *testing.T) {
	underEachManager(t, byDHCP, func(s managedSite) {
		s.Spec(uplink)
		s.OK("deploy")
		s.addGuest()
		for _, damage := range []string{"ip link set eth0 nomaster", "ip link set eth0 down"} {
			s.sh(damage)
			s.OK("deploy")
			s.awaitUplink("br0")
			s.sh("busybox " + ping("10.0.0.1"))
		}
	})
}

func TestNoChangeOfABridgePutsItsLeaseAtRisk_Long(t *testing.T) {
	underEachManager(t, byDHCP, func(s managedSite) {
		s.Spec(uplink)
		s.OK("deploy")
		s.stopDHCP()
		s.sh(s.editDHCP)
		s.Prints(1, "deploy br0", "not begun, as no DHCP server offers 10.0.0.5 to br0 now")
		s.startDHCP("10.0.0.5", "--dhcp-ignore-clid")
		s.Prints(0, "deploy br0", "1 updated (br0)")
		s.awaitUplink("br0")

		s.Spec("bridges: {br0: {ports: [eth0], mac: '02:00:00:00:00:77'}}")
		s.Prints(1, "deploy", "not begun, as the DHCP server does not offer 10.0.0.5 to the MAC 02:00:00:00:00:77")
	})
}

func TestADHCPPortMovesBetweenBridgesThatExist_Long(t *testing.T) {
	underEachManager(t, byDHCP, func(s managedSite) {
		s.Spec("bridges: {br0: {}, br1: {}}")
		s.OK("deploy")
		s.addGuest()
		end := s.lan.Converse("10.0.0.5")
		for _, move := range [][2]string{{"br1", "br0"}, {"br0", "br1"}, {"br1", "br0"}} {
			from, to := move[0], move[1]
			s.Spec("bridges: {" + from + ": {}, " + to + ": {ports: [eth0]}}")
			s.OK("deploy")
			s.awaitUplink(to)
			s.expectOutput(master("eth0")+"; "+master("guest"), to+"\nbr0")
			s.Prints(0, "deploy", "nothing to do")
		}
		s.awaitRenewal()
		end()
	})
}
