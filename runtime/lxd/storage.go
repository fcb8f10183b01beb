package lxd

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"refit/runtime"
	"refit/runtime/lxd/internal/api"
	"refit/spec"
)

func (d *driver) Storage(ctx context.Context, rev runtime.Revision) ([]runtime.Storage, error) {
	m := d.machine(rev)
	host, err := m.expand(ctx)
	if err != nil {
		return nil, err
	}
	c, err := d.container(ctx, rev.Name)
	if err != nil {
		return nil, err
	}
	root := runtime.Storage{Missing: true}
	if c != nil && !isBlank(c) {
		root, err = rootOf(ctx, c)
	}
	root.Name = "root disk " + d.containerName(rev.Name)
	all := []runtime.Storage{root}
	for _, name := range slices.Sorted(maps.Keys(host.allDevices)) {
		switch device := host.allDevices[name]; {
		case err != nil || device["type"] != "disk" || spec.IsRootDisk(device) || optional(device):
		case device["pool"] != "":
			var volume runtime.Storage
			volume, err = volumeOf(ctx, device["pool"], device["source"])
			all = append(all, volume)
		case path.IsAbs(device["source"]):
			source := path.Clean(device["source"])
			all = append(all, runtime.Storage{Name: "folder " + source, Path: source, Missing: isGone(source)})
		}
	}
	return all, err
}

func rootOf(ctx context.Context, c *api.Container) (runtime.Storage, error) {
	_, root := rootDisk(c.ExpandedDevices)
	return inPool(ctx, root["pool"], "containers/"+c.Name)
}

// volumeOf describes a custom volume. Its source may go on with a folder inside it.
func volumeOf(ctx context.Context, pool, source string) (runtime.Storage, error) {
	name, _, _ := strings.Cut(strings.TrimPrefix(source, "custom/"), "/")
	s, err := inPool(ctx, pool, "custom/default_"+name)
	s.Name = "volume " + pool + "/" + name
	if err == nil && !s.Missing {
		var has bool
		has, err = api.HasVolume(ctx, pool, name)
		s.Missing = !has
	}
	return s, err
}

// inPool looks for a volume in its pool. Only a pool of the driver "dir" shows its volumes on the host, each in a folder.
func inPool(ctx context.Context, name, folder string) (runtime.Storage, error) {
	pool, err := api.GetPool(ctx, name)
	if pool == nil {
		return runtime.Storage{Missing: true}, err
	}
	s := runtime.Storage{Missing: pool.Status == api.PoolUnavailable}
	if pool.Driver == "dir" && path.IsAbs(pool.Config["source"]) {
		s.Path = path.Join(pool.Config["source"], folder)
		s.Missing = s.Missing || isGone(s.Path)
	}
	return s, nil
}

func isGone(name string) bool {
	_, err := os.Stat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// Retain does nothing: a root disk does not need the image that it was made from.
func (*driver) Retain(context.Context, string, []runtime.Tag) error { return nil }

// Retained fails if, say, one of the revision's profiles has been deleted.
func (d *driver) Retained(ctx context.Context, rev runtime.Revision) error {
	_, err := d.check(ctx, d.machine(rev))
	return err
}
