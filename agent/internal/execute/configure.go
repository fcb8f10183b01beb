package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

// configures reports whether the kind's driver is a runtime.Configurer.
func (r *run) configures(kind spec.Kind) bool {
	_, ok := r.Drivers[kind].(runtime.Configurer)
	return ok
}

// toStopFirst leaves out the instances that the goal's start takes over from.
func (r *run) toStopFirst(instances []runtime.Instance) []runtime.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(inst runtime.Instance) bool {
		return inst.Kind == r.Goal.Kind && r.configures(inst.Kind)
	})
}

// toStopBeforeRemoval leaves out the instances whose removal leaves the host's own service as it was found.
func (r *run) toStopBeforeRemoval(instances []runtime.Instance) []runtime.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(inst runtime.Instance) bool { return r.configures(inst.Kind) })
}

// configureTime is what a Configurer needs beyond an engine call, as it waits for the host's service or command.
func (r *run) configureTime() (limit time.Duration) {
	for _, rev := range []*plan.Revision{r.Goal, r.Workload.Kept} {
		if rev != nil && r.configures(rev.Kind) {
			limit = max(limit, rev.Rules.Ready.Timeout)
		}
	}
	return limit
}

// givesUpFiles reports whether the task makes way for another workload, which needs more than a stop where files are claimed.
func (r *run) givesUpFiles() bool {
	makesWay := slices.ContainsFunc(r.Reasons, func(reason plan.Reason) bool { return reason.Code == plan.MakesWay })
	return makesWay && slices.ContainsFunc(r.Workload.Instances, func(inst runtime.Instance) bool { return r.configures(inst.Kind) })
}

// fallsBackOnHost reports whether a failure of the goal, with no good revision, brings back what the host had.
func (r *run) fallsBackOnHost() bool {
	return r.configures(r.Goal.Kind) && r.Goal.Rules.OnFailure != spec.OnFailureKeep
}

// restoreHost removes a failed first revision, and adds that to its failure in the record.
func (r *run) restoreHost(ctx context.Context, record *plan.Record) {
	ctx = context.WithoutCancel(ctx)
	instances, err := r.list(ctx)
	if err == nil {
		err = r.discardNow(ctx, instances)
	}
	phrase := "; what the host had before was put back"
	if err != nil {
		cause := r.redact(cmp.Or(errors.Unwrap(err), err).Error())
		if left, err := r.list(ctx); err == nil && len(left) == 0 {
			phrase += ", but " + cause
		} else {
			phrase = "; what the host had before could not be put back: " + cause
		}
	}
	record.FailureOf(r.Goal).Reason += phrase
	// Without a target, nothing keeps the failed revision running.
	record.Target, record.Notes, record.Reloading = plan.Ref{}, "", plan.Reloading{}
}
