// Package proof asks a machine over the network whether it runs from a given seed.
package proof

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"time"
)

// Ask's errors wrap one of these.
var (
	// ErrNoAnswer is an address at which nothing answers.
	ErrNoAnswer = errors.New("nothing answers")
	// ErrClosed is a system that is up and gives no proof: one that is still booting, or that refit did not install.
	ErrClosed = errors.New("a system is up but gives no proof")
	// ErrWrong is an answer that does not come from this install and revision.
	ErrWrong = errors.New("something else answers")
)

// NewKey returns a secret for one instance, to be stored and given as cloudinit.Guest's Key.
func NewKey() string { return rand.Text() }

// Boot is the boot of the machine that has answered. The caller compares it with when it powered the server on.
type Boot struct {
	ID     string
	Uptime time.Duration
}

// Ask asks once, for a few seconds at most. key and claim are the Key and Proof of the cloudinit.Guest that the seed
// was made from, and the port is cloudinit.ProofPort.
func Ask(ctx context.Context, address netip.AddrPort, key, claim string) (Boot, error) {
	return Boot{}, errors.ErrUnsupported
}
