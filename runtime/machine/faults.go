package machine

import (
	"errors"
	"fmt"
	"slices"

	"refit/runtime/internal/engineerr"
	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/installer"
	"refit/runtime/machine/internal/netboot"
)

// serverFault is a failure that another server may not have. Any other ends an install, so that a fault of the host or
// the image does not cost one disk after another.
type serverFault struct{ cause error }

func (f *serverFault) Error() string { return f.cause.Error() }
func (f *serverFault) Unwrap() error { return f.cause }

// blame marks the errors of a network boot that lie with the server.
func blame(err error) error {
	if slices.ContainsFunc([]error{
		netboot.ErrNoBoot, installer.ErrWrongMachine, installer.ErrNoSuchDisk, installer.ErrSeveralDisks, installer.ErrDiskTooSmall,
		installer.ErrUnusableDisk, installer.ErrWriteFailed, installer.ErrSilent, installer.ErrFailed,
	}, func(fault error) bool { return errors.Is(err, fault) }) {
		return &serverFault{unblame(err)}
	}
	return err
}

// unblame takes the mark off again.
func unblame(err error) error {
	if fault, ok := errors.AsType[*serverFault](err); ok {
		return fault.cause
	}
	return err
}

// failed names the server in an error, and marks one that says nothing against the revision.
func (s *server) failed(err error) error {
	if err == nil {
		return nil
	}
	named := fmt.Errorf("server %s: %w", s.Name, err)
	if slices.ContainsFunc([]error{bmc.ErrNoAnswer, bmc.ErrLogin, bmc.ErrCertificate, errBusy, errChanged}, func(passing error) bool { return errors.Is(err, passing) }) {
		return engineerr.Transient(named)
	}
	return named
}

// orForget adds the way out to the error of a server that cannot be confirmed off.
func (s *server) orForget(err error) error {
	if errors.Is(err, bmc.ErrNoAnswer) {
		return fmt.Errorf("%w; if it is off for good, run `refit servers forget %s`", err, s.Name)
	}
	return err
}
