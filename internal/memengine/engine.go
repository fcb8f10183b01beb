// Package memengine is an engine that lives in memory, for tests of all that lies above the drivers. It
// restarts, logs and reports as Docker does, and passes the contract suite. What an instance does is a Go function.
package memengine

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"refit/internal/wait"
	"refit/runtime"
	"refit/spec"
)

// Program is an instance's main process, or a command beside it. It must return its exit code soon after the context ends.
type Program func(ctx context.Context, p Process) int

// Process is one run of a Program.
type Process struct {
	runtime.Revision
	Site string
	// Instance is the ID of the one that it runs in. A check has none.
	Instance string
	// Command is nil for the main process, which alone gets Signals.
	Command []string
	Signals <-chan string
	// Volume names the workload's lasting storage until that is purged. A check has none.
	Volume string
	Output io.Writer
	mounts mounts
}

// restartDelay is the pause before a crashed instance runs again. It begins anew after a run of goodRun.
var restartDelay = wait.Backoff{First: 100 * time.Millisecond, Max: time.Minute}

const goodRun = 10 * time.Second

// Engine runs the containers or the processes of any number of sites.
type Engine struct {
	kind    spec.Kind
	program Program

	mu        sync.Mutex
	serial    int
	instances []*instance
	volumes   map[owner]string
	// named has the ID of the instance that others find by a workload's name.
	named map[owner]string
	// images and registry map names to IDs: those on the host, and those that can be pulled.
	images, registry map[string]string
	// pulled has the IDs of all images on the host, and retained those that a workload keeps from a prune.
	pulled   map[string]bool
	retained map[owner][]string
	watchers map[*watcher]bool
}

type owner struct{ site, workload string }

type instance struct {
	runtime.Instance
	site     string
	revision runtime.Revision
	// log has the output of all runs, and that of the latest begins at thisStart.
	log       []byte
	thisStart int
	// lineTimes has the time of each line of the log, by where it begins.
	lineTimes map[int]time.Time
	// grew is closed, and made anew, when the log grows or the instance is removed.
	grew    chan struct{}
	removed bool
	// mounts and signals are those of the present run.
	mounts  mounts
	signals chan string
	// stop ends all runs and kill the present one. ended is closed after the last.
	stop, kill context.CancelFunc
	ended      chan struct{}
}

type watcher struct {
	site  string
	names []string
	wake  chan struct{}
}

// New returns an engine for containers, processes, machines or the kind system.
func New(kind spec.Kind, program Program) *Engine {
	return &Engine{
		kind: kind, program: program, volumes: map[owner]string{}, named: map[owner]string{},
		images: map[string]string{}, registry: map[string]string{}, watchers: map[*watcher]bool{},
		pulled: map[string]bool{}, retained: map[owner][]string{},
	}
}

// Publish makes an image available for a pull.
func (e *Engine) Publish(image, id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.registry[image] = id
}

// Pause freezes a running instance.
func (e *Engine) Pause(id string) {
	e.ifRunning(id, func(inst *instance) { e.setState(inst, runtime.Paused) })
}

// Unpause lets a paused instance run on.
func (e *Engine) Unpause(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if inst := e.find(id); inst != nil && inst.State == runtime.Paused {
		e.setState(inst, runtime.Running)
	}
}

// SetOperation begins another program's operation on an instance or, with "", ends it. Neither is an event.
func (e *Engine) SetOperation(id, name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if inst := e.find(id); inst != nil {
		inst.Operation = name
	}
}

// SetHealth gives the verdict of a running instance's health check, which lasts until its next start.
func (e *Engine) SetHealth(id string, health runtime.Health, output string) {
	e.ifRunning(id, func(inst *instance) {
		inst.Health, inst.HealthOutput = health, output
		e.notify(inst)
	})
}

// Unmount takes a workload's volume away. It returns what brings it back, in place of any that was made meanwhile.
func (e *Engine) Unmount(site, workload string) (mount func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := owner{site, workload}
	volume := e.volumes[key]
	delete(e.volumes, key)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if volume != "" {
			e.volumes[key] = volume
		}
	}
}

// Prune deletes the images that have no name and no instance. With all, it deletes the retained ones among them too.
func (e *Engine) Prune(all bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if all {
		clear(e.retained)
	}
	kept := slices.Concat(slices.Concat(slices.Collect(maps.Values(e.retained))...), slices.Collect(maps.Values(e.images)))
	for _, inst := range e.instances {
		kept = append(kept, inst.Facts[runtime.FactImage])
	}
	maps.DeleteFunc(e.pulled, func(id string, _ bool) bool { return !slices.Contains(kept, id) })
}

// Untag takes a name from its image, as if that had never been pulled.
func (e *Engine) Untag(image string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.images, image)
}

// StepClock makes it look as if the clock had been set forward by so much since each instance started.
func (e *Engine) StepClock(by time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, inst := range e.instances {
		inst.StartedAt = inst.StartedAt.Add(-by)
	}
}

// Crash kills the main process of a running instance.
func (e *Engine) Crash(id string) { e.ifRunning(id, func(inst *instance) { inst.kill() }) }

func (e *Engine) ifRunning(id string, act func(*instance)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if inst := e.find(id); inst != nil && inst.State == runtime.Running {
		act(inst)
	}
}

