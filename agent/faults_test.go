package agent

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/internal/fleet"
	"refit/runtime"
	"refit/spec"
)

var (
	faultCount = flag.Int("faults", 750, "how many random faults to simulate")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first host; each further host takes the next")
	lastSteps  = flag.Int("steps", 150, "how many of the last steps a failure prints")
)

const (
	faultsPerSeed = 50
	readyTimeout  = 6 * time.Second
)

// Each seed is a new host, which meets its faults in rounds of up to five that overlap. After each round the
// trouble ends, and the host must converge.
func TestRandomFaultsBreakNoInvariant(t *testing.T) {
	var seeds, faults atomic.Int64
	var workers sync.WaitGroup
	began := time.Now()
	for range goruntime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := seeds.Add(1); n*faultsPerSeed < int64(*faultCount+faultsPerSeed); n = seeds.Add(1) {
				seed := *firstSeed + uint64(n) - 1
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					simulate(t, func(s *sim) {
						r := newRandomRun(s, seed)
						defer func() {
							if faults.Add(int64(r.faults)); s.Failed() {
								s.Logf("repeat with: go test ./agent -run RandomFaults -seed %d -faults %d", seed, faultsPerSeed)
							}
						}()
						r.play()
					})
				})
			}
		})
	}
	workers.Wait()
	fmt.Printf("simulated %d faults in %s\n", faults.Load(), time.Since(began).Round(100*time.Millisecond))
}

// randomRun is one seed's site, and what the test knows of it without asking refit.
type randomRun struct {
	*sim
	random       *rand.Rand
	faults, edit int
	mtu          int
	// site is plainSite or seamlessSite, and limited is set if it has max_parallel.
	site    map[string]entry
	limited bool
	// hungCalls is set once a call may have hung, which outlasts its round.
	hungCalls bool
	foreign   runtime.Instance
	round     round
	// commands are the second refits of this round.
	commands []*process

	// workloads and their fields are under the sim's mutex.
	workloads map[string]*history
}

// round is what has been done to the host since it last converged.
type round struct {
	// unsteady is set by trouble that makes refit repeat or put off its work, and rebooted by a power cut.
	unsteady, rebooted bool
	// contested is set by a second refit, which counts max_parallel for itself, and tries failed configs again.
	contested bool
	// ends has what puts an end to each lasting trouble.
	ends []func()
}

// history is what has happened to one workload.
type history struct {
	// written is its config in the directory. settled and instance are what it ran when the host last converged.
	written, settled config
	instance         string
	address          string
	// started has every config that refit has started, last the latest of them, and newest the highest version.
	started map[config]bool
	last    config
	lastAt  time.Time
	newest  int
	// interferedAt is when another program last paused it, or began an operation on it.
	interferedAt time.Time
	// badEdits counts those that have yet to be reported as failed.
	badEdits int
	// mayFail has the good configs that something disturbed, which refit may rightly have failed.
	mayFail map[config]bool

	// The rest is about this round. edits counts those that can start it once; disturbed allows any number of starts.
	edits, activations, runsBefore int
	disturbed, rolledBack          bool
	// returns counts the times that its old instance ran on in place of a new one.
	returns int
	// harmed is set if something other than a change that fails at once has kept it from serving.
	harmed bool
}

// plainSite is a small stack. Only worker can be removed, or change its kind.
var plainSite = map[string]entry{
	"db":      {kind: spec.KindContainer, keys: []string{"ports: ['5432:5432']", "interfaces: [{bridge: br0, address: auto}]"}},
	"migrate": {kind: spec.KindProcess, keys: []string{"job: on_change", "depends_on: [db]"}},
	"api":     {kind: spec.KindContainer, keys: []string{"depends_on: [migrate]", "ready: {exec: [probe], timeout: 6s}"}},
	"sidecar": {kind: spec.KindProcess, keys: []string{"depends_on: {api: {restart: true}}"}},
	"worker":  {kind: spec.KindProcess, keys: []string{"on_failure: rollback"}},
}

// seamlessSite is the same with reloads, a start-first workload, and probes that go on.
var seamlessSite = map[string]entry{
	"db":      {kind: spec.KindContainer, keys: slices.Concat(plainSite["db"].keys, []string{reloads, twoFiles})},
	"migrate": plainSite["migrate"],
	"api": {kind: spec.KindContainer, keys: []string{
		"depends_on: [migrate]", "ready: {exec: [probe], timeout: 6s, interval: 5s, failures: 2}", "on_unready: restart", "rollout: {order: start-first, drain: 2s}",
	}},
	"sidecar": {kind: spec.KindProcess, keys: []string{"depends_on: {api: {reload: true}}", "reload: {exec: [reload], log: reloaded}"}},
	"worker":  {kind: spec.KindProcess, keys: []string{"on_failure: rollback", reloads, startsFirst}},
}

