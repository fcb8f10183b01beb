package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// mountEntry is written in the short syntax where that says it all.
type mountEntry struct {
	Type     string `yaml:"type"`
	Source   string `yaml:"source,omitempty"`
	Target   string `yaml:"target"`
	ReadOnly bool   `yaml:"read_only,omitempty"`
	Bind     struct {
		Propagation    string `yaml:"propagation,omitempty"`
		SELinux        string `yaml:"selinux,omitempty"`
		CreateHostPath bool   `yaml:"create_host_path,omitempty"`
	} `yaml:"bind,omitempty"`
	Volume struct {
		NoCopy  bool   `yaml:"nocopy,omitempty"`
		Subpath string `yaml:"subpath,omitempty"`
	} `yaml:"volume,omitempty"`
	Tmpfs struct {
		Size string `yaml:"size,omitempty"`
		Mode string `yaml:"mode,omitempty"`
	} `yaml:"tmpfs,omitempty"`
}

func (m mountEntry) MarshalYAML() (any, error) {
	type long mountEntry
	options := []string{m.Bind.SELinux, m.Bind.Propagation}
	if m.ReadOnly {
		options = slices.Insert(options, 0, "ro")
	}
	if m.Volume.NoCopy {
		options = append(options, "nocopy")
	}
	suffix := strings.Join(strings.Fields(strings.Join(options, " ")), ",")
	if m.Type == types.VolumeTypeTmpfs || m.Type == types.VolumeTypeBind && !m.Bind.CreateHostPath ||
		m.Volume.Subpath != "" || m.Source == "" && suffix != "" || strings.Contains(m.Source+m.Target, ":") {
		return long(m), nil
	}
	return strings.Trim(m.Source+":"+m.Target+":"+suffix, ":"), nil
}

func (c *conversion) setMounts(s types.ServiceConfig, e *containerEntry) {
	e.Tmpfs, s.Volumes = s.Tmpfs, c.withVolumesFrom(s)
	for _, v := range s.Volumes {
		if !slices.Contains([]string{types.VolumeTypeVolume, types.VolumeTypeBind, types.VolumeTypeTmpfs}, v.Type) {
			c.notes.add(s.Name, "the %s mount at %s is left out: refit has no such type", v.Type, v.Target)
			continue
		}
		if v.Type != types.VolumeTypeBind || !c.captureBind(s, v, e) {
			e.Volumes = append(e.Volumes, c.mount(s.Name, v))
		}
	}
}

func (c *conversion) mount(workload string, v types.ServiceVolumeConfig) mountEntry {
	m := mountEntry{Type: v.Type, Source: v.Source, Target: cmp.Or(c.spellings[targetKey(v.Target)], v.Target), ReadOnly: v.ReadOnly}
	c.notes.leftovers(workload, v.Target+": bind.", v.Bind, "selinux propagation create_host_path")
	c.notes.leftovers(workload, v.Target+": volume.", v.Volume, "nocopy subpath")
	if v.Bind != nil {
		m.Bind.SELinux = v.Bind.SELinux
	}
	if v.Volume != nil {
		m.Volume.NoCopy, m.Volume.Subpath = v.Volume.NoCopy, v.Volume.Subpath
	}
	if v.Tmpfs != nil {
		m.Tmpfs.Size, m.Tmpfs.Mode = size(v.Tmpfs.Size), unless(fmt.Sprintf("%04o", v.Tmpfs.Mode), "0000")
	}
	switch {
	case v.Type == types.VolumeTypeBind:
		m.Source = cmp.Or(c.spellings[v.Source], v.Source)
		if v.Bind != nil {
			m.Bind.Propagation, m.Bind.CreateHostPath = unless(v.Bind.Propagation, "rprivate"), bool(v.Bind.CreateHostPath)
		}
	case v.Type == types.VolumeTypeVolume && v.Source != "":
		declared := c.project.Volumes[v.Source]
		c.volumes[v.Source] = resourceEntry{Name: declared.Name, External: true}
		if !declared.External {
			c.volumes[v.Source] = resourceEntry{
				Name: declared.Name, Adopt: true, Driver: unless(declared.Driver, "local"), DriverOpts: declared.DriverOpts, Labels: c.labels("", declared.Labels),
			}
		}
	}
	return m
}

// withVolumesFrom adds the mounts that a service takes from others. The loader has refused cycles.
func (c *conversion) withVolumesFrom(s types.ServiceConfig) []types.ServiceVolumeConfig {
	volumes := slices.Clone(s.Volumes)
	for _, from := range s.VolumesFrom {
		name, access, _ := strings.Cut(from, ":")
		other, known := c.project.Services[name]
		if !known || c.disabled[s.Name] {
			c.notes.add(s.Name, "volumes_from: %s is left out; list its mounts under volumes", from)
			continue
		}
		for _, v := range c.withVolumesFrom(other) {
			v.ReadOnly = v.ReadOnly || access == "ro"
			switch {
			case slices.ContainsFunc(volumes, func(own types.ServiceVolumeConfig) bool { return own.Target == v.Target }):
			case v.Source == "":
				c.notes.add(s.Name, "volumes_from: %s of %s is left out; to share it, give both a named volume there", v.Target, name)
			default:
				volumes = append(volumes, v)
			}
		}
	}
	return volumes
}
