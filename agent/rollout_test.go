package agent

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"refit/internal/fleet"
	"refit/runtime"
	"refit/spec"
)

func TestARevisionThatFailsSoonAfterItWasReadyIsRolledBack(t *testing.T) {
	for name, test := range map[string]struct {
		config config
		then   func(*sim)
	}{
		"it dies after 3 s": {"brief2", func(*sim) {}},
		"it hangs":          {"good2", func(s *sim) { s.setHung("web", true) }},
		"its health check fails": {"good2", func(s *sim) {
			s.engines[spec.KindContainer].SetHealth(s.driver(spec.KindContainer).Named("web"), runtime.Unhealthy, "no answer")
		}},
	} {
		for how, keys := range map[string][]string{"replaced": {probed}, "reloaded": {probed, reloads}, "started first": {probed, startsFirst}} {
			t.Run(name+"/"+how, func(t *testing.T) {
				withSettledWeb(t, func(s *sim) {
					s.edit("web", test.config)
					s.runAgent(2 * time.Second)
					s.expectNotices("changed web")
					s.expectStatus("web", "ready", "")
					test.then(s)
					s.runAgent(30 * time.Second)
					s.expectServing("web", "good1")
					s.expect(s.runAgent(pastMonitor))
					if w := s.statusOf("web"); w.LastGood != w.Running || !strings.Contains(w.Reason, "failed") {
						s.Errorf("status says %+v", w)
					}
					s.expectRollbackNotices("web")
				}, keys...)
			})
		}
	}
}

func TestWhatTheMonitorDoesNotRollBack(t *testing.T) {
	for name, test := range map[string]struct {
		keys []string
		then func(*sim)
	}{
		"one crash":          {nil, func(s *sim) { s.crashByHand("web") }},
		"a reboot":           {nil, func(s *sim) { s.powerOff()() }},
		"a stop by hand":     {nil, func(s *sim) { s.stopByHand("web", false) }},
		"a hang after 1m":    {nil, func(s *sim) { time.Sleep(time.Minute); s.setHung("web", true) }},
		"a shorter monitor":  {[]string{"rollout: {monitor: 5s}"}, func(s *sim) { time.Sleep(5 * time.Second); s.setHung("web", true) }},
		"no monitor":         {[]string{"rollout: {monitor: 0s}"}, func(s *sim) { s.setHung("web", true) }},
		"on_failure: keep":   {[]string{"on_failure: keep"}, func(s *sim) { s.setHung("web", true) }},
		"a change of images": {[]string{"image: other"}, func(s *sim) { s.setHung("web", true) }},
	} {
		t.Run(name, func(t *testing.T) {
			withSettledWeb(t, func(s *sim) {
				s.engines[spec.KindContainer].Publish("other:latest", "second")
				s.edit("web", "good2", test.keys...)
				s.runAgent(time.Second)
				test.then(s)
				if s.runAgent(pastMonitor); s.configOf(s.instances("web")[0]) != "good2" {
					s.Errorf("it runs %+v", s.instances("web"))
				}
			}, probed)
		})
	}
}

func TestADependencyThatRestartedExcusesOnlyTheCrashesThatItMayHaveCaused(t *testing.T) {
	withSettledWeb(t, func(s *sim) {
		s.set("db", "good9")
		s.edit("web", "brief2", "depends_on: [db]")
		s.runAgent(time.Second)
		s.crashByHand("db")
		s.expect(s.runAgent(10 * time.Second))
		s.expect(s.runAgent(20*time.Second), "stop web brief2", "start web good1")
	})
}

func TestDeployDoesNotWaitForTheMonitorAndALaterAgentDoes(t *testing.T) {
	withSettledWeb(t, func(s *sim) {
		s.edit("web", "brief2")
		began := time.Now()
		if outcome := s.deployWith(Options{}); outcome.Failed() || time.Since(began) > time.Second {
			s.Errorf("after %s, the outcome is %+v", time.Since(began), outcome)
		}
		s.did()
		time.Sleep(20 * time.Second)
		s.expect(s.runAgent(time.Second), "stop web brief2", "start web good1")
	})
}

