//go:build !linux

package process

import (
	"errors"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
)

// New returns a driver that has no instances and refuses to create one.
func New(runtime.Site) runtime.Driver {
	return engineerr.Unsupported{Reason: errors.New("processes need Linux")}
}

// Supervised lists nothing, as only Linux has supervisors.
func Supervised() ([]SupervisedSite, error) { return nil, nil }