var (
	names      = slices.Sorted(maps.Keys(plainSite))
	dependency = map[string]string{"migrate": "db", "api": "migrate", "sidecar": "api"}
)

func newRandomRun(s *sim, seed uint64) *randomRun {
	r := &randomRun{sim: s, random: rand.New(rand.NewPCG(seed, 0)), workloads: map[string]*history{}, mtu: 1400, site: plainSite}
	s.noise, s.beforeActivate, s.beforeStop = rand.New(rand.NewPCG(seed, 1)), r.checkStart, r.checkStop
	if seed%4 == 0 {
		s.joinFleet()
	}
	if seed%8 >= 4 {
		r.site, r.limited, s.afterChange = seamlessSite, seed%3 == 0, r.checkOutages
	}
	if r.limited {
		s.topSpec = "rollout: {max_parallel: 1}\n"
	}
	for _, name := range names {
		r.workloads[name] = &history{started: map[config]bool{}, mayFail: map[config]bool{}}
		s.entries[name] = r.site[name]
	}
	r.editBridge("")
	for _, name := range names {
		r.change(name, good)
	}
	// Another site has a container of the same name.
	driver := s.engines[spec.KindContainer].Driver(runtime.Site{Name: "other"})
	foreign, err := driver.Stage(s.Context(), runtime.Revision{
		Tag: runtime.Tag{Name: "db"}, Definition: &spec.Container{}, Files: []spec.File{{Content: []byte(good)}},
	})
	s.must(cmp.Or(err, driver.Activate(s.Context(), foreign)))
	r.foreign = foreign
	return r
}

func (r *randomRun) play() {
	r.startAgent()
	for r.converge(); r.faults < faultsPerSeed && !r.Failed(); r.converge() {
		for range min(1+r.random.IntN(5), faultsPerSeed-r.faults) {
			f, victim := weighted[r.random.IntN(len(weighted))], names[r.random.IntN(len(names))]
			for r.fleet == nil && f.where == inFleet || r.fleet != nil && f.where == alone {
				f = weighted[r.random.IntN(len(weighted))]
			}
			r.faults++
			r.note("fault %d: %s (%s)", r.faults, f.name, victim)
			f.inject(r, victim)
			r.pause()
		}
	}
}

// pause lets some time pass: often a few steps of a change, and sometimes a whole one.
func (r *randomRun) pause() {
	longest := []int{5, 30, 30, 300, 300, 3000, 8000}[r.random.IntN(7)]
	time.Sleep(time.Duration(r.random.IntN(longest*1000)) * time.Microsecond)
}

type fault struct {
	name   string
	weight int
	where  where
	inject func(r *randomRun, victim string)
}

type where int

const (
	anywhere where = iota
	alone
	inFleet
)

