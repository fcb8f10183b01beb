package agent

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// These run refit on a simulated host, and say what it did to the engines.

// do runs a command to its end.
func (s *sim) do(command string, run func(*process) error) {
	s.Helper()
	var err error
	<-s.start(command, func(p *process) { err = run(p) }).ended
	s.must(err)
}

// did returns the actions since it was last called.
func (s *sim) did() (actions []string) {
	s.locked(func() { actions, s.actions = s.actions, nil })
	return actions
}

// runAgent lets the agent run for a while, starting it if need be. It goes on until stopAgent.
func (s *sim) runAgent(d time.Duration) []string {
	s.startAgent()
	time.Sleep(d)
	return s.did()
}

func (s *sim) stopAgent() {
	if s.agent != nil {
		s.agent.stop()
		<-s.agent.ended
	}
}

// outcome runs a command that changes the host, with no agent beside it.
func (s *sim) outcome(command string, run func(*process) (Outcome, error)) (outcome Outcome) {
	s.Helper()
	s.stopAgent()
	time.Sleep(time.Millisecond) // so that it begins after all that has happened
	s.do(command, func(p *process) (err error) { outcome, err = run(p); return err })
	return outcome
}

func (s *sim) deployWith(opts Options) Outcome {
	s.Helper()
	return s.outcome("deploy", func(p *process) (Outcome, error) { return p.Deploy(p.ctx, opts) })
}

func (s *sim) deploy(names ...string) []string {
	s.Helper()
	s.deployWith(Options{Names: names})
	return s.did()
}

func (s *sim) status() (status Status) {
	s.Helper()
	s.do("status", func(p *process) (err error) { status, err = p.Status(p.ctx); return err })
	return status
}

func (s *sim) statusOf(name string) WorkloadStatus {
	s.Helper()
	workloads := s.status().Workloads
	i := slices.IndexFunc(workloads, func(w WorkloadStatus) bool { return w.Name == name })
	if i < 0 {
		s.Fatalf("status lacks %s: %+v", name, workloads)
	}
	return workloads[i]
}

// expect ends the test unless exactly these things were done, in this order.
func (s *sim) expect(did []string, want ...string) {
	s.Helper()
	if !slices.Equal(did, want) {
		s.Fatalf("did %q, want %q", did, want)
	}
}

// expectStatus ends the test unless a workload is in that state, with these words in its reason.
func (s *sim) expectStatus(name, state, words string) {
	s.Helper()
	if w := s.statusOf(name); w.State != state || !strings.Contains(w.Reason, words) {
		s.Fatalf("status says %+v, want %s and %q", w, state, words)
	}
}

// expectSaid ends the test unless the agent has reported these words so many times.
func (s *sim) expectSaid(words string, times int) {
	s.Helper()
	said := 0
	s.locked(func() {
		for _, e := range s.agent.events {
			said += strings.Count(e.Text, words)
		}
	})
	if said != times {
		s.Fatalf("the agent said %q %d times, want %d", words, said, times)
	}
}

// withWeb simulates a host that has one good container.
func withWeb(t *testing.T, test func(*sim), keys ...string) {
	simulate(t, func(s *sim) {
		s.set("web", "good1", keys...)
		s.expect(s.deploy(), "start web good1")
		test(s)
	})
}
