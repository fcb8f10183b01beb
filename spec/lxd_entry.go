package spec

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

type lxdEntry struct {
	commonKeys
	Image           at[plainText]                    `yaml:"image"`
	CPUs            at[int]                          `yaml:"cpus"`
	Memory          at[byteSize]                     `yaml:"memory"`
	Profiles        at[[]string]                     `yaml:"profiles"`
	Config          map[string]at[string]            `yaml:"config"`
	Devices         map[string]at[map[string]string] `yaml:"devices"`
	StoragePool     at[string]                       `yaml:"storage_pool"`
	Interfaces      []at[interfaceEntry]             `yaml:"interfaces"`
	UserData        documentEntry                    `yaml:"user_data"`
	StopGracePeriod *duration                        `yaml:"stop_grace_period"`
}

func (e *lxdEntry) define(w *draft) Definition {
	l := &LXD{Image: string(e.Image.Value), StoragePool: e.StoragePool.Value, StopGracePeriod: ownGracePeriod(e.StopGracePeriod)}
	switch remote, alias, isRemote := strings.Cut(l.Image, ":"); {
	case l.Image == "" && len(w.problems) == 0: // what seems to be missing may only be misspelt
		w.fail(w.Pos, "%s has no image; add one, such as `image: debian-12`", w)
	case isRemote:
		w.fail(e.Image.Pos, "refit uses only the host's own images; copy %q there with `lxc image copy %s:%[1]s local: --alias NAME`, and write that name (with Incus, the command is `incus`)", alias, remote)
	}
	if e.Profiles.Valid && !slices.Equal(e.Profiles.Value, []string{DefaultProfile}) {
		l.Profiles = new(append([]string{}, e.Profiles.Value...))
	}
	l.CPUs, l.Memory = w.guestSize(e.CPUs, e.Memory)
	l.Interfaces = w.interfaces(e.Interfaces, "")
	l.Config, l.Devices = e.config(w), e.devices(w)
	w.guestFiles(e.Files, map[string]documentEntry{UserDataPath: e.UserData})
	w.offerInterfaces(l.Interfaces)
	return l
}

// config leaves out a key without a value, so that one of a preset's can be taken back.
func (e *lxdEntry) config(w *draft) map[string]string {
	// ownKeys are refit's keys that would be written over one of LXD's.
	ownKeys := map[string]string{}
	claim := func(written bool, own string, keys ...string) {
		for _, key := range keys {
			if written {
				ownKeys[key] = own
			}
		}
	}
	claim(e.CPUs.Valid, "cpus", "limits.cpu")
	claim(e.Memory.Valid, "memory", "limits.memory")
	claim(e.UserData.Valid, "user_data", "cloud-init.user-data", "user.user-data")
	claim(len(e.Interfaces) > 0, "interfaces", "cloud-init.network-config", "user.network-config")

	config := map[string]string{}
	for _, key := range sortedKeys(e.Config) {
		switch value := e.Config[key]; {
		case value.Value == "":
		case key == "boot.autostart":
			w.fail(value.Pos, "refit starts an instance itself, once its bridges are there; remove boot.autostart")
		case strings.HasPrefix(key, "user.refit."), strings.HasPrefix(key, "volatile."), strings.HasPrefix(key, "image."):
			w.fail(value.Pos, "%q is kept by refit or by LXD itself; remove it", key)
		case ownKeys[key] != "":
			w.fail(value.Pos, "%s and %s set the same thing; keep one", key, ownKeys[key])
		default:
			config[key] = value.Value
		}
	}
	return config
}

func (e *lxdEntry) devices(w *draft) map[string]map[string]string {
	devices := map[string]map[string]string{}
	for _, name := range sortedKeys(e.Devices) {
		written, device := e.Devices[name], map[string]string{}
		if !written.Valid {
			continue
		}
		for key, value := range written.Value {
			if value != "" {
				device[key] = value
			}
		}
		if fault := e.faultIn(w, name, device); fault != "" {
			w.fail(written.Pos, "device %q %s", name, fault)
		}
		devices[name] = device
	}
	return devices
}

func (e *lxdEntry) faultIn(w *draft, name string, device map[string]string) string {
	for i := range e.Interfaces {
		if own := InterfaceName(i); name == own || device["type"] == "nic" && device["name"] == own {
			return fmt.Sprintf("clashes with %s, which interfaces makes; rename it", own)
		}
	}
	switch {
	case device["type"] == "":
		return "has no type; add one, such as `type: disk`"
	case IsRootDisk(device) && device["pool"] != "" && e.StoragePool.Valid:
		return "and storage_pool both name the root disk's pool; keep one"
	case device["type"] == "disk" && !IsRootDisk(device) && device["path"] != "":
		for _, file := range w.Files {
			if isWithin(file.Path, path.Join("/", device["path"])) {
				return fmt.Sprintf("would hide %q, which goes on the root disk; move one", file.Path)
			}
		}
	}
	return ""
}
