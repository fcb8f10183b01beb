package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/docker/go-units"
	"libvirt.org/go/libvirtxml"

	"refit/runtime/internal/engineerr"
	"refit/spec"
)

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }

func (e *engine) createVolume(ctx context.Context, p pool, m machine, disk spec.Disk) error {
	wanted := libvirtxml.StorageVolume{
		Name:     m.volumeName(disk),
		Capacity: &libvirtxml.StorageVolumeSize{Value: uint64(disk.Size)}, Allocation: &libvirtxml.StorageVolumeSize{},
		Target: &libvirtxml.StorageVolumeTarget{Format: &libvirtxml.StorageVolumeTargetFormat{Type: "qcow2"}, Compat: "1.1"},
	}
	if disk.Base != (spec.Base{}) {
		base, err := e.base(ctx, p, disk.Base)
		if err != nil {
			return err
		}
		if disk.Size != 0 && disk.Size < base.size {
			return engineerr.Refused("a disk of %s would cut off its base of %s; write that size or more, or none", size(disk.Size), size(base.size))
		}
		wanted.Capacity.Value = uint64(cmp.Or(disk.Size, base.size))
		wanted.BackingStore = &libvirtxml.StorageVolumeBackingStore{Path: base.path, Format: &libvirtxml.StorageVolumeTargetFormat{Type: base.format}}
	}
	text, err := wanted.Marshal()
	if err != nil {
		return err
	}
	if _, err = e.StorageVolCreateXML(p.StoragePool, text, 0); hasCode(err, virt.ErrStorageVolExist) { // but its file was deleted
		if err = e.refresh(ctx, p.StoragePool); err == nil {
			_, err = e.StorageVolCreateXML(p.StoragePool, text, 0)
		}
	}
	return err
}

// growDisks enlarges the disks to the sizes in the label. The domain must be stopped.
func (e *engine) growDisks(ctx context.Context, d domain) error {
	pools, poolsErr := e.pools()
	inUse, err := e.disksOf(d.Domain)
	if err := errors.Join(poolsErr, err); err != nil {
		return err
	}
	for _, path := range inUse {
		wanted := d.label.Details.Disks[path]
		i := slices.IndexFunc(pools, func(p pool) bool { return p.path(filepath.Base(path)) == path })
		if wanted == 0 || i < 0 {
			continue
		}
		vol, err := e.volume(ctx, pools[i], filepath.Base(path))
		if err == nil && vol.size < wanted {
			err = e.StorageVolResize(vol.StorageVol, uint64(wanted), 0)
		}
		if err != nil {
			return fmt.Errorf("growing %s: %w", path, err)
		}
	}
	return nil
}
