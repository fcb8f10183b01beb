package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/fleet"
	"refit/internal/statefile"
	"refit/runtime"
	"refit/spec"
)

// A simulation begins at midnight, UTC.
const (
	manual  = "job: manual"
	nightly = `schedule: "0 3 * * * UTC"`
	hourly  = `schedule: "@hourly UTC"`
)

// runJob is `refit run NAME`, beside any agent.
func (s *sim) runJob(name string) (run JobRun, output string, err error) {
	var written strings.Builder
	time.Sleep(time.Millisecond)
	<-s.start("run", func(p *process) { run, err = p.RunJob(p.ctx, name, &written) }).ended
	return run, written.String(), err
}

// expectNotRun ends the test unless `refit run` refuses with these words, and starts nothing.
func (s *sim) expectNotRun(name, words string) {
	s.Helper()
	if _, _, err := s.runJob(name); err == nil || !strings.Contains(err.Error(), words) {
		s.Fatalf("run gave the error %v, want %q", err, words)
	}
	s.expect(s.did())
}

// expectDeployed ends the test unless a deploy succeeds and does these things.
func (s *sim) expectDeployed(want ...string) Outcome {
	s.Helper()
	outcome := s.deployWith(Options{})
	if outcome.Failed() {
		s.Fatalf("the deploy failed: %+v", outcome)
	}
	s.expect(s.did(), want...)
	return outcome
}

// runAgentFor lets an agent run for hours, which takes too long with a rescan every 30 s.
func (s *sim) runAgentFor(d time.Duration) []string {
	s.rescan = 20 * time.Minute
	return s.runAgent(d)
}

// idleUntil lets time pass without an agent, until so long after the simulation began.
func (s *sim) idleUntil(d time.Duration) {
	s.stopAgent()
	time.Sleep(d - time.Since(s.began))
}

func (s *sim) loseState() {
	s.stopAgent()
	s.must(os.RemoveAll(filepath.Join(s.root, "state")))
}

func TestAManualJobIsPreparedAndNeverRunUnasked(t *testing.T) {
	for _, kind := range []spec.Kind{spec.KindContainer, spec.KindProcess} {
		simulate(t, func(s *sim) {
			set := func(c config) {
				s.entries["job"] = entry{kind: kind, config: c, keys: []string{manual}}
				s.save()
			}
			set("good1")
			s.expect(s.planned(), "create job")
			s.expectDeployed()
			s.expectStatus("job", "idle", "never run")
			s.expect(s.planned())

			run, output, err := s.runJob("job")
			if s.must(err); run.Error != "" || *run.ExitCode != 0 || output != "working good1\ndone\n" {
				t.Fatalf("the run is %+v, with the output %q", run, output)
			}
			s.expect(s.did(), "start job good1")
			s.expectHistory("job", "create done", "run completed")

			set("good2")
			s.expect(s.planned(), "update job")
			s.expect(s.runAgent(time.Minute))
			s.expect(s.force("job"))
			s.powerOff()()
			s.expect(s.runAgent(time.Minute))
			s.loseState()
			s.expect(s.runAgent(time.Minute))
			s.expectStatus("job", "completed", "last run")
			s.stopByHand("job", true)
			s.did()
			s.expect(s.runAgent(time.Minute))
			if w := s.statusOf("job"); !w.InSync || w.Running != w.Desired {
				t.Fatalf("status says %+v", w)
			}
			_, _, err = s.runJob("job")
			s.must(err)
			s.expect(s.runAgent(time.Minute), "start job good2")

			set("rejected3")
			s.expect(s.runAgent(time.Minute))
			s.expectStatus("job", "completed", "its check exited")
			s.expectNotRun("job", "its check exited")
			s.breakSpec()
			_, _, err = s.runJob("job")
			s.must(err)
			s.expect(s.did(), "start job good2")
		})
	}
}

func TestEachEditOfAManualJobBeginsWhereTheLastEnded(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("job", "good1", manual)
		_, _, err := s.runJob("job")
		s.must(err)
		for _, c := range []config{"good2", "good3"} {
			s.set("job", c, manual)
			s.deploy()
		}
		entries, err := s.store().History("job")
		if s.must(err); len(entries) != 4 || entries[3].From != entries[2].To {
			t.Fatalf("the history is %+v", entries)
		}
	})
}

func TestAWorkloadCanBecomeAManualJobAndBack(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.expectNotRun("web", "is no job")
		s.set("web", "good1", manual)
		s.expectDeployed("stop web good1", "remove web good1")
		s.expectStatus("web", "idle", "never run")
		s.set("web", "good1", "job: on_change")
		s.expectDeployed("start web good1")
		s.set("web", "good1", manual)
		s.expectDeployed()
		s.drop("web")
		s.deployWith(Options{Prune: true})
		s.expect(s.did(), "remove web good1")
	})
}

