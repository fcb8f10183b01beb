// Package libvirt runs a site's VMs on the host's libvirt and QEMU.
//
// A VM is one domain, which each revision defines anew. A staged revision is a spare domain that is
// never started, so libvirt has accepted it before anything stops.
package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
)

var _ interface {
	runtime.Driver
	runtime.Resolver
	runtime.Fetcher
	runtime.StorageLister
	runtime.Retainer
	runtime.Prover
	runtime.Adopter
	runtime.Advisor
	runtime.Previewer
	runtime.Logger
	runtime.Watcher
	runtime.Purger
} = (*driver)(nil)

type driver struct{ site runtime.Site }

// engine is one connection, and the site that it acts for.
type engine struct {
	*virt.Libvirt
	site runtime.Site
}

// New returns the site's driver, for the libvirt that LIBVIRT_DEFAULT_URI names, or else qemu:///system.
func New(site runtime.Site) runtime.Driver { return &driver{site} }

// use calls do on a connection of its own: closing it is the only way to end a call that hangs.
func (d *driver) use(ctx context.Context, do func(*engine) error) error {
	socket, err := socketPath()
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return unavailable(socket, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	client := virt.NewWithDialer(dialers.NewAlreadyConnected(conn))
	if err := client.ConnectToURI(virt.QEMUSystem); err != nil {
		return unavailable(socket, cmp.Or(ctx.Err(), err))
	}
	err = do(&engine{client, d.site})
	lost := !client.IsConnected() || errors.Is(err, virt.ErrInterrupted)
	_ = client.Disconnect() // only spares libvirtd's log a complaint
	if err != nil && (lost || ctx.Err() != nil) {
		return unavailable(socket, cmp.Or(ctx.Err(), err))
	}
	return err
}

// ask is use for a call with a result.
func ask[T any](ctx context.Context, d *driver, do func(*engine) (T, error)) (result T, err error) {
	err = d.use(ctx, func(e *engine) (err error) {
		result, err = do(e)
		return err
	})
	return result, err
}

// socketPath returns libvirt's socket. It prefers the modular daemon, as libvirt's own client does.
func socketPath() (string, error) {
	const modular, monolithic = "/run/libvirt/virtqemud-sock", "/run/libvirt/libvirt-sock"
	uri, err := url.Parse(cmp.Or(os.Getenv("LIBVIRT_DEFAULT_URI"), string(virt.QEMUSystem)))
	switch {
	case err != nil || uri.Scheme != "qemu" && uri.Scheme != "qemu+unix" || uri.Host != "" || uri.Path != "/system":
		return "", fmt.Errorf("%w: refit needs this host's qemu:///system; unset LIBVIRT_DEFAULT_URI", runtime.ErrUnavailable)
	case uri.Query().Has("socket"):
		return uri.Query().Get("socket"), nil
	case exists(modular):
		return modular, nil
	}
	return monolithic, nil
}

func unavailable(socket string, cause error) error {
	_, dialing := errors.AsType[*os.SyscallError](cause)
	return engineerr.Unavailable("libvirt", socket, cause, dialing, "start libvirtd (or virtqemud.socket, on Fedora and RHEL), or set LIBVIRT_DEFAULT_URI")
}

func hasCode(err error, code virt.ErrorNumber) bool {
	answer, ok := errors.AsType[virt.Error](err)
	return ok && answer.Code == uint32(code)
}

func unlessGone(err error) error {
	if virt.IsNotFound(err) {
		return nil
	}
	return err
}
