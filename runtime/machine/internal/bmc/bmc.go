// Package bmc controls a server's power and boot device through its management controller, by IPMI or Redfish.
package bmc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"

	"refit/spec"
)

// Errors wrap one of these where it applies. None holds the password, or names the server, which the caller adds.
var (
	// ErrNoAnswer is a BMC that cannot be reached or stays silent. An order may have been carried out all the same.
	ErrNoAnswer = errors.New("no answer from the BMC")
	// ErrLogin is a BMC that answers, and does not let this user in.
	ErrLogin = errors.New("the BMC refused the login")
	// ErrCertificate is a certificate that could not be verified. No password has been sent.
	ErrCertificate = errors.New("the BMC's certificate is not trusted")
	// ErrUnsupported is a BMC that lacks what was asked of it.
	ErrUnsupported = errors.New("the BMC does not support this")
	// ErrConsoleInUse is a serial console that someone else has open.
	ErrConsoleInUse = errors.New("someone else has the serial console open")
)

// Power is a server's power state.
type Power string

// Only Off is off: a server that is on its way in either direction is On.
const (
	On  Power = "on"
	Off Power = "off"
)

// Device is what a server boots from.
type Device string

// The boot devices.
const (
	Network Device = "network"
	Disk    Device = "disk"
)

// Identity is what a BMC knows of its server.
type Identity struct {
	// UUID is in lower case, as the firmware shows it. It is empty if the BMC has none.
	UUID string
	// MACs are in lower case. They are empty over IPMI, and may leave out the ports of add-in cards.
	MACs []string
}

// BMC is one server's controller. It holds no session between calls, so there is nothing to close. It is safe for
// concurrent use. Each call but Console ends within a minute, or with its context.
//
// An order returns once the BMC has taken it; the caller polls Power to see it done. Ordering the power state that
// the server already has is no error.
type BMC interface {
	Power(ctx context.Context) (Power, error)
	Identity(ctx context.Context) (Identity, error)
	PowerOn(ctx context.Context) error
	// PowerOff cuts the power, and Shutdown presses the power button.
	PowerOff(ctx context.Context) error
	Shutdown(ctx context.Context) error
	// SetBoot chooses the device for the next boot only. Call it while the server is off, just before PowerOn.
	SetBoot(ctx context.Context, device Device, legacy bool) error
	// Console copies the serial console's raw output to w, and returns nil when the context ends. It types nothing.
	// It wraps ErrUnsupported or ErrConsoleInUse where those apply.
	Console(ctx context.Context, w io.Writer) error
}

// New returns the BMC that config describes. It sends nothing.
func New(config spec.BMC) (BMC, error) {
	address, err := url.Parse(config.URL)
	if err != nil {
		return nil, errors.New("the BMC's url is no URL")
	}
	return nil, fmt.Errorf("%w: %s", ErrUnsupported, address.Scheme)
}
