package execute

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/renderers"
	"refit/runtime"
)

// cleanup writes missing files, brings the record up to date and removes leftovers. It restarts nothing.
func (r *run) cleanup(ctx context.Context) error {
	change := r.event(event.Changing)
	if r.Action != "" {
		r.Log.Emit(change)
	}
	if err := r.saveRevision(); err != nil {
		return err
	}
	leftovers := others(r.Workload.Instances, r.Instance.ID)
	if r.Beside != nil {
		leftovers = others(leftovers, r.Beside.ID)
	} else if err := r.promote(ctx, *r.Instance); err != nil {
		return err
	}
	before, outcome := r.Workload.Record, "updated"
	if slices.Contains(r.Reasons, plan.Reason{Code: plan.SuccessorFailed}) {
		outcome = "the new instance was removed"
	}
	if err := r.save(r.Workload.Retarget(r.Task)); err != nil {
		return err
	}
	if before.RollingBack && !r.Workload.Record.RollingBack && r.Fallback {
		change.Notice, change.Cause = event.NoticeRolledBack, before.LastFailure()
	}
	if len(leftovers) > 0 {
		if err := r.discard(ctx, leftovers); err != nil {
			return err
		}
	}
	r.collect()
	if r.Action != "" {
		r.log(change, store.Done)
		r.succeeded(change, outcome)
	}
	return nil
}

// shutdown stops every instance.
func (r *run) shutdown(ctx context.Context) error {
	change := r.event(event.Changing)
	r.Log.Emit(change)
	stop := r.stop
	if r.givesUpFiles() {
		stop = r.discardNow
	}
	if err := stop(context.WithoutCancel(ctx), r.Workload.Instances); err != nil {
		return err
	}
	instances, err := r.list(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(instances, plan.Active) {
		return errors.New("the engine reported it stopped, but it still runs")
	}
	r.log(change, store.Done)
	r.succeeded(change, "stopped")
	return nil
}

func (r *run) guard(context.Context) error {
	record := r.Workload.Record
	record.Guarded = true
	return r.save(record)
}

// delete removes every instance, and then the leases and the record.
func (r *run) delete(ctx context.Context) error {
	if change := r.event(event.Changing); r.Action != "" {
		r.Log.Emit(change)
		if err := r.discard(ctx, r.Workload.Instances); err != nil {
			return err
		}
		r.log(change, store.Done)
		change.Notice = event.NoticeChanged
		r.succeeded(change, "removed")
	}
	if r.Workload.Record.Original != nil {
		if err := r.withOriginal(ctx, runtime.Adopter.Restore); err != nil {
			return err
		}
	}
	// The engine has said that nothing of it is left.
	if err := r.Leases.Release(ctx, r.name, func(netip.Addr) bool { return true }); err != nil {
		return err
	}
	r.releaseImages(ctx)
	if err := r.Store.Forget(r.name); err != nil {
		return err
	}
	r.Workload.Record = plan.Record{}
	return nil
}

// discard stops and removes instances. They are gone only once the engine has said so.
func (r *run) discard(ctx context.Context, instances []runtime.Instance) error {
	release, err := r.Limiter.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	return r.discardNow(context.WithoutCancel(ctx), instances)
}

func (r *run) discardNow(ctx context.Context, instances []runtime.Instance) (err error) {
	if err := r.stop(ctx, r.toStopBeforeRemoval(instances)); err != nil {
		return err
	}
	if err := r.remove(ctx, instances); err != nil {
		return err
	}
	if r.Workload.Instances, err = r.list(ctx); err != nil {
		return fmt.Errorf("confirming its removal: %w", err)
	}
	for _, inst := range instances {
		if len(others(r.Workload.Instances, inst.ID)) < len(r.Workload.Instances) {
			return errors.New("the engine reported it removed, but still lists it")
		}
	}
	r.collectInstanceFiles()
	return nil
}

func (r *run) stop(ctx context.Context, instances []runtime.Instance) error {
	ctx, cancel := context.WithTimeout(r.showingProgress(ctx), callTimeout+max(gracePeriod(r.Kept), gracePeriod(r.Content))+r.onServer(powerTime))
	defer cancel()
	for _, inst := range instances {
		// A stopped one too, or `restart: always` would bring it back beside its successor.
		if inst.State == runtime.Created && !inst.MayBeOn {
			continue
		}
		if err := r.Drivers[inst.Kind].Stop(ctx, inst); err != nil {
			return fmt.Errorf("stopping it: %w", err)
		}
	}
	return nil
}

func gracePeriod(w *renderers.Workload) time.Duration {
	if w == nil {
		return 0
	}
	return w.Definition.GracePeriod()
}

func (r *run) remove(ctx context.Context, instances []runtime.Instance) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+r.configureTime()+r.onServer(powerTime))
	defer cancel()
	for _, inst := range instances {
		if err := r.Drivers[inst.Kind].Remove(ctx, inst); err != nil {
			return fmt.Errorf("removing it: %w", err)
		}
	}
	return nil
}

func others(instances []runtime.Instance, id string) []runtime.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(inst runtime.Instance) bool { return inst.ID == id })
}

// collect deletes the revisions that nothing runs and nothing can return to.
func (r *run) collect() {
	keep := append(slices.Clone(r.Workload.Record.Good), r.Workload.Record.Target)
	for _, inst := range r.Workload.Instances {
		keep = append(keep, plan.RefOf(inst))
	}
	r.warn("old revisions were not deleted", r.Store.Collect(r.name, keep))
}

// collectInstanceFiles deletes the files of instances that are gone. It needs a listing that was made under the lock.
func (r *run) collectInstanceFiles() {
	r.warn("the files of old instances were not deleted", r.Store.CollectInstances(r.name, r.Workload.Instances))
}
