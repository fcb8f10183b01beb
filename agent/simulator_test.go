package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/internal/memengine"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// The simulator runs refit's real commands, loop, planner, executor, probes, store and locks in a
// synctest bubble, where time passes only when all are waiting. This file is the host that they run on:
// a directory and two engines in memory, and a state folder on disk.

const (
	siteName = "sim"
	// identity opens the secrets that are encrypted to recipient.
	identity  = "testdata/secret/key.txt"
	recipient = "age1df5y3uqt3agde83dy7nrg7j6r8ucvt0mvqz44xlf7uvd3upghyzqr4jg74"
)

func TestMain(m *testing.M) {
	// The store syncs every write, which costs nothing in memory.
	dir, err := os.MkdirTemp("/dev/shm", "refit-test")
	if err != nil {
		dir, err = os.MkdirTemp("", "refit-test")
	}
	if err = errors.Join(err, os.Setenv("TMPDIR", dir), os.Setenv("REFIT_RUN", dir)); err != nil {
		panic(err)
	}
	code := m.Run()
	if err := os.RemoveAll(dir); err != nil {
		panic(err)
	}
	os.Exit(code)
}

// entry is a workload in the directory.
type entry struct {
	kind   spec.Kind
	config config
	// keys are more of its YAML, and replace the defaults of the same name. CONFIG in them stands for its config.
	keys []string
	// file is the spec file that has it, if not refit.yaml.
	file string
}

func (e entry) yaml() string {
	keys := slices.Clone(e.keys)
	defaults := []string{"command: [serve]", "check: [check]", "ready: {log: serving, timeout: 6s}", "files: {app.conf: {content: " + string(e.config) + "}}"}
	switch e.kind {
	case spec.KindContainer:
		defaults = append(defaults[:3], "image: app", "files: {/app.conf: {content: "+string(e.config)+"}}")
	case spec.KindSystem:
		defaults = append(defaults[1:3], "unit: app", "files: {/app.conf: {content: "+string(e.config)+"}}")
	case spec.KindMachine:
		defaults = []string{"servers: [a, b]", "image: " + imageOf("old"), "interfaces: [{bridge: br0, address: auto}]", "ready: {log: serving, timeout: 6s}", "files: {/app.conf: {content: " + string(e.config) + "}}"}
	default:
	}
	for _, line := range defaults {
		key, _, _ := strings.Cut(line, " ")
		isJob := slices.ContainsFunc(e.keys, func(k string) bool { return strings.HasPrefix(k, "job:") })
		if !slices.ContainsFunc(e.keys, func(k string) bool { return strings.HasPrefix(k, key) }) && (key != "ready:" || !isJob) {
			keys = append(keys, line)
		}
	}
	return "{" + strings.ReplaceAll(strings.Join(keys, ", "), "CONFIG", string(e.config)) + "}"
}

// sim is one simulated host. Its methods are for the test's own goroutine, unless they say otherwise.
type sim struct {
	*testing.T
	root, dir string
	began     time.Time
	engines   map[spec.Kind]*memengine.Engine
	bridges   *fakeBridges
	fleet     *fakeFleet
	// rack is nil unless the host drives physical servers.
	rack *fakeRack
	// entries, bridgeSpec and topSpec, which has any other top-level keys, are what the next save writes.
	entries    map[string]entry
	bridgeSpec string
	topSpec    string
	agent      *process
	running    sync.WaitGroup
	// rescan, if set, is that of the next agent. clockBehind is how far the clock of the next refit is behind the engines'.
	rescan, clockBehind time.Duration
	pullInterval        time.Duration
	// hasSystem gives the next refit an engine for the kind system too.
	hasSystem bool
	// beforeActivate, if set, sees each start and reload that refit asks for.
	beforeActivate func(name string, c config)
	// beforeStop, if set, sees each active instance that refit stops.
	beforeStop func(runtime.Instance)
	// afterChange, if set, runs after each start, stop, reload, promotion and removal.
	afterChange func()

	mu sync.Mutex
	// files are the directory's, saves counts its versions, and busy is set while it is being written.
	files     fstest.MapFS
	saves     int
	rendered  func() (*renderers.Site, error)
	busy      string
	processes map[*process]bool
	trouble   trouble
	// noise decides which calls and events the trouble hits.
	noise *rand.Rand
	// configs are by hash. actions is what refit did to the engines, such as "start web good2".
	configs map[string]config
	actions []string
	// volumes has the one that each workload last ran with, and starts counts its runs.
	volumes map[string]string
	starts  map[string]int
	// originals are the foreign containers, by the name of the workload that would replace each.
	originals map[string]*original
	// services has the latest run of each instance, by its ID.
	services map[string]*service
	// refreshed has the images that were pulled although they were there.
	refreshed []string
	// notices are those of all processes, such as "failed web".
	notices []string
	trace   []string
}

