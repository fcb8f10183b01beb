package lxd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"refit/runtime/internal/engineerr"
	"refit/runtime/lxd/internal/api"
	"refit/spec"
)

// hostState is what a machine finds on this host.
type hostState struct {
	// existing is nil if the root disk has yet to be made, from image.
	existing *api.Container
	image    *api.Image
	// config is that of the profiles and the spec together.
	config map[string]string
	// devices are the machine's own, with the root disk if that differs from the profiles'.
	devices map[string]map[string]string
	// allDevices are those of the profiles and the spec together.
	allDevices map[string]map[string]string
	pool       string
}

// check finds what would keep the machine from starting, or cost data. It changes nothing.
func (d *driver) check(ctx context.Context, m machine) (host hostState, err error) {
	if host, err = m.expand(ctx); err != nil {
		return host, err
	}
	if err := m.guest(host.config).Check(); err != nil {
		return host, engineerr.Refused("%v", err)
	}
	if err := cmp.Or(m.checkHostPaths(), d.checkMACs(ctx, m)); err != nil {
		return host, err
	}
	if host.existing, err = d.container(ctx, m.rev.Name); err != nil {
		return host, err
	}
	if host.existing != nil && !isBlank(host.existing) {
		return host, m.checkDisk(ctx, host.existing, host.pool)
	}
	host.existing = nil
	if pool, err := api.GetPool(ctx, host.pool); pool == nil {
		return host, cmp.Or(err, lacks("storage pool", host.pool, "storage list"))
	}
	host.image, err = m.findImage(ctx)
	return host, err
}

// lacks is the error for something that the daemon does not have. The client's command lists what it has.
func lacks(sort, name, command string) error {
	daemon := api.Locate()
	return fmt.Errorf("%s has no %s %q; `%s %s` shows those that it has", daemon.Name, sort, name, daemon.Client, command)
}

// isBlank reports whether a container holds nothing but its image, or a part of that.
func isBlank(c *api.Container) bool { return c.Config[keyBlank] != "" && !hasRun(c) }

func hasRun(c *api.Container) bool { return c.LastUsedAt.Unix() > 0 }

// expand lays the machine over its profiles, as LXD will.
func (m machine) expand(ctx context.Context) (hostState, error) {
	host := hostState{config: map[string]string{}, devices: m.devices()}
	all := map[string]map[string]string{}
	for _, name := range m.profiles() {
		p, err := api.GetProfile(ctx, name)
		if p == nil {
			return host, cmp.Or(err, lacks("profile", name, "profile list"))
		}
		maps.Copy(host.config, p.Config)
		maps.Copy(all, p.Devices)
	}
	maps.Copy(host.config, m.Config)
	inheritedName, inherited := rootDisk(all)
	maps.Copy(all, host.devices)
	host.allDevices = all

	name, root := rootDisk(host.devices)
	if root == nil {
		name, root = rootDisk(all)
	} else if inherited != nil && host.devices[inheritedName] == nil {
		host.devices[inheritedName] = map[string]string{"type": "none"} // LXD takes only one
	}
	if host.pool = cmp.Or(m.StoragePool, root["pool"], inherited["pool"]); host.pool == "" {
		daemon := api.Locate()
		return host, fmt.Errorf("none of its profiles has a root disk; write storage_pool, or run `%s` if %s has no pool yet", daemon.Init, daemon.Name)
	}
	if host.pool != root["pool"] {
		own := map[string]string{"type": "disk", "path": "/"}
		maps.Copy(own, root)
		own["pool"], host.devices[cmp.Or(name, "root")] = host.pool, own
	}
	return host, nil
}

// checkHostPaths fails if a disk device's source is missing. LXD checks that only in a container, when the old
// revision has stopped.
func (m machine) checkHostPaths() error {
	for _, name := range slices.Sorted(maps.Keys(m.Devices)) {
		device := m.Devices[name]
		if device["type"] != "disk" || !path.IsAbs(device["source"]) || optional(device) {
			continue
		}
		if isGone(device["source"]) {
			return fmt.Errorf("%s, the source of device %q, does not exist on this host; make it, or correct the path", device["source"], name)
		}
	}
	return nil
}

