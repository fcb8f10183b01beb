package agent

import (
	"slices"
	"strings"
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/spec"
)

// These are about what else happens on a host: other programs' operations, storage that goes missing, full disks and clocks.

// snapshot pauses a container for an operation, and returns what ends both.
func (s *sim) snapshot(name string) (end func()) {
	engine, id := s.engines[spec.KindContainer], s.instances(name)[0].ID
	engine.SetOperation(id, "a snapshot")
	engine.Pause(id)
	return func() { engine.SetOperation(id, ""); engine.Unpause(id) }
}

func (s *sim) record(name string) plan.Record {
	s.Helper()
	record, err := s.store().Record(name)
	s.must(err)
	return record
}

// expectRefusal ends the test unless the command fails with these words, and changes neither the engines nor the record.
func (s *sim) expectRefusal(name, words string, run func(*process) (Outcome, error)) {
	s.Helper()
	before, said := s.record(name), ""
	time.Sleep(time.Millisecond)
	<-s.start("command", func(p *process) {
		outcome, err := run(p)
		if err != nil {
			said = err.Error()
		}
		for _, result := range outcome.Workloads {
			said += result.Error
		}
	}).ended
	s.expect(s.did())
	if after := s.record(name); !strings.Contains(said, words) || !after.Equal(before) {
		s.Fatalf("it said %q, want %q; the record went from\n%+v to\n%+v", said, words, before, after)
	}
}

func rollBackWeb(p *process) (Outcome, error) { return p.Rollback(p.ctx, "web") }
func stopWeb(p *process) (Outcome, error)     { return p.Stop(p.ctx, "web") }
func deployWeb(p *process) (Outcome, error)   { return p.Deploy(p.ctx, Options{Names: []string{"web"}}) }

func TestAPausedWorkloadIsLeftAloneUntilItIsEdited(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.engines[spec.KindContainer].Pause(s.instances("web")[0].ID)
		s.expect(s.runAgent(time.Hour))
		s.expectSaid("paused; refit leaves it so", 1)
		s.expectStatus("web", "paused", "paused")
		if outcome := s.deployWith(Options{}); outcome.Failed() || !strings.Contains(outcome.Workloads[0].Held, "paused") {
			s.Fatalf("deploy gave %+v", outcome)
		}
		s.expect(s.did())
		s.set("web", "good2")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")
	})
}

func TestNothingIsChangedUntilAnotherProgramsOperationEnds(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*sim)
		want   []string
	}{
		"an edit":   {func(s *sim) { s.set("web", "good2") }, []string{"stop web good1", "start web good2"}},
		"a removal": {func(s *sim) { s.drop("web") }, []string{"stop web good1", "remove web good1"}},
		"a start":   {func(s *sim) { s.stopByHand("web", false) }, []string{"start web good1"}},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.set("other", "good1")
				s.expect(s.runAgent(time.Second), "start other good1")
				id := s.instances("web")[0].ID
				s.engines[spec.KindContainer].SetOperation(id, "a block job")
				c.change(s)
				s.expect(s.runAgent(time.Hour + 5*time.Second))
				s.expectStatus("web", s.statusOf("web").State, "a block job")
				s.engines[spec.KindContainer].SetOperation(id, "")
				s.expect(s.runAgent(time.Second), c.want...)
			})
		})
	}
}

func TestAnOperationThatBeginsDuringStagingStillHoldsTheStop(t *testing.T) {
	withWeb(t, func(s *sim) {
		id := s.instances("web")[0].ID
		s.set("web", "good2")
		s.startAgent()
		for len(s.instances("web")) == 1 {
			time.Sleep(100 * time.Microsecond)
		}
		s.engines[spec.KindContainer].SetOperation(id, "a backup")
		s.expect(s.runAgent(time.Minute))
		s.engines[spec.KindContainer].SetOperation(id, "")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")
	})
}

func TestADeployWaitsForAnOperationButNotForEver(t *testing.T) {
	withWeb(t, func(s *sim) {
		end := s.snapshot("web")
		s.set("web", "good2", "check: []")
		s.expectRefusal("web", "a snapshot is still under way after 10m0s", deployWeb)
		time.AfterFunc(time.Minute, end)
		s.expect(s.deploy(), "stop web good1", "start web good2")

		time.AfterFunc(time.Minute, s.snapshot("web"))
		s.set("app", "good1", "depends_on: [web]")
		s.expect(s.deploy(), "start app good1")
	})
}

