package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/fleet"
	"refit/internal/secret"
	"refit/spec"
)

const (
	reloads  = "reload: {signal: SIGHUP, log: reloaded}"
	probed   = "ready: {exec: [probe], timeout: 6s, interval: 3s, failures: 2}"
	twoFiles = "files: {/app.conf: {content: CONFIG}, /more/app.conf: {content: CONFIG}}"

	// pastMonitor is long enough for a change, and for the time after it in which it can still fail.
	pastMonitor = 80 * time.Second
)

// edit gives a workload another config, and keeps its keys.
func (s *sim) edit(name string, c config, more ...string) {
	e := s.entries[name]
	e.config, e.keys = c, append(more, e.keys...)
	s.entries[name] = e
	s.save()
}

// withSettledWeb is withWeb, once the first revision can no longer fail.
func withSettledWeb(t *testing.T, test func(*sim), keys ...string) {
	withWeb(t, func(s *sim) {
		time.Sleep(pastMonitor)
		s.expectNotices("changed web")
		test(s)
	}, keys...)
}

func TestAChangedFileIsReloaded(t *testing.T) {
	for _, keys := range [][]string{
		{"reload: SIGHUP"}, {reloads}, {reloads, probed}, {"reload: {exec: [reload]}", probed}, {reloads, twoFiles}, {reloads, startsFirst},
		{reloads, "ready: {stable: 2s}"},
	} {
		t.Run(strings.Join(keys, ", "), func(t *testing.T) {
			withSettledWeb(t, func(s *sim) {
				s.edit("web", "good2")
				s.expect(s.planned(), "reload web")
				if outcome := s.deployWith(Options{}); outcome.Failed() || outcome.Workloads[0].Action != "reload" {
					s.Errorf("the outcome is %+v", outcome)
				}
				s.expect(s.did(), "reload web good2")
				s.edit("web", "good3")
				s.expect(s.runAgent(pastMonitor), "reload web good3")
				s.expectServing("web", "good3")
				if w := s.statusOf("web"); !w.InSync || w.LastGood != w.Desired || s.runs("web") != 1 {
					s.Errorf("after %d starts, status says %+v", s.runs("web"), w)
				}
				s.expectHistory("web", "create ready", "reload ready", "reload ready")
				s.expectNotices("changed web", "changed web")
			}, keys...)
		})
	}
}

func TestAProcessIsReloadedToo(t *testing.T) {
	simulate(t, func(s *sim) {
		s.setProcess("web", "good1", reloads)
		s.deploy()
		s.edit("web", "good2")
		s.expect(s.deploy(), "reload web good2")
		s.expectServing("web", "good2")
	})
}

func TestAChangeOfAWatchedFileIsReloaded(t *testing.T) {
	certificate := filepath.Join(t.TempDir(), "certificate")
	simulate(t, func(s *sim) {
		s.must(os.WriteFile(certificate, []byte("old"), 0o600))
		s.set("web", "good1", reloads, "watch: ["+certificate+"]")
		s.deploy()
		s.must(os.WriteFile(certificate, []byte("renewed"), 0o600))
		s.expect(s.planned(), "reload web")
		s.expect(s.runAgent(pastMonitor), "reload web good1")
		s.expect(s.deploy())
	})
}

func TestAWatchedFileThatAReloadTurnsDownCostsNoOutage(t *testing.T) {
	certificate := filepath.Join(t.TempDir(), "certificate")
	simulate(t, func(s *sim) {
		renew := func(content string) { s.must(os.WriteFile(certificate, []byte(content), 0o600)); s.save() }
		renew("old")
		s.set("web", "good1", startsFirst)
		s.set("proxy", "good9", reloads, reloadsWithWeb, "watch: ["+certificate+"]")
		s.deploy()
		s.expectNoOutage("proxy")
		renew("ignored1")
		s.expect(s.runAgent(time.Minute), "reload proxy good9", "reload proxy good9")
		s.expectStatus("proxy", "ready", "failed")

		s.edit("web", "good2") // which the proxy cannot follow, so it needs the old instance
		if did := s.runAgent(time.Minute); slices.Contains(did, "stop web good1") {
			s.Fatalf("did %q", did)
		}
		renew("mended")
		s.runAgent(time.Minute)
		s.expectServing("web", "good2")
		s.expectServing("proxy", "good9")
	})
}

