package memengine

import (
	"context"

	"refit/runtime"
	"refit/spec"
)

// Configurer is a Driver of an engine for the kind system, as a runtime.Configurer. Its host has no files of its own.
type Configurer struct{ *Driver }

// Overwrites implements runtime.Configurer.
func (Configurer) Overwrites(context.Context, runtime.Revision) ([]runtime.Overwrite, error) {
	return nil, nil
}

// Reload implements runtime.Configurer.
func (c Configurer) Reload(ctx context.Context, inst runtime.Instance) (runtime.Result, error) {
	return runtime.Result{}, c.Signal(ctx, inst, "SIGHUP")
}

// takeOver stops the instances that a Configurer needs no Stop for. They are those of inst's workload, or with alone only inst.
func (e *Engine) takeOver(inst *instance, alone bool) {
	if inst == nil || e.kind != spec.KindSystem {
		return
	}
	var displaced []*instance
	e.mu.Lock()
	for _, other := range e.instances {
		if other == inst || !alone && other.site == inst.site && other.Name == inst.Name {
			displaced = append(displaced, other)
		}
	}
	e.mu.Unlock()
	for _, other := range displaced {
		e.stop(other)
	}
}

// Edit changes a running instance's file by hand, until its next Activate or Rewrite.
func (e *Engine) Edit(id, destination string) {
	e.ifRunning(id, func(inst *instance) {
		inst.Stale, inst.Edited = destination+" was edited", []string{destination}
		e.notify(inst)
	})
}

func (inst *instance) undoEdit() { inst.Stale, inst.Edited = "", nil }