var faults = []fault{
	{"a good edit", 12, anywhere, func(r *randomRun, name string) { r.change(name, good) }},
	{"an edit that crashes", 4, anywhere, func(r *randomRun, name string) { r.change(name, crash) }},
	{"an edit that never becomes ready", 4, anywhere, func(r *randomRun, name string) { r.change(name, hang) }},
	{"an edit that a reload ignores", 2, anywhere, func(r *randomRun, name string) { r.change(name, ignored) }},
	{"an edit that hangs it for good", 2, anywhere, func(r *randomRun, name string) { r.change(name, stuck) }},
	{"an edit that dies after 3 s", 3, anywhere, func(r *randomRun, name string) { r.change(name, brief) }},
	{"a shared edit that never becomes ready", 2, anywhere, func(r *randomRun, _ string) { r.change("db", hang); r.change("worker", hang) }},
	{"an edit that no reload covers", 3, anywhere, (*randomRun).changeEnvironment},
	{"an edit that fails its check", 3, anywhere, func(r *randomRun, name string) { r.change(name, rejected) }},
	{"an edit that changes the kind", 1, anywhere, (*randomRun).changeKind},
	{"a removal, or a return", 2, anywhere, (*randomRun).removeOrRestore},
	{"a spec that does not parse, and is mended", 5, anywhere, func(r *randomRun, _ string) { r.breakSpec(); r.pause(); r.save() }},
	{"a template that fails, and is mended", 2, anywhere, (*randomRun).breakTemplate},
	{"a half-written file", 3, alone, (*randomRun).writeSlowly},
	{"git takes its lock", 4, alone, (*randomRun).lockGit},
	{"lost events", 5, anywhere, (*randomRun).loseEvents},
	{"late events", 4, anywhere, func(r *randomRun, _ string) { r.lasting(func(t *trouble) { t.late = 3 * time.Second }) }},
	{"slow engines", 3, anywhere, func(r *randomRun, _ string) { r.lasting(func(t *trouble) { t.slowCalls = 0.5 }) }},
	{"one slow engine", 2, anywhere, func(r *randomRun, name string) { r.lasting(func(t *trouble) { t.slowKind = r.site[name].kind }) }},
	{"failing engines", 3, anywhere, (*randomRun).failEngines},
	{"an engine call that hangs", 1, anywhere, func(r *randomRun, _ string) { r.lasting(func(t *trouble) { t.hungCalls = 0.02 }) }},
	{"failing writes to the state folder", 3, anywhere, (*randomRun).failWrites},
	{"a full state folder", 3, anywhere, func(r *randomRun, _ string) { r.lasting(func(t *trouble) { t.diskFull = true }) }},
	{"a crash", 4, anywhere, (*randomRun).crash},
	{"a hang", 2, anywhere, (*randomRun).hang},
	{"an instance stopped or removed by hand", 3, anywhere, func(r *randomRun, name string) { r.disturb(name); r.stopByHand(name, r.random.IntN(2) == 0) }},
	{"an instance paused by hand", 3, anywhere, func(r *randomRun, name string) { r.interfere(name, true, "") }},
	{"a snapshot", 3, anywhere, func(r *randomRun, name string) { r.interfere(name, true, "a snapshot") }},
	{"a block job", 3, anywhere, func(r *randomRun, name string) { r.interfere(name, false, "a block job") }},
	{"a prune of images", 1, anywhere, func(r *randomRun, _ string) { r.engines[spec.KindContainer].Prune(true) }},
	{"a deploy beside the agent", 4, alone, func(r *randomRun, _ string) { r.deployBeside() }},
	{"an edit that a deploy applies", 5, alone, func(r *randomRun, name string) { r.change(name, good); r.deployBeside() }},
	{"an edit that a deploy applies while the agent is suspended", 3, alone, (*randomRun).suspendAgent},
	{"a deploy that is killed at some step", 3, alone, (*randomRun).killDeploy},
	{"a rollback by the operator", 1, alone, (*randomRun).rollBack},
	{"a kill of the agent at some step", 8, anywhere, func(r *randomRun, name string) { r.killAgent(name); r.startAgent() }},
	{"a reboot", 3, anywhere, func(r *randomRun, _ string) { r.reboot("") }},
	{"a power cut at some step", 3, anywhere, (*randomRun).cutPower},
	{"a reboot with a mount that comes late", 2, anywhere, (*randomRun).reboot},
	{"an edit of the bridge", 2, anywhere, (*randomRun).editBridge},
	{"the bridge deleted by hand", 1, anywhere, func(r *randomRun, _ string) { r.bridges.deleteByHand("br0") }},
	{"other hosts have every slot", 6, inFleet, func(r *randomRun, _ string) { r.fleetTrouble(&r.fleet.full) }},
	{"etcd is out of reach", 4, inFleet, func(r *randomRun, _ string) { r.fleetTrouble(&r.fleet.away) }},
	{"another host halts a rollout", 5, inFleet, (*randomRun).haltRollout},
}

var weighted = func() (all []fault) {
	for _, f := range faults {
		all = append(all, slices.Repeat([]fault{f}, f.weight)...)
	}
	return all
}()

// change gives a workload a config that it never had. One that has no good config to return to gets a good one.
func (r *randomRun) change(name, behaviour string) {
	e, declared := r.entries[name]
	if !declared {
		e = r.site[name]
	}
	record, _ := r.store().Record(name) // one that cannot be read excuses nothing
	r.locked(func() {
		h := r.workloads[name]
		if record.Reloading.Instance != "" { // which the edit may cut short, so that it is repeated
			h.activations--
		}
		if h.settled == "" || !declared {
			behaviour = good
		} else if name == "migrate" && behaviour != good && behaviour != rejected { // a job has no probe
			behaviour = crash
		}
		r.edit++
		e.config = config(fmt.Sprint(behaviour, r.edit))
		h.written, h.disturbed = e.config, h.disturbed || e.config.fails()
		if !e.config.is(rejected) {
			h.edits++
		}
		if !e.config.is(good) {
			h.badEdits++
		}
	})
	r.entries[name] = e
	r.save()
}

