package libvirt

import (
	"context"
	"io"

	"refit/runtime"
	"refit/runtime/internal/download"
	"refit/spec"
)

// Refreshes is false: a digest never names a newer image.
func (*driver) Refreshes(runtime.Revision) bool { return false }

// downloads lists the digests of the bases that come from the web, and reports whether none is still to be fetched.
func (e *engine) downloads(m machine) (digests []string, downloaded bool) {
	for _, disk := range m.volumes() {
		if disk.Base.URL == "" {
			continue
		}
		// Fetch reports what is wrong with the pool.
		if p, err := e.pool(poolOf(disk)); err != nil || !e.hasBase(p, m, disk) {
			// A disk that has gone may be on a pool that is not mounted, and nothing must be written in its place.
			if present, _ := e.presentDisks(m); present[disk.Name].given == "" {
				return nil, false
			}
		}
		digests = append(digests, disk.Base.SHA256)
	}
	return digests, true
}

// hasBase reports whether the disk's base is in the pool. An existing disk counts too, as it keeps the base
// that it has.
func (e *engine) hasBase(p pool, m machine, disk spec.Disk) bool {
	return exists(p.path(m.volumeName(disk))) || exists(p.path(e.baseName(disk.Base.SHA256, disk.Base)))
}

func (d *driver) Fetch(ctx context.Context, rev runtime.Revision, _ bool, progress func(string)) error {
	m := newMachine(d.site, rev)
	return d.use(ctx, func(e *engine) error {
		present, err := e.presentDisks(m)
		if err != nil {
			return err
		}
		for _, disk := range m.volumes() {
			base := disk.Base
			if base.URL == "" || present[disk.Name].given != "" {
				continue
			}
			p, err := e.ensurePool(ctx, poolOf(disk))
			if err == nil && !e.hasBase(p, m, disk) {
				err = e.storeImage(ctx, p.path(e.baseName(base.SHA256, base)), base.SHA256, func() (io.ReadCloser, error) {
					return download.Open(ctx, base.URL, progress)
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
