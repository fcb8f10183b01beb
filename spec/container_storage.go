package spec

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"refit/internal/budget"
	"refit/internal/suggest"
)

type storageKeys struct {
	Volumes  []at[mountEntry] `yaml:"volumes"`
	Tmpfs    []at[string]     `yaml:"tmpfs"`
	ReadOnly bool             `yaml:"read_only"`
}

type mountEntry struct {
	Short    plainText    `yaml:",short"`
	Type     string       `yaml:"type,required" enum:"volume,bind,tmpfs"`
	Source   plainText    `yaml:"source"`
	Target   absolutePath `yaml:"target,required"`
	ReadOnly bool         `yaml:"read_only"`
	// Consistency only ever had an effect on Docker for Mac.
	Consistency string `yaml:"consistency" enum:"consistent,cached,delegated"`
	Bind        struct {
		Propagation    string `yaml:"propagation" enum:"private,rprivate,shared,rshared,slave,rslave"`
		CreateHostPath bool   `yaml:"create_host_path"`
		SELinux        string `yaml:"selinux" enum:"z,Z"`
	} `yaml:"bind"`
	Volume struct {
		NoCopy  bool   `yaml:"nocopy"`
		Subpath string `yaml:"subpath"`
	} `yaml:"volume"`
	Tmpfs struct {
		Size byteSize  `yaml:"size"`
		Mode octalMode `yaml:"mode"`
	} `yaml:"tmpfs"`
}

func (k *storageKeys) applyStorage(w *draft, c *Container) {
	c.ReadOnly = k.ReadOnly
	targets := map[string]Pos{}
	claim := func(target string, pos Pos) {
		if first, taken := targets[target]; taken {
			w.fail(pos, "%q is mounted twice, also at %s; remove one", target, first)
		}
		targets[target] = pos
	}
	for _, written := range k.Volumes {
		if mount, ok := w.mount(written.Value, written.Pos); ok {
			claim(mount.Target, written.Pos)
			c.Mounts = append(c.Mounts, mount)
		}
	}
	slices.SortFunc(c.Mounts, func(a, b Mount) int { return cmp.Compare(a.Target, b.Target) })
	c.Tmpfs = map[string]string{}
	for _, written := range k.Tmpfs {
		target, options, _ := strings.Cut(written.Value, ":")
		if !path.IsAbs(target) {
			w.fail(written.Pos, "tmpfs: %q is not an absolute path; start it with /", target)
		}
		claim(path.Clean(target), written.Pos)
		c.Tmpfs[path.Clean(target)] = options
	}
	if !w.afford(budget.Value, len(w.Files)*len(targets)/20) {
		return
	}
	for _, file := range w.Files {
		w.checkDelivery(file, c.ReadOnly, targets)
		w.checkMountPoint(file, c.Mounts, targets)
	}
}

// checkMountPoint warns of a file inside a read-only mount. Only the host knows whether that has a place for it.
func (w *draft) checkMountPoint(file FileRule, mounts []Mount, targets map[string]Pos) {
	innermost := ""
	for target := range targets {
		if len(target) > len(innermost) && isWithin(file.Path, target) {
			innermost = target
		}
	}
	i := slices.IndexFunc(mounts, func(m Mount) bool { return m.Target == innermost })
	if i >= 0 && mounts[i].ReadOnly && !file.Copy && file.Path != innermost {
		w.warn(file.Pos, "%q lies inside the read-only mount at %q, so the container starts only if that already has %q; "+
			"create it there, make the mount writable, or deliver the whole folder under files",
			file.Path, innermost, strings.TrimPrefix(file.Path, innermost+"/"))
	}
}

func (w *draft) checkDelivery(file FileRule, readOnly bool, mounts map[string]Pos) {
	if !path.IsAbs(file.Path) {
		w.fail(file.Pos, "a file in a container needs an absolute path; write %q", "/"+file.Path)
	}
	if file.Copy && readOnly {
		w.fail(file.Pos, "`delivery: copy` cannot write into a read_only container; remove one of the two")
	}
	for target, pos := range mounts {
		switch {
		case target == file.Path:
			w.fail(file.Pos, "%q is also mounted at %s; remove one", target, pos)
		case file.Copy && isWithin(file.Path, target):
			w.fail(file.Pos, "`delivery: copy` cannot write inside the volume at %q; remove it, and the file is mounted there", target)
		}
	}
}

