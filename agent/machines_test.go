package agent

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/runtime"
)

const installHint = "`refit deploy --install db`"

// startInstall begins the command with what was confirmed, beside whatever runs.
func (s *sim) startInstall(opts Options, outcome *Outcome) *process {
	return s.start(installCommand, func(p *process) { *outcome, _ = p.Deploy(p.ctx, opts) })
}

func (s *sim) expectTurnedDown(words string, run func(*process) error) {
	s.Helper()
	var err error
	if <-s.start("deploy", func(p *process) { err = run(p) }).ended; err == nil || !strings.Contains(err.Error(), words) {
		s.Fatalf("the error is %v, want %q", err, words)
	}
}

func TestOnlyAnInstallErasesADisk(t *testing.T) {
	withRack(t, func(s *sim) {
		s.expectResult(s.deployWith(Options{}), "", installHint)
		s.expect(s.runAgent(2 * time.Minute))
		s.expectSaid(installHint, 1)
		s.expectStatus("db", "missing", installHint)
		s.expect(s.planned(), "install db")
		s.expect(s.erased())

		s.expectResult(s.install(false, "db"), "install", "")
		s.expectServing("db", "good1")
		s.expectHistory("db", "install ready")
		s.expectResult(s.install(false, "db"), "", "")
		s.deployWith(Options{Force: true, ExistingOnly: true})
		s.outcome("restart", func(p *process) (Outcome, error) { return p.Restart(p.ctx, "db") })
		s.expect(s.erased(), "a")

		address := s.instances("db")[0].Facts
		s.expectResult(s.install(true, "db"), "install", "")
		s.expect(s.erased(), "a")
		if now := s.instances("db")[0].Facts; len(now) == 0 || fmt.Sprint(now) != fmt.Sprint(address) {
			s.Errorf("its address went from %v to %v", address, now)
		}
	})
}

func TestInstallRefusesWhatIsNoMachine(t *testing.T) {
	withRack(t, func(s *sim) {
		s.set("web", "good1")
		for name, words := range map[string]string{"web": "is no machine", "br0": "is a bridge", "dbb": "no workload"} {
			s.expectTurnedDown(words, func(p *process) error { _, err := p.Installs(p.ctx, []string{"db", name}, false); return err })
		}
	})
}

func TestAChangedImageIsHeldWhileTheOldOneRuns(t *testing.T) {
	withMachine(t, func(s *sim) {
		s.setMachine("db", "good2", "image: "+imageOf("new"))
		s.set("web", "good1", "depends_on: [db]")
		s.expect(s.runAgent(time.Minute), "start web good1")
		s.expectStatus("db", "ready", "its image has changed; "+installHint)
		s.stopByHand("db", false)
		s.expect(s.runAgent(time.Minute), "start db good1")
		outcome := s.deployWith(Options{Force: true})
		if s.expectResult(outcome, "", installHint); !strings.Contains(outcome.Workloads[1].Held, "takes no other edit") {
			s.Errorf("the outcome is %+v", outcome)
		}
		s.expect(s.erased())
	})
}

func TestAnEditAfterTheQuestionWritesNothing(t *testing.T) {
	for name, edit := range map[string]func(*sim){
		"image":   func(s *sim) { s.setMachine("db", "good1", "image: "+imageOf("new")) },
		"servers": func(s *sim) { s.setMachine("db", "good1", "servers: [a, c]") },
		"serial":  func(s *sim) { s.topSpec = strings.Replace(s.topSpec, "DISK-a", "OTHER", 1); s.save() },
	} {
		t.Run(name, func(t *testing.T) {
			withMachine(t, func(s *sim) {
				opts, outcome := s.stakes(true, "db"), Outcome{}
				edit(s)
				<-s.startInstall(opts, &outcome).ended
				s.expectResult(outcome, "", "changed since the install was confirmed")
				s.expect(append(s.erased(), s.did()...))
			})
		})
	}
}

func TestAnEditNeitherCancelsNorRepeatsAnInstall(t *testing.T) {
	for _, dead := range []bool{false, true} {
		withMachine(t, func(s *sim) {
			s.rack.deadDisk["a"], s.rack.deadDisk["b"] = dead, dead
			var outcome Outcome
			p := s.startInstall(s.stakes(true, "db"), &outcome)
			time.Sleep(netbootTime + time.Minute)
			s.setMachine("db", "good2")
			if <-p.ended; dead {
				s.expect(s.erased(), "a", "b")
				s.expectResult(outcome, "", "the earlier install can no longer be started")
			} else {
				s.expect(s.erased(), "a")
				s.expectServing("db", "good2")
			}
		})
	}
}

