package engineerr

import (
	"context"

	"refit/runtime"
)

// Unsupported is the driver of an engine that this operating system lacks. It has no instances, and cannot create one.
type Unsupported struct{ Reason error }

func (Unsupported) List(context.Context, string) ([]runtime.Instance, error) { return nil, nil }
func (u Unsupported) Activate(context.Context, runtime.Instance) error       { return u.Reason }
func (Unsupported) Stop(context.Context, runtime.Instance) error             { return nil }
func (Unsupported) Remove(context.Context, runtime.Instance) error           { return nil }

func (u Unsupported) Stage(context.Context, runtime.Revision) (runtime.Instance, error) {
	return runtime.Instance{}, u.Reason
}
