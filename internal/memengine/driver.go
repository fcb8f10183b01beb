package memengine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"refit/runtime"
	"refit/spec"
)

var errNoInstance = errors.New("no such instance")

// Driver is one site's access to an Engine. Beside runtime.Driver it is a Resolver, Fetcher, Checker,
// Executor, Logger, Watcher, Purger, StorageLister, Retainer, Reloader, Overlapper and FileReader.
type Driver struct {
	engine *Engine
	site   string
}

// Driver returns the driver of a site.
func (e *Engine) Driver(site runtime.Site) *Driver { return &Driver{e, site.Name} }

// own finds an instance of this site, or returns nil.
func (d *Driver) own(id string) *instance {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	if inst := d.engine.find(id); inst != nil && inst.site == d.site {
		return inst
	}
	return nil
}

// List leaves the details out of a listing of the whole site, where the contract allows that.
func (d *Driver) List(_ context.Context, name string) ([]runtime.Instance, error) {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	var instances []runtime.Instance
	for _, inst := range d.engine.instances {
		if listed := inst.Instance; inst.site == d.site && (name == "" || name == inst.Name) {
			if name == "" && inst.State == runtime.Running && time.Since(inst.StartedAt) >= time.Minute {
				listed.StartedAt, listed.EndedAt, listed.Restarts = time.Time{}, time.Time{}, 0
			}
			instances = append(instances, listed)
		}
	}
	return instances, nil
}

// Stage implements runtime.Driver.
func (d *Driver) Stage(_ context.Context, rev runtime.Revision) (runtime.Instance, error) {
	e := d.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.hasImage(rev); err != nil {
		return runtime.Instance{}, err
	}
	e.serial++
	inst := &instance{site: d.site, revision: rev, grew: make(chan struct{})}
	inst.Tag, inst.Kind, inst.ID = rev.Tag, e.kind, fmt.Sprint(e.kind, "-", e.serial)
	if rev.Reloadable {
		inst.Reloadable, inst.Dir = true, rev.Dir
	}
	e.instances = append(e.instances, inst)
	e.setState(inst, runtime.Created)
	return inst.Instance, nil
}

// Activate implements runtime.Driver.
func (d *Driver) Activate(_ context.Context, target runtime.Instance) error {
	return d.activate(target, false)
}

// activate refuses an instance whose port another one has.
func (d *Driver) activate(target runtime.Instance, beside bool) error {
	e, inst := d.engine, d.own(target.ID)
	if inst == nil {
		return errNoInstance
	}
	e.takeOver(inst, beside)
	e.stop(inst)
	e.mu.Lock()
	defer e.mu.Unlock()
	inst.undoEdit()
	for _, other := range e.instances {
		for _, claim := range other.Claims {
			if other.active() && strings.HasPrefix(claim, "port ") && slices.Contains(inst.Claims, claim) {
				return fmt.Errorf("%s is in use", claim)
			}
		}
	}
	if !beside {
		e.named[owner{d.site, inst.Name}] = inst.ID
	} else if !inst.revision.Beside {
		return errors.New("it was not staged to run beside another")
	}
	e.start(inst)
	return nil
}

// Stop implements runtime.Driver.
func (d *Driver) Stop(_ context.Context, target runtime.Instance) error {
	if inst := d.own(target.ID); inst != nil {
		d.engine.stop(inst)
	}
	return nil
}

// Remove refuses an instance that has not been stopped, but for a Configurer's.
func (d *Driver) Remove(_ context.Context, target runtime.Instance) error {
	e, inst := d.engine, d.own(target.ID)
	e.takeOver(inst, true)
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case inst == nil:
	case inst.active():
		return errors.New("it is running")
	default:
		e.instances, inst.removed = slices.DeleteFunc(e.instances, func(other *instance) bool { return other == inst }), true
		inst.wakeReaders()
		e.notify(inst)
	}
	return nil
}

// Facts gives a container the ID of its image.
func (d *Driver) Facts(_ context.Context, revs []runtime.Revision) ([]runtime.Facts, error) {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	facts := make([]runtime.Facts, len(revs))
	for i, rev := range revs {
		if container, ok := rev.Definition.(*spec.Container); ok {
			facts[i] = runtime.Facts{runtime.FactImage: d.engine.images[container.Image]}
		}
	}
	return facts, nil
}

// Fetch pulls an image that has been published.
func (d *Driver) Fetch(_ context.Context, rev runtime.Revision, refresh bool, progress func(string)) error {
	container, ok := rev.Definition.(*spec.Container)
	if !ok {
		return nil
	}
	progress("pulling " + container.Image)
	e := d.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.images[container.Image] == "" || refresh {
		if e.registry[container.Image] == "" {
			return fmt.Errorf("no such image: %s", container.Image)
		}
		e.images[container.Image], e.pulled[e.registry[container.Image]] = e.registry[container.Image], true
	}
	return nil
}