// trouble is what is wrong with the host for the time being.
type trouble struct {
	// Events of the channels in lost never arrive, and all others come late by up to so long.
	lost []channel
	late time.Duration
	// These are the shares of the engines' calls, and of the writes to the state folder.
	slowCalls, failedCalls, hungCalls, failedWrites float64
	// diskFull fails every write to the state folder, and none beside the locks.
	diskFull bool
	// slowKind is an engine that always answers after the other.
	slowKind spec.Kind
	// hungStop is a workload whose Stop does not answer.
	hungStop string
}

// channel is a source of events.
type channel int

const (
	directoryEvents channel = iota
	engineEvents
	recordEvents
	linkEvents
)

// simulate runs a test on a new host. A failure prints all that happened.
func simulate(t *testing.T, test func(*sim)) {
	synctest.Test(t, func(t *testing.T) {
		s := &sim{
			T: t, root: t.TempDir(), began: time.Now(), entries: map[string]entry{}, processes: map[*process]bool{},
			noise: rand.New(rand.NewPCG(1, 1)), configs: map[string]config{}, volumes: map[string]string{}, starts: map[string]int{},
			services: map[string]*service{}, originals: map[string]*original{},
		}
		s.dir, s.bridges = filepath.Join(s.root, "directory"), &fakeBridges{sim: s}
		s.engines = map[spec.Kind]*memengine.Engine{
			spec.KindContainer: memengine.New(spec.KindContainer, s.program), spec.KindProcess: memengine.New(spec.KindProcess, s.program),
			spec.KindSystem: memengine.New(spec.KindSystem, s.program), spec.KindMachine: memengine.New(spec.KindMachine, s.program),
		}
		s.engines[spec.KindContainer].Publish("app:latest", "first")
		s.save()
		defer func() {
			s.powerOff()
			s.engines[spec.KindMachine].PowerOff() // which the host's own power does not reach
			if t.Failed() {
				t.Log("what happened:\n" + strings.Join(s.trace[max(0, len(s.trace)-*lastSteps):], "\n"))
			}
		}()
		test(s)
	})
}

// locked runs change under the mutex.
func (s *sim) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// note adds a line to the trace. Any goroutine may call it.
func (s *sim) note(format string, args ...any) {
	line := fmt.Sprintf("%9.3fs  ", time.Since(s.began).Seconds()) + fmt.Sprintf(format, args...)
	s.locked(func() { s.trace = append(s.trace, line) })
}

// set saves a container with that config, and setProcess a process.
func (s *sim) set(name string, c config, keys ...string) {
	s.entries[name] = entry{kind: spec.KindContainer, config: c, keys: keys}
	s.save()
}

func (s *sim) setProcess(name string, c config, keys ...string) {
	s.entries[name] = entry{kind: spec.KindProcess, config: c, keys: keys}
	s.save()
}

func (s *sim) drop(names ...string) {
	for _, name := range names {
		delete(s.entries, name)
	}
	s.save()
}

// save writes the directory from the entries.
func (s *sim) save() { s.write(s.specFiles()) }

func (s *sim) specFiles() map[string]string {
	files := map[string]string{"refit.yaml": "site: " + siteName + "\n" + s.bridgeSpec + s.topSpec}
	for _, section := range []struct {
		kind spec.Kind
		key  string
	}{{spec.KindContainer, "containers:\n"}, {spec.KindProcess, "processes:\n"}, {spec.KindSystem, "system:\n"}, {spec.KindMachine, "machines:\n"}} {
		for _, name := range slices.Sorted(maps.Keys(s.entries)) {
			if e := s.entries[name]; e.kind == section.kind {
				file := cmp.Or(e.file, "refit.yaml")
				if !strings.Contains(files[file], section.key) {
					files[file] += section.key
				}
				files[file] += "  " + name + ": " + e.yaml() + "\n"
			}
		}
	}
	return files
}

// breakSpec makes the directory invalid, until the next save.
func (s *sim) breakSpec() {
	files := s.specFiles()
	files["refit.d/broken.yaml"] = "containers: {"
	s.write(files)
}

func (s *sim) write(texts map[string]string) {
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	s.locked(func() {
		s.saves++
		commit := strconv.Itoa(s.saves)
		s.files, s.rendered = files, sync.OnceValues(func() (*renderers.Site, error) {
			site, err := renderers.RenderWithKey(files, "host", identity)
			if s.fleet != nil {
				site.Commit = commit
			}
			return site, err
		})
	})
	if s.fleet != nil {
		s.fleet.wake()
	}
	s.signal(directoryEvents, "")
}

