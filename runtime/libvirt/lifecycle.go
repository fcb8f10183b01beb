package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"

	"refit/internal/wait"
	"refit/runtime"
)

const (
	// A press of the power button is lost while the guest boots, so it is repeated.
	pressEvery = time.Second
	pollEvery  = 25 * time.Millisecond
)

func (d *driver) Activate(ctx context.Context, inst runtime.Instance) error {
	return d.use(ctx, func(e *engine) error {
		dom, err := e.find(inst)
		switch {
		case err != nil:
			return err
		case dom == nil:
			return errors.New("its domain no longer exists")
		case dom.isSpare():
			if dom.Domain, err = e.promote(*dom); err != nil {
				return err
			}
		}
		autostart := int32(1)
		if dom.label.Details.NoAutostart {
			autostart = 0
		}
		if err := errors.Join(e.growDisks(ctx, dom.label), setConsoleAside(inst.ID), e.DomainSetAutostart(dom.Domain, autostart)); err != nil {
			return err
		}
		_, err = e.DomainCreateWithFlags(dom.Domain, uint32(virt.DomainStartForceBoot))
		return err
	})
}

// promote gives a spare's definition the workload's name and UUID, which ends the instance that had them.
func (e *engine) promote(spare domain) (virt.Domain, error) {
	text, err := e.DomainGetXMLDesc(spare.Domain, virt.DomainXMLInactive|virt.DomainXMLSecure)
	if err != nil {
		return virt.Domain{}, err
	}
	text = strings.Replace(text, "<name>"+spare.Name+"<", "<name>"+domainName(e.site, spare.label.Name)+"<", 1)
	text = strings.Replace(text, "<uuid>"+uuid.UUID(spare.UUID).String(), "<uuid>"+spare.label.Details.UUID, 1)

	old, err := e.predecessor(spare.label.Name)
	switch {
	case err != nil || old == nil:
	case uuid.UUID(old.UUID).String() != spare.label.Details.UUID:
		err = e.undefine(old.Domain)
	default:
		err = e.dropManagedSave(old.Domain)
	}
	if err != nil {
		return virt.Domain{}, err
	}
	// The spare goes first, so that no two domains are ever the same instance.
	if err := e.undefine(spare.Domain); err != nil {
		return virt.Domain{}, err
	}
	return e.DomainDefineXMLFlags(text, 0)
}

// dropManagedSave deletes a domain's saved state, so that autostart cannot resume an old revision.
func (e *engine) dropManagedSave(dom virt.Domain) error {
	if saved, err := e.DomainHasManagedSaveImage(dom, 0); saved == 0 {
		return err
	}
	return e.DomainManagedSaveRemove(dom, 0)
}

func (d *driver) Stop(ctx context.Context, inst runtime.Instance) error {
	dom, err := ask(ctx, d, func(e *engine) (*domain, error) { return e.find(inst) })
	if dom == nil {
		return err
	}

	// A frozen QEMU blocks the call itself, so the grace period bounds the connection.
	grace, cancel := context.WithTimeout(ctx, dom.label.Details.Grace)
	defer cancel()
	press := func(e *engine) error { return e.pressPowerButton(grace, dom.Domain) }
	for d.use(grace, press) != nil { // a restart of libvirtd must not cut the guest's time short
		if !wait.Sleep(grace, 10*pollEvery) {
			break
		}
	}
	return d.use(ctx, func(e *engine) error {
		if err := e.forceOff(dom.Domain); err != nil {
			return err
		}
		// This comes last, so that a stop that is cut short leaves a running guest as it was.
		return unlessGone(e.DomainSetAutostart(dom.Domain, 0))
	})
}

// pressPowerButton asks the guest to shut down, and returns once it no longer runs. A paused or crashed one
// cannot be asked.
func (e *engine) pressPowerButton(ctx context.Context, dom virt.Domain) error {
	for pressed := (time.Time{}); ctx.Err() == nil; wait.Sleep(ctx, pollEvery) {
		state, reason, err := e.DomainGetState(dom, 0)
		switch state := virt.DomainState(state); {
		case err != nil:
			return unlessGone(err)
		case state == virt.DomainShutdown, state == virt.DomainPaused && virt.DomainPausedReason(reason) == virt.DomainPausedShuttingDown:
		case state != virt.DomainRunning:
			return nil
		case time.Since(pressed) > pressEvery:
			pressed = time.Now()
			_ = e.DomainShutdownFlags(dom, virt.DomainShutdownAcpiPowerBtn) // the state tells what came of it
		}
	}
	return nil
}

func (e *engine) forceOff(dom virt.Domain) error {
	// Its error code does not tell a domain that was not running from other refusals.
	refusal := e.DomainDestroyFlags(dom, virt.DomainDestroyDefault)
	if active, err := e.DomainIsActive(dom); active == 0 {
		return unlessGone(err)
	}
	return fmt.Errorf("libvirt could not end domain %s: %w", dom.Name, cmp.Or(refusal, errors.New("it still runs")))
}

func (d *driver) Remove(ctx context.Context, inst runtime.Instance) error {
	return d.use(ctx, func(e *engine) error {
		dom, err := e.find(inst)
		if dom != nil {
			// Undefining a domain that runs would leave it running.
			if err = e.forceOff(dom.Domain); err == nil {
				err = e.undefine(dom.Domain)
			}
		}
		if err != nil {
			return err
		}
		return e.sweep(inst.Name)
	})
}

// undefine removes a domain's definition. It keeps the NVRAM, whose boot entries belong with the disks.
func (e *engine) undefine(dom virt.Domain) error {
	return unlessGone(e.DomainUndefineFlags(dom, virt.DomainUndefineManagedSave|virt.DomainUndefineSnapshotsMetadata|
		virt.DomainUndefineCheckpointsMetadata|virt.DomainUndefineKeepNvram))
}