func TestAChangedSecretIsReloadedOnlyIfItIsInReloadableFilesAlone(t *testing.T) {
	const inFile = "files: {/app.conf: {content: CONFIG}, /key: {content: '{{ word }}'}}"
	for name, test := range map[string]struct{ keys, want []string }{
		"in a file":                    {[]string{inFile}, []string{"reload web good1"}},
		"also in the environment":      {[]string{inFile, "environment: {KEY: '{{ word }}'}"}, []string{"stop web good1", "start web good1"}},
		"in a file with reload: false": {[]string{strings.Replace(inFile, "}}'", "}}', reload: false", 1)}, []string{"stop web good1", "start web good1"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				for _, word := range []string{"old", "new"} {
					sealed, err := secret.Encrypt(word, []string{recipient})
					s.must(err)
					s.did()
					s.topSpec = "vars: {word: !age " + sealed + "}\n"
					s.set("web", "good1", append(test.keys, reloads)...)
					s.deployWith(Options{})
				}
				s.expect(s.did(), test.want...)
				if key, err := os.ReadFile(filepath.Join(s.instances("web")[0].Dir, "key")); string(key) != "new" {
					s.Errorf("its file has %q: %v", key, err)
				}
			})
		})
	}
}

func TestAnyOtherChangeReplacesAWorkloadThatHasReload(t *testing.T) {
	files := func(more string) string { return "files: {/app.conf: {content: CONFIG}, " + more + "}" }
	for name, change := range map[string][2]string{
		"a file with reload: false": {files("/boot: {content: a, reload: false}"), files("/boot: {content: b, reload: false}")},
		"a file that is copied":     {files("/boot: {content: a, delivery: copy}"), files("/boot: {content: b, delivery: copy}")},
		"a new file":                {files(""), files("/more: {content: a}")},
		"a file that is gone":       {files("/more: {content: a}"), files("")},
		"a mode":                    {files("/more: {content: a}"), files("/more: {content: a, mode: '0600'}")},
		"the environment":           {"environment: {A: a}", "environment: {A: b}"},
		"the image":                 {"image: app", "image: other"},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.engines[spec.KindContainer].Publish("other:latest", "second")
				s.set("web", "good2", reloads, change[1])
				s.expect(s.planned(), "replace web")
				s.expect(s.deploy(), "stop web good1", "start web good2")
				s.edit("web", "good3")
				s.expect(s.deploy(), "reload web good3")
			}, reloads, change[0])
		})
	}
}

func TestAMovedTagAndForceReplaceAWorkloadThatHasReload(t *testing.T) {
	for _, opts := range []Options{{Pull: true}, {Force: true}} {
		withWeb(t, func(s *sim) {
			s.engines[spec.KindContainer].Publish("app:latest", "second")
			s.edit("web", "good2")
			s.deployWith(opts)
			s.expect(s.did(), "stop web good1", "start web good2")
		}, reloads)
	}
}

