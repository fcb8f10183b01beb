// Package execute carries out the planner's tasks, in the same way for every engine.
package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/adoption"
	"refit/agent/internal/desired"
	"refit/agent/internal/event"
	"refit/agent/internal/lock"
	"refit/agent/internal/network"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// callTimeout bounds an engine call that has no deadline of its own.
const callTimeout = 2 * time.Minute

// ErrOutdated means that the workload changed after the task was decided. Nothing was done.
var ErrOutdated = errors.New("the workload changed meanwhile")

// Executor carries out tasks for one site.
type Executor struct {
	Store    *store.Store
	Locks    *lock.Locks
	Drivers  map[spec.Kind]runtime.Driver
	Hardware *desired.Hardware
	Leases   *network.Leases
	Log      *event.Log
	Now      func() time.Time
	Policy   plan.Policy
	Limiter  Limiter
}

// Request is a task with all that it needs.
type Request struct {
	plan.Task
	// Workload is what the task was decided on.
	Workload plan.Workload
	// Content is Task.Goal in full, and Kept is Workload.Kept in full.
	Content, Kept *renderers.Workload
	// Pools and Reserved are those of a network.LeaseRequest.
	Pools    map[string]spec.Pool
	Reserved map[netip.Addr]string
	// Job is set for the switch of a job whose work may have been done before refit came.
	Job *adoption.Job
	// PendingJobs are the jobs of the directory that have yet to run.
	PendingJobs []string
	// Commit is the directory's, if it is a checkout.
	Commit string
	// Changed receives a value when the engine reports something about the workload.
	Changed <-chan struct{}
}

// run is one request under way. Its Workload follows what the request does.
type run struct {
	*Executor
	Request
	name string
	// rejected is set once a failure of the goal is on record.
	rejected bool
}

// Run carries out a request, and returns the workload's record as it left it.
func (x *Executor) Run(ctx context.Context, request Request) (plan.Record, error) {
	r := &run{Executor: x, Request: request, name: request.Workload.Name}
	var err error
	switch request.Op {
	case plan.Fetch:
		if _, err = r.checkStorage(ctx); err == nil { // a download may go to the same disk
			err = r.fetch(ctx)
		}
	case plan.Check:
		err = r.locked(ctx, r.check)
	case plan.Switch:
		if request.Action == plan.Reload {
			err = r.locked(ctx, r.reload)
		} else {
			err = r.switchOver(ctx)
		}
	case plan.Drain:
		err = r.drain(ctx)
	case plan.Fail:
		err = r.recordLocked(ctx, r.failMonitored)
	case plan.Await:
		err = r.await(ctx)
	case plan.Cleanup:
		err = r.locked(ctx, r.cleanup)
	case plan.Shutdown:
		err = r.locked(ctx, r.shutdown)
	case plan.Guard:
		err = r.locked(ctx, r.guard)
	case plan.Delete:
		err = r.locked(ctx, r.delete)
	case plan.Wait:
		err = r.awaitOperation(ctx)
	case plan.Prepare:
		err = r.locked(ctx, r.prepareJob)
	case plan.StartRun:
		err = r.locked(ctx, r.startRun)
	case plan.Track:
		err = r.locked(ctx, r.track)
	case plan.Idle:
	}
	if err = r.redactError(err); err != nil && ctx.Err() == nil && !errors.Is(err, ErrOutdated) {
		r.reportFailure(ctx, err)
	}
	return r.Workload.Record, err
}

// withRecord runs act under a workload's lock, with its record as it is by then.
func (x *Executor) withRecord(ctx context.Context, name string, kind spec.Kind, act func(plan.Record) error) error {
	patience := lock.MaxWait
	if x.installs(kind) {
		patience = installTime
	}
	unlock, err := x.Locks.Workload(ctx, name, patience, func(holder lock.Holder) {
		x.Log.Emit(event.Event{Phase: event.Working, Name: name, Kind: kind, Text: fmt.Sprintf("waiting for %s, which holds its lock", holder)})
	})
	if err != nil {
		return err
	}
	defer unlock()
	record, err := x.Store.Record(name)
	if err != nil {
		return err
	}
	return act(record)
}

// Amend changes a workload's record under its lock.
func (x *Executor) Amend(ctx context.Context, name string, change func(*plan.Record) error) error {
	return x.withRecord(ctx, name, "", func(before plan.Record) error {
		after := before
		if err := change(&after); err != nil || before.Equal(after) {
			return err
		}
		return x.Store.AmendRecord(name, after)
	})
}