func TestAnInstallThatWroteNothingBringsTheOldOneBack(t *testing.T) {
	for _, image := range []string{"old", "new"} {
		withMachine(t, func(s *sim) {
			s.rack.noNetboot["a"], s.rack.noNetboot["b"] = true, true
			s.setMachine("db", "good1", "image: "+imageOf(image))
			s.expectResult(s.install(true, "db"), "", "password ********; the earlier install was not touched")
			s.expectServing("db", "good1")
			s.expectHistory("db", "install failed", "install failed", "install failed", "start ready")
			if entries, _ := s.store().History("db"); !slices.Contains(entries[2].Reasons, "on server b") || strings.Contains(fmt.Sprint(entries), bmcPassword) {
				s.Errorf("the history is %+v", entries)
			}
			s.setMachine("db", "hang2")
			s.deploy()
			s.expectServing("db", "good1") // which is still there to roll back to
			s.expect(s.erased())
		})
	}
}

func TestAFailedInstallIsLeftToTheNextOne(t *testing.T) {
	withMachine(t, func(s *sim) {
		s.rack.deadDisk["a"], s.rack.deadDisk["b"] = true, true
		s.setMachine("db", "good2", "image: "+imageOf("new"))
		s.expectResult(s.install(false, "db"), "", "the write failed")
		s.expect(s.erased(), "a", "b")
		s.did()
		s.expect(s.runAgent(5 * time.Minute))
		s.expectStatus("db", "missing", installHint)
		s.rack.deadDisk["b"] = false
		s.expectResult(s.install(false, "db"), "install", "")
		s.expect(s.erased(), "a", "b")
	})
}

func TestNoFailureReturnsToAnErasedRevision(t *testing.T) {
	for _, image := range []string{"old", "new"} {
		withMachine(t, func(s *sim) {
			s.setMachine("db", "hang2", "image: "+imageOf(image))
			s.expectResult(s.install(true, "db"), "install", "not rolled back")
			s.expect(s.did(), "stop db good1", "start db hang2")
			if image == "new" {
				s.expectTurnedDown("its image has changed, and a rollback never erases", func(p *process) error { _, err := p.Rollback(p.ctx, "db"); return err })
			}
		})
	}
}

func TestAChangeOfFilesOutlastsSlowBootsAndIsRolledBack(t *testing.T) {
	withMachine(t, func(s *sim) {
		s.rack.bootTime = 30 * time.Minute
		s.setMachine("db", "hang2")
		s.expect(s.runAgent(80*time.Minute), "stop db good1", "start db hang2", "stop db hang2", "start db good1")
		s.expectSaid("booting", 2)
		s.expect(s.erased())
	})
}

func TestThreeMachinesInstallSideBySide(t *testing.T) {
	withRack(t, func(s *sim) {
		s.topSpec += "rollout: {max_parallel: 1}\n"
		s.setMachine("db", "good1", "servers: [a]")
		s.setMachine("db2", "good1", "servers: [b]")
		s.setMachine("db3", "good1", "servers: [c]")
		began := time.Now()
		s.expectResult(s.install(false, "db", "db2", "db3"), "install", "")
		if took := time.Since(began); len(s.erased()) != 3 || took > netbootTime+writeTime+time.Minute {
			s.Errorf("it took %s", took)
		}
	})
}

func TestTheAgentStandsByAnInstall(t *testing.T) {
	withMachine(t, func(s *sim) {
		s.setMachine("db", "good2", "image: "+imageOf("new"))
		s.runAgent(time.Minute)
		s.locked(func() { s.notices = nil })
		var outcome Outcome
		p := s.startInstall(s.stakes(false, "db"), &outcome)
		s.expect(s.runAgent(time.Minute), "stop db good1")
		s.set("web", "good1")
		s.expect(s.runAgent(time.Minute), "start web good1")
		<-p.ended
		s.expectResult(outcome, "install", "")
		s.expect(s.runAgent(time.Minute), "start db good2")
		s.expectSaid("has held the lock", 0)
		s.expectNotices("changed web", "changed db")
		s.stopAgent()
		s.expectServing("db", "good2")
	})
}

