package agent

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/spec"
)

const onImageChange = "job: on_image_change"

func (s *sim) publish(image, id string) { s.engines[spec.KindContainer].Publish(image, id) }

func (s *sim) adopt(names ...string) []string {
	s.Helper()
	s.deployWith(Options{Adopt: true, Names: names})
	return s.did()
}

// force is `refit reconfigure --force`.
func (s *sim) force(name string) []string {
	s.Helper()
	s.deployWith(Options{ExistingOnly: true, Force: true, Names: []string{name}})
	return s.did()
}

// expectPlanned ends the test unless the plan has these words in a note or the hold of a workload's step.
func (s *sim) expectPlanned(opts Options, name, words string) {
	s.Helper()
	var planned Plan
	s.do("plan", func(p *process) (err error) { planned, err = p.Plan(p.ctx, opts); return err })
	if !slices.ContainsFunc(planned.Steps, func(step Step) bool {
		return step.Name == name && strings.Contains(step.Held+strings.Join(step.Notes, "\n"), words)
	}) {
		s.Fatalf("the plan is %+v, want %q for %s", planned.Steps, words, name)
	}
}

// withOriginalAPI simulates a host on which others run api, which waits for a job. Its image has been pulled.
func withOriginalAPI(t *testing.T, image string, jobKeys []string, test func(*sim)) {
	simulate(t, func(s *sim) {
		s.set("other", "good9")
		s.deploy()
		s.originals["api"] = &original{image: image}
		s.set("job", "good1", jobKeys...)
		s.set("api", "good2", "depends_on: [job]", "adopts: api")
		test(s)
	})
}

func TestAMigrationRunsOnceForEachNewImage(t *testing.T) {
	for _, pruned := range []bool{false, true} {
		simulate(t, func(s *sim) {
			s.set("db", "good7")
			s.set("job", "good1", onImageChange, "depends_on: {db: {restart: true}}")
			s.set("api", "good2", "depends_on: [job]")
			s.expect(s.deploy(), "start db good7", "start job good1", "start api good2")
			if pruned {
				s.stopByHand("job", true)
			}
			s.set("db", "good8")
			s.expect(s.deploy(), "stop db good7", "start db good8")
			s.set("job", "good3", onImageChange)
			s.set("api", "good4", "depends_on: [job]")
			s.expect(s.runAgent(time.Minute), "stop api good2", "start api good4")
			s.expectStatus("job", "completed", "")

			s.drop("db")
			s.deploy()
			s.publish("app:latest", "second")
			s.expect(s.deploy())
			s.deployWith(Options{Pull: true})
			s.expect(s.did(), "start job good3", "stop api good4", "start api good4")

			s.publish("same:latest", "second")
			s.set("job", "good3", onImageChange, "image: same")
			s.expect(s.deploy())
			s.expect(s.force("job"), "start job good3")
		})
	}
}

func TestAFailedMigrationRunsAgainWhenItsConfigIsFixed(t *testing.T) {
	for _, bad := range []config{"crash3", "slow3"} {
		simulate(t, func(s *sim) {
			s.publish("next:latest", "second")
			s.set("job", "good1", onImageChange)
			s.set("api", "good2", "depends_on: [job]")
			s.deploy()
			s.set("job", bad, onImageChange, "image: next", "ready: {timeout: 1s}")
			s.set("api", "good2", "depends_on: [job]", "image: next")
			s.expect(s.runAgent(3*time.Second), "start job "+string(bad))
			s.expectStatus("api", "ready", "waiting for job")
			s.set("job", "good4", onImageChange, "image: next")
			did := slices.DeleteFunc(s.runAgent(time.Minute), func(action string) bool { return action == "stop job slow3" })
			s.expect(did, "start job good4", "stop api good2", "start api good2")
		})
	}
}

func TestAdoptionRunsNoJobOnExistingData(t *testing.T) {
	for _, job := range []string{"job: once", onImageChange} {
		withOriginalAPI(t, "first", []string{job, "depends_on: [db]"}, func(s *sim) {
			s.originals["db"] = &original{image: "first"}
			s.set("db", "good3", "adopts: db")
			s.expectPlanned(Options{}, "job", "api has data already and is yet to be adopted")
			s.expectPlanned(Options{Adopt: true, Names: []string{"api"}}, "job", "it counts as done and does not run, as api is adopted")
			s.expect(s.adopt("db"), "start db good3")
			s.expect(s.deploy())
			s.expect(s.runAgent(time.Minute))
			s.expectStatus("job", "missing", "`refit reconfigure --force job` runs it anyway")

			s.expect(s.adopt("api"), "start api good2")
			s.expectHistory("job", "adopt completed")
			s.set("job", "good4", job)
			s.set("api", "good6", "depends_on: [job]")
			s.expect(s.runAgent(time.Hour), "stop api good2", "start api good6")
			s.expectStatus("job", "completed", "")
			s.expect(s.force("job"), "start job good4")
		})
	}
}