func TestRunRunsAnyJobOnceAndWaitsForIt(t *testing.T) {
	for _, job := range []string{manual, "job: once", "job: on_change", onImageChange} {
		for _, withAgent := range []bool{false, true} {
			simulate(t, func(s *sim) {
				s.set("job", "good1", job)
				if s.deploy(); withAgent {
					s.runAgentFor(time.Minute)
				}
				for range 2 {
					_, _, err := s.runJob("job")
					s.must(err)
					time.Sleep(time.Minute)
					s.expect(s.did(), "start job good1")
				}
				s.stopAgent()
				s.set("job", "crash2", job)
				run, output, err := s.runJob("job")
				if s.must(err); *run.ExitCode != 1 || output != "bad config crash2\n" {
					t.Fatalf("%s: the run is %+v, with the output %q", job, run, output)
				}
				s.expect(s.did(), "start job crash2")

				s.set("job", "long3", job)
				first := s.start("run", func(p *process) { run, err = p.RunJob(p.ctx, "job", &strings.Builder{}) })
				time.Sleep(2 * time.Minute)
				s.expect(s.did(), "start job long3")
				s.expectNotRun("job", "running already")
				if job != manual {
					first.kill()
					return
				}
				if <-first.ended; err != nil || run.Error != "" || run.Duration < longRun.Seconds() {
					t.Fatalf("the run is %+v, with the error %v", run, err)
				}
			})
		}
	}
}

func TestAScheduleRunsAJobAndCatchesUpOnce(t *testing.T) {
	simulate(t, func(s *sim) {
		time.Sleep(4 * time.Hour)
		s.set("job", "good1", manual, nightly)
		if warnings := s.expectDeployed().Warnings; len(warnings) != 1 || !strings.Contains(warnings[0].Message, "no agent") {
			t.Fatalf("the warnings are %v", warnings)
		}
		s.expectStatus("job", "idle", "no agent is running")
		s.expect(s.runAgentFor(time.Minute))
		s.idleUntil(27*time.Hour - 2*time.Minute)
		s.expect(s.runAgentFor(time.Minute))
		s.expectStatus("job", "idle", "next run")
		s.expect(s.runAgentFor(2*time.Minute), "start job good1")
		s.expectHistory("job", "create done", "run completed")

		s.powerOff()()
		time.Sleep(100 * time.Hour)
		s.expectDeployed()
		s.breakSpec()
		s.expect(s.runAgentFor(10*time.Minute), "start job good1")
		s.idleUntil(147*time.Hour - time.Minute)
		s.expect(s.runAgentFor(2*time.Minute), "start job good1")
		s.idleUntil(150 * time.Hour)

		s.set("job", "good1", manual, `schedule: "0 5 * * * UTC"`) // which has passed today
		s.expect(s.runAgentFor(time.Minute))
		s.loseState()
		s.expect(s.runAgentFor(time.Minute))
		s.idleUntil(173*time.Hour - time.Minute)
		s.expect(s.runAgentFor(2*time.Minute), "start job good1")
	})
}

func TestAClockThatGoesBackRepeatsNoRunAndEndsNoSchedule(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("job", "good1", manual, nightly)
		s.deploy()
		s.idleUntil(3 * time.Hour)
		s.expect(s.runAgentFor(time.Minute), "start job good1")
		const years = 1000 * 24 * time.Hour
		for _, behind := range []time.Duration{5 * time.Minute, years, 0, years} {
			s.stopAgent()
			s.clockBehind = behind
			s.expect(s.runAgentFor(10 * time.Minute))
		}
		s.idleUntil(27*time.Hour - time.Minute)
		s.expect(s.runAgentFor(2*time.Minute), "start job good1")
	})
}

func TestALongRunOutlastsAgentsEditsAndItsNextTime(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("other", "good9")
		s.set("job", "long1", manual, hourly)
		s.deploy()
		s.expectNotices("changed job", "changed other")
		s.expect(s.runAgentFor(61*time.Minute), "start job long1")
		s.agent.kill()
		s.set("job", "good2", manual, hourly)
		if held := s.expectDeployed().Workloads[0].Held; !strings.Contains(held, "refit stop job") {
			t.Fatalf("the deploy says %q", held)
		}
		s.expect(s.runAgentFor(2 * time.Hour))
		s.expectStatus("job", "running", "waits for the run under way")
		s.expectNotices("failed job")
		s.expect(s.runAgentFor(45 * time.Minute))
		s.expectNotices("recovered job", "changed job")
		s.expectHistory("job", "run completed", "run skipped", "update done")
		s.expect(s.runAgentFor(30*time.Minute), "start job good2")

		s.set("job", "long3", manual, hourly)
		s.expect(s.runAgentFor(time.Hour), "start job long3")
		s.loseState()
		s.expect(s.runAgentFor(time.Minute))
		s.drop("job")
		s.expect(s.runAgentFor(time.Hour))
		s.expect(s.runAgentFor(2*time.Hour), "remove job long3")
		s.expectHistory("job", "run skipped", "run completed", "remove done")
	})
}

