package bridges

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
)

func TestTheExamplesGuestsShareTheHostsLANThroughDeletionAndReboot_Long(t *testing.T) {
	s := newDockerSite(t)
	tiny := s.Host.StartLibvirt()
	example, err := os.ReadFile("../../examples/bridged-host/refit.yaml")
	expect(t, "reading the example", err, nil)
	s.Write("refit.yaml", string(example))
	s.Edit("refit.yaml", "site: bridged", "site: "+s.Name)
	s.Edit("refit.yaml", "/srv/images/debian-12.qcow2", tiny.Disk)
	s.expectOutput("iptables -S FORWARD | head -1", "-P FORWARD DROP")
	end := s.lan.Converse("10.0.0.5")

	s.Prints(0, "plan", "waits for br-lan")
	said := s.Prints(0, "deploy", "5 created").Stderr
	end()
	expect(t, "times that br-lan was changed", strings.Count(said, "br-lan  bridge"), 1)
	web, db, worker := s.address("web"), s.address("db"), s.address("worker")
	allReachEachOther := func() {
		t.Helper()
		s.inContainer("web", ping(db)+";"+ping("192.0.2.1")+";"+ping("worker"))
		s.inContainer("worker", ping(db)+";"+ping("192.0.2.1"))
		expect(t, "the VM's page", s.lan.Router.Sh("busybox wget -Y off -qO- http://"+db), "tiny guest")
		expect(t, "the container's page", s.lan.Router.Sh("busybox wget -Y off -qO- http://"+web), "web on "+s.sh("hostname"))
	}
	allReachEachOther()
	s.lan.Router.Sh("ip route add 10.99.0.0/24 via 10.0.0.5")
	s.sh("iptables -P FORWARD ACCEPT")
	expect(t, "the private guest answers the LAN", s.lan.Router.Reaches(worker), false)
	s.sh("iptables -P FORWARD DROP")
	s.sh("! docker run --rm busybox:lab ping -c 1 -W 1 " + worker + " || exit 1")

	starts := "docker inspect --format '{{.State.StartedAt}}' " + s.Name + "-web; virsh domid " + s.Name + "-db"
	started := s.sh(starts)
	agent := s.Agent("--rescan", "1h")
	s.Edit("refit.yaml", "    verify:", "    mtu: 1400\n    verify:")
	agent.Await(`msg="updated; the host still reaches`)
	s.Prints(0, "status", "its containers have a larger MTU")
	s.sh("ip link delete br-lan")
	agent.Await("it no longer exists")
	s.AwaitSync("br-lan")
	allReachEachOther()
	s.expectOutput(starts, started)

	s.Host.PowerCut()
	s.Host.Boot()
	s.lan.Plug()
	s.OK("deploy")
	expect(t, "addresses after a reboot", s.address("web")+s.address("db"), web+db)
	allReachEachOther()

	s.Spec("")
	s.Prints(0, "plan --prune", "- remove   br-lan", "waits for db")
	s.Prints(0, "deploy --prune", "5 removed")
	s.expectOutput("ls /sys/class/net | grep -v -e '^br-[0-9a-f]*$' -e docker0 | xargs; iptables-save | grep -c refit || true; docker network ls | grep -c refit || true; grep -c address /var/lib/refit-host/leases.json || true", "eth0 lo\n0\n0\n0")
}

