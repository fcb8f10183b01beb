package bridges

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"refit/test/internal/rig"
)

const watchdog = "$(grep -lsx bridge-watchdog /proc/[0-9]*/comm | cut -d/ -f3)"

func TestAChangeThatCutsTheHostOffIsUndoneAfterRefitIsKilledAndIsNotRepeated(t *testing.T) {
	s := newSite(t)
	s.forbid()
	before, end := s.network(), s.lan.Converse("10.0.0.5")
	s.Spec(uplink)
	deploy := s.Start("deploy")
	s.awaitOutput(master("eth0"), "br0")
	deploy.Signal(syscall.SIGKILL)
	s.awaitOutput("ls /sys/class/net | xargs", "eth0 lo")
	end()
	expect(t, "the network", s.network(), before)

	const verdict = "undone, as it cut the host off from gateway 10.0.0.1; it is not tried again"
	s.Prints(1, "deploy", verdict)
	s.Host.PowerCut()
	s.Host.Boot()
	s.lan.Plug()
	agent := s.Agent()
	agent.Await(verdict)
	expect(t, "state", s.Status()["br0"].State, "failed")
	expect(t, "the agent tried it", strings.Contains(agent.Output(), "msg=create"), false)

	s.Prints(0, "deploy br0", "1 created (br0)")
}

func TestAChangeIsNotBlamedIfRefitIsKilledAsItsJournalAppears(t *testing.T) {
	s := newSite(t)
	s.Spec(uplink)
	s.sh(fmt.Sprintf(`%s deploy -c %s --state %s >/dev/null 2>&1 &
		until [ -e %[3]s/%s/engines/bridge/journal.json -o -e /sys/class/net/br0 ]; do :; done; kill -KILL $! || true`, rig.Binary, s.Dir, s.State, s.Name))
	s.OK("deploy")
	s.expectOutput(master("eth0"), "br0")
}

func TestAnUnverifiedChangeIsUndoneWhoeverDies(t *testing.T) {
	s := newSite(t)
	s.forbid()
	before := s.network()
	s.Spec(uplink)

	deploy := s.Start("deploy")
	s.awaitOutput(master("eth0"), "br0")
	s.sh("kill -KILL " + watchdog)
	deploy.Await("undone, as its watchdog was killed")
	expect(t, "exit status", deploy.Wait().Code, 1)
	expect(t, "the network", s.network(), before)

	deploy = s.Start("deploy", "br0")
	s.awaitOutput(master("eth0"), "br0")
	deploy.Signal(syscall.SIGKILL)
	s.sh("kill -KILL " + watchdog)
	s.neighbour().Prints(0, "deploy", "nothing to do") // any site's refit
	expect(t, "the network", s.network(), before)

	s.Start("deploy", "br0")
	s.awaitOutput(master("eth0"), "br0")
	s.Host.PowerCut()
	s.Host.Boot()
	s.lan.Plug()
	s.Prints(1, "deploy", "the host went down before the change was verified")
	s.expectOutput(master("eth0"), "none")
}

func TestAnAddressThatComesAfterThePlanMovesToo(t *testing.T) {
	s := newSite(t)
	s.sh("ip -4 address flush eth0")
	s.Spec("bridges: {br0: {ports: [eth0], verify: ['10.0.0.1:22']}}") // which the watchdog keeps asking
	deploy := s.Start("deploy")
	s.sh(`until [ -L /run/refit/_host/pending -o -e /sys/class/net/br0 ]; do :; done; ip address add 10.0.0.5/24 dev eth0`)
	result := deploy.Wait()
	expect(t, result.String(), result.Code, 0)
	s.OK("deploy")
	s.expectOutput("ip -4 -o address show to 10.0.0.5 | cut -d' ' -f2", "br0")
}

func TestTheLastGoodBridgeIsMadeAtBootWhateverTheDirectorySays(t *testing.T) {
	s := newSite(t)
	s.Spec("bridges: {br0: {ports: [eth0], verify: ['10.0.0.1:22']}}")
	s.OK("deploy")
	before := s.network()

	// The gateway goes on answering pings.
	s.Spec("bridges: {br0: {ports: [], verify: ['10.0.0.1:22']}}")
	s.sh("iptables -A INPUT -i eth0 -p tcp -j DROP")
	s.Prints(1, "deploy", "undone, as it cut the host off from 10.0.0.1:22", "it keeps running revision")
	expect(t, "the network", s.network(), before)

	for _, directory := range []string{"bridges: {br0: {ports: [], verify: ['10.0.0.1:22']}}", "misspelt: 1"} {
		s.Spec(directory)
		s.Host.PowerCut()
		s.Host.Boot()
		agent := s.Agent("--rescan", "1h")
		s.lan.Plug() // which comes late
		s.awaitOutput("ip -4 route show default", "default via 10.0.0.1 dev br0")
		agent.Signal(syscall.SIGKILL)
	}
}
