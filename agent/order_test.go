package agent

import (
	"os"
	"slices"
	"testing"
	"time"
)

const followsDB = "depends_on: {db: {restart: true}}"

func TestDependentsWaitAndSaySo(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "crash1")
		s.set("api", "good2", "depends_on: [db]")
		s.expect(s.deploy(), "start db crash1")
		s.expectStatus("api", "missing", "waiting for db, which is crash-looping")
		s.set("db", "good3")
		s.expect(s.runAgent(time.Minute), "stop db crash1", "start db good3", "start api good2")
	})
}

func TestRestartFollowsTheDependency(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "good1")
		s.set("api", "good2", followsDB)
		s.set("bystander", "good3", "depends_on: [db]")
		s.deploy()
		s.set("db", "good4")
		s.expect(s.deploy("db"), "stop db good1", "start db good4", "stop api good2", "start api good2")
	})
}

func TestRestartFollowsTheDependencyThroughARollback(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "good1")
		s.set("api", "good2", followsDB)
		s.deploy()
		s.set("db", "crash3")
		s.expect(s.deploy(), "stop db good1", "start db crash3", "stop db crash3", "start db good1", "stop api good2", "start api good2")
		s.set("db", "good1")
		s.expect(s.deploy())
	})
}

func TestAFailedMigrationHoldsTheNewVersionAndIsNotRolledBack(t *testing.T) {
	simulate(t, func(s *sim) {
		release := func(job, api config) {
			s.setProcess("migrate", job, "job: on_change")
			s.set("api", api, "depends_on: [migrate]")
		}
		release("good1", "good2")
		s.expect(s.deploy(), "start migrate good1", "start api good2")
		release("crash3", "good4")
		s.expect(s.runAgent(10*time.Minute), "start migrate crash3")
		s.expectStatus("api", "ready", "waiting for migrate, which is failed")
		release("good5", "good4")
		s.expect(s.runAgent(time.Minute), "start migrate good5", "stop api good2", "start api good4")
	})
}

func TestEitherItsInstanceOrItsRecordKeepsAJobFromRepeating(t *testing.T) {
	for _, job := range []string{"job: once", "job: on_change"} {
		simulate(t, func(s *sim) {
			s.setProcess("job", "good1", job)
			s.expect(s.deploy(), "start job good1")
			s.must(os.RemoveAll(s.store().RecordsDir()))
			s.expect(s.deploy())
			s.stopByHand("job", true)
			s.deployWith(Options{Force: true})
			s.expect(s.did())
			s.deployWith(Options{Force: true, Names: []string{"job"}})
			s.expect(s.did(), "start job good1")
		})
	}
}

func TestAJobThatRunsOnceIgnoresChanges(t *testing.T) {
	simulate(t, func(s *sim) {
		s.setProcess("job", "good1", "job: once")
		s.expect(s.deploy(), "start job good1")
		s.setProcess("job", "good2", "job: once")
		s.expect(s.deploy())
	})
}

func TestTwoWorkloadsCanTradePorts(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("a", "good1", "ports: ['80:80']")
		s.set("b", "good2", "ports: ['81:80']")
		s.deploy()
		s.set("a", "good3", "ports: ['81:80']")
		s.set("b", "good4", "ports: ['80:80']")
		s.expect(slices.Sorted(slices.Values(s.deploy())), "start a good3", "start b good4", "stop a good1", "stop b good2")
	})
}

func TestADependentMakesWayForTheDependencyThatTakesItsPort(t *testing.T) {
	for proxy, want := range map[config][]string{"good3": {"stop web good1", "start proxy good3", "start web good2"}, "rejected3": nil} {
		withWeb(t, func(s *sim) {
			s.set("proxy", proxy, "ports: ['80:80']")
			s.set("web", "good2", "ports: ['81:80']", "depends_on: [proxy]")
			s.expect(s.deploy(), want...)
		}, "ports: ['80:80']")
	}
}

func TestAStoppedDependentIsStartedAgainWhileItsDependencyWaits(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("store", "good1")
		s.set("db", "good2", "depends_on: [store]")
		s.set("api", "slow3", followsDB, "ready: {log: serving, timeout: 1h}")
		s.runAgent(time.Second)
		s.set("store", "rejected4")
		s.set("db", "good5", "depends_on: [store]")
		s.runAgent(time.Second)
		for _, remove := range []bool{false, true} {
			s.stopByHand("api", remove)
			s.expect(s.runAgent(time.Minute), "start api slow3")
		}
	})
}

func TestADeployThatHasNotSeenTheDependencyReplacedRestartsNothingForIt(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "good1")
		s.set("api", "good2", followsDB)
		s.set("other", "slow3", "ready: {log: serving, timeout: 1h}")
		s.runAgent(time.Second)
		s.start("deploy", func(p *process) { _, _ = p.Deploy(p.ctx, Options{}) }) // which waits for the slow one
		time.Sleep(time.Second)
		s.stopByHand("db", true)
		s.runAgent(time.Second)
		s.set("api", "good4", followsDB)
		s.expect(s.runAgent(time.Second), "stop api good2", "start api good4")
	})
}

func TestADependentThatOnlyNeedsAStartDoesNotWaitForReadiness(t *testing.T) {
	simulate(t, func(s *sim) {
		s.set("db", "hang1")
		s.set("eager", "good2", "depends_on: {db: {condition: service_started}}")
		s.set("patient", "good3", "depends_on: [db]")
		s.expect(s.runAgent(time.Second), "start db hang1", "start eager good2")
	})
}
