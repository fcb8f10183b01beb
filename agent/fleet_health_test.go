package agent

import (
	"testing"
	"time"

	"refit/internal/fleet"
)

// inFleetWithWeb simulates a fleet's host whose web is past its monitor period.
func inFleetWithWeb(t *testing.T, test func(*sim), keys ...string) {
	simulate(t, func(s *sim) {
		s.joinFleet()
		s.set("web", "good1", keys...)
		s.expect(s.runAgent(time.Second), "start web good1")
		s.expectHealth(0, "")
		time.Sleep(2 * time.Minute)
		test(s)
	})
}

// told is what the fleet has been told of web after a while, and whether the host has its slot.
func (s *sim) told(after time.Duration) (status fleet.WorkloadStatus, hasSlot bool) {
	time.Sleep(after)
	s.locked(func() { status, hasSlot = s.fleet.status.Workloads["web"], s.fleet.directives["web"].Slot != 0 })
	return status, hasSlot
}

func (s *sim) expectHealth(after time.Duration, want fleet.HealthState) fleet.Health {
	s.Helper()
	status, _ := s.told(after)
	if status.Health.State != want {
		s.Fatalf("the fleet was told %+v, want %q", status, want)
	}
	return status.Health
}

func TestAFleetHearsWhenARevisionHasStayedUp(t *testing.T) {
	inFleetWithWeb(t, func(s *sim) {
		s.set("web", "good2")
		s.expectHealth(fleet.StableAfter, fleet.New)
		s.expectRow("web", fleet.Done)
		s.expectHealth(time.Second, fleet.Stable)
		s.expectHealth(time.Minute-fleet.StableAfter, "")

		s.set("web", "good3", "rollout: {monitor: 2s}")
		s.expectHealth(time.Second, fleet.New)
		s.expectHealth(2*time.Second, "")
	})
}

func TestAFleetHearsOfACrashAndAFailureAfterTheSlotWasGivenBack(t *testing.T) {
	inFleetWithWeb(t, func(s *sim) {
		s.set("web", "brief2")
		if _, hasSlot := s.told(time.Second); hasSlot {
			s.Fatal("it has kept its slot")
		}
		s.expectHealth(briefRun+time.Second, fleet.Crashed)
		s.expectRow("web", fleet.Working)
		if status, _ := s.told(10 * time.Second); status.Failure == nil || status.Health.State != "" || s.serves("web") != "good1" {
			s.Fatalf("the fleet was told %+v", status)
		}
	})
}

func TestAHostIsDownToItsFleetUntilItRecoversIsPausedOrGetsAFix(t *testing.T) {
	const probed = "ready: {exec: [probe], interval: 1s, failures: 1}"
	inFleetWithWeb(t, func(s *sim) {
		s.setHung("web", true)
		before := s.expectHealth(time.Minute, fleet.Down)
		s.setHung("web", false)
		s.expectHealth(time.Minute, "")

		s.setHung("web", true)
		s.set("other", "good1")
		if now := s.expectHealth(time.Minute, fleet.Down); now != before {
			s.Fatalf("an unrelated push made %v of %v", now, before)
		}
		s.do("pause", func(p *process) error { return p.Pause(p.ctx, "web") })
		s.expectHealth(time.Second, "")
	}, probed)
	inFleetWithWeb(t, func(s *sim) {
		s.setHung("web", true)
		s.expectHealth(time.Minute, fleet.Down)
		s.fleet.update(func() { s.fleet.full = true })
		s.set("web", "good2", probed)
		s.expectHealth(time.Second, fleet.New)
	}, probed)
}

func TestAReloadAndAStartBesideTheOldInstanceTakeASlot(t *testing.T) {
	for key, lasts := range map[string]bool{"reload: SIGHUP": false, "rollout: {order: start-first, drain: 20s}": true} {
		inFleetWithWeb(t, func(s *sim) {
			s.fleet.update(func() { s.fleet.full = true })
			s.set("web", "good2", key)
			s.expect(s.runAgent(time.Minute))
			s.expectRow("web", fleet.Queued)
			s.fleet.update(func() { s.fleet.full = false })
			if _, hasSlot := s.told(15 * time.Second); hasSlot != lasts || s.serves("web") != "good2" {
				s.Fatalf("with %s, it serves %s and has a slot: %v", key, s.serves("web"), hasSlot)
			}
			if _, hasSlot := s.told(15 * time.Second); hasSlot || len(s.instances("web")) != 1 {
				s.Fatalf("with %s, it has %v and a slot: %v", key, s.instances("web"), hasSlot)
			}
		}, key)
	}
}

func TestAChangeThatMaxParallelHoldsIsNoFailureToAFleet(t *testing.T) {
	simulate(t, func(s *sim) {
		s.joinFleet()
		s.topSpec = "rollout: {max_parallel: 1}\n"
		s.set("api", "good1")
		s.set("web", "good1")
		s.runAgent(time.Second)
		s.fleet.direct("web", func(d *fleet.Directive) { d.Halted = "so that api goes first" })
		s.set("web", "good2")
		s.set("api", "hang2")
		s.runAgent(time.Second)
		s.fleet.direct("web", func(d *fleet.Directive) { d.Halted = "" })
		s.runAgent(time.Second)
		s.expectRow("web", fleet.Waiting)
		s.runAgent(time.Minute)
		s.expectRow("web", fleet.Held)
		if _, hasSlot := s.told(0); hasSlot {
			s.Fatal("it keeps a slot from the other hosts")
		}
	})
}
