// Package netboot boots an armed server into the installer, by proxyDHCP, TFTP and HTTP. It gives out no addresses.
//
// A boot has three random tokens. The files token is in the URLs of the loader, the kernel and the initrd, which hold no
// secrets. The script token is in the DHCP offer to iPXE, and gives the script once. The installer token is only in that
// script, on the kernel's line, and leads to the Handler. Each works only from the address that the server has leased.
package netboot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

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
type Armed struct {
	config     spec.Netboot
	boot       Boot
	mac        net.HardwareAddr
	files      *bootFiles
	filesToken string
	responder  *responder
	leave      func()

	// open ends with Close, which then waits for busy.
	open      context.Context
	cancel    context.CancelFunc
	busy      sync.WaitGroup
	closeOnce sync.Once
	// lines keeps a slow Report from holding up an answer.
	lines chan string
	// settled is closed once the installer has reported or the boot has failed.
	settled chan struct{}

	mu sync.Mutex
	progress
	// leasing is set from an offer until the firmware asks the LAN's DHCP server for the address leased.
	leasing bool
	leased  netip.Addr
	// scriptToken is empty unless one is on offer. installerToken works only from the address that fetched the script.
	scriptToken, installerToken string
	installer                   netip.Addr
	transfers                   int
}

// Arm begins to answer a server. Several may be armed at once. ctx bounds only the wait for the interface.
func Arm(ctx context.Context, config spec.Netboot, boot Boot) (*Armed, error) {
	a, err := newArmed(config, boot)
	if err != nil {
		return nil, err
	}
	held, err := claimInterface(ctx, config.Interface, boot.Report)
	if err != nil {
		a.Close()
		return nil, err
	}
	a.leave = func() { held.remove(a); held.release() }
	if err := held.add(a); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func newArmed(config spec.Netboot, boot Boot) (*Armed, error) {
	mac, err := net.ParseMAC(boot.MAC)
	if err != nil {
		return nil, err
	}
	files, err := openBootFiles(config)
	if err != nil {
		return nil, err
	}
	a := &Armed{
		config: config, boot: boot, mac: mac, files: files, filesToken: rand.Text(), leave: func() {},
		lines: make(chan string, 32), settled: make(chan struct{}),
	}
	a.open, a.cancel = context.WithCancel(context.Background())
	a.busy.Go(func() {
		for line := range a.lines {
			if boot.Report != nil {
				boot.Report(line)
			}
		}
	})
	return a, nil
}

// Wait returns nil once the installer has reported. Call it after power-on. After the config's Timeout, or once the boot
// cannot succeed, it returns what Explain does. If ctx ends first, it returns that cause.
func (a *Armed) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-a.settled:
	case <-a.open.Done():
	case <-time.After(a.config.Timeout):
		return a.explain(fmt.Errorf("%w within %s", ErrNoBoot, a.config.Timeout))
	}
	return a.Explain()
}

// Explain says how far the boot got and what to try next, wrapping ErrNoBoot. It returns nil if the installer has reported.
func (a *Armed) Explain() error { return a.explain(ErrNoBoot) }

// Close ends the answers, cuts the server's requests short, and waits until Handler has returned from each.
// It may be called twice.
func (a *Armed) Close() {
	a.closeOnce.Do(func() {
		a.mu.Lock()
		a.cancel()
		close(a.lines)
		a.mu.Unlock()
		a.leave()
		a.busy.Wait()
		a.files.close()
	})
}
