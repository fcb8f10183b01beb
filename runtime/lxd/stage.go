package lxd

import (
	"context"
	"errors"
	"maps"

	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/ownership"
	"refit/runtime/lxd/internal/api"
)

func (d *driver) Stage(ctx context.Context, rev runtime.Revision) (runtime.Instance, error) {
	m := d.machine(rev)
	host, err := d.check(ctx, m)
	if err == nil {
		err = d.sweep(ctx, rev.Name)
	}
	if err != nil {
		return runtime.Instance{}, err
	}
	id := ownership.NewID(d.site.Name, rev.Name) // which also names the profile
	staged := api.Profile{Name: id, Description: "refit's next revision of " + d.containerName(rev.Name), Config: m.config(), Devices: host.devices}
	maps.Copy(staged.Config, d.tags(m, id))
	staged.Config[keyImage] = m.Image

	if err := api.CreateProfile(ctx, staged); err != nil {
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.IsAboutTheRequest() {
			err = engineerr.Refused("%s rejects its config or devices: %s", api.Locate().Name, refusal.Message)
		}
		return runtime.Instance{}, err
	}
	if err = d.writePayload(id, m.payload(host.config)); err == nil && host.existing == nil {
		err = d.createDisk(ctx, m, host)
	}
	if err != nil {
		return runtime.Instance{}, errors.Join(err, d.forget(id), api.DeleteProfile(ctx, id))
	}
	return instanceIn(staged.Config), nil
}

// createDisk makes the container, with no revision in it. A blank one is made again, as a kill may have cut it short.
func (d *driver) createDisk(ctx context.Context, m machine, host hostState) error {
	name := d.containerName(m.rev.Name)
	if c, err := d.container(ctx, m.rev.Name); err != nil {
		return err
	} else if c != nil && isBlank(c) {
		if err := discard(ctx, c); err != nil {
			return err
		}
	}
	config := m.config() // some of it, such as security.privileged, decides how the disk is made
	maps.Copy(config, d.ownerTags(m.rev.Name))
	config[keyImage], config[keyBlank] = m.Image, "true"
	return api.Create(ctx, name, host.image.Fingerprint, api.Settings{Config: config, Devices: diskOnly(host.devices), Profiles: m.profiles()})
}

// diskOnly drops the devices beside the root disk, so that a container with no instance has no MACs, addresses
// or ports.
func diskOnly(devices map[string]map[string]string) map[string]map[string]string {
	kept := maps.Clone(devices)
	root, _ := rootDisk(devices)
	maps.DeleteFunc(kept, func(name string, device map[string]string) bool { return name != root && device["type"] != "none" })
	return kept
}