// locked runs act under the workload's lock, if the record and instances are still as decided on.
func (r *run) locked(ctx context.Context, act func(context.Context) error) error {
	return r.recordLocked(ctx, func(ctx context.Context) error {
		instances, err := r.list(ctx)
		if err != nil {
			return err
		}
		if !sameInstances(instances, r.Workload.Instances) || r.filesWereMended() {
			return ErrOutdated
		}
		r.Workload.Instances = instances
		return act(ctx)
	})
}

// filesWereMended reports whether the goal's files were found wanting, and no longer are so.
func (r *run) filesWereMended() bool {
	if r.Goal == nil || r.Goal.Files == plan.FilesIntact {
		return false
	}
	inst := r.Workload.InstanceOf(r.Goal)
	return inst != nil && r.Store.VerifyInstance(r.Content, r.Goal.Ref, *inst) != r.Goal.Files
}

// recordLocked runs act under the workload's lock, if the record is still as decided on.
func (r *run) recordLocked(ctx context.Context, act func(context.Context) error) error {
	return r.withRecord(ctx, r.name, r.Workload.Kind, func(record plan.Record) error {
		if !record.Equal(r.Workload.Record) {
			return ErrOutdated
		}
		if r.Policy.Agent && r.Op != plan.Shutdown && r.Op != plan.Track {
			if paused, err := r.Store.Paused(); paused || err != nil {
				return cmp.Or(err, ErrOutdated)
			}
		}
		return act(ctx)
	})
}

// sameInstances compares IDs, whether they are active, and whether another program has begun an operation.
// So a crash loop may go round between the decision and the act.
func sameInstances(now, then []runtime.Instance) bool {
	began := plan.Operation(now) != "" && plan.Operation(then) == ""
	return len(now) == len(then) && !began && !slices.ContainsFunc(now, func(x runtime.Instance) bool {
		return !slices.ContainsFunc(then, func(y runtime.Instance) bool {
			return x.ID == y.ID && plan.Active(x) == plan.Active(y)
		})
	})
}

// list asks every engine that the workload is on or is going to.
func (r *run) list(ctx context.Context) ([]runtime.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var all []runtime.Instance
	for kind, driver := range r.Drivers {
		if !r.Workload.Involves(kind) {
			continue
		}
		instances, err := driver.List(ctx, r.name)
		if err != nil {
			return nil, err
		}
		all = append(all, instances...)
	}
	return all, nil
}

// save stores the record and keeps it as it reads back, so that it compares equal later.
func (r *run) save(record plan.Record) (err error) {
	write := r.Store.AmendRecord
	if record.Original != nil && r.Workload.Record.Original == nil {
		write = r.Store.SaveRecord // what is set aside must be found again after a power cut
	}
	if len(record.Good) > 0 && len(r.Workload.Record.Good) == 0 {
		record.PendingJobs = r.PendingJobs
	}
	if err := write(r.name, record); err != nil {
		return err
	}
	r.Workload.Record, err = r.Store.Record(r.name)
	return err
}

// saveRevision stores the goal, and repairs the files of an instance that is to run on as it is.
// What is there already needs no disk that can be written.
func (r *run) saveRevision() error {
	if r.Instance != nil && r.Op != plan.Check && r.Action != plan.Reload {
		if err := r.Store.RepairInstance(r.Content, *r.Instance); err != nil {
			return err
		}
	}
	err := r.Store.SaveRevision(r.Content, r.Goal.Ref)
	if err != nil && r.Store.Verify(r.Content, r.Goal.Ref) == plan.FilesIntact {
		if stored, _ := r.Store.Revision(r.name, r.Goal.Ref); stored != nil && desired.Revision(stored, nil).Notes == r.Goal.Notes {
			return nil
		}
	}
	return err
}

// Flush moves to the state folder what it could not take earlier. What it still cannot take stays where it is.
func (x *Executor) Flush(ctx context.Context) {
	for _, name := range x.Store.Unsaved() {
		if name == "" {
			_ = x.Store.Flush(name)
		} else {
			_ = x.withRecord(ctx, name, "", func(plan.Record) error { return x.Store.Flush(name) })
		}
	}
}

func (r *run) driver() runtime.Driver { return r.Drivers[r.Goal.Kind] }

func (r *run) revision() runtime.Revision {
	rev := r.Store.ForDriver(r.Content, r.Goal.Facts)
	rev.Restoring, rev.Beside = r.Fallback, r.Beside != nil
	return rev
}