func TestAnInterruptEndsAnInstallAtOnce(t *testing.T) {
	withMachine(t, func(s *sim) {
		p := s.startInstall(s.stakes(true, "db"), new(Outcome))
		time.Sleep(time.Minute)
		s.expectStatus("db", "stopped", "an install is under way")
		began := time.Now()
		p.stop()
		if <-p.ended; time.Since(began) > time.Second {
			s.Errorf("it took %s", time.Since(began))
		}
		s.expect(s.erased())
		s.expect(s.deploy(), "stop db good1", "start db good1")
	})
}

func TestAnInstallThatIsKilledIsNeverFinishedByErasingUnasked(t *testing.T) {
	for step, reached := 1, true; reached; step++ {
		withMachine(t, func(s *sim) {
			s.setMachine("db", "good2", "image: "+imageOf("new"))
			opts := s.stakes(false, "db")
			<-s.start(installCommand, func(p *process) {
				s.locked(func() { p.stepsLeft = step })
				_, _ = p.Deploy(p.ctx, opts) // what follows it is what counts
				s.locked(func() { reached = p.stepsLeft <= 0 })
			}).ended
			written, finished := len(s.erased()) > 0, strings.Contains(s.rack.disks["a"].image, "new")
			if s.runAgent(10 * time.Second); !written {
				s.expectServing("db", "good1")
			}
			s.install(false, "db")
			s.expectServing("db", "good2")
			if again := s.erased(); finished && len(again) > 0 {
				s.Errorf("after a kill at step %d, a whole install was erased again", step)
			}
		})
	}
}

func TestStopSwitchesOffAServerThatAKillLeftOn(t *testing.T) {
	for _, state := range []runtime.State{runtime.Stopped, runtime.Created} {
		withMachine(t, func(s *sim) {
			on := true
			s.stopByHand("db", false)
			s.rack.listed = func(inst *runtime.Instance) { inst.State, inst.MayBeOn = state, on }
			s.rack.stopped = func() { on = false }
			s.expectStatus("db", "stopped", "its server may be on")
			if s.outcome("stop", func(p *process) (Outcome, error) { return p.Stop(p.ctx, "db") }); on {
				s.Errorf("the server of an instance that is %s is still on", state)
			}
		})
	}
}

func TestAStoppedMachineStaysSoUntilItsInstallBegins(t *testing.T) {
	withMachine(t, func(s *sim) {
		s.outcome("stop", func(p *process) (Outcome, error) { return p.Stop(p.ctx, "db") })
		s.runAgent(time.Minute)
		s.did()
		opts := s.stakes(true, "db")
		s.setMachine("db", "good1", "servers: [a, c]")
		<-s.startInstall(opts, new(Outcome)).ended
		s.expect(s.runAgent(time.Minute))

		s.expectResult(s.install(true, "db"), "install", "")
		s.runAgent(time.Minute)
		s.expectStatus("db", "ready", "")
	})
}

func TestAMachineThatRebootsItselfKeepsItsPower(t *testing.T) {
	for monitor, then := range map[string]string{"0s": "start db good2", "5m": "start db good1"} {
		withMachine(t, func(s *sim) {
			s.setMachine("db", "good2", "on_unready: restart", "rollout: {monitor: "+monitor+"}", "ready: {timeout: 10m}")
			s.expect(s.runAgent(time.Minute), "stop db good1", "start db good2")
			since := time.Now()
			s.locked(func() {
				s.rack.listed = func(inst *runtime.Instance) { inst.Health, inst.SilentSince = runtime.Unhealthy, since }
				s.rack.stopped = func() { s.rack.listed = nil }
			})
			s.expect(s.runAgent(9 * time.Minute))
			s.expectStatus("db", "unready", "")
			s.expect(s.runAgent(2*time.Minute), "stop db good2", then)
		})
	}
}

func TestAMachinesOwnAnswerDoesNotTakeItsAddress(t *testing.T) {
	withRack(t, func(s *sim) {
		s.bridges.answers = map[string]string{"10.9.0.5": "52:54:00:00:00:0c", "10.9.0.6": "52:54:00:00:00:0a", "10.9.0.7": "52:54:00:00:00:0a"}
		s.setMachine("db", "good1", "interfaces: [{bridge: br0, address: 10.9.0.5/24}]")
		s.expectResult(s.install(false, "db"), "", "52:54:00:00:00:0c has it")
		s.setMachine("db", "good1", "interfaces: [{bridge: br0, address: 10.9.0.6/24}]")
		s.expectResult(s.install(false, "db"), "install", "")
		s.setMachine("db", "good1", "interfaces: [{bridge: br0, address: 10.9.0.7/24}]")
		s.expectResult(s.deployWith(Options{}), "replace", "")
	})
}

