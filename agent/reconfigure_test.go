package agent

import "testing"

// Podman removes a container only after those that share its namespaces.
func TestReconfigureMakesAnewWhatWentWithItsDependency(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("side", "good2", "network_mode: 'service:web'")
		s.set("gone", "good3", "network_mode: 'service:web'")
		s.deploy()
		s.stopByHand("gone", true)
		s.afterChange = func() {
			s.afterChange = nil
			s.stopByHand("side", true)
		}
		s.expect(s.force("web"), "stop web good1", "start web good1", "start side good2")
	})
}
