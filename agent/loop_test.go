package agent

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/internal/fleet"
)

// deployUnheard has a second refit deploy while the agent hears nothing, as if it were suspended.
func (s *sim) deployUnheard() {
	s.locked(func() { s.trouble.lost = []channel{directoryEvents, engineEvents, recordEvents, linkEvents} })
	s.save()
	s.do("deploy", func(p *process) error { _, err := p.Deploy(p.ctx, Options{}); return err })
	s.setBusy("git holds its index lock")
	s.locked(func() { s.trouble.lost = nil })
}

func TestAnAgentThatCannotReadTheDirectoryDoesNotUndoANewerDeploy(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.runAgent(time.Second)
		s.entries["web"] = entry{kind: s.entries["web"].kind, config: "good2"}
		s.entries["new"] = entry{kind: s.entries["web"].kind, config: "good3", keys: []string{"depends_on: [web]"}}
		s.deployUnheard()
		s.expect(s.runAgent(5*time.Minute), "stop web good1", "start web good2", "start new good3")

		// What the deploy chose is still repaired meanwhile.
		s.stopByHand("web", true)
		s.expect(s.runAgent(time.Second), "start web good2")
		s.setBusy("")
		s.expect(s.runAgent(time.Minute))
	})
}

func TestAnAgentThatCannotReadTheDirectoryDoesNotUndoANewerBridge(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.bridgeSpec = "bridges: {br0: {mtu: 1400}}\n"
		s.save()
		s.runAgent(time.Second)
		s.bridgeSpec = "bridges: {br0: {mtu: 1500}}\n"
		s.deployUnheard()
		s.runAgent(time.Minute)
		s.setBusy("")
		s.runAgent(time.Minute)
		if !slices.Equal(s.bridges.applied, []int{1400, 1500}) {
			s.Errorf("its MTUs were %v", s.bridges.applied)
		}
	})
}

func TestNothingPutsOffTheVerdictOnAStart(t *testing.T) {
	for name, noise := range map[string]func(s *sim, i int){
		"a directory that breaks and is mended": func(s *sim, _ int) { s.breakSpec(); time.Sleep(time.Second); s.save() },
		"edits that leave the start as it is": func(s *sim, i int) {
			time.Sleep(time.Second)
			s.set("web", "hang2", []string{"on_failure: rollback", "window: Sat 02:00-04:00 UTC"}[i%2])
		},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, func(s *sim) {
				s.set("web", "hang2")
				s.expect(s.runAgent(100*time.Millisecond), "stop web good1", "start web hang2")
				for i := range 3 {
					noise(s, i)
					time.Sleep(500 * time.Millisecond)
				}
				s.expect(s.runAgent(1300 * time.Millisecond)) // at 5.9 s
				s.expect(s.runAgent(300*time.Millisecond), "stop web hang2", "start web good1")
			})
		})
	}
}

func TestACheckThatOutlastsAStartsTimeoutDoesNotRenewIt(t *testing.T) {
	for offset := range 15 { // one of these puts the end of the timeout within the check
		withWeb(t, func(s *sim) {
			s.set("web", "hang2")
			s.expect(s.runAgent(readyTimeout+time.Duration(offset)*time.Millisecond), "stop web good1", "start web hang2")
			s.set("web", "rejected3")
			s.expect(s.runAgent(1500*time.Millisecond), "stop web hang2", "start web good1")
		})
	}
}

func TestAWorkloadFollowsItsDependencyWithoutWaitingOnADeletedProbe(t *testing.T) {
	for command, run := range map[string]func(*sim){
		"deploy": func(s *sim) { s.deployWith(Options{}) },
		"agent":  func(s *sim) { s.startAgent(); time.Sleep(time.Second) },
	} {
		t.Run(command, func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.set("db", "good1")
				s.set("api", "good2", "depends_on: [db]", "ready: {log: never, timeout: 20s}")
				s.expect(s.deploy(), "start db good1", "start api good2")
				s.set("db", "good3")
				s.set("api", "good4", "depends_on: [db]")
				began := time.Now()
				if run(s); time.Since(began) > 2*time.Second {
					s.Errorf("it took %s", time.Since(began))
				}
				s.expect(s.did(), "stop db good1", "start db good3", "stop api good2", "start api good4")
			})
		})
	}
}