func TestTimeSpentPausedIsNotHeldAgainstAStart(t *testing.T) {
	for _, pause := range []time.Duration{5 * time.Minute, time.Hour} {
		withWeb(t, func(s *sim) {
			ready := "ready: {log: serving, timeout: 10m}"
			s.set("web", "hang2", ready)
			s.expect(s.runAgent(time.Minute), "stop web good1", "start web hang2")
			end := s.snapshot("web")
			s.expect(s.runAgent(pause))
			end()
			s.expect(s.runAgent(8 * time.Minute))
			s.expect(s.runAgent(3*time.Minute), "stop web hang2", "start web good1")
		})
	}
}

func TestAWorkloadIsNotStartedWithoutItsStorage(t *testing.T) {
	for name, change := range map[string]func(*sim){
		"stopped": func(*sim) {},
		"removed": func(s *sim) { s.stopByHand("web", true) },
		"edited":  func(s *sim) { s.set("web", "good2") },
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.stopByHand("web", false)
				mount := s.engines[spec.KindContainer].Unmount(siteName, "web")
				change(s)
				s.expectRefusal("web", "its volume web is missing", deployWeb)
				s.expectStatus("web", s.statusOf("web").State, "`refit resume --empty-storage web`")
				s.do("plan", func(p *process) error {
					planned, err := p.Plan(p.ctx, Options{})
					if err == nil && !strings.Contains(planned.Steps[0].Held, "its volume web is missing") {
						s.Errorf("the plan is %+v", planned)
					}
					return err
				})
				s.expect(s.runAgent(time.Hour))
				mount()
				s.runAgent(2 * time.Minute)
				if !s.statusOf("web").InSync {
					s.Fatalf("status says %+v", s.statusOf("web"))
				}
			})
		})
	}
}

func TestTheOperatorCanLetOneStartDoWithoutItsStorage(t *testing.T) {
	withWeb(t, func(s *sim) {
		resume := func(p *process) (Outcome, error) {
			_, err := p.ResumeWithEmptyStorage(p.ctx, "web")
			return Outcome{}, err
		}
		lose := func() {
			s.engines[spec.KindContainer].Unmount(siteName, "web")
			s.stopByHand("web", false)
			s.locked(func() { clear(s.volumes) })
			s.expect(s.runAgent(time.Hour))
		}
		s.expectRefusal("web", "lacks no disk or volume", resume)
		lose()
		s.do("resume", func(p *process) error { _, err := resume(p); return err })
		s.expect(s.runAgent(time.Second), "start web good1")
		lose()
	})
}

func TestTheLastGoodImageOutlastsAPruneAndARollbackWithoutItChangesNothing(t *testing.T) {
	withWeb(t, func(s *sim) {
		engine := s.engines[spec.KindContainer]
		upgrade := func(id string) {
			engine.Publish("app:latest", id)
			s.deployWith(Options{Pull: true, Names: []string{"web"}})
			s.expect(s.did(), "stop web good1", "start web good1")
		}
		upgrade("second")
		engine.Prune(false)
		if s.outcome("rollback", rollBackWeb).Failed() {
			s.Fatal("the rollback failed")
		}
		s.did()
		upgrade("third")
		engine.Prune(true)
		s.expectRefusal("web", "no longer on this host", rollBackWeb)
		s.expectRefusal("web", "so nothing was changed", rollBackWeb) // it is found out before the order is on record
		s.stopByHand("web", true)
		s.expect(s.runAgent(time.Second), "start web good1")
	})
}

func TestAJobThatWasPrunedWithItsImageDoesNotRunAgain(t *testing.T) {
	simulate(t, func(s *sim) {
		engine := s.engines[spec.KindContainer]
		s.set("job", "good1", "job: on_change")
		s.expect(s.deploy(), "start job good1")
		s.stopByHand("job", true)
		engine.Untag("app:latest")
		engine.Publish("app:latest", "second")
		s.expect(s.runAgent(time.Minute))
		s.deployWith(Options{Pull: true})
		s.expect(s.did(), "start job good1")
	})
}

func TestARefusedOrderLeavesNoHold(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good2")
		s.deploy()

		end := s.snapshot("web")
		s.expectRefusal("web", "a snapshot of web is under way", rollBackWeb)
		s.expectRefusal("web", "a snapshot of web is under way", stopWeb)
		end()

		s.locked(func() { s.trouble.failedCalls = 1 })
		s.expectRefusal("web", "engine unavailable", rollBackWeb)
		s.expectRefusal("web", "engine unavailable", stopWeb)

		// These are found out only once the order is on record.
		s.locked(func() { s.trouble = trouble{hungStop: "web"} })
		s.expectRefusal("web", "stopping it", rollBackWeb)
		s.expectRefusal("web", "stopping it", stopWeb)
	})
}