func TestAHungRunCanBeEnded(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("job", "long1", manual, nightly)
		s.deploy()
		s.idleUntil(3 * time.Hour)
		s.expect(s.runAgentFor(5*time.Minute), "start job long1")
		s.expectNotices("changed job")
		s.set("job", "long2", manual, nightly, "ready: {timeout: 10m}")
		s.outcome("stop", func(p *process) (Outcome, error) { return p.Stop(p.ctx, "job") })
		s.expect(s.did(), "stop job long1")
		s.expectNotRun("job", "refit resume")
		s.expect(s.deploy("job"))
		s.expectNotices("changed job")
		s.expectHistory("job", "run failed", "stop done", "update done")

		s.idleUntil(27 * time.Hour)
		s.expect(s.runAgentFor(11*time.Minute), "start job long2", "stop job long2")
		s.expectStatus("job", "failed", "stopped after 10m")
		s.stopAgent()
		if run, _, err := s.runJob("job"); err != nil || !strings.Contains(run.Error, "stopped after 10m") {
			t.Fatalf("the run is %+v, with the error %v", run, err)
		}
	})
}

func TestAFailedRunIsToldOfAndIsNoVerdict(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.set("job", "crash1", manual, hourly)
		s.expect(s.runAgentFor(121*time.Minute), "start job crash1", "start job crash1")
		s.expectNotices("changed job", "failed job")
		s.expectHistory("job", "create done", "run failed", "run failed")
		entries, err := s.store().History("job")
		if s.must(err); *entries[2].ExitCode != 1 || entries[2].Output[0] != "bad config crash1" || entries[2].Duration == 0 {
			t.Fatalf("the history is %+v", entries)
		}
		if w := s.statusOf("job"); w.State != "failed" || !w.InSync || *w.Job.LastRun.ExitCode != 1 || len(w.Output) == 0 {
			t.Fatalf("status says %+v", w)
		}
		s.locked(func() {
			if w := f.status.Workloads["job"]; w.Failure != nil || w.Health.State != "" || f.status.Rows[0].Progress != fleet.Done || f.status.Rows[0].State != "failed" {
				t.Errorf("the fleet is told %+v", f.status)
			}
		})
		s.expectDeployed()

		f.direct("job", func(d *fleet.Directive) { d.Halted = "it failed elsewhere" })
		s.set("job", "good2", manual, hourly)
		s.expect(s.runAgentFor(time.Hour), "start job crash1")
		f.direct("job", func(d *fleet.Directive) { d.Halted = "" })
		s.expect(s.runAgentFor(time.Hour), "start job good2")
		s.expectNotices("changed job", "recovered job")
	})
}

func TestRunsDoNotCrowdChangesOutOfTheHistory(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("job", "good1", manual, `schedule: "* * * * *"`)
		s.runAgentFor(110*time.Minute + time.Second)
		if entries, err := s.store().History("job"); err != nil || len(entries) != 101 || entries[0].Action != "create" {
			t.Fatalf("the history has %d entries, from %+v: %v", len(entries), entries[0], err)
		}
	})
}

func TestHoldsAndDependenciesPutOffARunAndAWindowOnlyAChange(t *testing.T) {
	simulate(t, func(s *sim) {
		keys := []string{manual, hourly, "depends_on: [db]", `window: "22:00-23:00 UTC"`}
		s.set("db", "good7")
		s.set("job", "good1", keys...)
		s.expect(s.runAgentFor(time.Minute), "start db good7")
		s.set("job", "good2", keys...)
		s.expect(s.runAgentFor(time.Hour), "start job good1")
		s.expectStatus("job", "completed", "waiting for its window")

		for _, hold := range []func(*process) error{
			func(p *process) error { return p.Pause(p.ctx, "job") },
			func(p *process) error { return p.Pause(p.ctx, "") },
			func(p *process) error { _, err := p.Stop(p.ctx, "job"); return err },
		} {
			s.do("hold", hold)
			s.expect(s.runAgentFor(2 * time.Hour))
			s.expectStatus("job", "completed", "its schedule waits")
			s.do("resume", func(p *process) error { _, err := p.Resume(p.ctx, ""); return err })
			s.expect(s.runAgentFor(time.Minute), "start job good1")
		}

		s.do("stop", func(p *process) error { _, err := p.Stop(p.ctx, "db"); return err })
		s.expect(s.runAgentFor(2*time.Hour), "stop db good7")
		s.expectStatus("job", "completed", "waiting for db")
		s.expectNotRun("job", "waiting for db")
		s.do("resume", func(p *process) error { _, err := p.Resume(p.ctx, ""); return err })
		s.expect(s.runAgentFor(time.Minute), "start db good7", "start job good1")
	})
}