func TestTheNewestEditEndsAWait(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("web", "hang1", "ready: {log: serving, timeout: 1h}")
		s.expect(s.runAgent(time.Second), "start web hang1")
		s.set("web", "good2")
		s.expect(s.runAgent(time.Second), "stop web hang1", "start web good2")
	})
}

func TestAStartOfTwentyMinutesDelaysNothingElse(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("machine", "slow2", "ready: {log: serving, timeout: 30m}")
		s.expect(s.runAgent(time.Minute), "start machine slow2")
		s.breakSpec()
		s.runAgent(time.Minute)
		s.set("web", "good3")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good3")
		s.expect(s.runAgent(slowStart))
		s.expectSaid("waiting for it to be ready", 2)
		s.expectStatus("machine", "ready", "")
	})
}

func TestARescanFindsWhatNoEventToldOf(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.runAgent(time.Second)
		s.locked(func() { s.trouble.lost = []channel{directoryEvents, engineEvents} })
		s.set("web", "good2")
		s.expect(s.runAgent(28 * time.Second))
		s.expect(s.runAgent(2*time.Second), "stop web good1", "start web good2")
	})
}

func TestNothingIsAppliedWhileTheDirectoryIsBeingWritten(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.runAgent(time.Second)
		s.setBusy("refit.yaml is still open for writing")
		s.set("web", "good2")
		s.expect(s.runAgent(2 * time.Minute))
		s.expectSaid("not reading the directory yet", 1)
		s.setBusy("")
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")
	})
}

func TestAGuestWaitsForItsBridgeAndKeepsItsAddress(t *testing.T) {
	simulate(t, func(s *sim) {
		const guest = "interfaces: [{bridge: br0, address: auto}]"
		s.bridgeSpec = "bridges: {br0: {mtu: 1280, pool: {subnet: 10.0.0.0/24}}}\n"
		s.set("web", "good1", guest, "check: ~")
		s.expect(s.runAgent(time.Minute))
		s.expectStatus("web", "missing", "waiting for the bridge br0, which could not be made")

		s.bridgeSpec = "bridges: {br0: {pool: {subnet: 10.0.0.0/24}}}\n"
		s.save()
		s.expect(s.runAgent(time.Second), "start web good1")
		address := s.instances("web")[0].Facts["address on br0"]
		s.set("web", "good2", guest)
		if s.deploy(); address == "" || s.instances("web")[0].Facts["address on br0"] != address {
			s.Errorf("its address was %q, and its facts are %v", address, s.instances("web")[0].Facts)
		}

		s.bridges.deleteByHand("br0")
		s.do("restore-bridges", func(p *process) error { return p.restoreBridges(p.ctx) })
		s.expectStatus("br0", "ready", "")
	})
}

func TestInAFleetOnlyARepairNeedsNoSlot(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.set("web", "good1")
		s.expect(s.runAgent(time.Second), "start web good1")
		f.update(func() { f.full = true })
		s.set("web", "good2")
		s.expect(s.runAgent(time.Minute))
		s.expectRow("web", fleet.Queued)
		s.stopByHand("web", true)
		s.expect(s.runAgent(time.Second), "start web good1")

		f.update(func() { f.full, f.away = false, true })
		s.expect(s.runAgent(time.Minute))
		s.expectSaid("running on, and beginning nothing new", 1)
		f.update(func() { f.away = false })
		s.expect(s.runAgent(time.Second), "stop web good1", "start web good2")
		s.expectRow("web", fleet.Done)
	})
}

func TestInAFleetAnEnginesErrorDoesNotMakeAChangeARepair(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.set("web", "slow1", "ready: {log: serving, timeout: 30m}")
		s.expect(s.runAgent(slowStart+time.Minute), "start web slow1")
		f.update(func() { f.full = true })
		s.stopByHand("web", true)
		s.expect(s.runAgent(time.Second), "start web slow1")
		s.set("web", "good2")
		s.expect(s.runAgent(time.Second))

		record, err := s.store().Record("web")
		s.must(err)
		record.LastError = "engine unavailable: connection reset"
		s.must(s.store().SaveRecord("web", record))
		s.set("web", "good3")
		s.expect(s.runAgent(time.Minute))
	})
}