func TestARevisionThatFailedLateIsNoLongerOneToReturnTo(t *testing.T) {
	withSettledWeb(t, func(s *sim) {
		s.edit("web", "brief2")
		s.runAgent(time.Minute)
		s.edit("web", "good3")
		s.runAgent(time.Minute)
		s.expect(s.rollBack("web"), "stop web good3", "start web good1")
	})
}

func TestARollbackToARevisionWhoseMonitorWasCutShortBeginsThatAnew(t *testing.T) {
	for _, order := range []string{"stop-first", "start-first"} {
		withSettledWeb(t, func(s *sim) {
			for _, c := range []config{"brief2", "brief3", "hang4"} {
				s.edit("web", c)
				s.runAgent(2 * time.Second)
			}
			s.runAgent(pastMonitor)
			s.expectServing("web", "good1")
		}, "rollout: {order: "+order+", drain: 0s}", "ready: {log: serving, timeout: 12s}")
	}
}

func TestInAFleetALateFailureIsTold(t *testing.T) {
	simulate(t, func(s *sim) {
		s.joinFleet()
		s.set("web", "good1")
		s.runAgent(pastMonitor)
		s.set("web", "brief2")
		s.expect(s.runAgent(time.Minute), "stop web good1", "start web brief2", "stop web brief2", "start web good1")
		s.expectRow("web", fleet.Failed)
	})
}

func TestAHungWorkloadIsReportedOnceAndRestartedOnlyIfItAsks(t *testing.T) {
	withSettledWeb(t, func(s *sim) {
		s.runAgent(time.Second)
		s.setHung("web", true)
		s.expect(s.runAgent(pastMonitor))
		s.expectStatus("web", "unready", "")
		s.expectNotices("unready web")
		s.edit("web", "good1", "on_unready: restart")
		s.expect(s.runAgent(pastMonitor), "stop web good1", "start web good1")
		s.expectServing("web", "good1")
		s.expectNotices("recovered web")
	}, probed)
}

func TestOnUnreadyAlsoRestartsAFailedRevisionThatHasNoneToGoBackTo(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.setHung("web", true)
		s.expect(s.runAgent(pastMonitor), "stop web good1", "start web good1")
		s.expectServing("web", "good1")
	}, probed, "on_unready: restart")
}

func TestACrashLoopIsOneNotice(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("web", "crash1")
		s.runAgent(pastMonitor)
		s.stopAgent()
		s.runAgent(pastMonitor)
		s.expectNotices("failed web")
		s.set("web", "good2")
		s.runAgent(pastMonitor)
		s.expectNotices("changed web")
		s.set("web", "rejected3")
		s.runAgent(pastMonitor)
		s.expectNotices("failed web")
		s.set("web", "crash4")
		s.runAgent(pastMonitor)
		s.expectNotices("failed web", "rolled_back web")
	})
}

// crowd is twenty workloads that share a config, of which two may change at once.
type crowd struct{ *sim }

func withCrowd(t *testing.T, test func(crowd), keys ...string) {
	simulate(t, func(s *sim) {
		s.topSpec = "rollout: {max_parallel: 2}\n"
		for i := range 20 {
			s.entries[fmt.Sprint("w", i)] = entry{kind: spec.KindContainer, keys: append(keys, "check: ~")}
		}
		c := crowd{s}
		c.editAll("good1")
		if began := time.Now(); len(s.deploy()) != 20 || time.Since(began) > 3*time.Second {
			s.Fatalf("it took %s to create workloads, which the limit is not for", time.Since(began))
		}
		time.Sleep(pastMonitor)
		test(c)
	})
}

func (c crowd) editAll(to config) {
	for name, e := range c.entries {
		e.config = to
		c.entries[name] = e
	}
	c.save()
}