func TestAWorkloadThatIsNotReadyIsReplacedAndNotReloaded(t *testing.T) {
	for state, reach := range map[string]func(*sim){
		"paused":         func(s *sim) { s.engines[spec.KindContainer].Pause(s.instances("web")[0].ID) },
		"stopped":        func(s *sim) { s.stopByHand("web", false) },
		"crash-looping":  func(s *sim) { s.edit("web", "crash2", "on_failure: keep"); s.deploy() },
		"failed":         func(s *sim) { s.edit("web", "hang2", "on_failure: keep"); s.deploy() },
		"starting":       func(s *sim) { s.edit("web", "slow2"); s.deployWith(Options{Force: true, NoWait: true}) },
		"hung, unseen":   func(s *sim) { s.setHung("web", true) },
		"hung, and seen": func(s *sim) { s.setHung("web", true); s.runAgent(time.Minute); s.expectStatus("web", "unready", "") },
	} {
		for command, run := range map[string]func(*sim) []string{
			"deploy": func(s *sim) []string { return s.deploy() },
			"agent":  func(s *sim) []string { return s.runAgent(2 * time.Second) },
		} {
			t.Run(state+"/"+command, func(t *testing.T) {
				withSettledWeb(t, func(s *sim) {
					reach(s)
					s.edit("web", "good3")
					if did := run(s); slices.Contains(did, "reload web good3") || !slices.Contains(did, "start web good3") {
						s.Errorf("did %q", did)
					}
				}, reloads, probed)
			})
		}
	}
}

func TestAddingOrRemovingReloadRestartsNothing(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good1", reloads)
		s.expect(s.planned())
		s.expect(s.runAgent(time.Minute))
		s.edit("web", "good2")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")
		s.edit("web", "good3")
		s.expect(s.runAgent(time.Second), "reload web good3")
		s.set("web", "good3")
		s.expect(s.runAgent(time.Minute))
		s.edit("web", "good4")
		s.expect(s.runAgent(time.Second), "stop web good3", "start web good4")
	})
}

func TestNothingIsWrittenOrSignalledBeforeTheCheck(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.edit("web", "rejected2")
		s.expect(s.deploy())
		s.crashByHand("web")
		s.expect(s.runAgent(time.Minute))
		s.expectServing("web", "good1")
	}, reloads)
}

func TestAFailedReloadIsUndoneByAnotherAndElseByANewInstance(t *testing.T) {
	for c, want := range map[config][]string{
		"ignored2": {"reload web ignored2", "reload web good1"},
		"hang2":    {"reload web hang2", "reload web good1"},
		"stuck2":   {"reload web stuck2", "reload web good1", "stop web good1", "start web good1"},
		"crash2":   {"reload web crash2", "stop web crash2", "start web good1"},
	} {
		t.Run(string(c), func(t *testing.T) {
			withSettledWeb(t, func(s *sim) {
				s.edit("web", c)
				s.expect(s.runAgent(pastMonitor), want...)
				s.expectServing("web", "good1")
				s.expectStatus("web", "ready", "failed")
				s.expectRollbackNotices("web")

				outcome := s.deployWith(Options{})
				s.expect(s.did(), want...)
				if r := outcome.Workloads[0]; !outcome.Failed() || !r.RolledBack {
					s.Errorf("the result is %+v", r)
				}
				s.crashByHand("web") // the old bytes are back for a start too
				s.expect(s.runAgent(time.Minute))
				s.expectServing("web", "good1")
				s.edit("web", "good3")
				s.expect(s.runAgent(time.Second), "reload web good3")
			}, reloads, probed)
		})
	}
}

func TestAReloadWithoutALineToProveItStillFails(t *testing.T) {
	for _, c := range []config{"crash2", "hang2", "stuck2"} {
		t.Run(string(c), func(t *testing.T) {
			withSettledWeb(t, func(s *sim) {
				s.edit("web", c)
				if outcome := s.deployWith(Options{}); !outcome.Failed() {
					s.Errorf("the outcome is %+v", outcome)
				}
				s.expectServing("web", "good1")
			}, "reload: SIGHUP", probed)
		})
	}
}

func TestTheLineOfAnEarlierReloadProvesNothing(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.edit("web", "good2")
		s.deploy()
		s.edit("web", "ignored3")
		if r := s.deployWith(Options{}).Workloads[0]; !r.RolledBack || !slices.Contains(r.Output, "bad config ignored3") {
			s.Errorf("the result is %+v", r)
		}
		s.expectServing("web", "good2")
	}, reloads)
}

