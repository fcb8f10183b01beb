// Package bmc controls a server's power and boot device through its management controller, by IPMI or Redfish.
package bmc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"syscall"
	"time"

	"github.com/google/uuid"

	"refit/runtime/machine/internal/smbios"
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
	// UUID is in lower case, and empty if the BMC has none. Compare it by smbios.Same.
	UUID string
	// MACs are in lower case. They are empty over IPMI, and may leave out the ports of add-in cards.
	MACs []string
}

// uuidText returns "" for the values that stand for none. The last is what many boards leave the factory with.
func uuidText(id uuid.UUID) string {
	if id == uuid.Nil || id == uuid.Max || smbios.Same(id.String(), "03000200-0400-0500-0006-000700080009") {
		return ""
	}
	return id.String()
}

// BMC is one server's controller. It holds no session between calls, so there is nothing to close. It is safe for
// concurrent use. Each call but Console ends within a minute, or with its context.
//
// An order returns once the BMC has taken it; the caller polls Power to see it done, which can take many seconds.
// Ordering the power state that the server already has is no error.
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

// callTimeout bounds each call but Console.
const callTimeout = time.Minute

// New returns the BMC that config describes. It sends nothing.
func New(config spec.BMC) (BMC, error) {
	if config.Sealed != "" {
		return nil, errors.New(config.Sealed)
	}
	// The URL is never quoted, as someone may have put a password in it.
	address, err := url.Parse(config.URL)
	if err == nil && address.Hostname() != "" && address.User == nil {
		switch address.Scheme {
		case "ipmi":
			return newIPMI(config, address)
		case "redfish":
			return newRedfish(config, address), nil
		}
	}
	return nil, errors.New("the BMC's url must be ipmi://HOST[:PORT] or redfish://HOST[:PORT][/PATH]")
}

// unlessAlready drops the refusal of an order if the server has the wanted power, for which some BMCs refuse it.
// The order goes first, as the power that a BMC reports can lag behind an earlier order.
func unlessAlready(refusal error, has func() bool) error {
	if refusal != nil && !errors.Is(refusal, ErrNoAnswer) && has() {
		return nil
	}
	return refusal
}

// noAnswer words a failure of the network. A cancellation is returned as it is.
func noAnswer(address string, cause error) error {
	why := "it stayed silent"
	if errors.Is(cause, context.Canceled) {
		return context.Canceled
	} else if errors.Is(cause, syscall.ECONNREFUSED) {
		why = "that port is closed"
	} else if lookup, ok := errors.AsType[*net.DNSError](cause); ok {
		why = "its name could not be looked up: " + lookup.Err
	} else if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		why = errno.Error()
	} else if !errors.Is(cause, context.DeadlineExceeded) && !os.IsTimeout(cause) {
		why = cause.Error()
	}
	return fmt.Errorf("%w at %s: %s; check its url, and that this host can reach it", ErrNoAnswer, address, why)
}