// serving counts those that serve a config, or with "" those that are down.
func (c crowd) serving(want config) (count int) {
	for i := range 20 {
		if c.serves(fmt.Sprint("w", i)) == want {
			count++
		}
	}
	return count
}

func (c crowd) expectAtMostTwoDown() {
	c.afterChange = func() {
		if down := c.serving(""); down > 2 {
			c.Errorf("%d workloads are down at once", down)
		}
	}
}

// reached counts the workloads that were started or reloaded with a config.
func reached(actions []string, c config) int {
	names := map[string]bool{}
	for _, action := range actions {
		if words := strings.Fields(action); words[0] != "stop" && config(words[2]) == c {
			names[words[1]] = true
		}
	}
	return len(names)
}

// waysToChange each return what was done.
var waysToChange = map[string]func(*sim) []string{
	"deploy": func(s *sim) []string { return s.deploy() },
	"an agent that keeps being restarted": func(s *sim) (did []string) {
		for _, run := range []int{20, 40, 70, 100, 7000, 2000} {
			did = append(did, s.runAgent(time.Duration(run)*time.Millisecond)...)
			s.stopAgent()
		}
		return did
	},
}

func TestMaxParallelBoundsHowManyChangeAtOnce(t *testing.T) {
	for name, change := range waysToChange {
		t.Run(name, func(t *testing.T) {
			withCrowd(t, func(c crowd) {
				c.expectAtMostTwoDown()
				c.editAll("good2")
				if did := change(c.sim); c.serving("good2") != 20 {
					c.Errorf("did %q", did)
				}
			})
		})
	}
}

func TestMaxParallelHoldsTheChangesThatCameWithOneThatFailed(t *testing.T) {
	for name, keys := range map[string][]string{"deploy": nil, "an agent that keeps being restarted": {reloads}} {
		t.Run(name, func(t *testing.T) {
			withCrowd(t, func(c crowd) {
				c.expectAtMostTwoDown()
				c.editAll("hang2")
				if did := append(waysToChange[name](c.sim), c.runAgent(10*time.Second)...); reached(did, "hang2") != 2 || c.serving("good1") != 20 {
					c.Fatalf("did %q", did)
				}
				for _, w := range c.status().Workloads {
					if w.State != "ready" || !strings.Contains(w.Reason, "failed") {
						c.Errorf("status says %+v", w)
					}
				}

				c.edit("w7", "good3") // an edit of its own did not come with them
				if did := c.runAgent(time.Second); c.serving("good3") != 1 || reached(did, "hang2") > 0 {
					c.Fatalf("did %q", did)
				}
				c.editAll("good4")
				if did := c.runAgent(5 * time.Second); c.serving("good4") != 20 {
					c.Errorf("did %q", did)
				}
			}, keys...)
		})
	}
}

func TestDeployTellsTheChangesThatFailedFromThoseThatItHeld(t *testing.T) {
	withCrowd(t, func(c crowd) {
		c.editAll("hang2")
		outcome, failed, held := c.deployWith(Options{}), 0, 0
		for _, r := range outcome.Workloads {
			if r.Error != "" {
				failed++
			} else if r.Held != "" {
				held++
			}
		}
		if failed != 2 || held != 18 || !outcome.Failed() {
			c.Errorf("%d failed and %d were held", failed, held)
		}
	})
}

func TestAChangeKeepsItsTurnUntilItsRollbackHasEnded(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.topSpec = "rollout: {max_parallel: 1}\n"
		s.set("other", "good8")
		s.edit("web", "stuck2")
		s.runAgent(7 * time.Second)
		s.edit("other", "good9")
		s.expect(s.runAgent(time.Minute), "stop web good1", "start web good1", "stop other good8", "start other good9")
		if web, other := s.instances("web")[0], s.instances("other")[0]; other.StartedAt.Sub(web.StartedAt) < loadTime {
			s.Errorf("%+v was started before %+v was ready", other, web)
		}
	}, reloads)
}

