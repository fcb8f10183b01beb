package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/ownership"
)

func (d *driver) Stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	return ask(ctx, d, func(e *engine) (runtime.Instance, error) {
		m := newMachine(d.site, rev)
		if err := e.check(ctx, m); err != nil {
			return runtime.Instance{}, err
		}
		if err := e.stage(ctx, m); err != nil {
			return runtime.Instance{}, errors.Join(err, e.sweep(rev.Name))
		}
		return m.label().instance(), nil
	})
}

func (e *engine) stage(ctx context.Context, m machine) (err error) {
	var made []string
	defer func() {
		for _, path := range made {
			if err != nil { // a disk that never ran must not tie the next try to its base and size
				err = errors.Join(err, os.Remove(path))
			}
		}
	}()
	for _, disk := range m.volumes() {
		p, err := e.ensurePool(ctx, poolOf(disk))
		if err != nil {
			return err
		}
		if m.poolFolders[p.Name] = p.folder; exists(m.diskPath(disk)) {
			continue
		}
		if err := e.createVolume(ctx, p, m, disk); err != nil {
			return err
		}
		made = append(made, m.diskPath(disk))
	}
	for _, link := range m.Interfaces {
		if link.Bridge != "" {
			bridge, err := net.InterfaceByName(link.Bridge)
			if err != nil {
				return fmt.Errorf("this host has no bridge %s", link.Bridge)
			}
			m.mtus[link.Bridge] = bridge.MTU
		}
	}
	if m.needsVideo() {
		if m.videoModel, err = e.videoModel(m); err != nil {
			return err
		}
	}
	// QEMU's user must pass through it, whatever the umask.
	if err := errors.Join(statefile.MkdirAll(instanceFolder, 0o711), os.Chmod(instanceFolder, 0o711)); err != nil {
		return fmt.Errorf("VMs need refit to run as root, on libvirt's own host: %w", err)
	}
	if err := m.guest().WriteImage(seedFile(m.id)); err != nil {
		return fmt.Errorf("writing its seed: %w", err)
	}
	// A power cut must not leave a domain without its files.
	if err := statefile.Sync(append(made, seedFile(m.id))...); err != nil {
		return err
	}
	return e.defineSpare(m)
}

func (e *engine) defineSpare(m machine) error {
	spare := domainName(e.site, m.rev.Name) + spareMark + strings.TrimPrefix(m.id, ownership.IDPrefix(e.site.Name, m.rev.Name))
	text, err := m.domainXML(spare, uuid.NewString())
	if err != nil {
		return err
	}
	var flags virt.DomainDefineFlags
	if m.XML != "" {
		flags = virt.DomainDefineValidate // or libvirt drops a misspelt element without a word
	}
	_, err = e.DomainDefineXMLFlags(text, flags)
	if answer, rejected := errors.AsType[virt.Error](err); rejected && !hasCode(err, virt.ErrSystemError) {
		return engineerr.Refused("libvirt rejects its domain: %s; check `machine` and `xml`, or see it with `refit render --out DIR`", strings.Join(strings.Fields(answer.Message), " "))
	}
	return err
}

// check finds what would keep the machine from starting, or cost data. It changes nothing.
func (e *engine) check(ctx context.Context, m machine) error {
	if err := e.checkVirtType(m); err != nil {
		return err
	}
	if err := m.guest().Check(); err != nil {
		return engineerr.Refused("%v", err)
	}
	predecessor, err := e.predecessor(m.rev.Name)
	if err := cmp.Or(err, e.checkNotMigrated(m.rev.Name)); err != nil {
		return err
	}
	if err := e.checkDisks(ctx, m, predecessor); err != nil {
		return err
	}
	return cmp.Or(e.checkUUID(m), e.checkSnapshots(m, predecessor), e.checkLinks(m), m.checkHostFiles())
}

func (e *engine) checkUUID(m machine) error {
	dom, err := e.DomainLookupByUUID(virt.UUID(uuid.MustParse(m.uuid())))
	if err != nil || dom.Name == domainName(e.site, m.rev.Name) {
		return unlessGone(err)
	}
	holder, err := e.read(dom)
	if err != nil {
		return unlessGone(err)
	}
	return fmt.Errorf("domain %s has the UUID %s and %s; undefine it, or choose another uuid", dom.Name, m.uuid(), e.belongsTo(holder))
}

// checkSnapshots refuses another UUID for a domain with snapshots or checkpoints, which libvirt ties to the one that it has.
func (e *engine) checkSnapshots(m machine, predecessor *domain) error {
	if predecessor == nil || uuid.UUID(predecessor.UUID).String() == m.uuid() {
		return nil
	}
	snapshots, snapshotsErr := e.DomainSnapshotNum(predecessor.Domain, 0)
	_, checkpoints, err := e.DomainListAllCheckpoints(predecessor.Domain, 0, 0)
	if err := cmp.Or(snapshotsErr, err); err != nil || snapshots+checkpoints == 0 {
		return unlessGone(err)
	}
	return fmt.Errorf("domain %s has snapshots or checkpoints, which another UUID would lose; write `uuid: %s`, or delete them",
		predecessor.Name, uuid.UUID(predecessor.UUID))
}

func (e *engine) checkLinks(m machine) error {
	for _, link := range m.Interfaces {
		if link.Bridge != "" {
			continue // which a start waits for
		}
		network, err := e.NetworkLookupByName(link.Network)
		if err != nil {
			return fmt.Errorf("%w; `virsh net-list --all` lists the networks", err)
		}
		if active, err := e.NetworkIsActive(network); err != nil {
			return err
		} else if active == 0 {
			return fmt.Errorf("libvirt's network %q is not active; start it with `virsh net-start`, and `virsh net-autostart`", link.Network)
		}
	}
	return nil
}

func (m machine) checkHostFiles() error {
	paths := []string{m.Kernel, m.Initrd}
	for _, disk := range m.disks() {
		paths = append(paths, disk.Path)
	}
	for _, path := range paths {
		if path != "" && !exists(path) {
			return fmt.Errorf("%s does not exist on this host; put it there, or correct the path", path)
		}
	}
	return nil
}
