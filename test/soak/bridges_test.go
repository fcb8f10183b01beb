package soak

import (
	"cmp"
	"fmt"
	"time"

	"refit/test/internal/rig"
)

// bridges has the host's only port in br0, where the first container, the LXD instance and the VM have addresses from the pool.
func (s *soak) bridges() string {
	return fmt.Sprintf("bridges:\n  br0: {ports: [eth0], mtu: %d, addresses: [10.0.0.%d/24], pool: {subnet: 10.0.0.0/24, range: 10.0.0.100-10.0.0.199}}\n",
		1500-s.bridgeEdits%2*100, 10+s.bridgeEdits%50) + s.badBridge
}

func (s *soak) editBridge(*workload) {
	s.bridgeEdits++
	s.declare()
}

func (s *soak) killAgentDuringBridgeChange(*workload) {
	s.editBridge(nil)
	s.letPass(600 * time.Millisecond)
	s.restartAgent()
}

// cutHostOff adds a bridge that claims the gateway's subnet.
func (s *soak) cutHostOff(*workload) {
	s.edits++
	name := fmt.Sprint("trap", s.edits)
	s.badBridge = "  " + name + ": {addresses: [10.0.0.2/25]}\n"
	s.declare()
	s.awaitLog(`msg="undone, as it cut the host off from gateway 10.0.0.1" workload=` + name)
	s.badBridge = ""
	s.declare()
}

func (s *soak) deleteBridge(*workload) { s.sh("ip link delete br0") }

// amissOnLAN asks the router, and checks that each guest has kept its address.
func (s *soak) amissOnLAN(status map[string]rig.Workload) string {
	addresses := []string{"10.0.0.5", fmt.Sprint("10.0.0.", 10+s.bridgeEdits%50)}
	for _, w := range s.workloads {
		if got := status[w.name].Addresses; w.bridged && len(got) > 0 {
			if w.address = cmp.Or(w.address, got[0]); w.address != got[0] {
				s.t.Fatalf("the address of %s went from %s to %s", w.name, w.address, got[0])
			}
			addresses = append(addresses, w.address)
		}
	}
	const ping = `for address; do busybox ping -c 1 -W 1 "$address" >/dev/null || echo "$address"; done`
	if silent := s.lan.Router.Run(append([]string{"sh", "-c", ping, "sh"}, addresses...)...); silent != "" {
		return "the router does not reach " + silent
	}
	return ""
}