func TestTheLateLineOfAReloadThatAnEditCutOffProvesNothing(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.edit("web", "good2")
		s.runAgent(loadTime / 2)
		s.edit("web", "ignored3")
		s.runAgent(time.Minute)
		s.expectServing("web", "good1")
	}, reloads)
}

func TestAReloadWhoseCommandFailsIsNotCountedAsDone(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.edit("web", "good2")
		if outcome := s.deployWith(Options{}); !outcome.Failed() {
			s.Errorf("the outcome is %+v", outcome)
		}
		s.expectServing("web", "good1")
	}, "reload: {exec: ['false']}")
}

func TestAReloadWaitsForItsWindow(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.edit("web", "good2", "window: Sat 00:10-02:00 UTC")
		s.expect(s.runAgent(9 * time.Minute))
		s.expectStatus("web", "ready", "opens Sat 1 Jan 00:10")
		s.expect(s.runAgent(2*time.Minute), "reload web good2")
	}, reloads)
}

func TestInAFleetAReloadNeedsASlotAndItsFailureIsTold(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.set("web", "good1", reloads)
		s.runAgent(time.Second)
		f.update(func() { f.full = true })
		s.edit("web", "good2")
		s.expect(s.runAgent(time.Minute))
		s.expectRow("web", fleet.Queued)
		f.update(func() { f.full = false })
		s.expect(s.runAgent(time.Second), "reload web good2")
		s.expectRow("web", fleet.Done)
		s.edit("web", "ignored3")
		s.expect(s.runAgent(time.Minute), "reload web ignored3", "reload web good2")
		s.expectRow("web", fleet.Failed)
	})
}

func TestTheOperatorsRollbackIsAReload(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.edit("web", "good2")
		s.deploy()
		s.expect(s.rollBack("web"), "reload web good1")
		s.expect(s.runAgent(time.Minute))
		s.expectServing("web", "good1")
		s.expect(s.deploy("web"), "reload web good2")
	}, reloads)
}

func TestAnEditDuringAReloadEndsOnThatEdit(t *testing.T) {
	for _, first := range []config{"good2", "stuck2", "crash2"} {
		for _, after := range []time.Duration{20 * time.Millisecond, time.Second} {
			for _, last := range []config{"good1", "good3"} {
				withWeb(t, func(s *sim) {
					s.edit("web", first)
					s.runAgent(after)
					s.edit("web", last)
					s.runAgent(20 * time.Second)
					s.expectServing("web", last)
				}, reloads, probed)
			}
		}
	}
}

func TestTheLineOfARepeatedReloadDoesNotProveTheNextRevision(t *testing.T) {
	for after := 20 * time.Millisecond; after < 100*time.Millisecond; after += 10 * time.Millisecond {
		withWeb(t, func(s *sim) {
			s.edit("web", "good2")
			s.runAgent(50 * time.Millisecond)
			s.stopAgent()
			s.runAgent(after)
			s.edit("web", "hang3")
			s.runAgent(time.Minute)
			if s.serves("web") == "" {
				s.Errorf("after %s, it is left on the revision that hangs", after)
			}
		}, reloads)
	}
}

func TestAReloadOutlastsWhatRestartsTheInstance(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*sim)
		want []string
	}{
		"a crash":  {func(s *sim) { s.crashByHand("web") }, nil},
		"a reboot": {func(s *sim) { s.powerOff()() }, nil},
		"a stop":   {func(s *sim) { s.stopByHand("web", false) }, []string{"start web good2"}},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.edit("web", "good2")
				s.deploy()
				test.then(s)
				s.expect(s.runAgent(time.Minute), test.want...)
				s.expectServing("web", "good2")
				s.edit("web", "good3")
				s.expect(s.runAgent(time.Second), "reload web good3")
			}, reloads, twoFiles)
		})
	}
}