func TestTheAgentFollowsAnEditOfTheServers(t *testing.T) {
	withMachine(t, func(s *sim) {
		s.rescan = time.Hour
		s.runAgent(time.Minute)
		s.setMachine("db", "good1", "servers: [b]")
		s.expect(s.runAgent(time.Second))
		s.expectSaid(installHint, 1)

		s.locked(func() { s.rack.listErr = errors.New("wrong login " + bmcPassword) })
		s.topSpec = strings.ReplaceAll(s.topSpec, "admin", "root")
		s.save()
		s.runAgent(time.Second)
		s.expectSaid("wrong login ********", 1)
	})
}

func TestAnInvalidDirectoryLeavesTheDriverItsServers(t *testing.T) {
	withRack(t, func(s *sim) {
		s.runAgent(time.Second)
		s.write(map[string]string{"refit.yaml": "servers: {"})
		s.runAgent(time.Second)
		if servers, _ := s.agent.drivers["machine"].(*fakeInstaller).Servers(s.Context()); len(servers) != 3 {
			s.Errorf("it has %v", servers)
		}
		s.save()
		s.expectTurnedDown("refused ********", func(p *process) error { _, err := p.InspectServer(p.ctx, "a"); return err })
	})
}

func TestAContainerMakesWayForAMachineOfItsName(t *testing.T) {
	withRack(t, func(s *sim) {
		s.set("db", "good1")
		s.expect(s.deploy(), "start db good1")
		s.setMachine("db", "good2")
		s.expect(s.deploy())
		s.rack.beforeInstall = func() {
			if did := s.did(); !slices.Equal(did, []string{"stop db good1"}) {
				s.Errorf("before the install, it did %q", did)
			}
		}
		s.expectResult(s.install(false, "db"), "install", "")
		s.expectServing("db", "good2")
	})
}

func TestLogsShowTheReportsOfAFailedInstall(t *testing.T) {
	withRack(t, func(s *sim) {
		var output strings.Builder
		logs := func(p *process) error { return p.Logs(p.ctx, "db", runtime.LogOptions{}, &output) }
		s.expectTurnedDown(installHint, logs)
		s.rack.noNetboot["a"], s.rack.noNetboot["b"] = true, true
		s.install(false, "db")
		if s.do("logs", logs); output.String() != "the reports on db, with ********\n" {
			s.Errorf("the log is %q", output.String())
		}
	})
}

func TestAMachineWithASilentBMCKeepsItsAddress(t *testing.T) {
	withMachine(t, func(s *sim) {
		s.rack.silent = true
		s.expectStatus("db", "unknown", "no answer to ********")
		s.expectTurnedDown("no answer to", func(p *process) error { _, err := p.Installs(p.ctx, []string{"db"}, true); return err })
		s.drop("db")
		for _, silent := range []bool{true, false} {
			s.rack.silent = silent
			s.deployWith(Options{Prune: true})
			s.do("status", func(p *process) error {
				holders, err := p.leases.Holders()
				if (holders["db"] != "") != silent {
					s.Errorf("the leases are %v", holders)
				}
				return err
			})
		}
	})
}

func TestAFleetsHostInstallsByHand(t *testing.T) {
	withRack(t, func(s *sim) {
		fleet := s.joinFleet()
		s.runAgent(time.Minute)
		s.locked(func() {
			if rows := fleet.status.Rows; !strings.Contains(rows[len(rows)-1].Reason, installHint) || fleet.status.Workloads["db"].NeedsSlot {
				s.Errorf("the fleet hears %+v", fleet.status)
			}
		})
		s.expectTurnedDown("give db a fixed address", func(p *process) error { _, err := p.Installs(p.ctx, []string{"db"}, false); return err })
		s.setMachine("db", "good1", "interfaces: [{bridge: br0, address: 10.9.0.5/24}]")
		s.runAgent(time.Minute)
		var outcome Outcome
		<-s.startInstall(s.stakes(false, "db"), &outcome).ended
		s.expectResult(outcome, "install", "")
	})
}