// setBusy says why the directory cannot be read whole, or with "" that it can.
func (s *sim) setBusy(reason string) {
	s.locked(func() { s.busy = reason })
	s.signal(directoryEvents, "")
}

// signal gives every process an event. Any goroutine may call it.
func (s *sim) signal(from channel, name string) {
	var calls []func(string)
	s.locked(func() {
		for p := range s.processes {
			if changed := p.watches[from]; changed != nil {
				calls = append(calls, changed)
			}
		}
	})
	for _, changed := range calls {
		s.deliver(from, func() { changed(name) })
	}
}

// deliver passes an event on, unless it is lost.
func (s *sim) deliver(from channel, event func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.trouble.lost, from) {
		time.AfterFunc(time.Millisecond+time.Duration(s.noise.Float64()*float64(s.trouble.late)), event)
	}
}

func (s *sim) driver(kind spec.Kind) *memengine.Driver {
	return s.engines[kind].Driver(runtime.Site{Name: siteName})
}

// instances lists a workload's, without asking refit. Any goroutine may call it.
func (s *sim) instances(name string) []runtime.Instance {
	containers, _ := s.driver(spec.KindContainer).List(s.Context(), name) // which cannot fail
	processes, _ := s.driver(spec.KindProcess).List(s.Context(), name)
	system, _ := s.driver(spec.KindSystem).List(s.Context(), name)
	machines, _ := s.driver(spec.KindMachine).List(s.Context(), name)
	return slices.Concat(containers, processes, system, machines)
}

func (s *sim) configOf(inst runtime.Instance) (c config) {
	s.locked(func() { c = s.configs[inst.Hash] })
	return c
}

// stopByHand stops a workload behind refit's back, and with remove deletes it too.
func (s *sim) stopByHand(name string, remove bool) {
	for _, inst := range s.instances(name) {
		s.must(s.driver(inst.Kind).Stop(s.Context(), inst))
		if remove {
			s.must(s.driver(inst.Kind).Remove(s.Context(), inst))
		}
	}
}

// crashByHand kills the main process of each of a workload's instances.
func (s *sim) crashByHand(name string) {
	for _, inst := range s.instances(name) {
		s.engines[inst.Kind].Crash(inst.ID)
	}
}

func (s *sim) store() *store.Store {
	st := store.Open(filepath.Join(s.root, "state"), siteName)
	st.FallBackTo(filepath.Join(s.root, "run"))
	return st
}

// powerOff kills every refit and every instance, and returns the boot.
func (s *sim) powerOff() (boot func()) {
	var all []*process
	s.locked(func() { all = slices.Collect(maps.Keys(s.processes)) })
	for _, p := range all {
		p.kill()
	}
	s.running.Wait()
	s.must(os.RemoveAll(filepath.Join(s.root, "run")))
	containers, processes := s.engines[spec.KindContainer].PowerOff(), s.engines[spec.KindProcess].PowerOff()
	system := s.engines[spec.KindSystem].PowerOff()
	return func() { containers(); processes(); system() }
}

func (s *sim) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// process is one run of refit. Once it has been killed, nothing that it does has an effect.
type process struct {
	*Site
	sim  *sim
	ctx  context.Context
	stop context.CancelFunc
	// ended is closed when it has returned.
	ended chan struct{}

	// These are under the sim's mutex. If stepsLeft is positive, it is killed at that step from now.
	stepsLeft int
	// instead, if set, happens at that step in place of the kill.
	instead func()
	// suspended is closed when it may go on, and nil while it runs.
	suspended chan struct{}
	watches   map[channel]func(name string)
	events    []Event
}

var errKilled = errors.New("killed")