func TestAChangeKeepsItsTurnThroughAnEditJustAsItBecomesReady(t *testing.T) {
	for after := 50 * time.Millisecond; after < 100*time.Millisecond; after += 4 * time.Millisecond {
		withWeb(t, func(s *sim) {
			s.topSpec = "rollout: {max_parallel: 1}\n"
			s.set("worker", "good8")
			s.runAgent(time.Second)
			s.afterChange = func() {
				if s.serves("web") == "" && s.serves("worker") == "" {
					s.Errorf("after %s, both are down", after)
				}
			}
			s.edit("web", "good2")
			s.edit("worker", "good9")
			s.runAgent(after)
			s.edit("web", "hang3")
			s.runAgent(time.Minute)
		})
	}
}

func TestMaxParallelHoldsTheRestAfterALateFailure(t *testing.T) {
	withCrowd(t, func(c crowd) {
		c.editAll("brief2")
		if did := c.runAgent(pastMonitor); reached(did, "brief2") > 4 || c.serving("good1") != 20 {
			c.Errorf("did %q", did)
		}
	}, "ready: {stable: 2s}")
}

// crashNewWebOnce lets the host settle, changes web, and crashes it once in its monitor period.
func (s *sim) crashNewWebOnce() {
	s.runAgent(pastMonitor)
	s.edit("web", "good2")
	s.runAgent(5 * time.Second)
	s.crashWeb()
	s.runAgent(5 * time.Second)
}

func TestAFailureDoesNotHoldWhatItsOwnRetryWaitsFor(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.topSpec = "rollout: {max_parallel: 1}\n"
		s.set("db", "good6")
		s.set("cache", "good7", "depends_on: [db]")
		s.edit("web", "good1", "depends_on: [cache]")
		s.crashNewWebOnce()
		s.edit("db", "good8")
		s.runAgent(5 * time.Second)
		s.expectServing("db", "good6")
		s.expectStatus("db", "ready", "max_parallel") // although status knows nothing of the check that it has passed
		s.crashWeb()
		s.runAgent(10 * time.Second)
		s.expectServing("web", "good1")
		s.expectServing("db", "good8")
	})
}

func TestARevisionThatCrashedOnceKeepsATurnUntilItsMonitorPeriodEnds(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.topSpec = "rollout: {max_parallel: 1}\n"
		s.set("other", "good8")
		s.crashNewWebOnce()
		s.edit("other", "good9")
		s.runAgent(30 * time.Second)
		s.expectServing("other", "good8")
		s.runAgent(25 * time.Second)
		s.expectServing("other", "good9")
	})
}

func TestMaxParallelDelaysNoRepair(t *testing.T) {
	withCrowd(t, func(c crowd) {
		c.editAll("slow2")
		if did := c.runAgent(time.Second); reached(did, "slow2") != 2 {
			c.Fatalf("did %q", did)
		}
		c.expectStatus("w9", "ready", "max_parallel")
		c.stopByHand("w9", true)
		if did := c.runAgent(time.Second); len(did) != 1 || !strings.HasPrefix(did[0], "start w9") {
			c.Errorf("did %q", did)
		}
	}, "ready: {log: serving, timeout: 1h}")
}

func TestMaxParallelOfOneLetsDependentsFollow(t *testing.T) {
	withProxy(t, func(s *sim) {
		s.topSpec = "rollout: {max_parallel: 1}\n"
		s.set("a", "good5", "depends_on: [proxy]")
		s.deploy()
		s.edit("a", "good6")
		s.edit("web", "good2")
		s.edit("proxy", "good10")
		s.expectNoOutage("web")
		s.runAgent(time.Minute)
		for name, c := range map[string]config{"a": "good6", "web": "good2", "proxy": "good10"} {
			s.expectServing(name, c)
		}
	})
}
