package execute

import (
	"context"
	"errors"
	"fmt"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/runtime"
)

// displace sets aside the foreign object that a new workload replaces. The record has it first, so
// that it can be put back whenever refit is killed.
func (r *run) displace(ctx context.Context) error {
	record := r.Workload.Record
	adopter, adopts := r.driver().(runtime.Adopter)
	if current := r.Workload.Current(); record.Original == nil {
		isNew := len(record.Good) == 0 && (current == nil || current.State == runtime.Created)
		if !adopts || !isNew || !r.Policy.Adopt && r.Goal.Rules.Adopts == "" {
			return nil
		}
		original, err := adopter.Original(ctx, r.revision(), r.Goal.Rules.Adopts)
		switch {
		case original == nil:
			return err
		case !r.Policy.Adopt:
			return fmt.Errorf("%s, which it was imported from, still exists; `refit deploy --adopt %s` replaces it", original.Name, r.name)
		case err != nil:
			return fmt.Errorf("%s cannot be adopted: %w", original.Name, err)
		}
		record.Original, record.Kind = original, r.Goal.Kind
		if err := r.save(record); err != nil {
			return err
		}
	}
	r.progress("stopping %s", record.Original.Name)
	return r.withOriginal(ctx, runtime.Adopter.SetAside)
}

func (r *run) withOriginal(ctx context.Context, act func(runtime.Adopter, context.Context, runtime.Original) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout+gracePeriod(r.Content))
	defer cancel()
	original := *r.Workload.Record.Original
	adopter, ok := r.Drivers[original.Kind].(runtime.Adopter)
	if !ok {
		return errors.New("the record names an original that no engine knows")
	}
	return act(adopter, ctx, original)
}

// putBack ends an adoption that has failed, and says so in a phrase that completes the failure.
func (r *run) putBack(ctx context.Context) string {
	original := r.Workload.Record.Original
	if original == nil {
		return ""
	}
	ctx = context.WithoutCancel(ctx)
	instances, err := r.list(ctx)
	if err == nil {
		err = r.discardNow(ctx, instances)
	}
	if err == nil {
		err = r.withOriginal(ctx, runtime.Adopter.Restore)
	}
	if err == nil {
		record := r.Workload.Record
		record.Original, record.Target, record.Attempt = nil, plan.Ref{}, time.Time{}
		err = r.save(record)
	}
	if err != nil {
		return fmt.Sprintf("; %s could not be put back: %v", original.Name, err)
	}
	return "; " + original.Name + " was put back"
}

// dropOriginal ends an adoption that has succeeded.
func (r *run) dropOriginal(ctx context.Context) error {
	record := r.Workload.Record
	if record.Original == nil {
		return nil
	}
	if err := r.withOriginal(ctx, runtime.Adopter.Discard); err != nil {
		return fmt.Errorf("removing %s: %w", record.Original.Name, err)
	}
	r.Log.Emit(event.Event{Phase: event.Succeeded, Name: r.name, Kind: r.Workload.Kind, Text: "took the place of " + record.Original.Name + ", whose volumes or disks are kept"})
	record.Original = nil
	return r.save(record)
}
