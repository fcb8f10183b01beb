package agent

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

const (
	startsFirst    = "rollout: {order: start-first}"
	reloadsWithWeb = "depends_on: {web: {reload: true}}"
)

// expectNoOutage fails the test if, from now on, anything that refit does leaves a workload's name without an answer.
func (s *sim) expectNoOutage(name string) {
	s.afterChange = func() {
		if s.serves(name) == "" {
			s.Errorf("nothing answers as %s among %+v", name, s.instances(name))
		}
	}
}

// withProxy simulates a host on which web starts first, behind a proxy that is reloaded with it.
func withProxy(t *testing.T, test func(*sim)) {
	withWeb(t, func(s *sim) {
		s.set("proxy", "good9", reloads, reloadsWithWeb)
		s.expect(s.deploy(), "start proxy good9")
		test(s)
	}, startsFirst)
}

func TestStartFirstProvesPromotesReloadsDrainsAndStops(t *testing.T) {
	withProxy(t, func(s *sim) {
		s.expectNoOutage("web")
		s.edit("web", "good2")
		s.expect(s.runAgent(40*time.Millisecond), "overlap web good2")
		s.expect(s.runAgent(5*time.Second), "promote web good2", "reload proxy good9")
		s.expect(s.runAgent(500*time.Millisecond), "stop web good1")
		s.expect(s.runAgent(pastMonitor))
		s.expectServing("web", "good2")
		s.expectHistory("web", "create ready", "replace ready")
		s.expectSaid("to finish its work", 0)

		s.edit("web", "good3")
		s.expect(s.deploy("web"), "overlap web good3", "promote web good3", "reload proxy good9", "stop web good2")
		s.expectServing("web", "good3")
	})
}

func TestTheDrainBeginsOnceTheDependentsHaveReloaded(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("proxy", "good9", reloads, reloadsWithWeb)
		s.deploy()
		s.beforeStop = func(runtime.Instance) {
			if entries, _ := s.store().History("proxy"); len(entries) != 2 || entries[1].Action != "reload" || entries[1].Outcome != "ready" {
				s.Errorf("the old instance is stopped while the proxy's history is %+v", entries)
			}
		}
		s.edit("web", "good2")
		s.expect(s.deploy(), "overlap web good2", "promote web good2", "reload proxy good9", "stop web good1")
	}, "rollout: {order: start-first, drain: 0s}")
}

func TestAFailedStartBesideTheOldInstanceCostsNoRequest(t *testing.T) {
	for _, c := range []config{"crash2", "hang2"} {
		for name, keys := range map[string][]string{"a new file": nil, "a new image": {"image: other"}} {
			t.Run(string(c)+"/"+name, func(t *testing.T) {
				withProxy(t, func(s *sim) {
					s.engines[spec.KindContainer].Publish("other:latest", "second")
					s.expectNoOutage("web")
					s.expectNotices("changed web", "changed proxy")
					s.edit("web", c, keys...)
					tried := []string{"overlap web " + string(c), "stop web " + string(c)}
					s.expect(s.runAgent(pastMonitor), tried...)
					s.expectServing("web", "good1")
					s.expectStatus("web", "ready", "failed")
					s.expectNotices("failed web", "rolled_back web")

					if outcome := s.deployWith(Options{}); !outcome.Failed() || outcome.Workloads[1].RolledBack {
						s.Errorf("the outcome is %+v", outcome)
					}
					s.expect(s.did(), tried...)
				})
			})
		}
	}
}

func TestAWorkloadThatIsNotReadyIsStoppedFirst(t *testing.T) {
	withSettledWeb(t, func(s *sim) {
		s.setHung("web", true)
		s.runAgent(time.Minute)
		s.edit("web", "good2")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")
	}, startsFirst, probed)
}

func TestAnEditDuringAnOverlapCostsNoRequest(t *testing.T) {
	for first, after := range map[config]time.Duration{"hang2": time.Second, "good2": time.Second, "crash2": 60 * time.Millisecond} {
		for _, last := range []config{"good1", "good3", "crash3"} {
			t.Run(string(first+"/"+last), func(t *testing.T) {
				withProxy(t, func(s *sim) {
					s.expectNoOutage("web")
					s.edit("web", first)
					s.runAgent(after)
					want := s.serves("web")
					if s.edit("web", last); last.is(good) {
						want = last
					}
					s.runAgent(time.Minute)
					s.expectServing("web", want)
				})
			})
		}
	}
}