// Refreshes implements runtime.Fetcher.
func (*Driver) Refreshes(runtime.Revision) bool { return false }

// hasImage needs the mutex.
func (e *Engine) hasImage(rev runtime.Revision) error {
	if id := rev.Facts[runtime.FactImage]; id != "" && !e.pulled[id] {
		return fmt.Errorf("its image %s is no longer on this host", id)
	}
	return nil
}

// Retain implements runtime.Retainer.
func (d *Driver) Retain(_ context.Context, name string, revisions []runtime.Tag) error {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	var ids []string
	for _, tag := range revisions {
		ids = append(ids, tag.Facts[runtime.FactImage])
	}
	d.engine.retained[owner{d.site, name}] = ids
	return nil
}

// Retained implements runtime.Retainer.
func (d *Driver) Retained(_ context.Context, rev runtime.Revision) error {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	return d.engine.hasImage(rev)
}

// Storage gives every workload one volume.
func (d *Driver) Storage(_ context.Context, rev runtime.Revision) ([]runtime.Storage, error) {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	return []runtime.Storage{{Name: "volume " + rev.Name, Missing: d.engine.volumes[owner{d.site, rev.Name}] == ""}}, nil
}

// Check implements runtime.Checker.
func (d *Driver) Check(ctx context.Context, rev runtime.Revision, command []string, limit time.Duration) (runtime.Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, runtime.ErrOverdue)
	defer cancel()
	return d.run(ctx, Process{Revision: rev, Command: command, mounts: mounts{files: rev.Files}})
}

// Exec implements runtime.Executor.
func (d *Driver) Exec(ctx context.Context, target runtime.Instance, command []string) (runtime.Result, error) {
	var process Process
	if err := d.ifRunning(target, func(inst *instance) error { process = d.engine.process(inst, command); return nil }); err != nil {
		return runtime.Result{}, err
	}
	return d.run(ctx, process)
}

// ReadFileEnd asks the program for the file, with the command "cat PATH". If that fails, there is none.
func (d *Driver) ReadFileEnd(ctx context.Context, target runtime.Instance, path string, limit int) ([]byte, int64, error) {
	inst := d.own(target.ID)
	if inst == nil {
		return nil, 0, errNoInstance
	}
	d.engine.mu.Lock()
	process := d.engine.process(inst, []string{"cat", path})
	d.engine.mu.Unlock()
	var content bytes.Buffer
	if process.Output = &content; d.engine.program(ctx, process) != 0 {
		return nil, 0, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return content.Bytes()[max(0, content.Len()-limit):], int64(content.Len()), nil
}

func (d *Driver) run(ctx context.Context, process Process) (runtime.Result, error) {
	const longestOutput = 64 << 10
	var output bytes.Buffer
	process.Site, process.Output = d.site, &output
	code := d.engine.program(ctx, process)
	return runtime.Result{ExitCode: code, Output: string(output.Bytes()[max(0, output.Len()-longestOutput):])}, context.Cause(ctx)
}

// Logs implements runtime.Logger.
func (d *Driver) Logs(ctx context.Context, target runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	inst := d.own(target.ID)
	if inst == nil {
		return errNoInstance
	}
	next, _ := strconv.Atoi(opts.After) // 0 for none
	for first := true; ; first = false {
		d.engine.mu.Lock()
		if first && opts.ThisStart {
			next = max(next, inst.thisStart)
		}
		unread, grew, removed := inst.logFrom(next, opts), inst.grew, inst.removed
		next = len(inst.log)
		d.engine.mu.Unlock()
		if lines := slices.Collect(bytes.Lines(unread)); first && opts.Tail > 0 {
			unread = bytes.Join(lines[max(0, len(lines)-opts.Tail):], nil)
		}
		if len(unread) > 0 {
			if _, err := w.Write(unread); err != nil {
				return err
			}
		}
		if removed || !opts.Follow {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-grew:
		}
	}
}

// Watch implements runtime.Watcher.
func (d *Driver) Watch(ctx context.Context, changed func(name string)) error {
	e, w := d.engine, &watcher{site: d.site, wake: make(chan struct{}, 1)}
	e.mu.Lock()
	e.watchers[w] = true
	e.mu.Unlock()
	for names := []string{""}; ; {
		for _, name := range names {
			changed(name)
		}
		select {
		case <-ctx.Done():
		case <-w.wake:
		}
		e.mu.Lock()
		if names, w.names = w.names, nil; ctx.Err() != nil {
			delete(e.watchers, w)
			e.mu.Unlock()
			return ctx.Err()
		}
		e.mu.Unlock()
	}
}

// Purge implements runtime.Purger.
func (d *Driver) Purge(_ context.Context, data bool) ([]string, error) {
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	var removed []string
	for key := range d.engine.volumes {
		if data && key.site == d.site {
			delete(d.engine.volumes, key)
			removed = append(removed, "volume "+key.workload)
		}
	}
	slices.Sort(removed)
	return removed, nil
}
