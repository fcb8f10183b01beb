//go:build !linux

package system

import (
	"errors"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
)

// New returns a driver that has no instances and cannot create one.
func New(runtime.Site) runtime.Driver {
	return engineerr.Unsupported{Reason: errors.New("system workloads need Linux")}
}
