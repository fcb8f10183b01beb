// Package netboot boots an armed server into the installer, by proxyDHCP, TFTP and HTTP. It gives out no addresses.
package netboot

import (
	"context"
	"errors"
	"io"
	"net/http"

	"refit/spec"
)

// ErrNoBoot is wrapped by the error for a server whose installer did not report.
var ErrNoBoot = errors.New("no network boot")

// Boot is one server's boot into the installer.
type Boot struct {
	// MAC is the only one that is answered. UUID may be empty, and serves only to word errors.
	MAC, UUID string
	// Parts follow the operator's initrd. Each is a cpio archive, and must hold no secret.
	Parts []Part
	// Handler serves all below the kernel's refit.url, with that prefix stripped. Its first request is the installer's report.
	Handler http.Handler
	// Report, if set, gets lines on the boot's progress, from any goroutine, until Close returns.
	Report func(string)
}

// Part is such as a *bytes.Reader or an *io.SectionReader.
type Part interface {
	io.ReaderAt
	Size() int64
}

// Armed is a server that is answered until Close.
type Armed struct{}

// Check returns what would stop any server from booting, and warnings on what would stop only some.
// It answers nobody, waits for no lock, and may be called while servers are armed.
func Check(config spec.Netboot) (warnings []string, err error) { return nil, errors.ErrUnsupported }

// Reserve waits until no other refit process boots servers on the interface, and keeps it so until release. Nothing listens.
// Arm does this too. Call it earlier, so that no machine is powered off and then has to wait.
func Reserve(ctx context.Context, config spec.Netboot, report func(string)) (release func(), err error) {
	return nil, errors.ErrUnsupported
}

// Arm begins to answer a server. Several may be armed at once. ctx bounds only the wait for the interface.
func Arm(ctx context.Context, config spec.Netboot, boot Boot) (*Armed, error) {
	return nil, errors.ErrUnsupported
}

// Wait returns nil once the installer has reported. Call it after power-on. After the config's Timeout, or once the boot
// cannot succeed, it returns what Explain does. If ctx ends first, it returns that cause.
func (a *Armed) Wait(ctx context.Context) error { return errors.ErrUnsupported }

// Explain says how far the boot got and what to try next, wrapping ErrNoBoot. It returns nil if the installer has reported.
func (a *Armed) Explain() error { return errors.ErrUnsupported }

// Close ends the answers, cuts the server's requests short, and waits until Handler has returned from each.
// It may be called twice.
func (a *Armed) Close() {}