func TestInAFleetAGoodRevisionThatNoLongerGetsReadyIsRepairedWithoutASlot(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.set("web", "good1")
		s.expect(s.runAgent(time.Second), "start web good1")
		f.update(func() { f.full = true })
		s.set("web", "good1", "ready: {log: never, timeout: 2s}")
		s.runAgent(time.Second)
		s.stopByHand("web", true)
		s.runAgent(3500 * time.Millisecond) // until just after the verdict on its new instance
		s.set("web", "good2", "ready: {log: serving}")
		s.expect(s.runAgent(200*time.Millisecond), "stop web good1", "start web good2")
	})
}

func TestARescanDeletesTheRecordOfAWorkloadThatTheAgentNeverSaw(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.runAgent(time.Second)
		s.must(s.store().SaveRecord("brief", plan.Record{LastError: "its check could not be run"}))
		s.expect(s.runAgent(time.Minute))
		if names, err := s.store().Names(); err != nil || !slices.Equal(names, []string{"web"}) {
			s.Errorf("the records are %v, %v", names, err)
		}
	})
}

func TestAFleetHearsOfAFailureAndCanResumeIt(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.set("web", "good1")
		s.runAgent(time.Second)
		s.set("web", "crash2")
		thereAndBack := []string{"stop web good1", "start web crash2", "stop web crash2", "start web good1"}
		s.expect(s.runAgent(time.Minute), thereAndBack...)
		s.expectRow("web", fleet.Failed)
		f.direct("web", func(d *fleet.Directive) { d.Resumed = true })
		s.expect(s.runAgent(time.Minute), thereAndBack...)
	})
}

func TestAReplicaRunsOnlyWhileItIsPlacedHere(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		place := func(stage fleet.Stage) {
			f.direct("web", func(d *fleet.Directive) {
				d.Replicas, d.Placement = true, fleet.Placement{Stage: stage, Kind: "container"}
				d.PlacementVersion = int64(len(stage))
			})
		}
		told := func() (status fleet.WorkloadStatus) {
			s.locked(func() { status = f.status.Workloads["web"] })
			return status
		}
		place("")
		s.set("web", "good1", "placement: {replicas: 1}")
		s.expect(s.runAgent(time.Minute))
		s.locked(func() {
			if offer, offered := f.status.Offers["web"]; !offered || offer.Unfit != "" {
				s.Errorf("the host offers %+v", f.status.Offers)
			}
		})
		place(fleet.Building)
		if s.expect(s.runAgent(time.Second), "start web good1"); told().Stage != fleet.Built {
			s.Errorf("the fleet is told %+v", told())
		}
		place(fleet.Fenced)
		if s.expect(s.runAgent(time.Second), "stop web good1", "remove web good1"); !told().Gone {
			s.Errorf("the fleet is told %+v", told())
		}
		s.set("web", "good2", "placement: {replicas: 1}", "image: missing")
		place(fleet.Building)
		if s.runAgent(time.Minute); told().Stage != fleet.Leaving || told().Failure == nil {
			s.Errorf("the fleet is told %+v", told())
		}
	})
}

func (s *sim) expectRow(name string, progress fleet.Progress) {
	s.Helper()
	var rows []fleet.Row
	s.locked(func() { rows = s.fleet.status.Rows })
	if !slices.ContainsFunc(rows, func(row fleet.Row) bool { return row.Name == name && row.Progress == progress }) {
		s.Fatalf("the fleet is told %+v, want %s to be %s", rows, name, progress)
	}
}

func TestAnAgentThatCannotReadTheDirectoryBeginsNothingThatItMayNoLongerSay(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "good1")
		s.set("api", "good2", "depends_on: [db]")
		s.set("old", "good3")
		s.runAgent(time.Second)
		before := maps.Clone(s.entries)
		s.set("db", "rejected4")
		s.set("api", "good5", "depends_on: [db]")
		s.drop("old")
		s.expect(s.runAgent(5 * time.Second))

		s.entries = before
		s.entries["db"] = entry{kind: before["db"].kind, config: "good6"}
		s.deployUnheard()
		s.signal(directoryEvents, "")
		s.expect(s.runAgent(time.Minute), "stop db good1", "start db good6")
	})
}