// start runs a command in the background.
func (s *sim) start(command string, run func(*process)) *process {
	p := &process{sim: s, ended: make(chan struct{}), watches: map[channel]func(string){}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	engine := func(kind spec.Kind) func(runtime.Site) runtime.Driver {
		return func(site runtime.Site) runtime.Driver { return faultyDriver{s.engines[kind].Driver(site), kind, p} }
	}
	engines := map[spec.Kind]func(runtime.Site) runtime.Driver{spec.KindContainer: engine(spec.KindContainer), spec.KindProcess: engine(spec.KindProcess)}
	if s.hasSystem {
		engines[spec.KindSystem] = func(site runtime.Site) runtime.Driver {
			d := s.engines[spec.KindSystem].Driver(site)
			return faultyConfigurer{faultyDriver{d, spec.KindSystem, p}, memengine.Configurer{Driver: d}}
		}
	}
	if s.rack != nil {
		engines[spec.KindMachine] = func(site runtime.Site) runtime.Driver {
			return &fakeInstaller{faultyDriver: faultyDriver{s.engines[spec.KindMachine].Driver(site), spec.KindMachine, p}, fakeRack: s.rack}
		}
	}
	site, err := open(Config{
		Dir: s.dir, StateDir: filepath.Join(s.root, "state"), Host: "host", Identity: identity, Command: command, Report: p.report, PullInterval: s.pullInterval,
		Engines: engines,
		Bridges: func(runtime.Site) runtime.Bridges { return processBridges{s.bridges, p} },
	}, siteName, p)
	s.must(err)
	p.Site, site.locks.Dir, site.store.BeforeChange = site, filepath.Join(s.root, "run"), p.beforeWrite
	site.store.FallBackTo(site.locks.Dir)
	behind := s.clockBehind
	site.log.Now = func() time.Time { return time.Now().Add(-behind) }
	site.leases.Path, site.leases.LockPath, site.leases.Fleet = filepath.Join(s.root, "leases.json"), filepath.Join(s.root, "leases.lock"), nil
	site.watchRecords = func(ctx context.Context, directory string, changed func(string)) error {
		if err := site.store.Bind(directory); err != nil {
			return err
		}
		changed("")
		return p.watch(ctx, recordEvents, changed)
	}
	s.locked(func() { s.processes[p] = true })
	s.running.Go(func() {
		defer close(p.ended)
		defer s.locked(func() { delete(s.processes, p) })
		defer p.stop()
		run(p)
	})
	return p
}

// startAgent starts one, unless it runs. It rescans as often as the real one does by default.
func (s *sim) startAgent() {
	if s.agent != nil && s.agent.ctx.Err() == nil {
		return
	} else if s.agent != nil {
		<-s.agent.ended
	}
	monitor, rescan := NewMonitor(func(string, time.Duration) {}), cmp.Or(s.rescan, 30*time.Second)
	s.agent = s.start("agent", func(p *process) {
		if p.config.Monitor = monitor; s.fleet != nil {
			p.member = s.fleet
		}
		if err := p.Run(p.ctx, rescan); err != nil && p.ctx.Err() == nil {
			s.Errorf("the agent ended: %v", err)
		}
	})
	synctest.Wait()
}

func (p *process) kill() {
	if p.ctx.Err() == nil {
		p.sim.note("%s is killed", p.config.Command)
		p.stop()
	}
}

// proceed returns once the process is not suspended.
func (p *process) proceed() {
	var suspended chan struct{}
	if p.sim.locked(func() { suspended = p.suspended }); suspended != nil {
		select {
		case <-suspended:
		case <-p.ctx.Done():
		}
	}
}

// step is a point at which the process can be killed: before and after each effect.
func (p *process) step() error {
	last := false
	p.sim.locked(func() { p.stepsLeft--; last = p.stepsLeft == 0 })
	if last && p.instead != nil {
		p.instead()
	} else if last {
		p.kill()
	}
	if p.ctx.Err() != nil {
		return errKilled
	}
	return nil
}

func (p *process) report(e Event) {
	p.sim.locked(func() { p.events = append(p.events, e) })
	if p.ctx.Err() == nil {
		if e.Notice != "" {
			p.sim.locked(func() { p.sim.notices = append(p.sim.notices, fmt.Sprint(e.Notice, " ", e.Name)) })
		}
		p.sim.note("    %s: %s %s %v %s", p.config.Command, e.Name, e.Action, e.Reasons, e.Text)
	}
}

// beforeWrite fails some writes to the state folder, and tells the watchers of the others.
func (p *process) beforeWrite(path string) error {
	s, failed := p.sim, false
	onDisk := strings.HasPrefix(path, p.config.StateDir)
	if s.locked(func() { failed = s.noise.Float64() < s.trouble.failedWrites || s.trouble.diskFull && onDisk }); failed {
		return errors.New("no space left on device")
	}
	if err := p.step(); err != nil {
		return err
	}
	if filepath.Base(filepath.Dir(path)) == filepath.Base(p.store.RecordsDir()) {
		s.signal(recordEvents, store.NameOf(path))
	}
	return nil
}

// Load implements desired.Source.
func (p *process) Load() (*renderers.Site, error) {
	p.proceed()
	var busy string
	var rendered func() (*renderers.Site, error)
	if p.sim.locked(func() { busy, rendered = p.sim.busy, p.sim.rendered }); busy != "" {
		return &renderers.Site{}, &source.BusyError{Reason: busy}
	}
	return rendered()
}

// Watch implements desired.Source.
func (p *process) Watch(ctx context.Context, changed func()) error {
	p.sim.deliver(directoryEvents, changed) // as the real one covers the time since the last load
	return p.watch(ctx, directoryEvents, func(string) { changed() })
}

func (p *process) watch(ctx context.Context, from channel, changed func(string)) error {
	p.sim.locked(func() { p.watches[from] = changed })
	<-ctx.Done()
	return ctx.Err()
}
