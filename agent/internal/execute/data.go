package execute

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/storage"
	"refit/agent/internal/store"
	"refit/runtime"
)

// checkStorage refuses the goal if data that the workload has had is missing. It returns the new Record.Mounts.
func (r *run) checkStorage(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	mounts, err := storage.Check(ctx, r.driver(), r.Store, &r.Workload, r.revision())
	if errors.As(err, new(*storage.MissingError)) {
		return nil, &declined{err}
	}
	return mounts, err
}

// noteStorage records where a start has its storage. If the engine has started it without some, as at a boot
// before a mount, it is stopped: it would fill the bare folder, and never see the data that is mounted later.
func (r *run) noteStorage(ctx context.Context, inst runtime.Instance) error {
	mounts, err := r.checkStorage(ctx)
	if lost, ok := errors.AsType[*storage.MissingError](err); ok && lost.Unmounted && r.startedByEngine(inst) {
		return r.stopWithoutStorage(ctx, inst, err)
	} else if ok {
		return nil // it runs on what it has open, and its next start is refused
	}
	record := r.Workload.Record
	if err != nil || maps.Equal(mounts, record.Mounts) && record.EmptyStorage == nil {
		return err
	}
	record.Mounts, record.EmptyStorage = mounts, nil
	return r.save(record)
}

func (r *run) stopWithoutStorage(ctx context.Context, inst runtime.Instance, missing error) error {
	const why = "the engine started it without its storage"
	if err := r.stop(context.WithoutCancel(ctx), []runtime.Instance{inst}); err != nil {
		return errors.Join(missing, err)
	}
	change := r.event(event.Changing)
	change.Action, change.Reasons = string(plan.Stop), []string{why}
	r.log(change, store.Done)
	return fmt.Errorf("stopped, as %s: %w", why, missing)
}

// LearnMounts notes where the good workloads have their storage, if an earlier release started them.
// What it cannot learn now is noted at their next start.
func (x *Executor) LearnMounts(ctx context.Context) {
	names, _ := x.Store.Names()
	for _, name := range names {
		record, _ := x.Store.Record(name)
		if record.Mounts != nil || len(record.Good) == 0 {
			continue
		}
		content, _ := x.Store.Revision(name, record.LastGood())
		if content == nil {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, callTimeout)
		mounts, _ := storage.Check(asking, x.Drivers[content.Kind], x.Store, &plan.Workload{Name: name, Record: record}, x.Store.ForDriver(content, record.LastGood().Facts))
		if cancel(); mounts == nil {
			continue
		}
		_ = x.Amend(ctx, name, func(now *plan.Record) error {
			if now.Equal(record) {
				now.Mounts = mounts
			}
			return nil
		})
	}
}

// startedByEngine reports whether inst runs on a start that refit neither made nor has judged.
func (r *run) startedByEngine(inst runtime.Instance) bool {
	record := r.Workload.Record
	return inst.State == runtime.Running && inst.Operation == "" && record.Attempt.IsZero() && !record.Proof.StartedAt.Equal(inst.StartedAt)
}

// retainImages keeps the images that a rollback may need from a prune, once the goal no longer uses them.
func (r *run) retainImages(ctx context.Context) {
	retainer, retains := r.driver().(runtime.Retainer)
	if !retains || r.Workload.Record.LastGood().Facts[runtime.FactImage] == r.Goal.Facts[runtime.FactImage] || len(r.Workload.Record.Good) == 0 {
		return
	}
	// The one before the last good image stays too, so that a failed upgrade does not cost the operator a rollback.
	const keptImages = 2
	good := slices.CompactFunc(slices.Clone(r.Workload.Record.Good), func(a, b plan.Ref) bool { return a.Facts[runtime.FactImage] == b.Facts[runtime.FactImage] })
	var tags []runtime.Tag
	for _, ref := range good[:min(len(good), keptImages)] {
		tags = append(tags, runtime.Tag{Name: r.name, Hash: ref.Hash, Facts: ref.Facts})
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r.warn("its last good image is not safe from a prune", retainer.Retain(ctx, r.name, tags))
}

// releaseImages gives up those of a workload that has been removed.
func (r *run) releaseImages(ctx context.Context) {
	if retainer, retains := r.Drivers[r.Workload.Record.Kind].(runtime.Retainer); retains {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		r.warn("its earlier images are still kept from a prune", retainer.Retain(ctx, r.name, nil))
	}
}
