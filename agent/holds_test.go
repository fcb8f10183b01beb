package agent

import (
	"testing"
	"time"
)

func (s *sim) pause(name string) {
	s.Helper()
	s.do("pause", func(p *process) error { return p.Pause(p.ctx, name) })
}

func (s *sim) resume(name string) {
	s.Helper()
	s.do("resume", func(p *process) error { _, err := p.Resume(p.ctx, name); return err })
}

func TestAWindowDefersOnlyTheAgentAndOnlyWhileHealthy(t *testing.T) {
	for name, then := range map[string]func(*sim) []string{
		"the window opens": func(s *sim) []string { return s.runAgent(2 * time.Minute) },
		"deploy":           func(s *sim) []string { return s.deploy() },
		"it breaks": func(s *sim) []string {
			s.engines["container"].Crash(s.instances("web")[0].ID)
			return s.runAgent(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) { // a bubble's time begins on a Saturday, at midnight
				s.set("web", "good2", "window: Sat 00:10-02:00 UTC")
				s.expect(s.runAgent(9 * time.Minute))
				s.expectStatus("web", "ready", "opens Sat 1 Jan 00:10")
				s.expect(then(s), "stop web good1", "start web good2")
			})
		})
	}
}

func TestAPauseHoldsUntilResume(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.startAgent()
		s.pause("")
		s.set("web", "good2")
		s.expect(s.runAgent(time.Minute))
		s.expectStatus("web", "ready", "the site is paused")
		s.resume("")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")

		s.pause("web")
		s.stopByHand("web", false)
		s.expect(s.runAgent(time.Minute))
		s.resume("web")
		s.expect(s.runAgent(time.Second), "start web good2")

		s.pause("web")
		s.set("web", "good3")
		s.expect(s.runAgent(time.Minute))
		s.expect(s.deploy())
		s.expect(s.deploy("web"), "stop web good2", "start web good3")
	})
}

func TestAStopHoldsThroughEditsUntilResume(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.outcome("stop", func(p *process) (Outcome, error) { return p.Stop(p.ctx, "web") })
		s.set("web", "good2")
		s.expect(s.runAgent(time.Minute), "stop web good1")
		s.expectStatus("web", "stopped", "stopped by the operator")
		s.resume("web")
		s.expect(s.runAgent(time.Second), "start web good2")
	})
}

func TestARollbackHoldsUntilTheHashChangesOrItIsDeployedByName(t *testing.T) {
	withWeb(t, func(s *sim) {
		rollBack := func() []string { return append(s.rollBack("web"), s.runAgent(time.Minute)...) }
		s.set("web", "good2")
		s.deploy()
		s.expect(rollBack(), "stop web good2", "start web good1")
		s.expectStatus("web", "ready", "rolled back by the operator")
		s.expect(s.deploy())
		s.expect(s.deploy("web"), "stop web good1", "start web good2")
		s.expect(rollBack(), "stop web good2", "start web good1")
		s.set("web", "good3")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good3")
	})
}