func TestRunDeploysNoEditThatIsHeld(t *testing.T) {
	for _, job := range []string{manual, "job: on_change"} {
		for _, why := range []string{"window", "paused", "site is paused", "failed elsewhere"} {
			simulate(t, func(s *sim) {
				f, keys := s.joinFleet(), []string{job}
				if why == "window" {
					keys = append(keys, `window: "22:00-23:00 UTC"`)
				}
				s.set("job", "good1", keys...)
				s.runAgentFor(time.Minute)
				switch why {
				case "paused":
					s.do("pause", func(p *process) error { return p.Pause(p.ctx, "job") })
				case "site is paused":
					s.do("pause", func(p *process) error { return p.Pause(p.ctx, "") })
				case "failed elsewhere":
					f.direct("job", func(d *fleet.Directive) { d.Halted = "it failed elsewhere" })
					stored := fleet.Assignment{Directives: map[string]fleet.Directive{"job": {Halted: "it failed elsewhere"}}}
					s.must(statefile.Write(filepath.Join(filepath.Dir(s.dir), "standing.json"), stored)) // which is all that a command sees
				}
				_, _, err := s.runJob("job")
				s.must(err)
				s.expect(s.did(), "start job good1")

				s.set("job", "good2", keys...)
				if s.expect(s.runAgentFor(time.Minute)); job == manual {
					p := s.start("run", func(p *process) { _, err = p.RunJob(p.ctx, "job", &strings.Builder{}) })
					<-p.ended
					if s.must(err); !slices.ContainsFunc(p.events, func(e Event) bool { return e.Phase == Held && strings.Contains(e.Text, why) }) {
						t.Fatalf("run does not say %q: %+v", why, p.events)
					}
					s.expect(s.runAgentFor(time.Minute), "start job good1")
					s.deploy("job")
					_, _, err = s.runJob("job")
					s.must(err)
					s.expect(s.did(), "start job good2")
				} else {
					s.expectNotRun("job", why)
					s.expect(s.force("job"), "start job good2")
				}
			})
		}
	}
}

func TestAnAgentKilledAtAnyStepRunsAJobExactlyOnce(t *testing.T) {
	for step, reached := 1, true; reached; step++ {
		simulate(t, func(s *sim) {
			s.set("job", "good1", manual, hourly)
			s.deploy()
			s.idleUntil(118 * time.Minute)
			s.runAgentFor(time.Minute)
			s.locked(func() { s.agent.stepsLeft = step })
			time.Sleep(2 * time.Minute)
			s.locked(func() { reached, s.agent.stepsLeft = s.agent.stepsLeft <= 0, 0 })
			if s.runAgentFor(10 * time.Minute); s.runs("job") != 2 || len(s.instances("job")) != 1 {
				t.Fatalf("killed at step %d, it ran %d times and left %+v", step, s.runs("job"), s.instances("job"))
			}
			s.expectHistory("job", "create done", "run completed", "run completed")
		})
	}
}

func TestAManualJobKeepsItsAddressAndWaitsForItsStorage(t *testing.T) {
	simulate(t, func(s *sim) {
		s.bridgeSpec = "bridges: {br0: {pool: {subnet: 10.0.0.0/24}}}\n"
		s.set("job", "good1", manual, hourly, "interfaces: [{bridge: br0, address: auto}]")
		s.expectDeployed()
		s.set("web", "good2", "interfaces: [{bridge: br0, address: auto}]")
		s.expect(s.runAgentFor(61*time.Minute), "start web good2", "start job good1")
		address := runtime.AddressFact([]spec.Interface{{Bridge: "br0"}}, 0)
		if own, other := s.instances("job")[0].Facts[address], s.instances("web")[0].Facts[address]; own == "" || own == other {
			t.Fatalf("the job has the address %q, and web %q", own, other)
		}
		s.expect(s.planned())

		mount := s.engines[spec.KindContainer].Unmount(siteName, "job")
		s.expect(s.runAgentFor(61 * time.Minute))
		s.expectStatus("job", "completed", "volume job")
		s.expectNotRun("job", "volume job")
		mount()
		s.expect(s.runAgentFor(2*time.Minute), "start job good1")
	})
}

func TestRunWaitsForADependencyThatIsStarting(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "good7")
		s.set("job", "good1", manual, "depends_on: [db]")
		s.deploy()
		s.set("db", "good8")
		s.deployWith(Options{NoWait: true})
		s.did()
		_, _, err := s.runJob("job")
		s.must(err)
		s.expect(s.did(), "start job good1")
	})
}