func TestTheOperatorsRollbackAndForceStartFirstToo(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.expectNoOutage("web")
		s.edit("web", "good2")
		s.deploy()
		s.expect(s.rollBack("web"), "overlap web good1", "promote web good1", "stop web good2")
		s.deploy("web")
		s.deployWith(Options{Force: true})
		s.expect(s.did(), "overlap web good2", "promote web good2", "stop web good2")
	}, startsFirst)
}

func TestANewInstanceThatDiesDuringTheDrainLeavesTheOldOneServing(t *testing.T) {
	withWeb(t, func(s *sim) {
		old := s.instances("web")[0]
		s.edit("web", "brief2")
		s.runAgent(pastMonitor)
		s.expectServing("web", "good1")
		if now := s.instances("web")[0]; now.ID != old.ID || !now.StartedAt.Equal(old.StartedAt) {
			s.Errorf("the instance was %+v and is now %+v", old, now)
		}
	}, "rollout: {order: start-first, drain: 30s}")
}

func TestANewInstanceThatIsPausedThroughItsTimeoutDoesNotTakeOver(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.expectNoOutage("web")
		s.edit("web", "hang2")
		s.runAgent(time.Second)
		next := s.instances("web")[1].ID
		s.engines[spec.KindContainer].Pause(next)
		s.expect(s.runAgent(time.Minute))
		s.engines[spec.KindContainer].Unpause(next)
		s.expect(s.runAgent(time.Minute), "stop web hang2")
	}, startsFirst)
}

func TestAStopOrRemovalDuringAnOverlapTakesBothInstances(t *testing.T) {
	for _, c := range []config{"hang2", "good2"} {
		for _, end := range []func(*sim){
			func(s *sim) { s.outcome("stop", func(p *process) (Outcome, error) { return p.Stop(p.ctx, "web") }) },
			func(s *sim) { s.drop("web"); s.deployWith(Options{Prune: true}) },
		} {
			withWeb(t, func(s *sim) {
				s.edit("web", c)
				s.runAgent(time.Second)
				if end(s); slices.ContainsFunc(s.instances("web"), plan.Active) {
					s.Errorf("it has the instances %+v", s.instances("web"))
				}
			}, startsFirst)
		}
	}
}

func TestAKillAtEveryStepOfAnOverlapKeepsAnInstanceServing(t *testing.T) {
	interruptOverlap(t, "good2", "good2", func(*sim) {})
}

func TestAPowerCutAtEveryStepOfAnOverlapOrItsFailureKeepsAnInstanceServing_Long(t *testing.T) {
	interruptOverlap(t, "good2", "good2", powerCut)
	interruptOverlap(t, "hang2", "good1", powerCut)
	interruptOverlap(t, "hang2", "good1", func(*sim) {})
}

func TestAStateFolderThatIsLostDuringAnOverlapCostsNoRequest(t *testing.T) {
	for _, after := range []time.Duration{30 * time.Millisecond, time.Second} { // before the name has moved, and after
		withProxy(t, func(s *sim) {
			s.expectNoOutage("web")
			s.edit("web", "good2")
			s.runAgent(after)
			s.stopAgent()
			s.must(os.RemoveAll(filepath.Join(s.root, "state")))
			did := slices.DeleteFunc(s.runAgent(time.Minute), func(action string) bool { return action == "promote web good2" })
			if len(did) < 2 || !slices.Equal(did[len(did)-2:], []string{"reload proxy good9", "stop web good1"}) {
				s.Errorf("did %q", did)
			}
			s.expectServing("web", "good2")
		})
	}
}

// interruptOverlap kills a deploy at each step in turn.
func interruptOverlap(t *testing.T, edit, want config, then func(*sim)) {
	for step, reached := 1, true; reached && !t.Failed(); step++ {
		withProxy(t, func(s *sim) {
			s.expectNoOutage("web")
			s.edit("web", edit, "check: ~")
			if reached = s.deployUntil(step, nil); !reached && step < 10 {
				s.Errorf("the change had only %d steps", step)
			}
			then(s)
			time.Sleep(time.Second)
			did := s.runAgent(10 * time.Second)
			s.expectServing("web", want)
			s.expectServing("proxy", "good9")
			// A proxy that restarted in the middle of its reload is replaced.
			promoted, reloaded := slices.Index(did, "promote web good2"), max(slices.Index(did, "reload proxy good9"), slices.Index(did, "start proxy good9"))
			if reloaded < promoted || edit == want && slices.Index(did, "stop web good1") < reloaded {
				s.Errorf("did %q", did)
			}
		})
	}
}