// PowerOff stops every instance. It returns the boot, which starts those again that have a restart policy.
func (e *Engine) PowerOff() (boot func()) {
	e.mu.Lock()
	var wereActive []*instance
	for _, inst := range e.instances {
		if inst.active() {
			wereActive = append(wereActive, inst)
		}
	}
	e.mu.Unlock()
	for _, inst := range wereActive {
		e.stop(inst)
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, inst := range wereActive {
			// As Docker does, it cannot start one whose volume is missing.
			if inst.restarts() && !inst.removed && !inst.active() && e.volumes[owner{inst.site, inst.Name}] != "" {
				e.start(inst)
			}
		}
	}
}

func (inst *instance) active() bool {
	return inst.State == runtime.Running || inst.State == runtime.Restarting || inst.State == runtime.Paused
}

func (inst *instance) restarts() bool {
	if container, ok := inst.revision.Definition.(*spec.Container); ok {
		return container.Restart != "no"
	}
	if system, ok := inst.revision.Definition.(*spec.System); ok {
		return system.Unit != ""
	}
	process, ok := inst.revision.Definition.(*spec.Process)
	return ok && process.Restart != "no"
}

// find, setState, notify, volume, process and start need the mutex.
func (e *Engine) find(id string) *instance {
	if i := slices.IndexFunc(e.instances, func(inst *instance) bool { return inst.ID == id }); i >= 0 {
		return e.instances[i]
	}
	return nil
}

func (e *Engine) setState(inst *instance, state runtime.State) {
	inst.State = state
	e.notify(inst)
}

func (e *Engine) notify(inst *instance) {
	for w := range e.watchers {
		if w.site == inst.site {
			w.names = append(w.names, inst.Name)
			select {
			case w.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (e *Engine) volume(inst *instance) string {
	key := owner{inst.site, inst.Name}
	if e.volumes[key] == "" {
		e.serial++
		e.volumes[key] = fmt.Sprint(e.kind, "-volume-", e.serial)
	}
	return e.volumes[key]
}

func (e *Engine) process(inst *instance, command []string) Process {
	return Process{Revision: inst.revision, Site: inst.site, Instance: inst.ID, Command: command, Volume: e.volume(inst), mounts: inst.mounts}
}

// start runs the instance, and again after each exit if its policy says so.
func (e *Engine) start(inst *instance) {
	all, stop := context.WithCancel(context.Background())
	ended := make(chan struct{})
	inst.stop, inst.ended, inst.Restarts, inst.ExitCode = stop, ended, 0, 0
	process := e.process(inst, nil)
	process.Output = logWriter{e, inst}
	begin := func() context.Context {
		run, kill := context.WithCancel(all)
		inst.kill, inst.StartedAt, inst.thisStart = kill, time.Now().UTC(), len(inst.log)
		inst.mounts, inst.signals, inst.Health, inst.HealthOutput = mount(inst.revision), make(chan string, 1), "", ""
		process.Revision, process.mounts, process.Signals = inst.revision, inst.mounts, inst.signals
		e.setState(inst, runtime.Running)
		return run
	}
	go func(run context.Context) {
		defer close(ended)
		for crashes := 0; ; crashes++ {
			began, code := time.Now(), e.program(run, process)
			if time.Since(began) >= goodRun {
				crashes = 0
			}
			e.mu.Lock()
			inst.kill()
			inst.mounts.close()
			inst.EndedAt = time.Now().UTC()
			if all.Err() == nil && !inst.restarts() {
				inst.ExitCode = code
				e.setState(inst, runtime.Exited)
				e.mu.Unlock()
				return
			} else if all.Err() == nil {
				inst.ExitCode, inst.Restarts = code, inst.Restarts+1
				e.setState(inst, runtime.Restarting)
			}
			e.mu.Unlock()

			wait.Sleep(all, restartDelay.Delay(crashes))
			e.mu.Lock()
			if all.Err() != nil {
				e.setState(inst, runtime.Stopped)
				e.mu.Unlock()
				return
			}
			run = begin()
			e.mu.Unlock()
		}
	}(begin())
}

// stop returns once the instance has ended.
func (e *Engine) stop(inst *instance) {
	e.mu.Lock()
	stop, ended := inst.stop, inst.ended
	e.mu.Unlock()
	if stop != nil {
		stop()
		<-ended
	}
}

type logWriter struct {
	engine   *Engine
	instance *instance
}

func (w logWriter) Write(data []byte) (int, error) {
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	inst := w.instance
	if inst.lineTimes == nil {
		inst.lineTimes = map[int]time.Time{}
	}
	for line := range bytes.Lines(data) {
		if end := len(inst.log); end == 0 || inst.log[end-1] == '\n' {
			inst.lineTimes[end] = time.Now()
		}
		inst.log = append(inst.log, line...)
	}
	inst.wakeReaders()
	return len(data), nil
}

// logFrom returns the log from a position, with the lines and stamps that opts asks for.
func (inst *instance) logFrom(position int, opts runtime.LogOptions) (text []byte) {
	for line := range bytes.Lines(inst.log[position:]) {
		begin := bytes.LastIndexByte(inst.log[:position], '\n') + 1
		if at := inst.lineTimes[begin]; !at.Before(opts.Since) {
			if opts.Timestamps && begin == position {
				text = append(at.UTC().AppendFormat(text, time.RFC3339Nano), ' ')
			}
			text = append(text, line...)
		}
		position += len(line)
	}
	return text
}

func (inst *instance) wakeReaders() {
	close(inst.grew)
	inst.grew = make(chan struct{})
}