func TestAJobThatIsDoneNeedsNeitherItsDependenciesNorItsImage(t *testing.T) {
	withOriginalAPI(t, "first", []string{"job: once", "depends_on: [db]", "image: gone"}, func(s *sim) {
		s.set("db", "good3")
		s.expect(s.adopt("api"), "start api good2")
		s.expect(s.deploy(), "start db good3")
	})
}

func TestAJobCanBeRunBeforeTheAdoption(t *testing.T) {
	withOriginalAPI(t, "first", []string{"job: once"}, func(s *sim) { s.expect(s.force("job"), "start job good1") })
}

func TestAJobWaitsWhileAWorkloadThatMayHaveItsDataIsInvalid(t *testing.T) {
	withOriginalAPI(t, "first", []string{"job: once"}, func(s *sim) {
		s.set("other", "good9", "adopts: other")
		s.set("api", "good2", "depends_on: [job]", "user: '{{ undefined }}'")
		s.expect(s.runAgent(time.Minute))
		s.expectStatus("job", "missing", "while api is invalid")
	})
}

func TestAMigrationRunsAtAdoptionOnlyIfAnImageChanges(t *testing.T) {
	for _, test := range []struct {
		original, job string
		runs          bool
	}{{"first", "tools", false}, {"older", "app", true}, {"older", "tools", true}} {
		withOriginalAPI(t, test.original, []string{onImageChange, "image: " + test.job}, func(s *sim) {
			s.publish("tools:latest", "tools")
			s.expect(s.deploy())
			if test.runs {
				s.expectPlanned(Options{Adopt: true}, "job", "it runs on the adopted data")
				s.expect(s.adopt(), "start job good1", "start api good2")
			} else {
				s.expect(s.adopt(), "start api good2")
			}
			s.expect(s.deploy())
			s.publish(test.job+":latest", "newer")
			s.deployWith(Options{Pull: true, Names: []string{"job"}})
			s.expect(s.did(), "start job good1")
		})
	}
}

func TestAMigrationRunsIfTheAdoptionPullsANewImage(t *testing.T) {
	withOriginalAPI(t, "first", []string{onImageChange}, func(s *sim) {
		s.publish("app:latest", "second")
		s.deployWith(Options{Adopt: true, Pull: true, Names: []string{"job", "api"}})
		s.expect(s.did(), "start job good1", "start api good2")
	})
}

func TestOnlyDependentsAndSharedDataTieAJobToAnAdoption(t *testing.T) {
	withOriginalAPI(t, "first", []string{"job: once", "depends_on: [earlier]"}, func(s *sim) {
		s.topSpec = "volumes: {data: {}, logs: {}}\n"
		s.set("api", "good2", "depends_on: [job]", "adopts: api", "volumes: ['data:/data', 'logs:/var/log/app']")
		s.set("earlier", "good3", "job: once")
		s.set("shares", "good4", "job: once", "volumes: ['data:/srv']")
		s.set("fresh", "good5", "job: once", "volumes: ['data:/srv:ro', 'logs:/var/log/app']")
		s.expect(slices.Sorted(slices.Values(s.adopt())), "start api good2", "start fresh good5")
	})
}

func TestAnAdoptionThatIsKilledAtAnyStepIsFinishedWithoutItsJob(t *testing.T) {
	for step, reached := 1, true; reached; step++ {
		withOriginalAPI(t, "first", []string{"job: once"}, func(s *sim) {
			<-s.start("deploy", func(p *process) {
				s.locked(func() { p.stepsLeft = step })
				_, _ = p.Deploy(p.ctx, Options{Adopt: true}) // what follows it is what counts
				s.locked(func() { reached = p.stepsLeft <= 0 })
			}).ended
			did := s.runAgent(time.Minute)
			if o := s.originals["api"]; o != nil && o.setAside {
				t.Fatalf("after a kill at step %d, the original is still set aside", step)
			}
			if did = append(did, s.adopt()...); slices.Contains(did, "start job good1") {
				t.Fatalf("after a kill at step %d, refit did %q", step, did)
			}
			s.expectServing("api", "good2")
		})
	}
}