func TestRestartsOfTheAgentDoNotPutOffAVerdictButALateWaitGetsAFairTry(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "hang2")
		s.expect(s.runAgent(4*time.Second), "stop web good1", "start web hang2")
		s.stopAgent()
		s.expect(s.runAgent(2500*time.Millisecond), "stop web hang2", "start web good1")

		s.set("web", "slow3")
		s.deployWith(Options{NoWait: true})
		s.did()
		time.Sleep(slowStart - 5*time.Second)
		s.expect(s.runAgent(time.Minute))
	})
}

func TestADeployDoesNotWaitAgainOnAFailedRevisionThatItCannotReplace(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("api", "good1", "ready: {log: never, timeout: 20s}")
		s.deploy()
		s.set("api", "rejected2")
		began := time.Now()
		if s.expect(s.deploy()); time.Since(began) > time.Second {
			s.Errorf("it took %s", time.Since(began))
		}
	})
}

func TestAJobRunsToItsEndBeforeItRestartsWithItsDependency(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "good1")
		s.setProcess("job", "slow2", "job: on_change", followsDB, "ready: {timeout: 1h}")
		s.runAgent(time.Minute)
		s.set("db", "good3")
		s.expect(s.runAgent(time.Minute), "stop db good1", "start db good3")
		s.expect(s.runAgent(slowStart), "start job slow2")
	})
}

func TestInAFleetAFixEndsAWait(t *testing.T) {
	simulate(t, func(s *sim) {
		s.joinFleet()
		s.set("web", "slow1", "ready: {log: serving, timeout: 30m}")
		s.runAgent(slowStart + time.Minute)
		s.powerOff()()
		s.runAgent(time.Second)
		s.set("web", "good2")
		s.expect(s.runAgent(time.Second), "stop web slow1", "start web good2")
	})
}

func TestAResumeWhileTheFailedRevisionIsAwaitedDoesNotSpin(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.set("web", "hang1")
		s.runAgent(9 * time.Second)
		f.direct("web", func(d *fleet.Directive) { d.Resumed = true })
		s.runAgent(10 * time.Second) // time would not pass
		s.locked(func() {
			if f.directives["web"].Resumed {
				s.Error("the failure was not forgotten")
			}
		})
	})
}

// To name a bridge waives the check of the endpoints that its last good config verifies.
func TestAFleetsAgentNamesNoBridgeForARetryUnlessItWasResumed(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.bridgeSpec = "bridges: {br0: {}}\n"
		s.set("web", "good1")
		s.runAgent(time.Minute)
		s.locked(func() { s.expect(s.bridges.retried) })
		f.direct(fleet.Bridges, func(d *fleet.Directive) { d.Resumed = true })
		s.runAgent(time.Second)
		s.locked(func() { s.expect(s.bridges.retried, "br0") })
	})
}

func TestAHungEngineCallHoldsUpOnlyItsOwnWorkload(t *testing.T) {
	withMany(t, 2, func(s *sim) {
		s.locked(func() { s.trouble.hungStop = "w0" })
		s.set("w0", "good2")
		s.runAgent(time.Second)
		s.set("w1", "good3")
		s.expect(s.runAgent(time.Second), "stop w1 good1", "start w1 good3")

		deploy := s.start("deploy", func(p *process) { _, _ = p.Deploy(p.ctx, Options{}) }) // it is ended below
		time.Sleep(time.Second)
		deploy.stop()
		<-deploy.ended
		if !slices.ContainsFunc(deploy.events, func(e Event) bool { return strings.HasPrefix(e.Text, "waiting for refit agent") }) {
			s.Errorf("the deploy said %+v", deploy.events)
		}
		s.locked(func() { s.trouble.hungStop = "" })
		s.expect(s.runAgent(3*time.Minute), "stop w0 good0", "start w0 good2")
	})
}

func TestAFleetsResumeRunsAFailedJobOnceMore(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.setProcess("job", "crash1", "job: on_change")
		s.expect(s.runAgent(time.Minute), "start job crash1")
		f.direct("job", func(d *fleet.Directive) { d.Resumed = true })
		s.expect(s.runAgent(5*time.Minute), "start job crash1")
	})
}