const (
	// stageTimeout leaves time to copy a disk image.
	stageTimeout = 15 * time.Minute
	// creditTimeout is the most that a change waits to learn whether what it replaces was good.
	creditTimeout = 300 * time.Millisecond
)

// switchOver starts an instance of the goal.
func (r *run) switchOver(ctx context.Context) error {
	release, err := r.Limiter.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	return r.locked(ctx, func(ctx context.Context) error {
		err := r.switchLocked(ctx)
		if err != nil {
			var rivals string
			if !adoption.NeverRan(&r.Workload) && !errors.As(err, new(*declined)) && !errors.As(err, new(*probe.Failure)) {
				rivals = r.rivalUnits(ctx)
			}
			err = fmt.Errorf("%w%s%s", err, rivals, r.putBack(ctx))
			r.freeAddresses(ctx)
		}
		return err
	})
}

func (r *run) switchLocked(ctx context.Context) error {
	if done, err := r.skipDoneJob(ctx); done || err != nil {
		return err
	}
	if done, err := r.adoptCompleted(ctx); done || err != nil {
		return err
	}
	if _, err := r.checkStorage(ctx); err != nil {
		return err
	}
	change := r.event(event.Changing)
	r.Log.Emit(change)
	r.creditUnproved(ctx)
	if err := r.displace(ctx); err != nil {
		return err
	}
	if err := r.takeAddresses(ctx); err != nil {
		return err
	}
	if err := r.saveRevision(); err != nil {
		return err
	}
	if len(r.Confirmed) > 0 {
		return r.install(ctx, change)
	}
	var err error
	if r.Beside != nil {
		err = r.startBeside(ctx, change)
	} else {
		err = r.stopThenStart(ctx, change, r.Instance)
	}
	var refused *refusal
	if errors.As(err, &refused) && r.Instance != nil {
		err = r.stopThenStart(ctx, change, nil) // its network or its files' folder may be gone
	}
	switch {
	case r.Workload.Record.Original != nil: // which the caller puts back
	case errors.As(err, &refused) && r.canRestore():
		return r.fail(ctx, nil, &probe.Failure{Reason: err.Error()})
	case errors.Is(err, runtime.ErrRefused) && !r.Fallback:
		return r.reject(&probe.Failure{Reason: err.Error()})
	}
	return err
}

// creditUnproved lets a revision that nobody waited for become the last good one before it goes.
func (r *run) creditUnproved(ctx context.Context) {
	w := &r.Workload
	inst := w.Current()
	if inst == nil || inst.State != runtime.Running || inst.Restarts > 0 || w.Record.Original != nil || r.Beside != nil || w.Record.Reloading.Instance != "" {
		return
	}
	rev := w.RevisionOf(*inst)
	if rev == nil || rev != w.Kept || !w.Record.OnTrial(rev) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, creditTimeout)
	defer cancel()
	if probe.Once(ctx, probe.Subject{Driver: r.Drivers[inst.Kind], Instance: *inst, Rules: rev.Rules, Redact: r.redact}) == nil {
		r.Limited = r.Limited || w.Record.Limited // it keeps its turn under max_parallel
		r.warn("the record was not written", r.save(w.Passed(rev, *inst, r.Now())))
		r.Log.Conclude(event.Event{Name: r.name, Kind: w.Kind, To: rev.Hash}, store.Ready)
	}
}

// refusal is an engine's answer that an instance cannot start.
type refusal struct{ cause error }

func (r *refusal) Error() string { return "it could not be started: " + r.cause.Error() }

// stopThenStart is the usual way to switch: it records the attempt, stops every instance, and starts inst, or a new one if that is nil.
func (r *run) stopThenStart(ctx context.Context, change event.Event, inst *runtime.Instance) error {
	if inst == nil {
		staged, err := r.stage(ctx)
		if err != nil {
			return err
		}
		inst = &staged
	}
	err := ctx.Err()
	if err == nil && inst.State == runtime.Created {
		r.retainImages(ctx)
		err = r.noOperationBegan(ctx)
	}
	if err == nil {
		err = r.saveAttempt(ctx, *inst)
	}
	// From here on nothing cancels the change: it would leave the workload stopped.
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		err = r.stop(ctx, r.toStopFirst(r.Workload.Instances))
	}
	if err != nil {
		if inst.State == runtime.Created {
			r.warn("a staged instance was left behind", r.remove(ctx, []runtime.Instance{*inst}))
		}
		return err
	}

	if err := r.activate(ctx, *inst, r.driver().Activate); err != nil {
		return err
	}
	r.log(change, store.Started)
	// The next pass sees what is left, and tries again.
	r.warn("the old instance was left behind", r.remove(ctx, others(r.Workload.Instances, inst.ID)))
	return nil
}

