package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"refit/internal/wait"
	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/image"
	"refit/runtime/machine/internal/installer"
	"refit/runtime/machine/internal/netboot"
	"refit/runtime/machine/internal/proof"
	"refit/spec"
)

// outside is all that the driver reaches beyond its own files.
type outside interface {
	bmc(config spec.BMC) (bmc.BMC, error)
	// prepare verifies an image. The caller closes it.
	prepare(ctx context.Context, base spec.Base, cache string, progress func(string)) (verifiedImage, error)
	// check returns what would stop any network boot, and warnings on what would stop some.
	check(config spec.Netboot) (warnings []string, err error)
	// reserve waits until this process may answer network boots.
	reserve(ctx context.Context, config spec.Netboot, progress func(string)) (release func(), err error)
	// boot answers one network boot, and has the installer carry out the order.
	boot(ctx context.Context, config spec.Netboot, order installer.Order, hooks bootHooks) (installer.Result, error)
	ask(ctx context.Context, address netip.AddrPort, key, claim string) (proof.Boot, error)
}

type bootHooks struct {
	installer.Hooks
	// powerOn is called once the server is answered.
	powerOn func() error
	// diskBooted reports whether the install on the disk has come up in place of the installer.
	diskBooted func(context.Context) bool
}

type verifiedImage struct {
	installer.Image
	// source is the digest of what the directory names.
	source string
	close  func() error
}

// lan is the real outside.
type lan struct {
	// bmcs are by their spec.BMC. Each remembers what it has learnt about its controller.
	bmcs *sync.Map
}

func (l lan) bmc(config spec.BMC) (bmc.BMC, error) {
	if known, ok := l.bmcs.Load(config); ok {
		return known.(bmc.BMC), nil
	}
	controller, err := bmc.New(config)
	if err == nil {
		l.bmcs.Store(config, controller)
	}
	return controller, err
}

func (lan) prepare(ctx context.Context, base spec.Base, cache string, progress func(string)) (verifiedImage, error) {
	file, err := image.Prepare(ctx, base, cache, progress)
	if err != nil {
		return verifiedImage{}, err
	}
	return verifiedImage{installer.Image{Path: file.Path, SHA256: file.SHA256, Gzip: file.Gzip, Size: file.DiskSize}, file.Source, file.Close}, nil
}

func (lan) check(config spec.Netboot) ([]string, error) {
	if config.Interface == "" {
		return nil, errors.New("the directory does not say how servers boot from this host; add a top-level `netboot`, and check it with `refit validate`")
	}
	warnings, err := netboot.Check(config)
	binaryErr := installer.CheckBinary()
	if errors.Is(binaryErr, installer.ErrDynamic) {
		return append(warnings, binaryErr.Error()), err
	}
	return warnings, cmp.Or(err, binaryErr)
}

func (lan) reserve(ctx context.Context, config spec.Netboot, progress func(string)) (func(), error) {
	return netboot.Reserve(ctx, config, progress)
}

func (lan) boot(ctx context.Context, config spec.Netboot, order installer.Order, hooks bootHooks) (installer.Result, error) {
	untouched := installer.Result{Untouched: true}
	initrd, err := installer.Initrd()
	if err != nil {
		return untouched, err
	}
	session, err := installer.NewSession(order, hooks.Hooks)
	if err != nil {
		return untouched, err
	}
	defer session.Close()
	armed, err := netboot.Arm(ctx, config, netboot.Boot{MAC: order.MAC, UUID: order.UUID, Parts: []netboot.Part{initrd}, Handler: session, Report: hooks.Report})
	if err != nil {
		return untouched, err
	}
	defer armed.Close()
	if err = hooks.powerOn(); err == nil {
		err = awaitInstaller(ctx, armed, hooks.diskBooted)
	}
	if err != nil {
		// The installer may have reported at the last moment, so only the session knows whether it gave the order.
		session.Close()
		result, _ := session.Wait(ctx)
		return result, err
	}
	return session.Wait(ctx)
}

// awaitInstaller waits for its first report, and no longer than until the firmware has fallen through to the disk.
func awaitInstaller(ctx context.Context, armed *netboot.Armed, diskBooted func(context.Context) bool) error {
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer inBackground(ctx, func(ctx context.Context) {
		for wait.Sleep(ctx, pollEvery) {
			if !diskBooted(ctx) {
				continue
			}
			if err := armed.Explain(); err != nil {
				giveUp(fmt.Errorf("%w (it has booted the install on its disk instead)", err))
			}
			return
		}
	})()
	return armed.Wait(waiting)
}

func (lan) ask(ctx context.Context, address netip.AddrPort, key, claim string) (proof.Boot, error) {
	return proof.Ask(ctx, address, key, claim)
}
