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

// expectNotices ends the test unless there were exactly these since it was last called.
func (s *sim) expectNotices(want ...string) {
	s.Helper()
	var notices []string
	if s.locked(func() { notices, s.notices = s.notices, nil }); !slices.Equal(notices, want) {
		s.Fatalf("the notices are %q, want %q", notices, want)
	}
}

// expectRollbackNotices ends the test unless those were of one failure and its rollback, and of at most one outage.
func (s *sim) expectRollbackNotices(name string) {
	s.Helper()
	s.locked(func() {
		if began, ended := slices.Index(s.notices, "unready "+name), slices.Index(s.notices, "recovered "+name); 0 <= began && began < ended {
			s.notices = slices.Delete(slices.Delete(s.notices, ended, ended+1), began, began+1)
		}
	})
	s.expectNotices("failed "+name, "rolled_back "+name)
}

// expectServing ends the test unless a workload has one instance, which serves that config, and status says so.
func (s *sim) expectServing(name string, c config) {
	s.Helper()
	all, w := s.instances(name), s.statusOf(name)
	if len(all) != 1 || s.serves(name) != c || s.configOf(all[0]) != c || w.State != "ready" || w.Running != all[0].Hash {
		s.Fatalf("%s serves %q, want %s; it has the instances %+v, and status says %+v", name, s.serves(name), c, all, w)
	}
}

// expectHistory ends the test unless a workload's latest entries have these actions and outcomes, such as "reload ready".
func (s *sim) expectHistory(name string, want ...string) {
	s.Helper()
	entries, err := s.store().History(name)
	s.must(err)
	var lines []string
	for _, e := range entries[max(0, len(entries)-len(want)):] {
		lines = append(lines, e.Action+" "+e.Outcome)
	}
	if !slices.Equal(lines, want) {
		s.Fatalf("the history is %+v, want it to end with %q", entries, want)
	}
}

// planned returns each step of the plan, such as "reload web".
func (s *sim) planned() (steps []string) {
	s.Helper()
	s.do("plan", func(p *process) error {
		planned, err := p.Plan(p.ctx, Options{})
		for _, step := range planned.Steps {
			steps = append(steps, step.Action+" "+step.Name)
		}
		return err
	})
	return steps
}

// rollBack runs the operator's command.
func (s *sim) rollBack(name string) []string {
	s.Helper()
	s.outcome("rollback", func(p *process) (Outcome, error) { return p.Rollback(p.ctx, name) })
	return s.did()
}

// deployUntil runs a deploy that is killed at that step, or else meets there what instead does. It reports whether it got so far.
func (s *sim) deployUntil(step int, instead func()) (reached bool) {
	<-s.start("deploy", func(p *process) {
		s.locked(func() { p.stepsLeft, p.instead = step, instead })
		_, _ = p.Deploy(p.ctx, Options{}) // what follows it is what counts
		s.locked(func() { reached = p.stepsLeft <= 0 })
	}).ended
	return reached
}

// withWeb simulates a host that has one good container.
func withWeb(t *testing.T, test func(*sim), keys ...string) {
	simulate(t, func(s *sim) {
		s.set("web", "good1", keys...)
		s.expect(s.deploy(), "start web good1")
		test(s)
	})
}
