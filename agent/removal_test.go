package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"refit/spec"
)

// withMany simulates a host that has w0, w1 and so on.
func withMany(t *testing.T, n int, test func(*sim)) {
	simulate(t, func(s *sim) {
		for i := range n {
			s.set(fmt.Sprint("w", i), config(fmt.Sprint("good", i)))
		}
		s.runAgent(time.Second)
		test(s)
	})
}

func TestTheAgentRemovesAfterADelayThatAReturnOrAnErrorResets(t *testing.T) {
	withMany(t, 2, func(s *sim) {
		s.drop("w0")
		s.expect(s.runAgent(9 * time.Second))
		s.set("w0", "good0")
		s.expect(s.runAgent(time.Second))
		s.drop("w0")
		s.expect(s.runAgent(9 * time.Second))
		s.breakSpec()
		s.expect(s.runAgent(time.Minute))
		s.save()
		s.expect(s.runAgent(9 * time.Second))
		s.expect(s.runAgent(2*time.Second), "stop w0 good0", "remove w0 good0")
	})
}

func TestRemovingMostOfASiteNeedsPrune(t *testing.T) {
	for _, test := range []struct{ of, leaving, removed int }{{3, 2, 2}, {6, 3, 3}, {5, 3, 0}, {1, 1, 0}, {12, 10, 0}} {
		for _, stateLost := range []bool{false, true} {
			withMany(t, test.of, func(s *sim) {
				if s.stopAgent(); stateLost {
					s.must(os.RemoveAll(filepath.Join(s.root, "state")))
				}
				for i := range test.leaving {
					s.drop(fmt.Sprint("w", i))
				}
				s.deploy()
				s.runAgent(time.Minute)
				left := len(s.instances(""))
				if s.deployWith(Options{Prune: true}); left != test.of-test.removed || len(s.instances("")) != test.of-test.leaving {
					s.Errorf("%+v: %d were left, and after a prune %d", test, left, len(s.instances("")))
				}
			})
		}
	}
}

func TestAMassRemovalStaysHeldAsTheSiteGrows(t *testing.T) {
	withMany(t, 4, func(s *sim) {
		for i := range 3 {
			delete(s.entries, fmt.Sprint("w", i))
			s.entries[fmt.Sprint("new", i)] = entry{kind: spec.KindContainer, config: config(fmt.Sprint("good1", i))}
		}
		s.save()
		s.expect(slices.Sorted(slices.Values(s.runAgent(time.Minute))), "start new0 good10", "start new1 good11", "start new2 good12")
		s.expectStatus("w0", "ready", "deploy --prune")
	})
}

func TestAWorkloadWhoseFileIsGoneNeedsPrune(t *testing.T) {
	withMany(t, 2, func(s *sim) {
		s.entries["db"] = entry{kind: spec.KindContainer, config: "good5", file: "refit.d/db.yaml"}
		s.save()
		s.deploy()
		s.drop("db")
		s.expect(s.deploy())
		s.expectStatus("db", "ready", "refit.d/db.yaml, which defined it, is missing or empty")
	})
}

func TestARenameHandsOverAtOnceButOnlyAfterTheCheck(t *testing.T) {
	const port = "ports: ['80:80']"
	withWeb(t, func(s *sim) {
		delete(s.entries, "web")
		s.set("www", "rejected2", port)
		s.expect(s.runAgent(time.Minute))
		s.set("www", "good3", port)
		s.expect(s.runAgent(time.Second), "stop web good1", "remove web good1", "start www good3")
	}, port)
}

func TestDestroyRemovesDependentsFirstAndDataOnlyIfAsked(t *testing.T) {
	withWeb(t, func(s *sim) {
		destroy := func(data bool) (destroyed Destroyed) {
			s.do("destroy", func(p *process) (err error) { destroyed, err = p.Destroy(p.ctx, data); return err })
			return destroyed
		}
		s.set("proxy", "good2", "depends_on: [web]")
		s.deploy()
		if destroyed := destroy(false); len(destroyed.Workloads) != 2 || len(destroyed.Purged) > 0 {
			s.Errorf("got %+v", destroyed)
		}
		s.expect(s.did(), "stop proxy good2", "remove proxy good2", "stop web good1", "remove web good1")
		s.expect(destroy(true).Purged, "volume proxy", "volume web")
	})
}

func TestUnknownIsNotGone(t *testing.T) {
	withMany(t, 2, func(s *sim) {
		s.locked(func() { s.trouble.failedCalls = 1 })
		s.drop("w0")
		s.expect(s.runAgent(time.Minute))
		s.expectStatus("w0", "unknown", "engine unavailable")
		if record, err := s.store().Record("w0"); record.Empty() {
			s.Errorf("its record is gone: %v", err)
		}
		s.locked(func() { s.trouble.failedCalls = 0 })
		s.expect(s.runAgent(2*time.Second), "stop w0 good0", "remove w0 good0")
	})
}

func TestTheLastWorkloadOfAKindIsRemovedLikeAnyOther(t *testing.T) {
	withWeb(t, func(s *sim) {
		delete(s.entries, "web")
		s.setProcess("worker", "good2")
		s.expect(slices.Sorted(slices.Values(s.deploy())), "remove web good1", "start worker good2", "stop web good1")
	})
}
