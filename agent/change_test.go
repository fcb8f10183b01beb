package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

func TestNoStateBlocksAReplacement(t *testing.T) {
	for state, reach := range map[string]func(*sim){
		"running":       func(*sim) {},
		"paused":        func(s *sim) { s.engines[spec.KindContainer].Pause(s.instances("web")[0].ID) },
		"stopped":       func(s *sim) { s.stopByHand("web", false) },
		"removed":       func(s *sim) { s.stopByHand("web", true) },
		"crash-looping": func(s *sim) { s.set("web", "crash2", "on_failure: keep"); s.deploy() },
		"exited":        func(s *sim) { s.set("web", "crash2", "on_failure: keep", "restart: 'no'"); s.deploy() },
	} {
		for command, run := range map[string]func(*sim) []string{
			"deploy": func(s *sim) []string { return s.deploy() },
			"agent":  func(s *sim) []string { return s.runAgent(time.Second) },
		} {
			t.Run(state+"/"+command, func(t *testing.T) {
				withWeb(t, func(s *sim) {
					reach(s)
					s.set("web", "good3")
					if did := run(s); len(did) == 0 || did[len(did)-1] != "start web good3" {
						s.Errorf("did %q", did)
					}
				})
			})
		}
	}
}

func TestAFailedRevisionIsRolledBackAndTriedAgainOnlyIfSomethingCouldMendIt(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "crash2")
		thereAndBack := []string{"stop web good1", "start web crash2", "stop web crash2", "start web good1"}
		s.expect(s.runAgent(10*time.Minute), thereAndBack...)
		s.expectStatus("web", "ready", "failed: crash-looping, exit code 1")
		s.expectSaid("not tried again", 1)
		s.stopAgent()
		s.expect(s.runAgent(time.Minute))

		outcome := s.deployWith(Options{})
		s.expect(s.did(), thereAndBack...)
		if r := outcome.Workloads[0]; !outcome.Failed() || !r.RolledBack || !slices.Contains(r.Output, "bad config crash2") {
			s.Errorf("the result is %+v", r)
		}

		s.set("web", "crash2", "ready: {log: serving, timeout: 7s}")
		s.expect(s.runAgent(time.Minute), thereAndBack...)
	})
}

func TestWhatIsNotRolledBack(t *testing.T) {
	for name, test := range map[string]struct {
		keys    []string
		running config
	}{
		"the same image":          {nil, "good1"},
		"another image":           {[]string{"image: other"}, "crash2"},
		"another image, if asked": {[]string{"image: other", "on_failure: rollback"}, "good1"},
		"keep":                    {[]string{"on_failure: keep"}, "crash2"},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.engines[spec.KindContainer].Publish("other:latest", "second")
				s.set("web", "crash2", test.keys...)
				s.runAgent(time.Minute)
				if running := s.configOf(s.instances("web")[0]); running != test.running {
					s.Errorf("%s runs, want %s", running, test.running)
				}
			})
		})
	}
}

func TestNothingStopsBeforeTheImageAndTheCheck(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "rejected2")
		s.expect(s.deploy())
		s.expectStatus("web", "ready", "its check exited with code 1; nothing was stopped")

		s.set("web", "good3", "image: other")
		s.expect(s.runAgent(5 * time.Minute))
		s.expectSaid("no such image", 10) // after 0, 1, 3, 7, 15, 31 and 63 s, and then each minute
		s.engines[spec.KindContainer].Publish("other:latest", "second")
		s.expect(s.runAgent(time.Minute), "stop web good1", "start web good3")
	})
}

func TestAPullFollowsAMovedTag(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.engines[spec.KindContainer].Publish("app:latest", "second")
		s.expect(s.deploy())
		if r := s.deployWith(Options{Pull: true}).Workloads[0]; !slices.Equal(r.Reasons, []string{"its image changed on the host: first -> second"}) {
			s.Errorf("the result is %+v", r)
		}
		s.expect(s.did(), "stop web good1", "start web good1")
	})
}

func TestAMovedTagEndsAWait(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("web", "slow1", "ready: {log: serving, timeout: 1h}")
		s.expect(s.runAgent(time.Second), "start web slow1")
		s.engines[spec.KindContainer].Publish("app:latest", "second")
		s.must(s.driver(spec.KindContainer).Fetch(s.Context(), runtime.Revision{Definition: &spec.Container{Image: "app:latest"}}, true, func(string) {}))
		s.expect(s.runAgent(time.Minute), "stop web slow1", "start web slow1")
	})
}

func TestACrashLoopGetsOneFreshStartPerCommand(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("web", "crash1")
		s.expect(s.deploy(), "start web crash1")
		s.expect(s.runAgent(10 * time.Minute))
		s.expect(s.deploy(), "stop web crash1", "start web crash1")
	})
}

func TestReconfigureNeitherCreatesNorRemoves(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("old", "good2")
		s.deploy()
		s.drop("old")
		s.set("new", "good3")
		s.deployWith(Options{ExistingOnly: true})
		s.expect(s.did())
		s.deployWith(Options{ExistingOnly: true, Force: true})
		s.expect(s.did(), "stop web good1", "start web good1")
	})
}

func TestTheAgentKeepsTheLastValidConfigRunning(t *testing.T) {
	for name, spoil := range map[string]func(*sim){
		"the workload's template fails": func(s *sim) { s.set("web", "'{{ undefined }}'") },
		"the directory does not parse":  (*sim).breakSpec,
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				spoil(s)
				s.expect(s.runAgent(time.Minute))
				s.stopByHand("web", true)
				s.expect(s.runAgent(time.Second), "start web good1")
				if status := s.status(); len(status.Errors) == 0 || status.Workloads[0].InSync {
					s.Errorf("status says %+v", status)
				}
			})
		})
	}
}

