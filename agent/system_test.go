package agent

import (
	"context"
	"errors"
	"testing"
	"time"

	"refit/spec"
)

func (s *sim) setSSHD(c config, keys ...string) {
	s.entries["sshd"], s.hasSystem = entry{kind: spec.KindSystem, config: c, keys: keys}, true
	s.save()
}

func (s *sim) editSSHDByHand(destination string) {
	s.engines[spec.KindSystem].Edit(s.instances("sshd")[0].ID, destination)
}

// withSSHD begins with a good revision whose monitor period is over.
func withSSHD(t *testing.T, test func(*sim), keys ...string) {
	simulate(t, func(s *sim) {
		s.setSSHD("good1", keys...)
		s.expect(s.deploy(), "start sshd good1")
		time.Sleep(time.Hour)
		test(s)
	})
}

func TestTheHostsServiceIsNeverStoppedForAChange(t *testing.T) {
	withSSHD(t, func(s *sim) {
		s.setSSHD("crash2")
		s.expect(s.deploy(), "start sshd crash2", "start sshd good1")
		s.drop("sshd")
		s.deployWith(Options{Prune: true})
		s.expect(s.did(), "remove sshd good1")
	})
}

func TestAFailedFirstRevisionMakesWayForWhatTheHostHad(t *testing.T) {
	simulate(t, func(s *sim) {
		s.setSSHD("crash1")
		s.expect(s.runAgent(10*time.Minute), "start sshd crash1", "remove sshd crash1")
		s.setSSHD("crash2", "on_failure: keep")
		s.expect(s.runAgent(10*time.Minute), "start sshd crash2")
	})
}

func TestNoWaitStillJudgesTheHostsService(t *testing.T) {
	withSSHD(t, func(s *sim) {
		s.setSSHD("crash2")
		if outcome := s.deployWith(Options{NoWait: true}); !outcome.Failed() {
			s.Error("the deploy did not fail")
		}
		s.expect(s.did(), "start sshd crash2", "start sshd good1")
	})
}

func TestAnInterruptedDeployLeavesTheHostsServiceWorking(t *testing.T) {
	interrupt := func(s *sim, after time.Duration) {
		s.do("deploy", func(p *process) error {
			ctx, cancel := context.WithCancel(p.ctx)
			defer time.AfterFunc(after, cancel).Stop()
			if _, err := p.Deploy(ctx, Options{}); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		})
	}
	for after := 5 * time.Millisecond; after < 10*time.Second; after *= 5 {
		for _, keys := range [][]string{nil, {"reload: true"}} {
			for _, bad := range []config{"crash2", "hang2"} {
				withSSHD(t, func(s *sim) {
					s.setSSHD(bad, append(keys, "ready: {exec: [probe], timeout: 6s}")...)
					interrupt(s, after)
					time.Sleep(time.Second)
					s.expectServing("sshd", "good1")
				}, append(keys, "ready: {exec: [probe], timeout: 6s}")...)
			}
		}
		simulate(t, func(s *sim) {
			s.setSSHD("hang1")
			if interrupt(s, after); len(s.instances("sshd")) > 0 {
				s.Errorf("after %s, the first revision was left in place", after)
			}
		})
	}
}

func TestAnEditByHandIsRepairedAsGentlyAsAChange(t *testing.T) {
	keys := []string{"reload: true", "files: {/app.conf: {content: CONFIG}, /start.conf: {content: a, reload: false}}"}
	withSSHD(t, func(s *sim) {
		s.editSSHDByHand("/app.conf")
		s.expect(s.deploy(), "reload sshd good1")
		s.expectStatus("sshd", "ready", "")
		s.editSSHDByHand("/start.conf")
		s.expect(s.deploy(), "start sshd good1")
		s.editSSHDByHand("/app.conf")
		s.setSSHD("good2", keys...)
		s.expect(s.deploy(), "reload sshd good2")
	}, keys...)
}

func TestAFileThatKeepsBeingEditedIsRepairedEverMoreSlowly(t *testing.T) {
	for _, keys := range [][]string{nil, {"reload: true"}} {
		withSSHD(t, func(s *sim) {
			s.startAgent()
			for range 120 {
				s.editSSHDByHand("/app.conf")
				time.Sleep(time.Second)
			}
			if did := s.did(); len(did) < 5 || len(did) > 12 {
				s.Errorf("with %q, it was repaired %d times in two minutes", keys, len(did))
			}
		}, keys...)
	}
}

func TestAnEditByHandLetsNoChangeSkipItsWindow(t *testing.T) {
	const window = "window: 20:00-21:00"
	withSSHD(t, func(s *sim) {
		s.setSSHD("good2", window)
		s.editSSHDByHand("/app.conf")
		s.expect(s.runAgent(time.Minute), "start sshd good1")
		s.expectStatus("sshd", "ready", "waiting for its window")
	}, window)
}

func TestAnEditByHandLetsNoChangeSkipItsSlot(t *testing.T) {
	withSSHD(t, func(s *sim) {
		s.joinFleet().full = true
		s.setSSHD("good2")
		s.startAgent()
		time.Sleep(time.Minute)
		s.editSSHDByHand("/app.conf")
		s.expect(s.runAgent(time.Minute), "start sshd good1")
	})
}
