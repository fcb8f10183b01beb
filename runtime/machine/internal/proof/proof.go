// Package proof asks a machine over the network whether it runs from a given seed.
package proof

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"refit/internal/lazy"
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

// Boot is the boot of the machine that has answered. The caller compares it with when it powered the server on.
type Boot struct {
	ID     string
	Uptime time.Duration
}

// Ask asks once, for 25 seconds at most. key and claim are the Key and Proof of the cloudinit.Guest that the seed
// was made from, and the port is cloudinit.ProofPort.
func Ask(ctx context.Context, address netip.AddrPort, key, claim string) (Boot, error) {
	if key == "" {
		return Boot{}, errors.New("no key is stored for its proof")
	}
	secret := make([]byte, nonceSize)
	_, _ = rand.Read(secret) // it never fails
	nonce := fmt.Sprintf("%x", secret)
	line, err := exchange(ctx, address, nonce)
	if errors.Is(ctx.Err(), context.Canceled) {
		return Boot{}, ctx.Err()
	} else if err != nil {
		return Boot{}, err
	}
	fields := answers.FindStringSubmatch(line)
	if fields == nil {
		return Boot{}, fmt.Errorf("%w at %s: it is not refit's proof that listens on port %d", ErrWrong, address.Addr(), address.Port())
	}
	id, uptime, digest := fields[1], fields[2], fields[3]
	boot := Boot{ID: id}
	boot.Uptime, _ = time.ParseDuration(uptime + "s") // the pattern lets only such numbers through
	if !hmac.Equal([]byte(digest), []byte(sign(key, nonce, id, uptime, claim))) {
		return Boot{}, fmt.Errorf("%w at %s: it is another install, or another revision of this one, and has been up for %s",
			ErrWrong, address.Addr(), boot.Uptime.Round(time.Second))
	}
	return boot, nil
}

const (
	nonceSize     = 16
	longestAnswer = 200
	// connectTimeout outlasts the kernel's search for a neighbour. answerTimeout leaves time to a server that is busy booting.
	connectTimeout = 4 * time.Second
	answerTimeout  = 20 * time.Second
)

// answers have the boot's ID, its uptime in seconds, and the digest.
var answers = lazy.MustCompile(`^refit-proof-1 ([0-9a-f-]{36}) ([0-9]{1,9}\.[0-9]{1,9}) ([0-9a-f]{64})\n$`)

// sign is what the seed's prove.sh computes, with nothing but sha256sum. The outer digest keeps anyone from extending the inner.
func sign(key, nonce, id, uptime, claim string) string {
	inner := sha256.Sum256(fmt.Appendln(nil, key, nonce, id, uptime, claim))
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %x\n", key, inner)))
}

// exchange returns the first line that comes back, or as much as there is of it.
func exchange(ctx context.Context, address netip.AddrPort, nonce string) (string, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address.String())
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "", fmt.Errorf("%w at %s, where port %d is closed: it is still booting, is another install, has booted from another disk, has not run cloud-init, or has a firewall",
			ErrClosed, address.Addr(), address.Port())
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return "", fmt.Errorf("%w at %s: %w", ErrNoAnswer, address.Addr(), errno)
	} else if err != nil {
		return "", fmt.Errorf("%w at %s: it is down or has another address, or a firewall drops port %d", ErrNoAnswer, address.Addr(), address.Port())
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	_, _ = fmt.Fprintln(conn, nonce) // a broken connection ends the reading too
	line, _ := bufio.NewReader(io.LimitReader(conn, longestAnswer)).ReadString('\n')
	if line == "" {
		return "", fmt.Errorf("%w at %s: port %d is open, and says nothing", ErrClosed, address.Addr(), address.Port())
	}
	return line, nil
}