func TestTheAgentSlowsDownForWhatKeepsBeingStopped(t *testing.T) {
	withWeb(t, func(s *sim) {
		starts := 0
		for range 600 {
			s.stopByHand("web", false)
			starts += len(s.runAgent(100 * time.Millisecond))
		}
		if starts < 5 || starts > 12 {
			s.Errorf("%d starts in a minute", starts)
		}
	})
}

func TestAlteredFilesRestartAndMissingOnesDoNot(t *testing.T) {
	withWeb(t, func(s *sim) {
		file := filepath.Join(s.store().FilesDir("web", plan.RefOf(s.instances("web")[0])), "app.conf")
		s.must(os.Remove(file))
		s.expect(s.deploy())
		if content, err := os.ReadFile(file); string(content) != "good1" {
			s.Fatalf("the file has %q: %v", content, err)
		}
		s.must(os.WriteFile(file, []byte("other"), 0o600))
		s.expect(s.deploy(), "stop web good1", "start web good1")
	})
}

func TestALostStateFolderRestartsNothing(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.must(os.RemoveAll(filepath.Join(s.root, "state")))
		s.expect(s.runAgent(time.Minute))
		s.expectStatus("web", "ready", "")
	})
}

func TestAKillAtEveryStepOfAChangeEndsWithOneGoodInstance(t *testing.T) {
	for _, test := range []struct {
		edit entry
		want config
		// retried has a deploy come before the agent.
		retried bool
	}{
		{entry{kind: spec.KindContainer, config: "good2"}, "good2", false},
		{entry{kind: spec.KindProcess, config: "good2"}, "good2", false},
		{entry{kind: spec.KindContainer, config: "crash2"}, "good1", false},
		{entry{kind: spec.KindContainer, config: "hang2"}, "good1", false},
		{entry{kind: spec.KindContainer, config: "hang2"}, "good1", true},
	} {
		edit, want := test.edit.config, test.want
		for step, killed := 1, true; killed; step++ {
			withWeb(t, func(s *sim) {
				s.entries["web"] = test.edit
				s.save()
				killed = s.deployUntil(step, nil)
				if s.locked(func() { s.trouble.slowKind = spec.KindContainer }); test.retried {
					s.deploy()
				}
				s.runAgent(20 * time.Second)
				if all := s.instances("web"); len(all) != 1 || s.configOf(all[0]) != want || s.statusOf("web").State != "ready" {
					s.Errorf("after a kill at step %d of %s, there is %+v", step, edit, all)
				}
				if !killed && step < 10 {
					s.Errorf("the change had only %d steps", step)
				}
			})
		}
	}
}

func TestTwoDeploysAndTheAgentMakeOneReplacement(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.startAgent()
		s.set("web", "good2")
		for range 2 {
			s.start("deploy", func(p *process) {
				if outcome, err := p.Deploy(p.ctx, Options{}); err != nil || outcome.Failed() {
					s.Errorf("got %+v, %v", outcome, err)
				}
			})
		}
		s.expect(s.runAgent(time.Minute), "stop web good1", "start web good2")
	})
}

func TestWithoutAWaitARevisionStillBecomesTheLastGoodOne(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good2")
		s.deployWith(Options{NoWait: true})
		s.expectStatus("web", "starting", "waiting for output that matches")
		time.Sleep(time.Second)
		s.expectStatus("web", "ready", "")
		s.did()
		s.set("web", "crash3")
		s.expect(s.deploy(), "stop web good2", "start web crash3", "stop web crash3", "start web good2")
	})
}

func TestOnlyTheRevisionsThatCanBeReturnedToAreKept(t *testing.T) {
	withWeb(t, func(s *sim) {
		for i := range 8 {
			s.set("web", config(fmt.Sprint("good", i+2)))
			s.deploy()
		}
		if kept, err := os.ReadDir(filepath.Join(s.root, "state", siteName, "revisions", "web")); len(kept) != 5 {
			s.Errorf("%d revisions are kept: %v", len(kept), err)
		}
	})
}

func TestAStartThatTheEngineRefusesIsRolledBack(t *testing.T) {
	withWeb(t, func(s *sim) {
		other := s.engines[spec.KindContainer].Driver(runtime.Site{Name: "other"})
		holder, err := other.Stage(s.Context(), runtime.Revision{
			Tag: runtime.Tag{Claims: []string{"port 80/tcp"}}, Definition: &spec.Container{}, Files: []spec.File{{Content: []byte(good)}},
		})
		s.must(err)
		s.must(other.Activate(s.Context(), holder))
		s.set("web", "good2", "ports: ['80:80']")
		if r := s.deployWith(Options{}).Workloads[0]; !strings.Contains(r.Error, "port 80/tcp is in use") {
			s.Errorf("the result is %+v", r)
		}
		s.expect(s.did(), "stop web good1", "cannot start web good2", "start web good1")
	})
}

func TestAWrongProbeDoesNotSpoilTheLastGoodRevision(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good1", "ready: {log: never, timeout: 2s}")
		if !s.deployWith(Options{}).Failed() {
			s.Error("the wrong probe passed")
		}
		s.set("web", "crash2")
		s.expect(s.deploy(), "stop web good1", "start web crash2", "stop web crash2", "start web good1")
		s.expectStatus("web", "ready", "failed")
	})
}