func (r *randomRun) changeEnvironment(name string) {
	if e, declared := r.entries[name]; declared {
		e.keys = append(slices.Clone(r.site[name].keys), fmt.Sprintf("environment: {EDIT: '%d'}", r.edit))
		r.entries[name] = e
	}
	r.change(name, good)
}

func (r *randomRun) changeKind(string) {
	if e, declared := r.entries["worker"]; declared {
		e.kind = map[spec.Kind]spec.Kind{spec.KindProcess: spec.KindContainer, spec.KindContainer: spec.KindProcess}[e.kind]
		r.entries["worker"] = e
	}
	r.change("worker", good)
}

func (r *randomRun) removeOrRestore(string) {
	if _, declared := r.entries["worker"]; !declared {
		r.change("worker", good)
		return
	}
	r.locked(func() { h := r.workloads["worker"]; h.written, h.settled, h.disturbed = "", "", true })
	r.drop("worker")
}

func (r *randomRun) breakTemplate(name string) {
	files := r.specFiles()
	files["refit.yaml"] = strings.Replace(files["refit.yaml"], "content: "+string(r.entries[name].config)+"}", "content: '{{ undefined }}'}", 1)
	r.write(files)
	r.pause()
	r.save()
}

// writeSlowly has a file open for writing while it is cut off in the middle of a config.
func (r *randomRun) writeSlowly(name string) {
	wasBusy := ""
	r.locked(func() { wasBusy = r.busy })
	r.setBusy("refit.yaml is still open for writing")
	files := r.specFiles()
	files["refit.yaml"] = strings.ReplaceAll(files["refit.yaml"], "content: "+string(r.entries[name].config)+"}", "content: half}")
	r.write(files)
	r.pause()
	r.change(name, good)
	r.setBusy(wasBusy)
}

func (r *randomRun) lockGit(string) {
	r.setBusy("git holds its index lock")
	r.round.ends = append(r.round.ends, func() { r.setBusy("") })
}

// lasting brings trouble until the round ends.
func (r *randomRun) lasting(change func(*trouble)) {
	r.locked(func() {
		change(&r.trouble)
		r.round.unsteady, r.hungCalls = true, r.hungCalls || r.trouble.hungCalls > 0
		for _, h := range r.workloads {
			h.mayFail[h.last] = h.mayFail[h.last] || r.trouble.hitsProbes() && (h.last != h.settled || h.rolledBack)
		}
	})
}

// hitsProbes reports whether a good start may fail, as its probes do not get through in time.
func (t trouble) hitsProbes() bool { return t.slowCalls+t.failedCalls+t.hungCalls > 0 }

func (r *randomRun) loseEvents(string) {
	lost := []channel{directoryEvents, engineEvents, recordEvents, linkEvents}
	r.random.Shuffle(len(lost), func(i, j int) { lost[i], lost[j] = lost[j], lost[i] })
	lost = lost[:1+r.random.IntN(len(lost))]
	r.lasting(func(t *trouble) { t.lost = lost })
}

func (r *randomRun) failEngines(string) {
	share := []float64{0.1, 0.4, 1}[r.random.IntN(3)]
	r.lasting(func(t *trouble) { t.failedCalls = share })
}

func (r *randomRun) failWrites(string) {
	share := []float64{0.1, 0.4, 1}[r.random.IntN(3)]
	r.lasting(func(t *trouble) { t.failedWrites = share })
}

func (r *randomRun) crash(name string) {
	r.disturb(name)
	r.crashByHand(name)
}

// hang is for the one workload whose probes go on, which refit must then restart.
func (r *randomRun) hang(string) {
	if slices.Contains(r.site["api"].keys, "on_unready: restart") {
		r.disturb("api")
		r.setHung("api", true)
	}
}

// interfere pauses a workload, runs an operation on it, or both, until the round ends. That allows no restart.
func (r *randomRun) interfere(name string, pause bool, operation string) {
	for _, inst := range r.instances(name) {
		engine := r.engines[inst.Kind]
		if inst.State != runtime.Running || inst.Operation != "" {
			continue
		}
		r.locked(func() { h := r.workloads[name]; h.interferedAt, h.harmed = time.Now(), true })
		if record, _ := r.store().Record(name); pause && record.Reloading.Instance != "" { // which is then repeated
			r.locked(func() { r.workloads[name].activations-- })
		}
		if engine.SetOperation(inst.ID, operation); pause {
			engine.Pause(inst.ID)
		}
		r.round.ends = append(r.round.ends, func() { engine.SetOperation(inst.ID, ""); engine.Unpause(inst.ID) })
	}
}