func (w *draft) mount(e mountEntry, pos Pos) (Mount, bool) {
	if e.Type == "" {
		if err := e.parseShort(); err != nil {
			w.fail(pos, "volumes: %v", err)
			return Mount{}, false
		}
	}
	m := Mount{
		Type: e.Type, Source: string(e.Source), Target: string(e.Target), ReadOnly: e.ReadOnly,
		NoCopy: e.Volume.NoCopy, Subpath: e.Volume.Subpath,
		CreateHostPath: e.Bind.CreateHostPath, Propagation: unless(e.Bind.Propagation, "rprivate"), SELinux: e.Bind.SELinux,
		TmpfsSize: int64(e.Tmpfs.Size), TmpfsMode: uint32(e.Tmpfs.Mode),
	}
	switch {
	case m.Target == "/":
		w.fail(pos, "nothing can be mounted on /; name a folder in it")
	case m.hasForeignOptions():
		w.fail(pos, "a %s mount has options of another type of mount; remove them", m.Type)
	case m.Type == "bind":
		m.Source = w.bindSource(m.Source, pos)
	case m.Type == "volume" && m.Source != "":
		m.Source, m.Volume = w.volume(m.Source, pos)
	}
	return m, true
}

// hasForeignOptions lets a volume have an SELinux label, as the engine does.
func (m Mount) hasForeignOptions() bool {
	return m.Type != "bind" && (m.CreateHostPath || m.Propagation != "") ||
		m.Type != "volume" && (m.NoCopy || m.Subpath != "") ||
		m.Type != "tmpfs" && (m.TmpfsSize != 0 || m.TmpfsMode != 0) ||
		m.Type == "tmpfs" && (m.Source != "" || m.SELinux != "")
}

func (w *draft) bindSource(source string, pos Pos) string {
	switch {
	case source == "":
		w.fail(pos, "a bind mount has no source; add one")
	case strings.HasPrefix(source, "~"):
		w.fail(pos, "%q depends on who runs refit; write the absolute path", source)
	case !path.IsAbs(source):
		w.warn(pos, "the bind mount %q lies outside the hash, so editing it replaces nothing unless the directory comes by git, a fleet or --ssh; if it is config, deliver it under files", source)
		return "./" + path.Clean(source)
	}
	return path.Clean(source)
}

// parseShort fills the long form from [SOURCE:]TARGET[:OPTIONS]. Compose's own parser would ignore
// a misspelt option, and take the volume `c` for a Windows drive.
func (e *mountEntry) parseShort() error {
	parts := strings.Split(string(e.Short), ":")
	if len(parts) > 3 || slices.Contains(parts, "") {
		return fmt.Errorf("cannot read %q; write SOURCE:TARGET or SOURCE:TARGET:ro", e.Short)
	}
	e.Type = "volume"
	if len(parts) == 1 {
		return e.Target.UnmarshalText([]byte(parts[0]))
	}
	e.Source = plainText(parts[0])
	if strings.ContainsAny(parts[0][:1], "./~") {
		e.Type, e.Bind.CreateHostPath = "bind", true
	}
	if len(parts) == 3 {
		for option := range strings.SplitSeq(parts[2], ",") {
			if err := e.setOption(option); err != nil {
				return err
			}
		}
	}
	return e.Target.UnmarshalText([]byte(parts[1]))
}

func (e *mountEntry) setOption(option string) error {
	switch option {
	case "ro", "rw":
		e.ReadOnly = option == "ro"
	case "z", "Z":
		e.Bind.SELinux = option
	case "nocopy":
		e.Volume.NoCopy = true
	case "private", "rprivate", "shared", "rshared", "slave", "rslave":
		e.Bind.Propagation = option
	case "consistent", "cached", "delegated":
		e.Consistency = option
	default:
		return fmt.Errorf("unknown option %q; %s", option, suggest.Hint(option,
			[]string{"ro", "rw", "nocopy", "shared", "slave"}, "write ro, rw, z, Z, nocopy or a propagation such as rshared"))
	}
	return nil
}
