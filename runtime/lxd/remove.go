package lxd

import (
	"context"
	"errors"
	"fmt"
	"os"

	"refit/runtime"
	"refit/runtime/lxd/internal/api"
)

// Remove takes the instance out of its container. That stays, stopped and without devices, to keep the root disk.
func (d *driver) Remove(ctx context.Context, inst runtime.Instance) error {
	staged, err := d.profile(ctx, inst.ID)
	if staged != nil {
		err = api.DeleteProfile(ctx, staged.Name)
	}
	if err != nil {
		return err
	}
	c, err := d.containerOf(ctx, inst)
	if err != nil {
		return err
	} else if c == nil {
		return d.forget(inst.ID)
	}
	if c, err = stopContainer(ctx, c, 0); err != nil {
		return err
	}
	if err := dropStaleLinks(c); err != nil {
		return err
	}
	c.Devices = diskOnly(c.Devices)
	return d.vacate(ctx, c, inst.ID)
}

func (d *driver) Purge(ctx context.Context, data bool) (removed []string, _ error) {
	containers, err := d.containers(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, c := range containers {
		if c.Config[keyInstance] != "" || c.Config[keyFormat] != format {
			return removed, fmt.Errorf("%s is still in use; destroy again", describe(&c))
		} else if !data && !isBlank(&c) {
			continue
		}
		if _, err := stopContainer(ctx, &c, 0); err != nil {
			return removed, err
		}
		if err := discard(ctx, &c); err != nil {
			return removed, fmt.Errorf("deleting %s: %w", c.Name, err)
		}
		removed = append(removed, "root disk "+c.Name)
	}
	return removed, errors.Join(os.RemoveAll(d.site.StateDir), os.RemoveAll(d.site.RunDir))
}

// discard deletes a container. The protection that a spec may ask for does not cover a blank one.
func discard(ctx context.Context, c *api.Container) error {
	if isBlank(c) {
		c.Config["security.protection.delete"] = "false"
		_ = api.Update(ctx, c) // one that a kill left half made may take no update
	}
	return api.Delete(ctx, c.Name)
}
