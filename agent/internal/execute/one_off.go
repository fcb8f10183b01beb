package execute

import (
	"context"
	"fmt"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/renderers"
	"refit/runtime"
)

// RunOnce runs an operator's command in a throw-away instance of a revision. It records nothing, and does not take the workload's lock.
func (x *Executor) RunOnce(ctx context.Context, runner runtime.Runner, w plan.Workload, content *renderers.Workload, facts runtime.Facts, command runtime.Command) (exitCode int, err error) {
	goal := &plan.Revision{Ref: plan.Ref{Hash: content.Hash, Facts: facts}, Kind: content.Kind}
	r := &run{Executor: x, name: w.Name, Request: Request{Task: plan.Task{Goal: goal}, Workload: w, Content: content}}
	defer func() { err = r.redactError(err) }()
	x.SweepRuns(ctx)
	if _, err := r.checkStorage(ctx); err != nil {
		return 0, err
	}
	if facts[runtime.FactImage] == "" {
		if err := r.fetch(ctx); err != nil {
			return 0, err
		}
	}

	// The lock comes first, so that a run whose folder can be seen and whose lock is free is over.
	this := store.NewOneOff(content.Kind)
	unlock, err := x.Locks.Run(this.ID)
	if err != nil {
		return 0, err
	}
	defer unlock()
	defer func() {
		r.warn("the throw-away instance was left for the next `refit deploy` to remove", x.removeRun(context.WithoutCancel(ctx), this))
	}()
	rev := r.revision()
	if rev.Dir, err = x.Store.SaveRun(this, content); err != nil {
		return 0, err
	}
	return runner.Run(ctx, this.ID, rev, command)
}

// SweepRuns removes the throw-away instances whose refit was killed. What it cannot remove now waits for the next call.
// It reports whether any run is still under way.
func (x *Executor) SweepRuns(ctx context.Context) (underWay bool) {
	for _, left := range x.Store.Runs() {
		unlock, err := x.Locks.Run(left.ID)
		if err != nil {
			underWay = true
			continue
		}
		if x.removeRun(ctx, left) == nil {
			x.Log.Emitf(event.Succeeded, "removed what an earlier `refit run` left behind")
		}
		unlock()
	}
	return underWay
}

func (x *Executor) removeRun(ctx context.Context, this store.OneOff) error {
	runner, ok := x.Drivers[this.Kind].(runtime.Runner)
	if !ok {
		return fmt.Errorf("this refit cannot run a %s", this.Kind)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := runner.RemoveRun(ctx, this.ID); err != nil {
		return err
	}
	return x.Store.ForgetRun(this)
}