// checkOutages has the invariants of start-first and max_parallel, for the workloads that nothing else has harmed.
func (r *randomRun) checkOutages() {
	down := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		record, err := r.store().Record(name)
		return name == "migrate" || r.serves(name) != "" || err == nil && len(record.Good) == 0 // its only good one failed its monitor period
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	down = slices.DeleteFunc(down, func(name string) bool { h := r.workloads[name]; return h.harmed || h.settled == "" || r.round.rebooted })
	// An old instance that has just got its name back has yet to be proved again, and so is stopped first.
	editedInRollback := r.workloads["api"].rolledBack && r.workloads["api"].edits > 0
	if slices.Contains(down, "api") && !r.hungCalls && !editedInRollback { // a probe that hangs gets it restarted
		r.Error("nothing answers as api")
	}
	if r.limited && len(down) > 1 && !r.round.contested {
		r.Errorf("%v are down at once", down)
	}
}

// checkNotices has the invariants of a round's notices. It needs the mutex.
func (r *randomRun) checkNotices(name string) {
	h, failures := r.workloads[name], 0
	for _, notice := range r.notices {
		switch notice {
		case "failed " + name:
			failures++
		case "unready " + name:
			if !h.disturbed && !h.harmed && !r.round.unsteady && !r.hungCalls {
				r.Errorf("%s was reported unready for nothing", name)
			}
		}
	}
	if calm := !h.harmed && !h.rolledBack && !r.round.unsteady && !r.round.contested; calm && failures > h.badEdits {
		r.Errorf("%s was reported failed %d times, after %d bad edits", name, failures, h.badEdits)
	}
	h.badEdits = max(0, h.badEdits-failures)
}

