//go:build !linux

package system

import (
	"context"
	"errors"

	"refit/runtime"
)

var errNeedsLinux = errors.New("system workloads need Linux")

// New returns a driver that has no instances and cannot create one.
func New(runtime.Site) runtime.Driver { return unsupported{} }

type unsupported struct{}

func (unsupported) List(context.Context, string) ([]runtime.Instance, error) { return nil, nil }
func (unsupported) Activate(context.Context, runtime.Instance) error         { return errNeedsLinux }
func (unsupported) Stop(context.Context, runtime.Instance) error             { return nil }
func (unsupported) Remove(context.Context, runtime.Instance) error           { return nil }

func (unsupported) Stage(context.Context, runtime.Revision) (runtime.Instance, error) {
	return runtime.Instance{}, errNeedsLinux
}
