package agent

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

const (
	probedOften = "ready: {exec: [probe], interval: 5s, timeout: 6s}"
	unmonitored = "rollout: {monitor: 0s}"
)

// endpoint is a real server, outside the simulator's time, that stands for a workload's port.
type endpoint struct {
	port     int
	failing  atomic.Bool
	requests atomic.Int64
}

func newEndpoint(t *testing.T) *endpoint {
	e := &endpoint{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if e.requests.Add(1); e.failing.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	e.port = server.Listener.Addr().(*net.TCPAddr).Port
	return e
}

// keys are those of a container that is probed there.
func (e *endpoint) keys(more ...string) []string {
	return append(more, fmt.Sprintf(`ports: ["%d:80"]`, e.port), fmt.Sprintf("ready: {port: %d, host: 127.0.0.1, path: /}", e.port))
}

// expectOutages ends the test unless the agent has given exactly these notices of outages.
func (s *sim) expectOutages(want ...string) {
	s.Helper()
	var notices []string
	s.locked(func() {
		for _, e := range s.agent.events {
			if e.Notice == event.NoticeUnready || e.Notice == event.NoticeRecovered {
				notices = append(notices, string(e.Notice))
			}
		}
	})
	s.expect(notices, want...)
}

// webHistory returns the history of web, with each entry's action and outcome as a line.
func (s *sim) webHistory() (entries []HistoryEntry, lines []string) {
	s.Helper()
	s.do("history", func(p *process) (err error) { entries, err = p.History("web"); return err })
	for _, e := range entries {
		lines = append(lines, e.Action+" "+e.Outcome)
	}
	return entries, lines
}

func (s *sim) expectWebHistory(want ...string) []HistoryEntry {
	s.Helper()
	entries, lines := s.webHistory()
	s.expect(lines, want...)
	return entries
}

func (s *sim) crashWeb() { s.engines[spec.KindContainer].Crash(s.instances("web")[0].ID) }

func (s *sim) webActivity() Activity {
	s.Helper()
	snapshot, err := s.agent.config.Monitor.Snapshot(s.Context())
	s.must(err)
	return snapshot.Activity["web"]
}

func TestAHungServiceIsUnreadyUntilAProbePasses(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.runAgent(time.Minute)
		s.setHung("web", true)
		hungAt := time.Now()
		s.runAgent(9 * time.Second)
		s.expectStatus("web", "ready", "")
		s.expect(s.runAgent(5 * time.Minute))
		s.expectStatus("web", "unready", "3 probes in a row failed, waiting for `probe` to succeed; last answer: exit code 1 (no)")
		if w := s.statusOf("web"); w.InSync || !slices.Equal(w.Output, []string{"serving good1"}) || w.UnreadySince.Sub(hungAt).Abs() > 6*time.Second {
			s.Errorf("got %+v", w)
		}
		s.expectSaid("probe", 4) // the first failure and the verdict, which each name the command

		s.setHung("web", false)
		s.runAgent(6 * time.Second)
		s.expectStatus("web", "ready", "")
		s.expectOutages("unready", "recovered")
		entries := s.expectWebHistory("create ready", "unready failed", "recovered ready")
		if e := entries[1]; !strings.Contains(e.Error, "exit code 1") || len(e.Output) != 1 {
			s.Errorf("got %+v", e)
		}
		if got := s.webActivity(); got.Outages != 1 || got.FailedProbes < 60 {
			s.Errorf("got %+v", got)
		}
	}, probedOften, unmonitored)
}