func TestADependentIsReloadedWhenItsDependencyIsReplacedAndOnlyThen(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("proxy", "good9")
		s.deploy()
		s.set("proxy", "good9", reloads, reloadsWithWeb) // so its instance cannot take other files
		s.expect(s.runAgent(time.Minute))
		s.edit("web", "good2")
		s.expect(s.runAgent(time.Minute), "reload web good2")
		s.edit("web", "good3", "environment: {A: a}")
		s.expect(s.runAgent(time.Minute), "stop web good2", "start web good3", "reload proxy good9")
		s.set("web", "crash4")
		s.expect(s.runAgent(time.Minute), "stop web good3", "start web crash4", "stop web crash4", "start web good3", "reload proxy good9")
	}, reloads)
}

func TestADependentThatChangesWithItsDependencyIsReloadedOnce(t *testing.T) {
	withProxy(t, func(s *sim) {
		s.edit("web", "good2")
		s.edit("proxy", "good10")
		s.expect(s.deploy(), "overlap web good2", "promote web good2", "reload proxy good10", "stop web good1")
	})
}

func TestADependentWhoseOwnEditIsHeldIsReloadedAllTheSame(t *testing.T) {
	for name, hold := range map[string]func(*sim){
		"by a window":       func(s *sim) { s.edit("proxy", "good10", "window: Sun 00:10-02:00 UTC") },
		"by a failed check": func(s *sim) { s.edit("proxy", "rejected10") },
		"by a mistake":      func(s *sim) { s.edit("proxy", "'{{ undefined }}'") },
	} {
		t.Run(name, func(t *testing.T) {
			withProxy(t, func(s *sim) {
				hold(s)
				s.expect(s.runAgent(time.Second))
				s.edit("web", "good2")
				s.expect(s.runAgent(time.Minute), "overlap web good2", "promote web good2", "reload proxy good9", "stop web good1")
			})
		})
	}
}

func TestARestartDoesNotFollowAReloadOfTheDependency(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("sidecar", "good9", "depends_on: {web: {restart: true}}")
		s.deploy()
		s.edit("web", "good2")
		s.expect(s.deploy(), "reload web good2")
	}, reloads)
}

func TestANewerEditWaitsUntilTheDependentsHaveLeftTheOldInstance(t *testing.T) {
	for _, proxy := range []config{"good9", "good10"} {
		withProxy(t, func(s *sim) {
			s.pause("proxy")
			s.edit("web", "good2")
			s.expect(s.runAgent(time.Minute), "overlap web good2", "promote web good2")
			s.edit("web", "good3")
			s.edit("proxy", proxy)
			s.expect(s.runAgent(time.Minute))
			s.expectStatus("web", "ready", "until proxy has been reloaded")
			s.resume("proxy")
			s.expect(s.runAgent(time.Minute),
				"reload proxy good9", "stop web good1", "overlap web good3", "promote web good3", "reload proxy "+string(proxy), "stop web good2")
		})
	}
}

func TestADependentWhoseWatchedFileFailedItsCheckKeepsTheOldInstance(t *testing.T) {
	for _, mended := range []string{"old", "renewed"} {
		certificate := filepath.Join(t.TempDir(), "certificate")
		withWeb(t, func(s *sim) {
			renew := func(content string) { s.must(os.WriteFile(certificate, []byte(content), 0o600)) }
			renew("old")
			s.set("proxy", "good9", reloads, reloadsWithWeb, "watch: ["+certificate+"]")
			s.deploy()
			renew("half written")
			s.edit("proxy", "rejected10")
			s.edit("web", "good2")
			s.expect(s.runAgent(time.Minute), "overlap web good2", "promote web good2")
			s.expectStatus("web", "ready", "until proxy has been reloaded")
			renew(mended)
			s.edit("proxy", "good9")
			s.expect(s.runAgent(time.Minute), "reload proxy good9", "stop web good1")
		}, startsFirst)
	}
}

func TestADependentIsReloadedWithItsDependencyAfterTheStateFolderWasLost(t *testing.T) {
	withProxy(t, func(s *sim) {
		s.must(os.RemoveAll(filepath.Join(s.root, "state")))
		s.edit("web", "good2", "check: ~")
		s.expect(s.deploy(), "stop web good1", "start web good2", "reload proxy good9")
	})
}
