package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/renderers"
	"refit/runtime"
)

const fetchTimeout = time.Hour

// Try fetches what a revision needs and runs its check, recording nothing. A verdict is a *probe.Failure.
func (x *Executor) Try(ctx context.Context, content *renderers.Workload, goal *plan.Revision) error {
	r := &run{Executor: x, name: content.Name, Request: Request{
		Task: plan.Task{Goal: goal}, Workload: plan.Workload{Name: content.Name, Kind: content.Kind}, Content: content,
	}}
	if err := r.fetch(ctx); err != nil {
		return r.redactError(err)
	}
	return r.redactError(r.recordLocked(ctx, func(ctx context.Context) error {
		verdict, err := r.judge(ctx)
		if verdict != nil {
			return verdict
		}
		return err
	}))
}

func (r *run) fetch(ctx context.Context) error {
	fetcher, fetches := r.driver().(runtime.Fetcher)
	resolver, resolves := r.driver().(runtime.Resolver)
	if !fetches || !resolves {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if err := fetcher.Fetch(ctx, r.revision(), r.Refresh, func(line string) { r.progress("%s", line) }); err != nil {
		return err
	}
	facts, err := resolver.Facts(ctx, []runtime.Revision{r.revision()})
	if err == nil && !r.Refresh && !(plan.Ref{Facts: facts[0]}).Complete() {
		return errors.New("its image was pulled, but the engine does not have it for the wanted platform")
	}
	return err
}

// check judges the goal before anything stops. It runs under the lock, so that a check's instance that anyone else sees is a leftover.
func (r *run) check(ctx context.Context) error {
	if _, err := r.checkStorage(ctx); err != nil { // a check would make it anew
		return err
	}
	verdict, err := r.judge(ctx)
	if verdict == nil {
		return err
	}
	if r.Workload.Record.Original != nil && !slices.ContainsFunc(r.Workload.Instances, plan.Active) { // refit was killed in between
		verdict.Reason += r.putBack(ctx)
	} else {
		verdict.Reason += "; nothing was stopped"
	}
	if r.Restarting {
		r.redactVerdict(verdict)
		r.log(r.failure(verdict), store.Failed)
		return verdict
	}
	return r.reject(verdict)
}

// reject records a verdict that came before anything was stopped.
func (r *run) reject(verdict *probe.Failure) error {
	r.redactVerdict(verdict)
	if err := r.save(r.Workload.Rejected(r.Task, verdict.Reason, verdict.Output, r.Now())); err != nil {
		return errors.Join(verdict, err)
	}
	r.rejected = true
	r.log(r.failure(verdict), store.Failed)
	r.collect()
	return verdict
}

// judge returns a verdict against the goal, an error that kept it from one, or neither.
func (r *run) judge(ctx context.Context) (*probe.Failure, error) {
	if err := r.Content.CheckSyntax(); err != nil {
		return &probe.Failure{Reason: desired.Summary(err)}, nil
	}
	command, timeout := r.Goal.Rules.Check, r.Goal.Rules.Ready.Timeout
	if len(command) == 0 {
		return nil, nil
	}
	checker, ok := r.driver().(runtime.Checker)
	if !ok {
		return &probe.Failure{Reason: fmt.Sprintf("a %s cannot run a check; remove `check`", r.Goal.Kind)}, nil
	}
	release, err := r.Limiter.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	r.progress("checking with %s", command[0])
	if err := r.saveRevision(); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, callTimeout+timeout)
	defer cancel()
	result, err := checker.Check(ctx, r.revision(), command, timeout)
	var reason string
	switch {
	case errors.Is(err, runtime.ErrOverdue):
		reason = fmt.Sprintf("its check did not end within %s, which `ready: {timeout: ...}` sets", timeout)
	case err != nil:
		return nil, fmt.Errorf("running its check: %w", err)
	case result.ExitCode != 0:
		reason = fmt.Sprintf("its check exited with code %d", result.ExitCode)
	default:
		return nil, nil
	}
	return &probe.Failure{Reason: reason, Output: probe.LastLines(r.redact(result.Output))}, nil
}
