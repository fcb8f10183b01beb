package libvirt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

func (d *driver) Purge(ctx context.Context, data bool) ([]string, error) {
	return ask(ctx, d, func(e *engine) ([]string, error) {
		// A user who may ask libvirt but cannot read its folders has never had a VM.
		if err := e.sweep(""); errors.Is(err, os.ErrPermission) {
			return nil, nil
		} else if err != nil || !data {
			return nil, err
		}
		return e.purgeData(ctx)
	})
}

func (e *engine) purgeData(ctx context.Context) (removed []string, err error) {
	pools, err := e.pools()
	if err != nil {
		return nil, err
	}
	files, err := filesIn(nvramFolder, dataPrefix(e.site))
	var changed []pool
	for _, p := range pools {
		volumes, listErr := filesIn(p.folder, dataPrefix(e.site))
		if files, err = append(files, volumes...), errors.Join(err, listErr); len(volumes) > 0 {
			changed = append(changed, p)
		}
	}
	if err != nil || len(files) == 0 {
		return nil, err
	}
	if err := e.checkUnused(files); err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := os.Remove(file); err != nil {
			return removed, err
		}
		removed = append(removed, "disk "+file)
	}
	for _, p := range changed {
		err = errors.Join(err, e.refresh(ctx, p.StoragePool))
	}
	return removed, err
}

// checkUnused fails if a domain uses any of the files. One in use spares them all, as they lie over each other.
func (e *engine) checkUnused(files []string) error {
	domains, _, err := e.ConnectListAllDomains(1, 0)
	for _, dom := range domains {
		disks, err := e.disksOf(dom)
		if err != nil {
			return err
		}
		for _, disk := range disks {
			for _, file := range append(imagesUnder(disk), disk) {
				if slices.Contains(files, file) {
					return fmt.Errorf("domain %s uses %s, so no disk was deleted; give it a copy, and destroy again", dom.Name, file)
				}
			}
		}
	}
	if i := slices.IndexFunc(files, isLocked); i >= 0 {
		return fmt.Errorf("another program or host has %s open, so no disk was deleted; destroy again once that has ended", files[i])
	}
	return err
}
