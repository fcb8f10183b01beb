package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/runtime"
	"refit/spec"
)

// restart runs the operator's command, beside the agent if one runs.
func (s *sim) restart(names ...string) (outcome Outcome, err error) {
	time.Sleep(time.Millisecond)
	p := s.start("restart", func(p *process) { outcome, err = p.Restart(p.ctx, names...) })
	<-p.ended
	if i := slices.IndexFunc(p.events, func(e Event) bool { return e.Name == "" && e.Phase == Failed }); i >= 0 {
		s.Errorf("the restart says %q", p.events[i].Text)
	}
	return outcome, err
}

// restarted returns the actions of a restart that has to succeed.
func (s *sim) restarted(names ...string) []string {
	s.Helper()
	if outcome, err := s.restart(names...); err != nil || outcome.Failed() {
		s.Fatalf("the restart gave %+v, %v", outcome, err)
	}
	return s.did()
}

// moveTag gives the host a newer image under the name that workloads use.
func (s *sim) moveTag() {
	s.publish("app:latest", "second")
	s.must(s.driver(spec.KindContainer).Fetch(s.Context(), runtime.Revision{Definition: &spec.Container{Image: "app:latest"}}, true, func(string) {}))
}

func (s *sim) expectError(err error, words ...string) {
	s.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			s.Fatalf("got the error %v, want one with %q", err, word)
		}
	}
}

// withAndWithoutAgent runs a test twice. The test calls begin where the agent is to start.
func withAndWithoutAgent(t *testing.T, test func(s *sim, begin func()), keys ...string) {
	t.Run("alone", func(t *testing.T) { withWeb(t, func(s *sim) { test(s, func() {}) }, keys...) })
	t.Run("beside an agent", func(t *testing.T) {
		withWeb(t, func(s *sim) { test(s, func() { s.expect(s.runAgent(time.Second)) }) }, keys...)
	})
}

func TestARestartIsInTheHistoryAndIsNoCrash(t *testing.T) {
	withAndWithoutAgent(t, func(s *sim, begin func()) {
		begin()
		s.expectNotices("changed web")
		s.expect(s.restarted("web"), "stop web good1", "start web good1")
		s.expect(s.runAgent(time.Minute))
		s.expectServing("web", "good1")
		s.expectHistory("web", "create ready", "replace ready")
		s.expectNotices()
		if entries, _ := s.store().History("web"); entries[1].By != "restart" || entries[1].Reasons[0] != "the operator restarted it" {
			s.Errorf("the history is %+v", entries)
		}
	})
}

func TestARestartDeploysNothing(t *testing.T) {
	const window = "window: Sun 00:10-02:00 UTC"
	for name, change := range map[string]func(*sim){
		"an edit":             func(s *sim) { s.set("web", "good2", window) },
		"a moved tag":         func(s *sim) { s.moveTag() },
		"an invalid spec":     func(s *sim) { s.breakSpec() },
		"an emptied spec":     func(s *sim) { s.drop("web") },
		"an edit and a probe": func(s *sim) { s.set("web", "good2", window, "ready: {log: never}") },
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutAgent(t, func(s *sim, begin func()) {
				before := s.instances("web")[0]
				change(s)
				begin()
				s.expect(s.restarted("web"), "stop web good1", "start web good1")
				s.expect(s.runAgent(time.Minute))
				if now := s.instances("web")[0]; now.ID == before.ID || now.Facts["image"] != before.Facts["image"] {
					s.Errorf("the instance was %+v and is now %+v", before, now)
				}
			}, window)
		})
	}
}

func TestARestartWorksFromAnyState(t *testing.T) {
	for name, harm := range map[string]func(*sim){
		"stopped": func(s *sim) { s.stopByHand("web", false) },
		"removed": func(s *sim) { s.stopByHand("web", true) },
		"crashed": func(s *sim) { s.crashByHand("web") },
		"hung":    func(s *sim) { s.setHung("web", true) },
		"frozen":  func(s *sim) { s.engines[spec.KindContainer].Pause(s.instances("web")[0].ID) },
		"held":    func(s *sim) { s.outcome("stop", func(p *process) (Outcome, error) { return p.Stop(p.ctx, "web") }) },
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				harm(s)
				s.restarted("web")
				s.expect(s.runAgent(time.Minute))
				s.expectServing("web", "good1")
			})
		})
	}
}

func TestARestartKeepsAPauseAndARollback(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good2")
		s.deploy()
		s.rollBack("web")
		s.expect(s.restarted("web"), "stop web good1", "start web good1")
		s.expectStatus("web", "ready", "rolled back by the operator")
		s.pause("web")
		s.expect(s.restarted("web"), "stop web good1", "start web good1")
		s.expectStatus("web", "ready", "paused")
	})
}

func TestARestartGoesInOrderAndTakesItsFollowersAlong(t *testing.T) {
	withAndWithoutAgent(t, func(s *sim, begin func()) {
		s.set("api", "good2", "depends_on: {web: {restart: true}}")
		s.set("between", "good3", "depends_on: [api]")
		s.set("apex", "good4", "depends_on: [between]")
		s.deploy()
		begin()
		s.expect(s.restarted("web"), "stop web good1", "start web good1", "stop api good2", "start api good2")
		s.expect(s.restarted("apex", "api", "web"),
			"stop web good1", "start web good1", "stop api good2", "start api good2", "stop apex good4", "start apex good4")
		s.pause("api")
		s.expect(s.restarted("web"), "stop web good1", "start web good1")
	})
}

