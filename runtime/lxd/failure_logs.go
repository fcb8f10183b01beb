package lxd

import (
	"cmp"
	"context"

	"github.com/pkg/sftp"

	"refit/runtime"
	"refit/runtime/internal/tail"
	"refit/runtime/lxd/internal/api"
)

// ReadFileEnd reads the workload's root disk, which a staged instance shares with the one that it is to replace.
func (d *driver) ReadFileEnd(ctx context.Context, inst runtime.Instance, path string, limit int) (end []byte, size int64, err error) {
	c, err := d.container(ctx, inst.Name)
	if c == nil {
		return nil, 0, cmp.Or(err, errGone)
	}
	err = api.WithDisk(ctx, c.Name, func(disk *sftp.Client) error {
		if target, _ := disk.ReadLink(path); tail.IsDevicePath(target) {
			return tail.ErrNotRegular
		}
		// Opening a pipe would wait for a writer.
		if info, err := disk.Stat(path); err != nil || !info.Mode().IsRegular() {
			return cmp.Or(err, tail.ErrNotRegular)
		}
		file, err := disk.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		end, size, err = tail.End(file, limit)
		return err
	})
	return end, size, err
}
