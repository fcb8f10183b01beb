package bmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"
	"github.com/google/uuid"

	"refit/runtime/machine/internal/smbios"
	"refit/spec"
)

// command is one of IPMI's. The numbers in this package are those of its specification, version 2.0.
type command struct {
	netFn types.NetFn
	id    byte
	name  string
}

var (
	getChassisStatus = command{types.NetFnChassisRequest, 0x01, "Get Chassis Status"}
	chassisControl   = command{types.NetFnChassisRequest, 0x02, "Chassis Control"}
	setBootOptions   = command{types.NetFnChassisRequest, 0x08, "Set System Boot Options"}
	getSystemGUID    = command{types.NetFnAppRequest, 0x37, "Get System GUID"}
)

// The orders of Chassis Control.
const powerDown, powerUp, softShutdown = 0, 1, 5

// ipmi is a BMC that speaks IPMI 2.0 over the LAN.
type ipmi struct {
	config  spec.BMC
	address string
	// resendAfter is how long a packet may go unanswered.
	resendAfter time.Duration
	// suite is the cipher suite that last worked, or 0.
	suite atomic.Uint32
}

func newIPMI(config spec.BMC, address *url.URL) (BMC, error) {
	switch {
	case config.Username == "" || len(config.Username) > 16:
		return nil, errors.New("IPMI needs a username of 1 to 16 bytes")
	case len(config.Password) > 20:
		return nil, errors.New("IPMI takes a password of at most 20 bytes")
	case config.CipherSuite != 0 && config.CipherSuite != 3 && config.CipherSuite != 17:
		return nil, fmt.Errorf("cipher suite %d is too weak; use 17 or 3", config.CipherSuite)
	}
	host := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "623"))
	return &ipmi{config: config, address: host, resendAfter: 2 * time.Second}, nil
}

// use runs work in a session of its own. It asks for no more than an operator's rights, which all but the console need.
func (b *ipmi) use(ctx context.Context, work func(context.Context, *session) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := b.login(ctx, types.PrivilegeLevelOperator)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	return work(ctx, s)
}

func (b *ipmi) Power(ctx context.Context) (power Power, err error) {
	err = b.use(ctx, func(ctx context.Context, s *session) error {
		power, err = s.power(ctx)
		return err
	})
	return power, err
}

func (s *session) power(ctx context.Context) (Power, error) {
	status, err := s.send(ctx, getChassisStatus)
	switch {
	case err != nil:
		return "", err
	case len(status) == 0:
		return "", fmt.Errorf("the BMC at %s reported no power state", s.address)
	case status[0]&1 == 0:
		return Off, nil
	}
	return On, nil
}

func (b *ipmi) Identity(ctx context.Context) (found Identity, err error) {
	err = b.use(ctx, func(ctx context.Context, s *session) error {
		guid, err := s.send(ctx, getSystemGUID)
		switch {
		case errors.Is(err, ErrUnsupported):
			return nil
		case err != nil:
			return err
		case len(guid) < len(uuid.Nil):
			return fmt.Errorf("the BMC at %s reported a UUID of %d bytes", s.address, len(guid))
		}
		// Most BMCs send the bytes of the firmware's SMBIOS table, and not those that IPMI asks for.
		found.UUID = uuidText(smbios.Swap(uuid.UUID(guid)))
		return nil
	})
	return found, err
}

func (b *ipmi) PowerOn(ctx context.Context) error  { return b.control(ctx, powerUp, On) }
func (b *ipmi) PowerOff(ctx context.Context) error { return b.control(ctx, powerDown, Off) }
func (b *ipmi) Shutdown(ctx context.Context) error { return b.control(ctx, softShutdown, Off) }

func (b *ipmi) control(ctx context.Context, order byte, wanted Power) error {
	return b.use(ctx, func(ctx context.Context, s *session) error {
		if order == softShutdown { // the button would switch on a server that is off
			if power, err := s.power(ctx); err != nil || power == Off {
				return err
			}
		}
		_, err := s.send(ctx, chassisControl, order)
		return unlessAlready(err, func() bool {
			power, _ := s.power(ctx) // the refusal says more
			return power == wanted
		})
	})
}

func (b *ipmi) SetBoot(ctx context.Context, device Device, legacy bool) error {
	const (
		flagClearing, notAfter60s  = 3, 0x08
		acknowledgement, unhandled = 4, 0x01
		bootFlags, valid, efi      = 5, 0x80, 0x20
		pxe, disk                  = 0x04, 0x08
	)
	flags, selector := byte(valid|efi), byte(disk)
	if legacy {
		flags = valid
	}
	if device == Network {
		selector = pxe
	}
	return b.use(ctx, func(ctx context.Context, s *session) error {
		// The BMC is not to forget the device after a minute, nor the firmware to take it for one that it has seen.
		// Not every BMC has these two parameters.
		for _, parameter := range [][]byte{{flagClearing, notAfter60s}, {acknowledgement, unhandled, unhandled}} {
			if _, err := s.send(ctx, setBootOptions, parameter...); errors.Is(err, ErrNoAnswer) {
				return err
			}
		}
		_, err := s.send(ctx, setBootOptions, bootFlags, flags, selector, 0, 0, 0)
		return err
	})
}
