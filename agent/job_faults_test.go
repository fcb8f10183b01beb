package agent

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

// Each seed is a host with a job that is due every minute and takes 20 s, and meets a fault every few seconds.
func TestRandomFaultsNeitherDoubleNorEndASchedule(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+uint64(max(1, *faultCount/faultsPerSeed/10)); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(s *sim) { playJobFaults(s, rand.New(rand.NewPCG(seed, 2))) })
		})
	}
}

func playJobFaults(s *sim, random *rand.Rand) {
	kind, edits, asked, starts := []spec.Kind{spec.KindContainer, spec.KindProcess}[random.IntN(2)], 0, 0, 0
	edit := func(behaviour string) {
		edits++
		s.entries["job"] = entry{kind: kind, config: config(fmt.Sprint(behaviour, edits)), keys: []string{manual, `schedule: "* * * * *"`}}
		s.save()
	}
	s.beforeStop = func(inst runtime.Instance) { s.Errorf("the run of %s was cut short", inst.ID) }
	s.beforeActivate = func(_ string, c config) {
		s.locked(func() {
			if starts++; starts > asked+int(time.Since(s.began)/time.Minute) || c.is(rejected) {
				s.Errorf("start %d, of %s, was not due", starts, c)
			}
		})
	}
	// A failed write may cost the history an outcome, so half of the hosts have none.
	failedWrites := []float64{0, 0.3}[random.IntN(2)]
	troubled := func(t trouble) func() { return func() { s.locked(func() { s.trouble = t }) } }
	killedSoon := func(p *process) { steps := 1 + random.IntN(12); s.locked(func() { p.stepsLeft = steps }) }
	run := func() *process {
		s.locked(func() { asked++ })
		return s.start("run", func(p *process) { _, _ = p.RunJob(p.ctx, "job", io.Discard) }) // it may refuse
	}
	faults := []func(){
		func() { edit(busy) }, func() { edit(crash) }, func() { edit(rejected) }, s.breakSpec,
		func() { run() }, func() { run(); run() }, func() { killedSoon(run()) }, func() { killedSoon(s.agent) },
		func() { s.start("deploy", func(p *process) { _, _ = p.Deploy(p.ctx, Options{}) }) },
		func() { s.powerOff()() }, func() { s.stopByHand("job", random.IntN(2) == 0) },
		troubled(trouble{}), troubled(trouble{failedCalls: 0.3}), troubled(trouble{slowCalls: 0.5, late: 3 * time.Second}),
		troubled(trouble{failedWrites: failedWrites}), troubled(trouble{lost: []channel{engineEvents, recordEvents}}),
	}
	edit(busy)
	for range faultsPerSeed {
		s.startAgent()
		time.Sleep(time.Duration(random.IntN([]int{50, 5000, 30000}[random.IntN(3)])) * time.Millisecond)
		faults[random.IntN(len(faults))]()
	}
	troubled(trouble{})()
	s.stopAgent()
	edit(busy)
	s.runAgent(5*time.Minute + 30*time.Second - time.Since(s.began)%time.Minute)
	s.expect(s.runAgent(2*time.Minute), slices.Repeat([]string{fmt.Sprint("start job ", busy, edits)}, 2)...)
	s.expectStatus("job", "completed", "next run")
	entries, err := s.store().History("job")
	s.must(err)
	for _, e := range entries {
		if e.Action == "run" && e.Outcome == "started" && failedWrites == 0 {
			s.Errorf("a run has no outcome: %+v", e)
		}
	}
	if all := s.instances("job"); len(all) != 1 || plan.Active(all[0]) {
		s.Errorf("it is left with %+v", all)
	}
}
