package agent

import (
	"slices"
	"sync"
	"testing"
	"time"

	"refit/agent/internal/store"
	"refit/spec"
)

func (s *sim) stopProcesses() []string {
	s.Helper()
	s.do("stop-processes", func(p *process) error { return p.stopProcesses(p.ctx, p.drivers[spec.KindProcess]) })
	return s.did()
}

func TestAtShutdownProcessesStopDependentsFirstAndComeBackWithNoFault(t *testing.T) {
	simulate(t, func(s *sim) {
		s.setProcess("db", "good1")
		s.set("api", "good2", "depends_on: [db]")
		s.setProcess("web", "good3", "depends_on: [api]")
		s.setProcess("edge", "good4")
		s.deploy()
		s.setProcess("edge", "good4", "depends_on: [web]") // which is no part of its hash
		s.expect(s.deploy())
		s.breakSpec()
		s.expect(s.stopProcesses(), "stop edge good4", "stop web good3", "stop db good1")

		s.save()
		s.powerOff()()
		s.runAgent(time.Minute)
		for _, name := range []string{"db", "web", "edge"} {
			s.expectStatus(name, "ready", "")
		}
		history, err := s.store().History("")
		s.must(err)
		if slices.ContainsFunc(history, func(e store.Entry) bool { return e.Outcome != store.Ready }) {
			s.Errorf("the history has more than good starts: %+v", history)
		}
	})
}

func TestAStartThatAShutdownCutsShortIsTriedAgain(t *testing.T) {
	simulate(t, func(s *sim) {
		s.setProcess("web", "good1")
		s.deploy()
		s.setProcess("web", "slow2", "ready: {log: serving, timeout: 1h}")
		s.expect(s.runAgent(slowStart/2), "stop web good1", "start web slow2")
		s.stopAgent()
		s.expect(s.stopProcesses(), "stop web slow2")
		s.powerOff()()
		s.expect(s.runAgent(2*slowStart), "start web slow2")
		s.expectStatus("web", "ready", "")
	})
}

func TestNeitherACycleNorASlowStopHoldsUpOtherProcesses(t *testing.T) {
	simulate(t, func(s *sim) {
		var mu sync.Mutex
		var order []string
		dependents := map[string][]string{"a": {"b"}, "b": {"a"}, "db": {"slow", "a"}}
		dependentsFirst([]string{"db", "slow", "a", "b"}, dependents, func(name string) {
			if name == "slow" {
				time.Sleep(time.Hour)
			}
			mu.Lock()
			defer mu.Unlock()
			order = append(order, name)
		})
		s.expect(order, "b", "a", "slow", "db")
	})
}
