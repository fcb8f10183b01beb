package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/runtime"
	"refit/spec"
)

// An Installer keeps its own deadlines. These only end a call that hangs.
const (
	// bootTime allows for two boots of a slow server, and powerTime for a slow BMC.
	bootTime  = 2 * time.Hour
	powerTime = 5 * time.Minute
	// installTime is how long a task waits for another refit's install.
	installTime = 12 * time.Hour
)

// installs reports whether the kind's driver is a runtime.Installer.
func (x *Executor) installs(kind spec.Kind) bool {
	_, ok := x.Drivers[kind].(runtime.Installer)
	return ok
}

// onServer returns the extra time for a call that may go to a physical server, and otherwise 0.
func (r *run) onServer(extra time.Duration) time.Duration {
	for kind := range r.Drivers {
		if r.installs(kind) && r.Workload.Involves(kind) {
			return extra
		}
	}
	return 0
}

// showingProgress lets a slow call tell what it waits for.
func (r *run) showingProgress(ctx context.Context) context.Context {
	return runtime.WithProgress(ctx, func(line string) { r.progress("%s", r.redact(line)) })
}

// install is the switch that writes an image. The driver stops and drops the old instance, as only it knows when that is due.
func (r *run) install(ctx context.Context, change event.Event) error {
	if err := errors.Join(ctx.Err(), r.save(r.Workload.BeforeInstall())); err != nil {
		return err
	}
	otherKinds := slices.DeleteFunc(slices.Clone(r.Workload.Instances), func(inst runtime.Instance) bool { return inst.Kind == r.Goal.Kind })
	if err := r.stop(context.WithoutCancel(ctx), otherKinds); err != nil { // which may have its address
		return err
	}
	old, server := r.Workload.Record.Reinstalling, ""
	onServer := func(e event.Event) event.Event {
		if server != "" {
			e.Reasons = append(slices.Clone(e.Reasons), "on server "+server)
		}
		return e
	}
	installer := r.driver().(runtime.Installer) // no other driver's revisions need an install
	_, err := installer.Install(ctx, r.revision(), r.Confirmed, func(report runtime.InstallReport) {
		e := change
		if e.Phase, e.Text = event.Working, r.redact(report.Text); report.Server != "" {
			server, e.Text = report.Server, report.Server+": "+e.Text
		}
		if report.Failed {
			e.Phase = event.Failed
			r.log(onServer(e), store.Failed)
		}
		r.Log.Emit(e)
	})
	if err == nil {
		r.log(onServer(change), store.Started)
		r.succeeded(change, "installed on "+server)
	}

	instances, listErr := r.list(context.WithoutCancel(ctx))
	if listErr != nil {
		return errors.Join(err, listErr) // the next task completes the record
	}
	if r.Workload.Instances = instances; err == nil {
		return r.save(r.Workload.Attempt(r.Task, r.Now()))
	}
	r.warn("the record was not written", r.save(r.Workload.AfterInstall()))
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		err = errors.New("the install was interrupted")
	} else if ctx.Err() != nil {
		err = fmt.Errorf("the install was interrupted; %s", r.redact(err.Error()))
	}
	if r.Workload.CanResume(old) {
		err = fmt.Errorf("%w; the earlier install was not touched", err)
	} else if old != "" {
		err = fmt.Errorf("%w; the earlier install can no longer be started", err)
	}
	if ctx.Err() != nil { // nothing else reports a cancelled task, or starts anything
		if r.Workload.CanResume(old) && !slices.ContainsFunc(instances, plan.Active) {
			err = fmt.Errorf("%w, and `refit deploy %s` starts it again", err, r.name)
		}
		change.Phase, change.Text = event.Failed, err.Error()
		r.log(onServer(change), store.Failed)
		r.Log.Emit(change)
	}
	return err
}

// ownMAC returns that of the server that the machine is on or, for an install, of the first that is tried. It is "" for any other workload.
func (r *run) ownMAC(ctx context.Context) string {
	installer, ok := r.driver().(runtime.Installer)
	if !ok {
		return ""
	} else if len(r.Confirmed) > 0 {
		return r.Confirmed[0].MAC
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	servers, _ := installer.Candidates(ctx, r.revision()) // without them, every answer is another's
	if i := slices.IndexFunc(servers, func(s runtime.Server) bool { return s.Holder == r.name }); i >= 0 {
		return servers[i].MAC
	}
	return ""
}
