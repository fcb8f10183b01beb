package libvirt

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"

	"refit/runtime"
	"refit/spec"
)

// originalGrace is how long a domain that is being adopted gets to shut down.
const originalGrace = time.Minute

func (d *driver) Original(ctx context.Context, rev runtime.Revision, _ string) (*runtime.Original, error) {
	return ask(ctx, d, func(e *engine) (*runtime.Original, error) {
		found, err := e.DomainLookupByName(domainName(e.site, rev.Name))
		if err != nil {
			return nil, unlessGone(err)
		}
		dom, err := e.read(found)
		if err != nil || dom.label.Site != "" {
			return nil, err
		}
		definition, xmlErr := e.DomainGetXMLDesc(found, virt.DomainXMLInactive|virt.DomainXMLSecure)
		active, activeErr := e.DomainIsActive(found)
		autostart, autostartErr := e.DomainGetAutostart(found)
		if err := errors.Join(xmlErr, activeErr, autostartErr); err != nil {
			return nil, err
		}
		original := &runtime.Original{
			Kind: spec.KindVM, Name: "domain " + found.Name, ID: uuid.UUID(found.UUID).String(),
			Running: active == 1, Definition: definition,
		}
		if autostart == 1 {
			original.Restart = "always"
		}
		return original, e.adoptionObstacle(found, newMachine(e.site, rev))
	})
}

// adoptionObstacle finds what stopping and undefining the domain would spoil, and then data that its successor would not get.
func (e *engine) adoptionObstacle(dom virt.Domain, m machine) error {
	now, err := e.status(dom)
	if err != nil {
		return err
	}
	if now.job != "" { // which the questions below could have to wait for
		return fmt.Errorf("another program is busy with it (%s); adopt it once that has ended", now.job)
	}
	snapshots, snapshotsErr := e.DomainSnapshotNum(dom, 0)
	saved, savedErr := e.DomainHasManagedSaveImage(dom, 0)
	switch err := errors.Join(snapshotsErr, savedErr); {
	case err != nil:
		return err
	case snapshots > 0 || saved == 1:
		return errors.New("it has snapshots or a managed save, which could not be put back; delete those first")
	}
	found, err := e.compare(dom, m)
	if err == nil && len(found.dataLeft) > 0 {
		return &runtime.DataLeftError{Reason: strings.Join(found.dataLeft, "; ")}
	}
	return err
}

// withOriginal calls do with the original's domain. It does nothing once that is no longer defined, or its
// UUID is its successor's.
func (d *driver) withOriginal(ctx context.Context, original runtime.Original, do func(*engine, virt.Domain) error) error {
	return d.use(ctx, func(e *engine) error {
		found, err := e.DomainLookupByUUID(virt.UUID(uuid.MustParse(original.ID)))
		if err != nil {
			return unlessGone(err)
		}
		if dom, err := e.read(found); err != nil || dom.label.Site != "" {
			return unlessGone(err)
		}
		return do(e, found)
	})
}

// SetAside stops the domain and undefines it, as its successor may want its UUID as well as its name.
func (d *driver) SetAside(ctx context.Context, original runtime.Original) error {
	var found *virt.Domain
	err := d.withOriginal(ctx, original, func(_ *engine, dom virt.Domain) error {
		found = &dom
		return nil
	})
	if found == nil {
		return err
	}
	if err := d.shutDown(ctx, *found, originalGrace); err != nil {
		return err
	}
	return d.withOriginal(ctx, original, (*engine).undefine)
}

func (d *driver) Restore(ctx context.Context, original runtime.Original) error {
	return d.use(ctx, func(e *engine) error {
		dom, err := e.DomainDefineXMLFlags(original.Definition, 0)
		if err == nil && original.Restart != "" {
			err = e.DomainSetAutostart(dom, 1)
		}
		if err != nil {
			return err
		}
		if active, err := e.DomainIsActive(dom); err != nil || active == 1 || !original.Running {
			return err
		}
		return e.DomainCreate(dom)
	})
}

// Discard does nothing, as SetAside has undefined the domain.
func (*driver) Discard(context.Context, runtime.Original) error { return nil }
