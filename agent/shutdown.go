package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"refit/agent/internal/event"
	"refit/agent/internal/lock"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/runtime"
	"refit/spec"
)

// StopProcesses stops the processes of the site whose process driver keeps its files in engineDir, each after
// those that depend on it. It records nothing, so the next deploy or agent starts them again. It does not read
// the directory or ask another engine, as neither may answer while the host shuts down.
func StopProcesses(ctx context.Context, config Config, engineDir string) error {
	stateDir, name, ok := store.SplitEngineDir(engineDir, string(spec.KindProcess))
	if !ok {
		return fmt.Errorf("%s is not in a site's state folder", engineDir)
	}
	locks, err := lock.For(name, lock.Holder{})
	if err == nil {
		s := &Site{name: name, config: config, store: store.Open(stateDir, name), locks: locks, log: &event.Log{Report: config.Report}}
		s.store.FallBackTo(locks.Dir)
		err = s.stopProcesses(ctx, config.Engines[spec.KindProcess](s.forEngine(spec.KindProcess)))
	}
	if err != nil {
		return fmt.Errorf("site %s: %w", name, err)
	}
	return nil
}

func (s *Site) stopProcesses(ctx context.Context, driver runtime.Driver) error {
	if agent, running := s.locks.RunningAgent(); running {
		s.log.Emitf(Held, "%s runs site %s, and will start its processes again; stop that first", agent, s.name)
	}
	instances, err := driver.List(ctx, "")
	if err != nil {
		return err
	}
	instances = slices.DeleteFunc(instances, func(inst runtime.Instance) bool { return !plan.Active(inst) })
	errs := make([]error, len(instances))
	var names []string
	for _, inst := range instances {
		names = append(names, inst.Name)
	}
	dependentsFirst(names, s.dependents(), func(name string) {
		for i, inst := range instances {
			if inst.Name != name || ctx.Err() != nil {
				continue
			}
			if err := driver.Stop(ctx, inst); err != nil {
				errs[i] = fmt.Errorf("%s: %w", name, err)
			} else {
				s.log.Emit(Event{Phase: Succeeded, Name: name, Kind: inst.Kind, Text: "stopped, in site " + s.name})
			}
		}
	})
	return errors.Join(errors.Join(errs...), ctx.Err())
}

// dependents maps each workload to those whose target depends on it. What cannot be read only costs the order.
func (s *Site) dependents() map[string][]string {
	dependents := map[string][]string{}
	names, _ := s.store.Names()
	for _, name := range names {
		record, _ := s.store.Record(name)
		if target, _ := s.store.Revision(name, record.Target); target != nil {
			for _, dependency := range target.Rules.DependsOn {
				dependents[dependency.Name] = append(dependents[dependency.Name], name)
			}
		}
	}
	return dependents
}

// dependentsFirst calls do for the names and all their dependents side by side, each once its own dependents
// are done. Targets from different edits can form a cycle, which is cut where it closes.
func dependentsFirst(names []string, dependents map[string][]string, do func(name string)) {
	var all sync.WaitGroup
	done := map[string]chan struct{}{}
	var visit func(name string)
	visit = func(name string) {
		if _, seen := done[name]; seen {
			return
		}
		done[name] = nil
		var before []chan struct{}
		for _, dependent := range dependents[name] {
			if visit(dependent); done[dependent] != nil {
				before = append(before, done[dependent])
			}
		}
		own := make(chan struct{})
		done[name] = own
		all.Go(func() {
			defer close(own)
			for _, other := range before {
				<-other
			}
			do(name)
		})
	}
	for _, name := range names {
		visit(name)
	}
	all.Wait()
}
