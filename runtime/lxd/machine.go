package lxd

import (
	"maps"
	"strconv"

	"refit/runtime"
	"refit/spec"
)

// machine is a revision as LXD is to have it.
type machine struct {
	*spec.LXD
	rev runtime.Revision
	// links have their MACs, and their addresses from pools once those are known.
	links []spec.Interface
}

func (d *driver) machine(rev runtime.Revision) machine {
	return machine{rev.Definition.(*spec.LXD), rev, rev.Interfaces(d.site)}
}

func (m machine) profiles() []string {
	if m.Profiles == nil {
		return []string{spec.DefaultProfile}
	}
	return *m.Profiles
}

func (m machine) label(id string) label {
	l := label{ID: id, Facts: m.rev.Facts, Claims: m.rev.Claims, Grace: m.GracePeriod(), Profiles: m.profiles(), Learns: len(m.links) == 0}
	l.Reloadable = m.rev.Reloadable
	for _, link := range m.links {
		for _, address := range link.FixedAddresses() {
			l.Addresses = append(l.Addresses, address.Addr().String())
		}
		l.Learns = l.Learns || link.Address == ""
	}
	return l
}

// config returns the container's config, without the tags.
func (m machine) config() map[string]string {
	// At boot, LXD would try it before its bridges exist, and start a replica that has moved.
	config := map[string]string{"boot.autostart": "false"}
	maps.Copy(config, m.Config)
	if m.CPUs > 0 {
		config["limits.cpu"] = strconv.Itoa(m.CPUs)
	}
	if m.Memory > 0 {
		config["limits.memory"] = strconv.FormatInt(m.Memory, 10)
	}
	return config
}

// devices returns the container's devices. It leaves out what it takes to put the root disk in storage_pool,
// which depends on the profiles.
func (m machine) devices() map[string]map[string]string {
	devices := map[string]map[string]string{}
	maps.Copy(devices, m.Devices)
	for i, link := range m.links {
		nic := map[string]string{"type": "nic", "name": spec.InterfaceName(i), "hwaddr": link.MAC}
		if link.Bridge != "" {
			nic["nictype"], nic["parent"], nic["host_name"] = "bridged", link.Bridge, runtime.GuestLink(link)
		} else {
			nic["network"] = link.Network
		}
		devices[spec.InterfaceName(i)] = nic
	}
	return devices
}

// rootDisk finds the root disk among the devices, or returns "" and nil.
func rootDisk(devices map[string]map[string]string) (name string, device map[string]string) {
	for name, device := range devices {
		if spec.IsRootDisk(device) {
			return name, device
		}
	}
	return "", nil
}
