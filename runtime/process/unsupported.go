//go:build !linux

package process

import (
	"context"
	"errors"

	"refit/runtime"
)

var errNeedsLinux = errors.New("processes need Linux")

// New returns a driver that has no instances and refuses to create one.
func New(runtime.Site) runtime.Driver { return unsupported{} }

// Supervise returns at once, as only Linux has supervisors.
func Supervise() {}

// Supervised lists nothing, as only Linux has supervisors.
func Supervised() ([]SupervisedSite, error) { return nil, nil }

type unsupported struct{}

func (unsupported) List(context.Context, string) ([]runtime.Instance, error) { return nil, nil }
func (unsupported) Activate(context.Context, runtime.Instance) error         { return errNeedsLinux }
func (unsupported) Stop(context.Context, runtime.Instance) error             { return nil }
func (unsupported) Remove(context.Context, runtime.Instance) error           { return nil }

func (unsupported) Stage(context.Context, runtime.Revision) (runtime.Instance, error) {
	return runtime.Instance{}, errNeedsLinux
}