func TestAPauseThatLastsIsAnOutageButIsNotEnded(t *testing.T) {
	withWeb(t, func(s *sim) {
		engine, id := s.engines[spec.KindContainer], s.instances("web")[0].ID
		s.runAgent(time.Minute)
		engine.Pause(id)
		s.runAgent(14 * time.Second)
		engine.Unpause(id)
		s.runAgent(time.Minute)
		s.expectOutages()

		engine.Pause(id)
		s.expect(s.runAgent(16 * time.Second))
		s.expectOutages("unready")
		s.expect(s.runAgent(time.Hour))
		engine.Unpause(id)
		s.expect(s.runAgent(time.Minute))
		s.expectOutages("unready", "recovered")
		if e := s.expectWebHistory("create ready", "unready failed", "recovered ready")[1]; e.Error != "it stays paused" {
			s.Errorf("got %+v", e)
		}
	}, probedOften, unmonitored, "on_unready: restart")
}

func TestAProcessThatASignalHasStoppedCountsAsHung(t *testing.T) {
	simulate(t, func(s *sim) {
		suspend := func() {
			s.setHung("web", true)
			s.engines[spec.KindProcess].Pause(s.instances("web")[0].ID)
		}
		s.setProcess("web", "good1", probedOften, "on_unready: restart")
		s.runAgent(2 * time.Minute)
		suspend()
		s.expect(s.runAgent(time.Minute), "stop web good1", "start web good1")

		s.setProcess("web", "good2", probedOften)
		s.runAgent(5 * time.Second)
		suspend()
		s.runAgent(time.Minute)
		s.expectStatus("web", "ready", "after it became ready, 3 probes in a row failed")
		s.expectServing("web", "good1")
	})
}

func TestARevisionThatFailedLateAndWasKeptIsStillWatched(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.edit("web", "good2")
		s.runAgent(5 * time.Second)
		for _, hung := range []bool{true, false, true} {
			s.setHung("web", hung)
			s.runAgent(time.Minute)
		}
		s.expectOutages("unready", "recovered", "unready")
		s.expectWebHistory("create ready", "replace ready", "unready failed", "monitor failed", "recovered ready", "unready failed")
	}, probedOften, "on_failure: keep")
}

func TestAProbeThatPassesEndsARowOfFailures(t *testing.T) {
	withWeb(t, func(s *sim) {
		for range 10 {
			s.setHung("web", true)
			s.runAgent(10 * time.Second)
			s.setHung("web", false)
			s.runAgent(5 * time.Second)
		}
		s.expectOutages()
		s.expectSaid("a probe failed", 1)
	}, probedOften, unmonitored)
}

func TestACommandIsNotRepeatedWithoutAnInterval(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.setHung("web", true)
		s.runAgent(5 * time.Minute)
		s.expectStatus("web", "ready", "")
	}, "ready: {exec: [probe]}")
}

func TestAPortIsProbedOftenOnlyInTheMonitorPeriod(t *testing.T) {
	port := newEndpoint(t)
	withWeb(t, func(s *sim) {
		port.requests.Store(0)
		s.runAgent(time.Minute)
		early := port.requests.Load()
		s.runAgent(30 * time.Second)
		port.requests.Store(0)
		s.runAgent(10 * time.Minute)
		if late := port.requests.Load(); early < 11 || early > 12 || late != 20 {
			s.Errorf("%d probes in the first minute, and %d in ten later ones", early, late)
		}
	}, port.keys()...)
}

func TestARevisionThatHangsInItsMonitorPeriodIsRolledBack(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good2", probedOften)
		s.runAgent(55 * time.Second)
		s.setHung("web", true)
		s.expect(s.runAgent(time.Minute), "stop web good2", "start web good1")
		s.expectStatus("web", "ready", "3 probes in a row failed")
		s.expectOutages("unready", "recovered")
	}, probedOften)
}

func TestOnUnreadyRestartsAHungService(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.setHung("web", true)
		s.expect(s.runAgent(5*time.Minute), "stop web good1", "start web good1")
		s.expectStatus("web", "ready", "")
		s.expectOutages("unready", "recovered")
		s.expectWebHistory("create ready", "unready failed", "start ready", "recovered ready")
	}, probedOften, unmonitored, "on_unready: restart")
}