func TestALostStateFolderLosesNoReload(t *testing.T) {
	for name, then := range map[string]func(*sim){"an edit": func(*sim) {}, "a crash": func(s *sim) { s.crashByHand("web") }} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.edit("web", "good2")
				s.deploy()
				s.must(os.RemoveAll(filepath.Join(s.root, "state")))
				s.expectServing("web", "good2")
				s.expect(s.runAgent(pastMonitor))
				then(s)
				s.runAgent(time.Minute)
				s.expectServing("web", "good2")
				s.edit("web", "good3") // which the files that it has mounted can no longer take
				s.runAgent(time.Minute)
				s.expectServing("web", "good3")
			}, "reload: SIGHUP")
		})
	}
}

func TestAnInstancesOwnFilesGoWithIt(t *testing.T) {
	withWeb(t, func(s *sim) {
		for i := range 3 {
			s.edit("web", config(fmt.Sprint("good", i+2)))
			s.deployWith(Options{Force: true})
		}
		own := filepath.Join(s.root, "state", siteName, "instances", "*", "*")
		if left, err := filepath.Glob(own); len(left) != 1 {
			s.Errorf("one instance has the folders %q: %v", left, err)
		}
		s.outcome("destroy", func(p *process) (Outcome, error) { d, err := p.Destroy(p.ctx, false); return d.Outcome, err })
		if left, err := filepath.Glob(own); len(left) != 0 || err != nil {
			s.Errorf("%q are left: %v", left, err)
		}
	}, reloads)
}

func TestAPowerCutAtEveryStepOfAReloadLeavesOneRevisionAndTheTruth(t *testing.T) {
	interruptReload(t, "good2", "good2", powerCut)
}

func TestAKillAtEveryStepOfAReloadOrItsRollbackLeavesOneRevisionAndTheTruth_Long(t *testing.T) {
	for edit, want := range map[config]config{"good2": "good2", "ignored2": "good1", "crash2": "good1"} {
		for _, then := range []func(*sim){func(*sim) {}, func(s *sim) { s.crashByHand("web") }, powerCut} {
			interruptReload(t, edit, want, then)
		}
	}
}

func powerCut(s *sim) { s.note("the power is cut"); s.powerOff()() }

// interruptReload kills a deploy at each step in turn. The program itself checks that its files are whole, and of one revision.
func interruptReload(t *testing.T, edit, want config, then func(*sim)) {
	for step, reached := 1, true; reached && !t.Failed(); step++ {
		withWeb(t, func(s *sim) {
			s.edit("web", edit)
			if reached = s.deployUntil(step, nil); !reached && step < 10 {
				s.Errorf("the reload had only %d steps", step)
			}
			then(s)
			time.Sleep(time.Second)
			w := s.statusOf("web")
			// One that has not restarted may have files that it has yet to read, and is then not ready.
			served, restarted := s.serves("web"), s.runs("web") > 1
			if (w.Running == w.Desired) != (served == edit) && (w.State == "ready" || restarted && served != "") {
				s.Errorf("%q is served, and status says %+v", served, w)
			}
			s.runAgent(10 * time.Second)
			s.expectServing("web", want)
			s.edit("web", "good3")
			s.expect(s.runAgent(time.Second), "reload web good3")
		}, reloads, twoFiles, "check: ~")
	}
}

func TestACrashAtEveryStepOfAReloadEndsWithTheTruth_Long(t *testing.T) {
	for step, reached := 1, true; reached && !t.Failed(); step++ {
		withWeb(t, func(s *sim) {
			s.edit("web", "good2")
			reached = s.deployUntil(step, func() { s.crashByHand("web"); time.Sleep(200 * time.Millisecond) })
			s.deploy() // as the crash may have been held against it
			time.Sleep(time.Second)
			s.expectServing("web", "good2")
			s.edit("web", "good3")
			s.runAgent(time.Second)
			s.expectServing("web", "good3")
		}, reloads, twoFiles)
	}
}