func TestAPoolNeverGivesAnAddressTwice(t *testing.T) {
	s := newDockerSite(t)
	other := s.neighbour()
	const narrow = "pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.103, gateway: 10.0.0.1}"
	declare := func(containers string) {
		s.Spec("bridges: {br0: {ports: [eth0], " + narrow + "}}\n" + guest + "containers: {" + containers + "}")
	}
	s.lan.Router.Sh("ip address add 10.0.0.101/24 dev lan")
	declare("a: {extends: guest}, b: {extends: guest}")
	s.OK("deploy")
	a, b, mac := s.address("a"), s.address("b"), s.inContainer("a", "cat /sys/class/net/eth0/address")
	s.OK("stop", "b")

	s.Edit("refit.yaml", "ports: [eth0],", "ports: [eth0], addresses: ["+b+"/24],")
	s.Prints(1, "deploy", "is wanted by br0, but b of site "+s.Name+" has it")

	// A creation that fails leaves its address to the next.
	declare("a: {extends: guest}, b: {extends: guest}, c: {extends: guest, runtime: toaster}")
	s.Prints(1, "deploy", "toaster")
	other.Spec("bridges: {br0: {external: true, " + narrow + "}}\n" + guest + "containers: {a: {extends: guest}}")
	other.OK("deploy")
	all := []string{a, b, other.address("a")}
	slices.Sort(all)
	expect(t, "addresses", fmt.Sprint(all), "[10.0.0.100 10.0.0.102 10.0.0.103]")
	expect(t, "one MAC in two sites", other.inContainer("a", ping(a)+"; cat /sys/class/net/eth0/address") == mac, false)

	const empty = "the pool of br0 (10.0.0.100-10.0.0.103) is empty: every address is taken, 1 of them by other machines"
	declare("a: {extends: guest, environment: {NEW: 1}}, b: {extends: guest}, c: {extends: guest}")
	s.Prints(1, "deploy", empty, "1 replaced (a)")
	expect(t, "identity after a replacement", s.address("a")+s.inContainer("a", "cat /sys/class/net/eth0/address"), a+mac)

	// b is stopped, so only its label tells that it has one.
	s.Remove("../state")
	s.sh("rm /var/lib/refit-host/leases.json")
	s.Prints(1, "deploy c", "the pool of br0 (10.0.0.100-10.0.0.103) is empty")
	s.OK("deploy", "a", "b")
	expect(t, "addresses after the state was lost", s.address("a")+s.address("b"), a+b)

	// While Docker cannot say that b is gone, another site does not get its address.
	declare("a: {extends: guest, environment: {NEW: 1}}")
	s.sh("docker stop " + s.Name + "-b")
	s.Env = []string{"DOCKER_HOST=unix:///nonexistent/docker.sock"}
	s.Prints(1, "deploy", "Docker is not running")
	other.Edit("refit.yaml", "{a: {extends: guest}}", "{a: {extends: guest}, d: {extends: guest}}")
	other.Prints(1, "deploy", "is empty")
	s.Env = nil
	s.Prints(0, "deploy", "1 removed (b)")
	other.OK("deploy")
	expect(t, "the freed address", other.address("d"), b)
}

func TestAnAddressOrMACThatIsTakenIsRefusedWithBothHolders(t *testing.T) {
	s := newDockerSite(t)
	s.sh(`ip link add br0 address 02:00:00:00:00:05 up type bridge; ip address flush eth0; ip link set eth0 master br0
		ip address add 10.0.0.5/24 dev br0`)
	declare := func(site *site, link string) {
		site.Spec("bridges: {br0: {external: true, " + pool + "}}\n" + guest + "containers: {web: {extends: guest, interfaces: [{bridge: br0, " + link + "}]}}")
	}
	for link, refusal := range map[string]string{
		"address: 10.0.0.1/24":     "address 10.0.0.1 on br0 is wanted by web, but the machine with MAC 02:00:00:00:00:01 has it",
		"address: 10.0.0.5/24":     "but this host, on br0 has it",
		"mac: '02:00:00:00:00:01'": "MAC 02:00:00:00:00:01 on br0 is wanted by web, but a machine behind eth0 has it",
	} {
		declare(s, link)
		lab.Eventually(t, "the router to answer", func() bool { return s.Host.Reaches("10.0.0.1") })
		s.Prints(1, "deploy", refusal)
	}
	declare(s, "address: 10.0.0.7/24, mac: '02:00:00:00:00:07'")
	s.OK("deploy")
	expect(t, "its MAC", s.inContainer("web", ping("10.0.0.1")+"; cat /sys/class/net/eth0/address"), "02:00:00:00:00:07")
	expect(t, "the external bridge", s.setting("br0", "address")+s.setting("br0", "ifalias"), "02:00:00:00:00:05")

	other := s.neighbour()
	declare(other, "address: 10.0.0.7/24")
	other.Prints(1, "deploy", "but web of site "+s.Name+" has it")
	other.OK("destroy", "--yes")
	s.inContainer("web", ping("10.0.0.1"))
	s.OK("destroy", "--yes")
	s.expectOutput("ls /sys/class/net/br0/brif; iptables-save | grep -c refit || true", "eth0\n0")
}

func TestGuestsPassDockersFirewallWhenDockerStartsSecond(t *testing.T) {
	s := newSite(t)
	s.Spec("bridges: {br0: {ports: [eth0], " + pool + "}}")
	s.OK("deploy")
	s.Host.StartDocker()
	s.expectOutput("iptables -S FORWARD | head -1", "-P FORWARD DROP")
	inside := lab.NewBareHost(t)
	s.Host.Cable("guest", inside, "eth0")
	s.sh("ip link set guest master br0 up")
	inside.Sh("ip link set eth0 up; ip address add 10.0.0.7/24 dev eth0; busybox " + ping("10.0.0.1"))

	s.sh("iptables -D DOCKER-USER 1")
	expect(t, "it passes without the rule", inside.Reaches("10.0.0.1"), false)
	s.Prints(0, "deploy", "its firewall rules are missing")
	inside.Sh("busybox " + ping("10.0.0.1"))
}
