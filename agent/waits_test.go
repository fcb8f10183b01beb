package agent

import (
	"sync/atomic"
	"testing"
	"time"

	"refit/agent/internal/source"
	"refit/renderers"
)

// withWait is the simulated directory, with a wait that the test sets.
type withWait struct {
	*process
	wait *atomic.Pointer[source.Wait]
}

func (d withWait) Read() (*renderers.Site, []source.Wait, error) {
	site, err := d.Load()
	if wait := d.wait.Load(); wait != nil {
		return site, []source.Wait{*wait}, err
	}
	return site, nil, err
}

var layerGone = &source.Wait{Reason: "web's layer has gone", Workloads: []string{"web"}, Timed: true}

// startAgentWithWait starts an agent whose directory has the wait that is stored in the result.
func (s *sim) startAgentWithWait() *atomic.Pointer[source.Wait] {
	wait := new(atomic.Pointer[source.Wait])
	s.agent = s.start("agent", func(p *process) {
		p.loader.Source = withWait{p, wait}
		_ = p.Run(p.ctx, 30*time.Second) // the test's expectations show a failure
	})
	return wait
}

func TestAFileThatHasJustGoneHoldsItsWorkloadAndNoOther(t *testing.T) {
	withWeb(t, func(s *sim) {
		wait := s.startAgentWithWait()
		s.runAgent(time.Second)
		wait.Store(layerGone)
		s.set("web", "good2")
		s.set("db", "good3")
		s.expect(s.runAgent(time.Second), "start db good3")
		s.expectSaid(layerGone.Reason, 1)
		s.expectStatus("web", "ready", layerGone.Reason)

		s.stopByHand("web", true)
		s.expect(s.runAgent(time.Second), "start web good1")
		wait.Store(nil)
		s.save()
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")
	})
}

func TestDeletingAFileFixesABrokenWorkloadAtOnce(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("web", "crash1")
		wait := s.startAgentWithWait()
		s.runAgent(time.Minute)
		wait.Store(layerGone)
		s.set("web", "good2")
		s.expect(s.runAgent(100*time.Millisecond), "stop web crash1", "start web good2")
	})
}

func TestARunningDeployOutlastsAFileThatIsGoneForAMoment(t *testing.T) {
	simulate(t, func(s *sim) {
		const patient = "ready: {log: serving, timeout: 1h}"
		s.set("web", "slow1", patient)
		var wait atomic.Pointer[source.Wait]
		deploy := s.start("deploy", func(p *process) {
			p.loader.Source = withWait{p, &wait}
			if outcome, err := p.Deploy(p.ctx, Options{}); err != nil || outcome.Failed() {
				s.Errorf("deploy ended with %+v, %v", outcome, err)
			}
		})
		time.Sleep(time.Minute)
		wait.Store(layerGone)
		s.set("web", "good2", patient)
		time.Sleep(time.Second)
		wait.Store(nil)
		s.set("web", "slow1", patient)
		<-deploy.ended
		s.expect(s.did(), "start web slow1")
	})
}