// saveAttempt records that inst is about to be started or reloaded.
func (r *run) saveAttempt(ctx context.Context, inst runtime.Instance) error {
	record := r.Workload.Attempt(r.Task, r.Now())
	record.LogSizes = probe.LogSizes(ctx, r.driver(), inst, r.Goal.Rules.FailureLogs)
	return r.save(record)
}

func (r *run) stage(ctx context.Context) (runtime.Instance, error) {
	// Failed starts must not pile up.
	var unused []runtime.Instance
	for _, inst := range r.Workload.Instances {
		if inst.State == runtime.Created {
			unused = append(unused, inst)
		}
	}
	r.warn("an unused instance was left behind", r.remove(ctx, unused))
	r.collectInstanceFiles()

	ctx, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	rev := r.revision()
	if r.Goal.Rules.Reload != nil {
		// A full disk must not block a rollback, which can do with the revision's own folder.
		if dir, err := r.Store.NewInstanceFiles(r.Content); err == nil {
			rev.Dir, rev.Reloadable = dir, true
		} else if !r.Workload.Record.LastGood().Equal(r.Goal.Ref) {
			return runtime.Instance{}, err
		}
	}
	return r.driver().Stage(ctx, rev)
}

func (r *run) activate(ctx context.Context, inst runtime.Instance, start func(context.Context, runtime.Instance) error) error {
	ctx, cancel := context.WithTimeout(r.showingProgress(ctx), callTimeout+r.configureTime()+r.onServer(bootTime))
	defer cancel()
	switch err := start(ctx, inst); {
	case err == nil:
		return nil
	case errors.Is(err, runtime.ErrUnavailable) || ctx.Err() != nil:
		return fmt.Errorf("starting it: %w", err)
	default:
		return &refusal{err}
	}
}

// canRestore reports whether a refused start has displaced a good revision, or what the host had. If not, trying again
// later costs nothing.
func (r *run) canRestore() bool {
	record, rules := r.Workload.Record, r.Goal.Rules
	return r.Beside != nil || record.OnTrial(r.Goal) && (len(record.Good) > 0 || r.fallsBackOnHost()) && rules.Job == "" && rules.OnFailure != spec.OnFailureKeep
}

const (
	// An engine starts 50 containers sooner 8 at a time than all at once.
	parallelCalls = 8
	// busyFor is how long work counts against the limit. After that it is waiting or hung, and must not
	// hold up others.
	busyFor = 3 * time.Second
)

// Limiter bounds the work that engines are given at once.
type Limiter chan struct{}

// NewLimiter returns the limiter for one run of refit.
func NewLimiter() Limiter { return make(Limiter, parallelCalls) }

func (l Limiter) acquire(ctx context.Context) (release func(), err error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case l <- struct{}{}:
	}
	free := sync.OnceFunc(func() { <-l })
	timer := time.AfterFunc(busyFor, free)
	return func() { timer.Stop(); free() }, nil
}

// takeAddresses completes the goal with those from pools.
func (r *run) takeAddresses(ctx context.Context) error {
	if len(r.Goal.Bridges) == 0 {
		return nil
	}
	facts, err := r.Leases.Take(ctx, network.LeaseRequest{
		Revision: r.revision(), Pools: r.Pools, Instances: r.Workload.Instances, Reserved: r.Reserved,
		OwnMAC: sync.OnceValue(func() string { return r.ownMAC(ctx) }),
	})
	if err == nil {
		goal := *r.Goal
		goal.Facts, r.Goal = facts, &goal
	}
	return err
}

// freeAddresses frees what no instance has, once the engine has said so. While a revision is on
// trial, the last good one keeps its own.
func (r *run) freeAddresses(ctx context.Context) {
	if len(r.Goal.Bridges) == 0 && !r.Workload.Leased {
		return
	}
	ctx = context.WithoutCancel(ctx)
	instances, err := r.list(ctx)
	if err != nil {
		return
	}
	kept := network.Addresses(runtime.Tag{Facts: r.Workload.Record.LastGood().Facts})
	r.warn("its old addresses were not freed", r.Leases.Release(ctx, r.name, func(address netip.Addr) bool {
		return !network.HasAddress(instances, address) && !slices.Contains(kept, address)
	}))
}
