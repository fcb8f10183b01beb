// Package engineerr words the errors that engines have in common.
package engineerr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"refit/runtime"
)

// Refused returns an error that wraps runtime.ErrRefused.
func Refused(format string, args ...any) error {
	return fmt.Errorf("%w: %s", runtime.ErrRefused, fmt.Sprintf(format, args...))
}

// Transient marks a failure to start that says nothing against the revision. It keeps its text, and matches
// runtime.ErrUnavailable, so the start is tried again.
func Transient(err error) error { return transient{err} }

type transient struct{ error }

func (transient) Is(target error) bool { return target == runtime.ErrUnavailable }

// Unavailable explains why a daemon that only root may use gave no answer. A cancellation is returned
// as it is. If nothing listens on the socket, the error ends in howToStart.
func Unavailable(engine, socket string, cause error, notListening bool, howToStart string) error {
	switch {
	case errors.Is(cause, context.Canceled):
		return cause
	case errors.Is(cause, context.DeadlineExceeded):
		return fmt.Errorf("%w: %s at %s did not answer in time", runtime.ErrUnavailable, engine, socket)
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("%w: no permission to use %s at %s; run as root", runtime.ErrUnavailable, engine, socket)
	case notListening:
		return fmt.Errorf("%w: %s is not running at %s; %s", runtime.ErrUnavailable, engine, socket, howToStart)
	}
	return fmt.Errorf("%w: %s at %s does not answer: %w", runtime.ErrUnavailable, engine, socket, cause)
}