func TestNoProbeFailsWhileTheServiceIsNotRefitsToJudge(t *testing.T) {
	for name, disturb := range map[string]func(s *sim, id string){
		"it is frozen":              func(s *sim, id string) { s.engines[spec.KindContainer].Pause(id) },
		"a snapshot is under way":   func(s *sim, id string) { s.engines[spec.KindContainer].SetOperation(id, "a snapshot") },
		"the engine refuses":        func(s *sim, _ string) { s.locked(func() { s.trouble.failedCalls = 1 }) },
		"the engine hangs":          func(s *sim, _ string) { s.locked(func() { s.trouble.hungCalls = 1 }) },
		"the operator pauses refit": func(s *sim, _ string) { s.must(s.store().SetPaused(true)); s.signal(recordEvents, "") },
		"the operator pauses it": func(s *sim, _ string) {
			s.must(s.agent.executor(plan.Policy{}).Amend(s.Context(), "web", func(r *plan.Record) error { r.Paused = true; return nil }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.runAgent(time.Second)
				disturb(s, s.instances("web")[0].ID)
				s.setHung("web", true)
				s.expect(s.runAgent(2 * time.Minute))
				s.expectSaid("probe", 0)
			}, "ready: {exec: [probe], interval: 5s, failures: 1}", unmonitored, "on_unready: restart")
		})
	}
}

func TestATaskThatKeepsFailingDoesNotHideAHang(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good1", "image: missing", "ready: {exec: [probe], interval: 50s}", unmonitored)
		s.runAgent(10 * time.Minute)
		s.setHung("web", true)
		s.runAgent(4 * time.Minute)
		s.expectOutages("unready")
	}, "ready: {exec: [probe], interval: 50s}", unmonitored)
}

func TestAnOutageIsNoticedOnceAcrossRestartsOfTheAgent(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.setHung("web", true)
		s.runAgent(time.Minute)
		s.expectOutages("unready")
		s.stopAgent()
		s.runAgent(time.Minute)
		s.expectOutages()
		s.stopAgent()
		s.setHung("web", false)
		s.runAgent(time.Minute)
		s.expectOutages("recovered")
	}, probedOften, unmonitored)
}

func TestWithoutAnAgentStatusProbesThePortInBothDirections(t *testing.T) {
	port := newEndpoint(t)
	withWeb(t, func(s *sim) {
		time.Sleep(time.Hour)
		port.failing.Store(true)
		s.expectStatus("web", "unready", "last answer: HTTP 503")
		s.runAgent(2 * time.Minute)
		s.expectOutages("unready")
		s.stopAgent()
		s.expectStatus("web", "unready", "last answer: HTTP 503")

		port.failing.Store(false)
		if w := s.statusOf("web"); !w.InSync || w.Reason != "" || !w.UnreadySince.IsZero() {
			s.Errorf("got %+v", w)
		}
	}, port.keys()...)
}

func TestAFailingHealthCheckIsAnOutage(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.runAgent(time.Second)
		engine, id := s.engines[spec.KindContainer], s.instances("web")[0].ID
		engine.SetHealth(id, runtime.Unhealthy, "checking\nno database")
		s.runAgent(5 * time.Minute)
		s.expectStatus("web", "unready", "its health check fails; last answer: no database")
		s.expectSaid("last answer: no database", 1)
		engine.SetHealth(id, runtime.Healthy, "")
		s.runAgent(time.Second)
		s.expectOutages("unready", "recovered")
		s.expectWebHistory("create ready", "unready failed", "recovered ready")
	}, unmonitored)
}

