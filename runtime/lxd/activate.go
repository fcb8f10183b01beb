package lxd

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/sftp"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/lxd/internal/api"
	"refit/spec"
)

func (d *driver) Activate(ctx context.Context, inst runtime.Instance) error {
	c, err := d.container(ctx, inst.Name)
	if c == nil {
		return cmp.Or(err, errGone)
	}
	staged, err := d.profile(ctx, inst.ID)
	if err != nil {
		return err
	}
	held := instanceIn(c.Config).ID == inst.ID
	if !held && staged == nil {
		return errGone
	}
	p, err := d.readPayload(inst.ID)
	if len(p.Files) == 0 {
		return cmp.Or(err, errors.New("the state folder has lost its files"))
	} else if held && p.Hash != "" && p.Hash != c.Config[keyHash] {
		return errors.New("a reload of it was cut short")
	}
	// Someone may have started a container that only kept the disk.
	if c, err = stopContainer(ctx, c, 0); err != nil {
		return err
	}
	if err := dropStaleLinks(c); err != nil {
		return err
	}

	if held {
		err = deliver(ctx, c, p)
	} else {
		err = d.promote(ctx, c, staged, p)
	}
	if err == nil && staged != nil {
		err = api.DeleteProfile(ctx, staged.Name)
	}
	if err == nil {
		err = setConsoleAside(c.Name, held)
	}
	if err == nil {
		err = api.Start(ctx, c.Name)
	}
	if err != nil {
		return err
	}
	return statefile.Write(d.runFile(inst.ID), run{ShouldRun: true, Crashes: d.run(inst.ID).Crashes})
}

// promote puts a staged instance into the container, which ends the one that it held. The container bears no
// hash while its files change, so whatever starts it, the tag never claims files that are not there. The
// settings come first, as they may enlarge a disk that is full.
func (d *driver) promote(ctx context.Context, c *api.Container, staged *api.Profile, p payload) error {
	config := maps.Clone(staged.Config)
	for key, value := range c.Config {
		if strings.HasPrefix(key, "volatile.") || strings.HasPrefix(key, "image.") {
			config[key] = value
		}
	}
	config[keyImage] = c.Config[keyImage]
	if name := staged.Config[keyImage]; !slices.Contains(imageNames(c), name) {
		config[keyImage] += "\n" + name
	}
	if isBlank(c) {
		config[keyBlank] = c.Config[keyBlank]
	}
	ended := instanceIn(c.Config).ID
	l, _ := labelIn(config)
	c.Settings = api.Settings{Config: config, Devices: staged.Devices, Profiles: l.Profiles}
	if err := d.vacate(ctx, c, ended); err != nil {
		return err
	}
	if err := deliver(ctx, c, p); err != nil {
		return err
	}
	// LXD adds keys of its own in an update.
	now, err := api.GetContainer(ctx, c.Name)
	if now == nil {
		return cmp.Or(err, errGone)
	}
	delete(now.Config, keyBlank)
	now.Config[keyHash], now.Config[keyInstance] = staged.Config[keyHash], staged.Config[keyInstance]
	return api.Update(ctx, now)
}

func deliver(ctx context.Context, c *api.Container, p payload) error {
	// LXD would write an image's templates over the files, as it starts the container.
	ours := func(path string) bool {
		return slices.ContainsFunc(p.Files, func(file spec.File) bool { return file.Path == path })
	}
	if err := api.DropTemplates(ctx, c.Name, ours); err != nil {
		return err
	}
	return api.WithDisk(ctx, c.Name, func(client *sftp.Client) error { return disk{client}.deliver(p, !hasRun(c)) })
}

// vacate takes the instance out of a stopped container, and stores that with the caller's other changes.
func (d *driver) vacate(ctx context.Context, c *api.Container, id string) error {
	delete(c.Config, keyInstance)
	delete(c.Config, keyHash)
	if err := api.Update(ctx, c); err != nil {
		return err
	}
	return d.forget(id)
}