func TestARestartKeepsToMaxParallel(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.topSpec = "rollout: {max_parallel: 1}\n"
		s.set("api", "good2")
		s.deploy()
		did := s.restarted("web", "api")
		if apart := s.instances("web")[0].StartedAt.Sub(s.instances("api")[0].StartedAt).Abs(); len(did) != 4 || apart < loadTime {
			s.Errorf("did %q, with the starts %s apart", did, apart)
		}
	})
}

func TestAFollowerRestartsWithoutItsPendingEdit(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("api", "good2", "depends_on: {web: {restart: true}}")
		s.deploy()
		s.set("api", "good3", "depends_on: {web: {restart: true}}")
		s.expect(s.restarted("web"), "stop web good1", "start web good1", "stop api good2", "start api good2")
	})
}

func TestARestartStartsFirstWithoutAnOutage(t *testing.T) {
	withAndWithoutAgent(t, func(s *sim, begin func()) {
		s.set("proxy", "good9", reloads, reloadsWithWeb)
		s.deploy()
		begin()
		s.expectNoOutage("web")
		s.expect(s.restarted("web"), "overlap web good1", "promote web good1", "reload proxy good9", "stop web good1")
		s.expectServing("web", "good1")
	}, startsFirst)
}

func TestAFailedRestartIsReportedAndCondemnsNoRevision(t *testing.T) {
	for name, order := range map[string]string{"stop-first": "rollout: {}", "start-first": startsFirst} {
		for fault, output := range map[string][]string{"crash9": {"bad config crash9"}, "hang9": nil} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				withAndWithoutAgent(t, func(s *sim, begin func()) {
					// What it reads from the host breaks, while the agent is kept from deploying that.
					file := filepath.Join(s.root, "host.conf")
					s.must(os.WriteFile(file, nil, 0o600))
					s.set("web", "good2", order, "watch: ["+file+"]")
					s.deploy()
					time.Sleep(pastMonitor)
					begin()
					s.breakSpec()
					time.Sleep(time.Second)
					s.must(os.WriteFile(file, []byte(fault), 0o600))
					if order == startsFirst {
						s.expectNoOutage("web")
					}
					outcome, err := s.restart("web")
					if s.must(err); !outcome.Failed() || output != nil && !slices.Contains(outcome.Workloads[0].Output, output[0]) {
						s.Fatalf("the outcome is %+v", outcome)
					}
					if record, _ := s.store().Record("web"); len(record.Failures) > 0 || len(record.Good) != 2 || !record.Target.Equal(record.LastGood()) {
						s.Fatalf("the record is %+v", record)
					}
					if order == startsFirst {
						s.expectServing("web", "good2")
					}
					s.must(os.WriteFile(file, nil, 0o600))
					s.save()
					s.restarted("web")
					s.expect(s.runAgent(time.Minute))
					s.expectServing("web", "good2")
				}, order)
			})
		}
	}
}

// failingCheck is a driver whose checks all fail.
type failingCheck struct{ faultyDriver }

func (failingCheck) Check(context.Context, runtime.Revision, []string, time.Duration) (runtime.Result, error) {
	return runtime.Result{ExitCode: 1, Output: "no certificate"}, nil
}

func TestARestartWhoseCheckFailsStopsNothing(t *testing.T) {
	withWeb(t, func(s *sim) {
		outcome := s.outcome("restart", func(p *process) (Outcome, error) {
			p.drivers[spec.KindContainer] = failingCheck{p.drivers[spec.KindContainer].(faultyDriver)}
			return p.Restart(p.ctx, "web")
		})
		s.expect(outcome.Workloads[0].Output, "no certificate")
		s.expect(s.did())
		if w := s.statusOf("web"); !outcome.Failed() || !w.InSync || w.Reason != "" {
			s.Errorf("the outcome is %+v, and status says %+v", outcome, w)
		}
	})
}

func TestARestartRefusesBeforeItChangesAnything(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("migrate", "good2", "job: once")
		s.set("busy", "good3")
		s.deploy()
		s.set("new", "good4")
		s.engines[spec.KindContainer].SetOperation(s.instances("busy")[0].ID, "a backup")
		for name, words := range map[string]string{
			"migrate": "`refit run migrate`", "busy": "a backup of busy is under way", "new": "`refit deploy new`", "wbe": "no workload",
		} {
			_, err := s.restart("web", name)
			s.expectError(err, words)
		}
		s.expect(s.did())
	})
}

func TestARestartStopsNothingWhileADependencyIsDown(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("api", "good2", "depends_on: [web]")
		s.deploy()
		s.stopByHand("web", false)
		if outcome, err := s.restart("api"); err != nil || outcome.Workloads[0].Error != "waiting for web, which is stopped" {
			s.Errorf("got %+v, %v", outcome, err)
		}
		s.expect(s.did())
	})
}

func TestTheAgentFinishesARestartThatIsKilledAtAnyStep(t *testing.T) {
	for _, order := range []string{"rollout: {}", startsFirst} {
		for step, reached := 1, true; reached; step++ {
			withWeb(t, func(s *sim) {
				<-s.start("restart", func(p *process) {
					s.locked(func() { p.stepsLeft = step })
					_, _ = p.Restart(p.ctx, "web") // what follows it is what counts
					s.locked(func() { reached = p.stepsLeft <= 0 })
				}).ended
				s.runAgent(time.Minute)
				s.expectServing("web", "good1")
			}, order)
		}
	}
}
