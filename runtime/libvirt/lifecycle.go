package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
)

func (d *driver) Activate(ctx context.Context, inst runtime.Instance) error {
	return d.use(ctx, func(e *engine) error {
		dom, err := e.find(inst)
		if dom == nil {
			return cmp.Or(err, errors.New("its domain no longer exists"))
		}
		if err := e.checkNotMigrated(inst.Name); err != nil {
			return engineerr.Transient(err)
		}
		if err := e.awaitDisks(ctx, dom.Domain); err != nil {
			return err
		}
		if dom.isSpare() {
			if dom.Domain, err = e.promote(*dom); err != nil {
				return err
			}
		}
		autostart := int32(1)
		if dom.label.Details.NoAutostart {
			autostart = 0
		}
		if err := errors.Join(e.growDisks(ctx, *dom), setConsoleAside(inst.ID), e.DomainSetAutostart(dom.Domain, autostart)); err != nil {
			return err
		}
		return e.start(*dom)
	})
}

// awaitDisks gives another program a moment to let go of the domain's disks.
func (e *engine) awaitDisks(ctx context.Context, dom virt.Domain) error {
	return retry(ctx, func() error {
		used, err := e.usedElsewhere(dom)
		if used {
			return engineerr.Transient(errors.New("another program has its disk open"))
		}
		return err
	})
}

// start boots the domain, or resumes its managed save. That is of this very revision, as promote drops any other.
func (e *engine) start(d domain) error {
	lock, err := e.lockStart(d.label.Name)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err = e.DomainCreate(d.Domain); err == nil {
		keepBootConsole(d)
		return e.resumeRestored(d.Domain)
	}
	if active, _ := e.DomainIsActive(d.Domain); active == 1 {
		return engineerr.Transient(errors.New("another program has started it meanwhile"))
	}
	disks, _ := e.disksOf(d.Domain) // without a disk, its memory is of no use
	if saved, _ := e.DomainHasManagedSaveImage(d.Domain, 0); saved == 1 && !slices.ContainsFunc(disks, func(path string) bool { return !exists(path) }) {
		return engineerr.Transient(fmt.Errorf("resuming its managed save: %w; to boot it afresh, `virsh managedsave-remove %s`", err, d.Name))
	}
	return err
}

// resumeRestored lets a guest run that was paused when it was saved.
func (e *engine) resumeRestored(dom virt.Domain) error {
	if s, _ := e.state(dom); s.pausedFor(virt.DomainPausedMigration) { // the next listing tells of any other state
		return e.DomainResume(dom)
	}
	return nil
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
	if old != nil {
		// Stage has checked this, but a snapshot may have been taken while the guest shut down.
		err = e.checkStillAttached(*old, func(path string) bool {
			_, kept := spare.label.Details.Disks[path]
			return kept
		})
	}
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