func TestASingleCrashIsReportedAndIsNoOutage(t *testing.T) {
	for name, test := range map[string]struct {
		restart string
		lost    []channel
		history []string
	}{
		"the engine restarts it": {"always", nil, []string{"create ready", "crash failed"}},
		"its event is lost":      {"always", []channel{engineEvents}, []string{"create ready", "crash failed"}},
		"refit restarts it":      {`"no"`, nil, []string{"create ready", "crash failed", "start ready"}},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.runAgent(2*time.Minute + time.Second)
				s.locked(func() { s.trouble.lost = test.lost })
				s.crashWeb()
				crashedAt := time.Now()
				s.runAgent(5 * time.Minute)
				s.expectSaid("exited with code 137", 1)
				s.expectOutages()
				e, w := s.expectWebHistory(test.history...)[1], s.statusOf("web")
				if *e.ExitCode != 137 || e.Time.Sub(crashedAt).Abs() > time.Second || !slices.Equal(e.Output, []string{"serving good1"}) {
					s.Errorf("got %+v", e)
				}
				if !w.InSync || w.LastCrash == nil || !w.LastCrash.Time.Equal(e.Time) || s.webActivity().Crashes != 1 {
					s.Errorf("got %+v", w)
				}
				s.stopAgent()
				s.runAgent(time.Minute)
				s.expectSaid("crash", 0)
			}, "restart: "+test.restart)
		})
	}
}

func TestACrashWhileNoAgentRanIsShownAndKept(t *testing.T) {
	for name, next := range map[string]func(*sim){
		"by the next agent": func(s *sim) {
			s.runAgent(time.Second)
			s.expectSaid("crashed, last at ", 1)
		},
		"by a deploy that replaces it": func(s *sim) {
			time.Sleep(time.Hour)
			s.set("web", "good2")
			s.deploy()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				time.Sleep(time.Hour)
				s.crashWeb()
				time.Sleep(40 * time.Second)
				if crash := s.statusOf("web").LastCrash; crash == nil || *crash.ExitCode != 137 || len(crash.Output) != 1 {
					s.Errorf("got %+v", crash)
				}
				s.expectWebHistory("create ready", "crash failed")
				next(s)
				stored, err := s.store().History("web")
				if s.must(err); len(stored) < 2 || stored[1].Action != "crash" || stored[1].Count != 1 {
					s.Errorf("got %+v", stored)
				}
			})
		})
	}
}

func TestACrashLoopIsOneOutageAndCrowdsNothingOut(t *testing.T) {
	for _, restart := range []string{"always", `"no"`} {
		t.Run(restart, func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.set("web", "brief1", unmonitored, "restart: "+restart)
				s.runAgent(2 * time.Hour)
				s.expectOutages("unready")
				s.expectSaid("exited with code 2", 5) // the first three, the tenth and the hundredth
				entries, lines := s.webHistory()
				loop := entries[slices.Index(lines, "crash crash-looping")]
				if lines[0] != "create ready" || loop.Count < 100 || !slices.Contains(loop.Output, "out of memory") || len(entries) > 101 {
					s.Errorf("got %+v in %q", loop, lines)
				}

				s.stopAgent()
				s.runAgent(10 * time.Minute)
				s.expectOutages()
				s.set("web", "good2", unmonitored)
				s.runAgent(time.Second)
				s.expectOutages("recovered")
			})
		})
	}
}

func TestACrashLoopIsOverOnceAStartHasLasted(t *testing.T) {
	withWeb(t, func(s *sim) {
		for range 3 {
			s.runAgent(5 * time.Second)
			s.crashWeb()
		}
		s.runAgent(25 * time.Second)
		s.expectOutages("unready")
		s.runAgent(10 * time.Second)
		s.expectOutages("unready", "recovered")
		s.expectWebHistory("create ready", "crash failed", "crash failed", "crash crash-looping", "recovered ready")
	}, unmonitored)
}

func TestAReloadIsCountedApartFromStarts(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good2", "reload: SIGHUP", probedOften)
		s.runAgent(time.Minute)
		if got := s.webActivity(); got != (Activity{Reloads: 1}) {
			s.Errorf("got %+v", got)
		}
		s.expectWebHistory("create ready", "reload ready")
	}, "reload: SIGHUP", probedOften)
}