func optional(device map[string]string) bool {
	return slices.Contains([]string{"false", "0", "no", "off"}, strings.ToLower(device["required"])) ||
		slices.Contains([]string{"true", "1", "yes", "on"}, strings.ToLower(device["optional"]))
}

// checkMACs fails if a foreign container, such as a copy, has one of the machine's MACs. LXD would not start
// beside it, even if it is stopped. The site's own let go of theirs in time.
func (d *driver) checkMACs(ctx context.Context, m machine) error {
	if len(m.links) == 0 {
		return nil
	}
	containers, err := api.Containers(ctx)
	for _, c := range containers {
		for name, device := range c.ExpandedDevices {
			same := func(link spec.Interface) bool { return strings.EqualFold(link.MAC, device["hwaddr"]) }
			if !d.owns(&c) && slices.ContainsFunc(m.links, same) {
				return fmt.Errorf("%s has its MAC %s, as a copy would; run `%s config device remove %s %s`",
					describe(&c), device["hwaddr"], api.Locate().Client, c.Name, name)
			}
		}
	}
	return err
}

func (m machine) findImage(ctx context.Context) (*api.Image, error) {
	switch image, err := api.FindImage(ctx, m.Image); {
	case image == nil:
		daemon := api.Locate()
		return nil, cmp.Or(err, fmt.Errorf("%s has no image %q; import it, or copy it with `%s image copy REMOTE:IMAGE local: --alias NAME`",
			daemon.Name, m.Image, daemon.Client))
	case image.Type != "container":
		return nil, engineerr.Refused("image %q is for a virtual machine; name one for a container, or declare this under vms", m.Image)
	default:
		return image, nil
	}
}

// checkDisk refuses a change of pool or image that would lose the root disk. An alias may move on, and the
// image may go, as the disk no longer needs either.
func (m machine) checkDisk(ctx context.Context, c *api.Container, pool string) error {
	if _, root := rootDisk(c.ExpandedDevices); root["pool"] != pool {
		return engineerr.Refused("its root disk is in the pool %q, not %q; undo that change, or move the disk: %s",
			root["pool"], pool, m.byHand(fmt.Sprintf("%[1]s stop %[2]s; %[1]s move %[2]s --storage %[3]s", api.Locate().Client, c.Name, pool)))
	}
	if root, err := rootOf(ctx, c); err != nil || root.Missing {
		return cmp.Or(err, fmt.Errorf("its root disk is not in the pool %q; mount that pool or, to start on an empty disk, %s", pool, m.afresh(c)))
	}
	if slices.Contains(imageNames(c), m.Image) {
		return nil
	}
	image, err := api.FindImage(ctx, m.Image)
	if err != nil || image != nil && image.Fingerprint == c.Config["volatile.base_image"] {
		return err
	}
	return engineerr.Refused("its root disk was made from the image %q, and a change to %q would lose that disk; undo the change, "+
		"rename the workload to start on a new disk, or delete this one: %s", imageNames(c)[0], m.Image, m.afresh(c))
}

// afresh gives the commands that put an empty root disk in the place of the container's.
func (m machine) afresh(c *api.Container) string {
	return fmt.Sprintf("`refit pause %s; %s delete --force %s; refit resume --empty-storage %[1]s; refit deploy %[1]s`", m.rev.Name, api.Locate().Client, c.Name)
}

// byHand wraps an operator's commands in a pause, which keeps an agent from bringing the old revision back
// meanwhile.
func (m machine) byHand(commands string) string {
	return fmt.Sprintf("`refit pause %s; %s; refit deploy %[1]s; refit resume %[1]s`", m.rev.Name, commands)
}
