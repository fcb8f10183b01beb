package libvirt

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"refit/runtime/internal/engineerr"
	"refit/spec"
)

// checkDisks refuses a change that would lose a disk's data, or leave it behind.
func (e *engine) checkDisks(ctx context.Context, m machine, predecessor *domain) error {
	if predecessor != nil {
		if err := e.checkCarriedOver(m, *predecessor); err != nil {
			return err
		}
	}
	for _, disk := range m.disks() {
		var err error
		if disk.Path == "" {
			err = e.checkVolume(ctx, m, disk)
		} else if disk.Format == "qcow2" {
			err = checkIndependent(disk.Path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkStillAttached fails if the domain has stopped writing to a file that it was given, and that its successor
// keeps. The error is retried, as a backup by external snapshot ends by putting the file back.
func (e *engine) checkStillAttached(d domain, kept func(path string) bool) error {
	inUse, err := e.disksOf(d.Domain)
	for path := range d.label.Details.Disks {
		if err == nil && kept(path) && !slices.Contains(inUse, path) {
			return fmt.Errorf("domain %s no longer writes to %s; attach it again or, after an external snapshot, `virsh blockcommit %[1]s DISK --active --pivot`. "+
				"After a block copy, write the new file as the disk's `path`; `virsh domblklist %[1]s` shows it", d.Name, path)
		}
	}
	return err
}

// checkCarriedOver makes sure that the disks which the machine keeps are still where its domain was given them.
func (e *engine) checkCarriedOver(m machine, d domain) error {
	err := e.checkStillAttached(d, func(path string) bool {
		_, kept := m.diskAt(path)
		return kept
	})
	if err != nil {
		return err
	}
	active, err := e.DomainIsActive(d.Domain)
	if err != nil {
		return unlessGone(err)
	}
	for path := range d.label.Details.Disks {
		switch disk, kept := m.diskAt(path); {
		case !kept:
		case active != 0 && !exists(path):
			return engineerr.Refused("%s was moved or deleted, and the running guest may hold the last copy; put it back, or save the data from inside", path)
		case disk.Path == "" && exists(path) && !e.liesIn(path, poolOf(disk)):
			return engineerr.Refused("its data is in %s, not in an active pool %q; start that file's pool and name it with `pool`, or `refit stop %s` and move the file",
				path, poolOf(disk), m.rev.Name)
		}
	}
	return nil
}

func (e *engine) liesIn(path, pool string) bool {
	p, err := e.pool(pool)
	return err == nil && p.path(filepath.Base(path)) == path
}

func checkIndependent(path string) error {
	for _, under := range imagesUnder(path) {
		if strings.HasPrefix(filepath.Base(under), spec.VolumePrefix) {
			return engineerr.Refused("%s lies over %s, which `destroy --data` deletes; use a copy made with `qemu-img convert -O qcow2`", path, under)
		}
	}
	return nil
}

func (e *engine) checkVolume(ctx context.Context, m machine, disk spec.Disk) error {
	pools, err := e.pools()
	if err != nil {
		return err
	}
	name := m.volumeName(disk)
	pools = slices.DeleteFunc(pools, func(p pool) bool { return !exists(p.path(name)) })
	if len(pools) == 0 {
		return e.checkNewVolume(disk)
	}
	i := slices.IndexFunc(pools, func(p pool) bool { return p.Name == poolOf(disk) })
	if i < 0 {
		return engineerr.Refused("its data is in %s, not in the pool %q; write `pool: %s`, or `refit stop %s` and move that file",
			pools[0].path(name), poolOf(disk), pools[0].Name, m.rev.Name)
	}
	vol, err := e.volume(ctx, pools[i], name)
	if err != nil {
		return err
	}
	afresh := fmt.Sprintf("To start over with no data: `refit stop %s`, delete that file, `refit resume --empty-storage %[1]s`, and `refit deploy %[1]s`", m.rev.Name)
	switch overlay := overlayOf(vol.path); {
	case overlay != "":
		return engineerr.Refused("the snapshot %s lies over %s, and writing to that would spoil it; merge it with `qemu-img commit` if it holds newer data, and delete it",
			overlay, vol.path)
	case vol.backing != "" && !exists(vol.backing):
		return fmt.Errorf("%s lies over %s, which is gone; put it back, or copy the base that has that SHA-256 there. %s", vol.path, vol.backing, afresh)
	case disk.Size != 0 && disk.Size < vol.size && !m.rev.Restoring:
		return engineerr.Refused("%s has %s, and shrinking it to %s would lose data; write a size of %[2]s or more. %[4]s",
			vol.path, size(vol.size), size(disk.Size), afresh)
	}
	same, err := isCopyOf(ctx, vol.backing, disk.Base)
	if err == nil && !same {
		return engineerr.Refused("%s was made from another base, and its data makes sense only on that; put the earlier base back. %s", vol.path, afresh)
	}
	return err
}

func (e *engine) checkNewVolume(disk spec.Disk) error {
	if base := disk.Base.Path; base != "" && !exists(base) {
		return fmt.Errorf("its base %s does not exist; put it on this host, or write `base: {url: ..., sha256: ...}`", base)
	}
	if disk.Pool == "" {
		return nil // the default one is made
	}
	p, err := e.pool(disk.Pool)
	if err == nil && !exists(p.folder) {
		return fmt.Errorf("%s, the folder of the pool %q, does not exist; mount its file system, or make the folder", p.folder, p.Name)
	}
	return err
}