// checkStop has the invariant that holds at every stop. An operation may begin in the moment between refit's last look and its stop.
func (r *randomRun) checkStop(inst runtime.Instance) {
	others := slices.DeleteFunc(r.instances(inst.Name), func(other runtime.Instance) bool { return other.ID == inst.ID || !plan.Active(other) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := r.workloads[inst.Name]; len(others) > 0 && r.configs[inst.Hash] == h.last { // which goes back to the old instance without a start
		if h.written == h.last {
			r.checkTimeout(inst.Name, r.configs[others[0].Hash])
		}
		h.last, h.lastAt, h.returns = r.configs[others[0].Hash], time.Now(), h.returns+1
	}
	if inst.Operation != "" && time.Since(r.workloads[inst.Name].interferedAt) > 250*time.Millisecond && !r.round.unsteady {
		r.Errorf("%s is stopped in the middle of %s", inst.Name, inst.Operation)
	}
}

// disturb allows refit to restart a workload, and to fail it if it has yet to prove itself or has only just done so.
func (r *randomRun) disturb(name string) {
	record, _ := r.store().Record(name) // one that cannot be read excuses nothing
	r.locked(func() {
		h := r.workloads[name]
		h.disturbed, h.harmed = true, true
		for _, c := range []config{h.last, h.written, h.settled} {
			h.mayFail[c] = h.mayFail[c] || c != h.settled || h.rolledBack || record.Monitor.Open(time.Now()) || len(record.Unmonitored) > 0
		}
	})
}

func (r *randomRun) deployBeside() *process {
	r.locked(func() {
		r.round.contested = true
		for _, h := range r.workloads { // it tries a failed config again
			h.disturbed = h.disturbed || h.written.fails() || h.mayFail[h.written]
		}
	})
	p := r.start("deploy", func(p *process) { _, _ = p.Deploy(p.ctx, Options{}) }) // converge judges the host
	r.commands = append(r.commands, p)
	return p
}

// suspendAgent keeps the agent from going on until just before the round ends. Its waits time out meanwhile.
func (r *randomRun) suspendAgent(name string) {
	r.startAgent()
	r.locked(func() {
		if r.round.unsteady = true; r.agent.suspended == nil {
			r.agent.suspended = make(chan struct{})
		}
		for _, h := range r.workloads {
			h.mayFail[h.last] = h.mayFail[h.last] || h.last != h.settled || h.rolledBack
		}
	})
	r.change(name, good)
	r.deployBeside()
}

func (r *randomRun) killDeploy(name string) {
	r.change(name, good)
	p, steps := r.deployBeside(), 1+r.random.IntN(16)
	r.locked(func() { p.stepsLeft, r.round.unsteady = steps, true })
}

func (r *randomRun) rollBack(name string) {
	r.locked(func() { h := r.workloads[name]; h.disturbed, h.rolledBack, r.round.contested = true, true, true })
	r.commands = append(r.commands, r.start("rollback", func(p *process) { _, _ = p.Rollback(p.ctx, name) })) // it may refuse
}

// killAgent makes an edit, so that there are steps to be killed at.
func (r *randomRun) killAgent(name string) {
	r.startAgent()
	steps := 1 + r.random.IntN(24)
	r.locked(func() { r.agent.stepsLeft, r.round.unsteady = steps, true })
	r.change(name, []string{good, good, crash, hang}[r.random.IntN(4)])
	r.pause()
}

// cutPower follows such a kill with a reboot.
func (r *randomRun) cutPower(name string) {
	r.killAgent(name)
	r.reboot("")
}

// reboot leaves the storage of one workload, if it is named, unmounted until the round ends.
func (r *randomRun) reboot(late string) {
	if slices.ContainsFunc(r.instances("migrate"), plan.Active) { // a job that is cut short has failed
		r.disturb("migrate")
	}
	for _, name := range r.store().Unsaved() { // its record is beside the locks, and is lost with them
		if r.workloads[name] != nil {
			r.disturb(name)
		}
	}
	boot := r.powerOff()
	r.locked(func() { r.round.unsteady, r.round.rebooted = true, true })
	r.bridges.deleteByHand("br0")
	if late != "" && late != "worker" { // which may be removed, and then be new again
		r.round.ends = append(r.round.ends, r.engines[r.site[late].kind].Unmount(siteName, late))
	}
	time.Sleep(time.Second)
	boot()
	r.startAgent()
}

func (r *randomRun) editBridge(string) {
	r.mtu++
	r.bridgeSpec = fmt.Sprintf("bridges: {br0: {mtu: %d, pool: {subnet: 10.0.0.0/24}}}\n", r.mtu)
	r.save()
}

func (r *randomRun) fleetTrouble(flag *bool) {
	r.fleet.update(func() { *flag = true })
	r.round.ends = append(r.round.ends, func() { r.fleet.update(func() { *flag = false }) })
}

// haltRollout halts one, and then pushes a config that must not start until that ends.
func (r *randomRun) haltRollout(name string) {
	r.fleet.direct(name, func(d *fleet.Directive) { d.Halted = "it failed on another host" })
	r.change(name, good)
	var halted config
	r.locked(func() { halted = r.workloads[name].written })
	r.round.ends = append(r.round.ends, func() {
		r.locked(func() {
			if r.workloads[name].started[halted] && r.fleet.directives[name].Halted != "" {
				r.Errorf("%s was started with %s while its rollout was halted", name, halted)
			}
		})
		r.fleet.direct(name, func(d *fleet.Directive) { d.Halted = "" })
	})
}

// checkStart has the invariants that hold at every start and reload.
func (r *randomRun) checkStart(name string, c config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.workloads[name]
	if r.trouble.hitsProbes() && (c != h.settled || h.rolledBack) {
		h.mayFail[c] = true
	}
	failed := !h.last.is(good) || h.mayFail[h.last]
	switch {
	case c.is(rejected) || c.version() == 0:
		r.Errorf("%s is started with %s, which is half written or failed its check", name, c)
	case c.version() < h.newest && c != h.last && (!h.started[c] || c.fails() && !c.is(brief) || !failed && !h.rolledBack) && (!h.rolledBack || c != h.written):
		r.Errorf("%s goes back from %s to %s, which is no rollback", name, h.last, c)
	case r.fleet != nil && c.version() > h.newest && h.last == h.settled && h.settled != "" && !h.disturbed && !r.round.unsteady && r.fleet.directives[name].Slot == 0:
		r.Errorf("%s is replaced with %s without a rollout slot", name, c)
	}
	r.checkTimeout(name, c)
	h.started[c], h.last, h.lastAt, h.newest = true, c, time.Now(), max(h.newest, c.version())
	h.activations, h.harmed = h.activations+1, h.harmed || c.is(brief)
}

// checkTimeout sees a workload go to a config, which must not be overdue. It needs the mutex.
func (r *randomRun) checkTimeout(name string, c config) {
	h := r.workloads[name]
	excused := r.round.unsteady || h.mayFail[h.last] || !h.interferedAt.Before(h.lastAt)
	if late := time.Since(h.lastAt) - readyTimeout; h.last.is(hang) && c.version() < h.last.version() && late > 1500*time.Millisecond && !excused {
		r.Errorf("%s was left on %s for %s beyond its timeout", name, h.last, late)
	}
}

// converge ends the round's trouble, waits until the host and refit's status are as they should be, and
// checks that the round cost no more restarts than it had to.
func (r *randomRun) converge() {
	r.locked(func() {
		if r.agent.suspended != nil {
			close(r.agent.suspended)
			r.agent.suspended = nil
		}
	})
	r.pause()
	r.note("the trouble ends")
	r.locked(func() { r.trouble, r.agent.stepsLeft = trouble{}, 0 })
	for _, end := range r.round.ends {
		end()
	}
	r.startAgent()
	for _, p := range r.commands {
		select {
		case <-p.ended:
		case <-time.After(time.Hour):
			r.Fatalf("%s did not end", p.config.Command)
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return r.workloads[name].rolledBack }) {
		r.do("resume", func(p *process) error { _, err := p.Resume(p.ctx, ""); return err })
	}
	for pause, deadline := time.Second, time.Now().Add(time.Hour); ; pause = min(2*pause, time.Minute) {
		time.Sleep(pause)
		amiss := r.amissOnHost()
		if amiss == "" {
			amiss = r.amissInStatus()
		}
		if amiss == "" || r.Failed() {
			break
		} else if time.Now().After(deadline) {
			r.Fatalf("it did not converge: %s\n%+v", amiss, r.status().Workloads)
		}
		r.retryRightlyFailed()
	}
	r.checkRound()
}

// retryRightlyFailed does as an operator would about a good config that failed because it was disturbed.
func (r *randomRun) retryRightlyFailed() {
	for _, name := range names {
		record, _ := r.store().Record(name) // one that cannot be read excuses nothing
		retry, mend := false, false
		r.locked(func() {
			h := r.workloads[name]
			retry = h.written.is(good) && (h.mayFail[h.written] || r.hungCalls && !h.started[h.written]) // its reload command may have hung
			mend = h.mayFail[h.settled] && h.written.fails() && len(record.Good) == 0                    // which has left none to go back to
			// A call that hangs can outlast the monitor period, and the operator's rollback has none.
			mend = mend || h.last.is(brief) && (r.hungCalls || h.rolledBack) && time.Since(h.lastAt) > 3*time.Minute
		})
		for next := name; mend && next != ""; next = dependency[next] { // any of which could hold the edit up
			r.change(next, good)
		}
		if !retry || len(record.Failures) == 0 {
			continue
		}
		r.locked(func() { r.workloads[name].disturbed = true })
		if r.fleet != nil {
			r.fleet.direct(name, func(d *fleet.Directive) { d.Resumed = true })
		} else {
			r.do("deploy", func(p *process) error { _, err := p.Deploy(p.ctx, Options{Names: []string{name}}); return err })
		}
	}
}

// held reports whether a workload may rightly stay behind its config, as one that it depends on has a bad one. Under
// max_parallel, any other may have come with it.
func (r *randomRun) held(name string) bool {
	if r.limited && slices.ContainsFunc(names, func(other string) bool {
		c := r.workloads[other].written
		return other != name && c != "" && !c.is(good)
	}) {
		return true
	}
	for name = dependency[name]; name != ""; name = dependency[name] {
		if !r.workloads[name].written.is(good) {
			return true
		}
	}
	return false
}

// amissOnHost says what keeps the engines from having one instance of each workload, on its last good config.
func (r *randomRun) amissOnHost() string {
	for _, name := range names {
		h, instances := r.workloads[name], r.instances(name)
		if h.written == "" && len(instances) == 0 || name == "migrate" && len(instances) == 0 {
			continue // a job that was removed by hand does not run again
		} else if h.written == "" || len(instances) != 1 {
			return fmt.Sprintf("%s has the instances %+v", name, instances)
		}
		inst, c := instances[0], r.configOf(instances[0])
		switch {
		case name == "migrate": // which is never rolled back
			if c != h.written && !h.written.is(rejected) && !r.held(name) || plan.Active(inst) {
				return fmt.Sprintf("the job is %s on %s, not done with %s", inst.State, c, h.written)
			}
		case inst.State != runtime.Running || r.serves(name) != c:
			return fmt.Sprintf("%s is %s on %s, and serves %q", name, inst.State, c, r.serves(name))
		case !c.is(good) || h.written.is(good) && c != h.written && !r.held(name) || c.version() < h.settled.version() && !h.rolledBack && !h.mayFail[h.settled]:
			return fmt.Sprintf("%s runs %s; it had %s, and the directory says %s", name, c, h.settled, h.written)
		}
	}
	amiss := ""
	r.locked(func() {
		if !r.bridges.up["br0"] || r.bridges.good["br0"].MTU != r.mtu {
			amiss = "the bridge is not as the directory says"
		}
		if r.fleet != nil {
			for name, d := range r.fleet.directives {
				if h := r.workloads[name]; d.Slot != 0 && (h == nil || h.written.is(good) && !r.held(name)) {
					amiss = "the host keeps the slot of " + name
				}
			}
		}
	})
	return amiss
}

// amissInStatus says where `status` does not show the same.
func (r *randomRun) amissInStatus() string {
	status := r.status()
	for _, name := range names {
		h, i := r.workloads[name], slices.IndexFunc(status.Workloads, func(w WorkloadStatus) bool { return w.Name == name })
		record, err := r.store().Record(name)
		r.must(err)
		if h.written == "" && i < 0 && record.Empty() { // a removal ends with its record
			continue
		} else if h.written == "" || i < 0 {
			return fmt.Sprintf("status or the record is wrong about whether %s exists", name)
		}
		w := status.Workloads[i]
		switch works := h.written.is(good); {
		case record.NotReady != "" && record.Monitor.Open(time.Now()):
			return name + " may yet fail its monitor period"
		case !record.Attempt.IsZero() || w.Running != "" && w.Running != record.Target.Hash:
			return name + " is in the middle of a change"
		case r.held(name):
		case works && (!w.InSync || w.Running != w.LastGood && w.Running != ""),
			!works && (w.InSync || !strings.Contains(w.Reason, plan.Short(w.Desired)+" failed") || name != "migrate" && w.State != "ready"):
			return fmt.Sprintf("%s should have %s, and status says %+v", name, h.written, w)
		}
	}
	return ""
}

// checkRound has the invariants that hold from one convergence to the next.
func (r *randomRun) checkRound() {
	foreign, _ := r.engines[spec.KindContainer].Driver(runtime.Site{Name: "other"}).List(context.Background(), "db") // which cannot fail
	if len(foreign) != 1 || foreign[0].ID != r.foreign.ID || foreign[0].State != runtime.Running {
		r.Errorf("the other site's container is now %+v", foreign)
	}
	instances := map[string][]runtime.Instance{}
	for _, name := range names {
		instances[name] = r.instances(name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.IsSorted(r.bridges.applied) {
		r.Errorf("the bridge went back to an older config: its MTUs were %v", r.bridges.applied)
	}
	leaderStarts := r.workloads["api"].activations + r.workloads["api"].returns
	for _, name := range names {
		h, now := r.workloads[name], runtime.Instance{}
		if len(instances[name]) > 0 {
			now = instances[name][0]
		}
		r.checkNotices(name)
		most := h.edits
		if name == "sidecar" {
			most += leaderStarts
		}
		runs := r.starts[siteName+" "+name] - h.runsBefore
		switch {
		case h.disturbed || most > 0 && (r.round.unsteady || !h.written.is(good)):
		case most == 0 && now.ID != h.instance:
			r.Errorf("%s was replaced for nothing", name)
		case r.round.rebooted, name == "api" && r.hungCalls: // a probe that hangs gets it restarted
		case h.activations > most || runs > most:
			r.Errorf("%s was started %d times, want at most %d", name, max(h.activations, runs), most)
		}
		if address := now.Facts[runtime.FactAddress+"br0"]; name == "db" && address != "" {
			if h.address = cmp.Or(h.address, address); h.address != address {
				r.Errorf("the address of db went from %s to %s", h.address, address)
			}
		}
		h.settled, h.instance, h.runsBefore = cmp.Or(r.configs[now.Hash], h.settled), now.ID, h.runsBefore+runs
		h.edits, h.activations, h.returns, h.disturbed, h.harmed, h.rolledBack = 0, 0, 0, false, false, false
		if (h.written != h.settled || name == "sidecar") && r.held(name) { // it may start in a later round
			if h.edits, h.disturbed = 1, !h.written.is(good); h.disturbed {
				h.badEdits = max(h.badEdits, 1)
			}
		}
	}
	r.round, r.commands, r.actions, r.notices = round{}, nil, nil, nil
}