func TestARefusedDeployLiftsNoHold(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.outcome("stop", stopWeb)
		s.did()
		s.set("web", "'{{ undefined }}'")
		s.expectRefusal("web", "undefined", deployWeb)

		// This is found out only once the hold has been lifted.
		s.set("web", "good1")
		s.engines[spec.KindContainer].Unmount(siteName, "web")
		s.expectRefusal("web", "its volume web is missing", deployWeb)
	})
}

func TestADestroyThatCouldDoNothingDoesNotPauseTheAgent(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.runAgent(time.Second)
		s.locked(func() { s.trouble.failedCalls = 1 })
		s.do("destroy", func(p *process) error { _, err := p.Destroy(p.ctx, false); return err })
		if s.status().Paused {
			s.Fatal("the site is paused")
		}
	})
}

func TestTheLastGoodRevisionReturnsOnAFullDisk(t *testing.T) {
	fill := func(s *sim, full bool) { s.locked(func() { s.trouble.diskFull = full }) }
	t.Run("by the agent", func(t *testing.T) {
		withWeb(t, func(s *sim) {
			s.set("web", "hang2")
			s.expect(s.runAgent(time.Second), "stop web good1", "start web hang2")
			fill(s, true)
			s.expect(s.runAgent(time.Minute), "stop web hang2", "start web good1")
			s.stopAgent()
			s.stopByHand("web", false)
			s.expect(s.runAgent(time.Minute), "start web good1")
			s.expectStatus("web", "ready", "failed: not ready")
			if s.status().StateError == "" {
				s.Fatal("status does not name the state folder")
			}
			s.set("web", "good3")
			s.expect(s.runAgent(time.Minute))
			s.set("web", "hang2")
			fill(s, false)
			s.expect(s.runAgent(time.Minute))
			s.powerOff()()
			s.expect(s.runAgent(time.Minute))
		})
	})
	t.Run("by the operator", func(t *testing.T) {
		withWeb(t, func(s *sim) {
			s.set("web", "good2")
			s.deploy()
			fill(s, true)
			if outcome := s.outcome("rollback", rollBackWeb); outcome.Failed() {
				s.Fatalf("rollback gave %+v", outcome)
			}
			s.expect(s.runAgent(time.Minute), "stop web good2", "start web good1")
			s.expectStatus("web", "ready", "rolled back by the operator")
		})
	})
}

func TestACrashJustAfterADependencysStartIsNoVerdictYet(t *testing.T) {
	simulate(t, func(s *sim) {
		keys := []string{"depends_on: [db]", "ready: {log: serving, timeout: 1m}"}
		s.set("db", "good1", "ready: {stable: 2s}")
		s.set("app", "client1", keys...)
		if outcome := s.deployWith(Options{}); outcome.Failed() {
			s.Fatalf("deploy gave %+v", outcome)
		}
		s.expect(s.did(), "start db good1", "start app client1")

		// It has been ready with this start of db, so a crash is its own.
		s.set("app", "crash2", keys...)
		s.expect(s.runAgent(time.Second), "stop app client1", "start app crash2", "stop app crash2", "start app client1")

		s.set("db", "good3", "ready: {stable: 2s}")
		s.set("app", "crash3", keys...)
		s.expect(s.runAgent(30*time.Second), "stop db good1", "start db good3", "stop app client1", "start app crash3")
		s.expect(s.runAgent(40*time.Second), "stop app crash3", "start app client1")
		s.expectStatus("app", "ready", "failed: crash-looping, exit code 1")
	})
}

func TestADependentRestartsOnItsLastGoodRevisionWhileItsNewOneHasFailed(t *testing.T) {
	for _, failing := range []config{"crash2", "rejected2", "'{{ undefined }}'"} {
		withWeb(t, func(s *sim) {
			follows := "depends_on: {web: {restart: true}}"
			s.set("app", "good1", follows)
			s.runAgent(time.Minute)
			s.set("app", failing, follows)
			s.runAgent(time.Minute)
			s.set("web", "good2")
			s.expect(s.runAgent(time.Minute), "stop web good1", "start web good2", "stop app good1", "start app good1")
			if failing.version() == 0 {
				return
			}
			s.stopAgent()
			s.set("web", "good3")
			outcome := s.deployWith(Options{Names: []string{"web"}})
			s.expect(s.did(), "stop web good2", "start web good3", "stop app good1", "start app good1")
			if outcome.Failed() || slices.ContainsFunc(outcome.Workloads, func(r Result) bool { return r.Action != "replace" }) {
				s.Fatalf("deploy gave %+v", outcome)
			}
		})
	}
}