// afterAnUpgradeByOthers simulates a host on which another program has replaced api, with the image next.
func afterAnUpgradeByOthers(t *testing.T, test func(s *sim, declare func(config))) {
	simulate(t, func(s *sim) {
		s.set("job", "good1", onImageChange)
		s.set("api", "good2", "depends_on: [job]", "on_failure: rollback")
		s.deploy()
		s.stopByHand("api", true)
		s.publish("next:latest", "second")
		s.originals["api"] = &original{image: "second"}
		test(s, func(c config) {
			s.set("job", "good1", onImageChange, "image: next")
			s.set("api", c, "depends_on: [job]", "on_failure: rollback", "image: next")
		})
	})
}

func TestAWorkloadThatOthersHaveUpgradedIsAdoptedAgain(t *testing.T) {
	afterAnUpgradeByOthers(t, func(s *sim, declare func(config)) {
		s.expect(s.runAgent(time.Minute))
		s.expectStatus("api", "missing", "`refit deploy --adopt api` takes it over again")
		s.expectPlanned(Options{Adopt: true}, "api", "api still has an earlier one")
		s.expect(s.adopt())

		declare("good3")
		s.expect(s.deploy())
		s.expect(s.adopt(), "remove job good1", "start api good3")
		s.expect(s.runAgent(time.Hour))
		s.expectStatus("job", "completed", "")

		s.publish("next:latest", "third")
		s.deployWith(Options{Pull: true})
		s.expect(s.did(), "start job good1", "stop api good3", "start api good3")
	})
}

func TestASecondAdoptionThatFailsDoesNotReturnToTheOldImage(t *testing.T) {
	for _, bad := range []config{"crash3", "rejected3"} {
		afterAnUpgradeByOthers(t, func(s *sim, declare func(config)) {
			declare(bad)
			did := append(s.adopt(), s.runAgent(time.Hour)...)
			if o := s.originals["api"]; slices.Contains(did, "start api good2") || o == nil || o.setAside {
				t.Fatalf("with %s, refit did %q, and the original is %+v", bad, did, o)
			}
			s.set("api", "good2")
			s.expectPlanned(Options{Adopt: true}, "api", "api still has an earlier one")
			s.expect(s.adopt("api"))
			declare("good4")
			s.expect(s.adopt(), "start api good4")
			if record, _ := s.store().Record("api"); len(record.Good) != 1 {
				t.Errorf("a rollback could return to %+v", record.Good)
			}
		})
	}
}

func TestAJobThatIsAddedAfterTheAdoptionRuns(t *testing.T) {
	for _, job := range []string{"job: once", onImageChange} {
		withOriginalAPI(t, "first", []string{job}, func(s *sim) {
			s.expect(s.adopt(), "start api good2")
			s.set("later", "good5", job)
			s.set("api", "good2", "depends_on: [job, later]", "adopts: api")
			s.expect(s.runAgent(time.Hour), "start later good5")
		})
	}
}

func TestAJobThatWasInvalidDuringTheAdoptionDoesNotRunOnceItIsFixed(t *testing.T) {
	withOriginalAPI(t, "first", []string{"job: once", "user: '{{ undefined }}'"}, func(s *sim) {
		s.topSpec = "volumes: {data: {}}\n"
		s.set("api", "good2", "adopts: api", "volumes: ['data:/data']")
		s.expect(s.adopt("api"), "start api good2")
		s.set("job", "good1", "job: once", "volumes: ['data:/data']")
		s.expect(s.deploy())
		s.expectStatus("job", "completed", "")
	})
}

func TestAFailedMigrationIsNotRolledBackToTheOldImage(t *testing.T) {
	simulate(t, func(s *sim) {
		s.publish("next:latest", "second")
		s.set("job", "good1", onImageChange)
		s.deploy()
		s.set("job", "crash2", onImageChange, "image: next")
		s.expect(s.runAgent(time.Hour), "start job crash2")
	})
}

// interruptAdoption presses Ctrl-C while the deploy waits.
func (s *sim) interruptAdoption() []string {
	<-s.start("deploy", func(p *process) {
		ctx, cancel := context.WithTimeout(p.ctx, time.Second)
		defer cancel()
		_, _ = p.Deploy(ctx, Options{Adopt: true}) // what it leaves is what counts
	}).ended
	return s.did()
}

func TestAnInterruptedAdoptionPutsAServiceBackAndLetsAJobFinish(t *testing.T) {
	simulate(t, func(s *sim) {
		s.originals["api"], s.originals["job"] = &original{image: "first"}, &original{image: "first"}
		s.set("api", "hang1")
		s.set("job", "slow2", "job: on_change", "ready: {timeout: 1h}")
		did := s.interruptAdoption()
		if s.originals["api"].setAside || !slices.Contains(did, "stop api hang1") || slices.Contains(did, "stop job slow2") {
			t.Fatalf("refit did %q, and the original of api is %+v", did, s.originals["api"])
		}
		s.expect(s.adopt("job"))
		s.expectStatus("job", "completed", "")
	})
}
