package agent

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"refit/agent/internal/desired"
	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// Exec runs a command in a workload's running instance, and returns its exit code. It takes no lock.
func (s *Site) Exec(ctx context.Context, name string, command runtime.Command) (int, error) {
	w, err := s.observeWorkload(ctx, name)
	if err != nil {
		return 0, err
	}
	inst, kind := w.Current(), w.Kind
	if inst != nil {
		kind = inst.Kind
	}
	attacher, attaches := s.drivers[kind].(runtime.Attacher)
	switch {
	case !attaches && s.drivers[kind] != nil:
		return 0, fmt.Errorf("`exec` does not work for %s; %s", name, otherWayIn(name, kind))
	case inst == nil || inst.State != runtime.Running:
		return 0, s.notRunning(name, kind, inst)
	}
	code, err := attacher.Attach(ctx, *inst, command)
	if err != nil && ctx.Err() == nil && !errors.Is(err, syscall.EPIPE) {
		// In a crash loop it may have ended since it was seen.
		if now, _ := s.observeWorkload(ctx, name); now != nil && now.Current() != nil && now.Current().ID == inst.ID && now.Current().State != runtime.Running {
			return 0, s.notRunning(name, kind, now.Current())
		}
		err = errors.New(w.Redact(explainCommand(name, err).Error()))
	}
	return code, err
}

// RunCommand runs a command in a throw-away instance of a workload, and returns its exit code. It uses the revision that is
// deployed, unless there is none, the workload is a job, or fromDirectory is set.
func (s *Site) RunCommand(ctx context.Context, name string, fromDirectory bool, command runtime.Command) (int, error) {
	w, err := s.observeWorkload(ctx, name)
	if err != nil {
		return 0, err
	}
	content, ref, err := s.revisionToRun(w, fromDirectory)
	if err != nil {
		return 0, err
	}
	runner, runs := s.drivers[content.Kind].(runtime.Runner)
	if !runs {
		return 0, fmt.Errorf("%s can have no throw-away instance; %s", name, otherWayIn(name, content.Kind))
	}
	if w.Desired != nil && w.Desired.Hash != ref.Hash {
		s.log.Emitf(Held, "%s: using the deployed revision %s; --desired uses the directory's, %s", name, plan.Short(ref.Hash), plan.Short(w.Desired.Hash))
	}
	code, err := s.executor(plan.Policy{}).RunOnce(ctx, runner, w.Workload, content, ref.Facts, command)
	return code, explainCommand(name, err)
}

// revisionToRun picks what RunCommand uses.
func (s *Site) revisionToRun(w *view.Workload, fromDirectory bool) (*renderers.Workload, plan.Ref, error) {
	if !fromDirectory && (w.Desired == nil || w.Desired.Rules.Job == "") {
		if inst := w.Current(); inst != nil {
			if stored, _ := s.store.Revision(w.Name, plan.RefOf(*inst)); stored != nil { // else another revision has to do
				return stored, plan.RefOf(*inst), nil
			}
		}
		if w.Kept != nil {
			return w.KeptContent, w.Kept.Ref, nil
		}
	}
	switch {
	case w.Desired != nil:
		return w.Spec.Content, w.Desired.Ref, nil
	case w.Spec.Err != nil:
		return nil, plan.Ref{}, fmt.Errorf("the directory has no valid revision of %s: %s", w.Name, desired.Summary(w.Spec.Err))
	}
	return nil, plan.Ref{}, fmt.Errorf("the directory no longer has %s", w.Name)
}

// observeWorkload returns a workload whose engine has answered.
func (s *Site) observeWorkload(ctx context.Context, name string) (*view.Workload, error) {
	v, err := s.observe(ctx, plan.Policy{})
	if err == nil {
		err = s.checkNames(v, name)
	}
	if err != nil {
		return nil, err
	}
	return v.Workload(name), v.Workload(name).Err
}

func (s *Site) notRunning(name string, kind spec.Kind, inst *runtime.Instance) error {
	why := notDeployed(name).Error()
	if inst != nil {
		why = fmt.Sprintf("%s is not running (%s); `refit logs %[1]s` shows its output", name, inst.State)
	}
	if _, runs := s.drivers[kind].(runtime.Runner); runs {
		why += fmt.Sprintf(", and `refit run %s -- sh` gives a shell with its files and data", name)
	}
	return errors.New(why)
}

// otherWayIn is the next step where a kind lacks exec or run.
func otherWayIn(name string, kind spec.Kind) string {
	switch kind {
	case spec.KindVM:
		return fmt.Sprintf("it is a VM, so log in by SSH at the address that `refit status` shows, or read its console with `refit logs %s`", name)
	case spec.KindMachine:
		return fmt.Sprintf("it is a physical machine, so log in by SSH at the address that `refit status` shows, or read its console with `refit logs %s`", name)
	case spec.KindLXD:
		return fmt.Sprintf("it has one root disk, so use `refit exec %s` while it runs", name)
	}
	return "it is part of this host, so run the command here"
}

func explainCommand(name string, err error) error {
	if errors.Is(err, runtime.ErrNoShell) {
		return fmt.Errorf("the image of %s has no /bin/sh; name a program that it has, as in `refit exec %[1]s -- PROGRAM`", name)
	}
	return err
}