func TestADependentWhoseEditWaitsForAFailedDependencyStillRestartsWithIt(t *testing.T) {
	withWeb(t, func(s *sim) {
		follows := "depends_on: {web: {restart: true}}"
		s.set("app", "good1", follows)
		s.deploy()
		s.set("web", "crash2")
		s.set("app", "good2", follows)
		s.expect(s.runAgent(time.Minute), "stop web good1", "start web crash2", "stop web crash2", "start web good1", "stop app good1", "start app good1")
	})
}

// stepClock moves all that was noted of the time into the past, as if the clock had been set forward.
func (s *sim) stepClock(by time.Duration) {
	s.stopAgent()
	s.engines[spec.KindContainer].StepClock(by)
	record := s.record("web")
	times := []*time.Time{&record.Attempt, &record.Proof.StartedAt}
	for i := range record.Failures {
		times = append(times, &record.Failures[i].Time)
	}
	for _, t := range times {
		if !t.IsZero() {
			*t = t.Add(-by)
		}
	}
	s.must(s.store().SaveRecord("web", record))
}

func TestAClockThatStepsFailsNoRevisionAndBlocksNoRetry(t *testing.T) {
	for _, step := range []time.Duration{-time.Hour, 1000 * time.Hour} {
		withWeb(t, func(s *sim) {
			s.set("web", "good2", "ready: {stable: 2s}")
			s.deployWith(Options{NoWait: true})
			s.did()
			s.stepClock(step)
			s.expect(s.runAgent(time.Hour / 2))
			s.expectStatus("web", "ready", "")

			s.set("web", "crash3")
			s.runAgent(time.Minute)
			s.stepClock(step)
			s.expect(s.runAgent(time.Minute))
			s.expect(s.deploy(), "stop web good2", "start web crash3", "stop web crash3", "start web good2")
		})
	}
}

func TestARollbackThatFailsLeavesNoHold(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "good1")
		s.deploy()
		time.Sleep(time.Minute)
		s.set("web", "client1")
		s.deploy()
		s.set("web", "good2")
		s.deploy()
		s.set("db", "good2") // which client1 cannot do without for a while
		s.deploy()
		if !s.outcome("rollback", rollBackWeb).Failed() {
			s.Fatal("the rollback passed")
		}
		s.expect(s.did(), "stop web good2", "start web client1", "stop web client1", "start web good2")
		if holds := s.record("web").Holds; holds != (plan.Holds{}) {
			s.Fatalf("it left %+v", holds)
		}
	})
}

func TestTheAgentDoesNotStartWhatARefusedDeployWasToStart(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("db", "good1")
		s.deploy()
		s.outcome("stop", stopWeb)
		s.set("web", "'{{ undefined }}'")
		s.runAgent(time.Minute)
		s.locked(func() { s.trouble.slowKind = spec.KindProcess })
		s.expectRefusal("web", "undefined", deployWeb)
		s.expect(s.runAgent(time.Minute))
	})
}

func TestADeployOfADependencyRestartsAFollowerThatHasNeverBeenGood(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("app", "crash1", "depends_on: {web: {restart: true}}")
		s.deploy()
		s.set("web", "good2")
		s.deployWith(Options{Names: []string{"web"}})
		s.expect(s.did(), "stop web good1", "start web good2", "stop app crash1", "start app crash1")
	})
}

func TestCrashesJustAfterADependencysStartAreNotHeldAgainstALaterWait(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("app", "good1")
		s.deploy()
		s.set("db", "good1")
		s.set("app", "client2", "depends_on: [db]", "ready: {log: serving, timeout: 1m}")
		s.deployWith(Options{NoWait: true})
		s.did()
		time.Sleep(20 * time.Second)
		s.expect(s.runAgent(time.Minute))
		s.expectStatus("app", "ready", "")
	})
}

func TestAForcedChangeThatIsRefusedRestartsNoFollower(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("app", "good1", "depends_on: {web: {restart: true}}")
		s.deploy()
		s.engines[spec.KindContainer].Unmount(siteName, "web")
		s.expectRefusal("app", "its volume web is missing", func(p *process) (Outcome, error) {
			return p.Deploy(p.ctx, Options{Names: []string{"web"}, Force: true})
		})
	})
}
