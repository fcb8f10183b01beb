package docker

import (
	"context"
	"os"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"

	"refit/runtime"
	"refit/spec"
)

// volatile are the folders that a boot empties. Removable disks are mounted under /run/media.
var volatile = []string{"/dev", "/proc", "/sys", "/run", "/var/run", "/var/lock"}

func (d *driver) Storage(ctx context.Context, rev runtime.Revision) ([]runtime.Storage, error) {
	c, err := definition(rev)
	if err != nil {
		return nil, err
	}
	return ask(ctx, d, func(e *engine) ([]runtime.Storage, error) { return e.storage(ctx, rev, c) })
}

func (e *engine) storage(ctx context.Context, rev runtime.Revision, c *spec.Container) ([]runtime.Storage, error) {
	imageVolumes, err := e.volumesOfImage(ctx, rev, c)
	if err != nil {
		return nil, err
	}
	var all []runtime.Storage
	for i, m := range e.resolveMounts(&resolvedSpec{Container: *c, rev: rev}, imageVolumes) {
		var found runtime.Storage
		anonymous := i >= len(c.Mounts) || c.Mounts[i].Source == ""
		switch {
		case m.Type == typeBind:
			// The name is as written, so data that stays behind when the directory moves is missed.
			found = hostStorage("bind mount "+c.Mounts[i].Source, m.Source)
		case m.Type == typeVolume && (!anonymous || !rev.Job):
			if found, err = e.volumeStorage(ctx, m); err != nil {
				return nil, err
			}
		}
		if found.Name != "" && !slices.Contains(all, found) {
			all = append(all, found)
		}
	}
	return all, nil
}

// volumesOfImage seldom has to ask the engine, as Facts has looked at the image before.
func (e *engine) volumesOfImage(ctx context.Context, rev runtime.Revision, c *spec.Container) ([]string, error) {
	id := rev.Facts[runtime.FactImage]
	if known, ok := e.imageVolumes.Load(id); ok {
		return known.([]string), nil
	}
	if id == "" {
		return nil, nil
	}
	found, err := e.findImage(ctx, imageRef{id, c.Platform})
	if found.ID == "" && err == nil {
		return e.originOf(rev).Volumes, nil // Stage may pull it again
	}
	return declaredVolumes(found), err
}

// hostStorage describes a path of the host. It returns the zero value for one that holds no data.
func hostStorage(name, path string) runtime.Storage {
	if !inside(path, "/run/media") && slices.ContainsFunc(volatile, func(folder string) bool { return path == folder || inside(path, folder) }) {
		return runtime.Storage{}
	}
	switch info, err := os.Stat(path); {
	case err != nil || info.IsDir():
		return runtime.Storage{Name: name, Path: path, Missing: isMissing(path)}
	case info.Mode().IsRegular():
		return runtime.Storage{Name: name} // unlike a mount point, a file is not left behind empty
	}
	return runtime.Storage{}
}

// volumeStorage describes a volume. It returns the zero value for one that holds no data.
func (e *engine) volumeStorage(ctx context.Context, m spec.Mount) (runtime.Storage, error) {
	found, err := e.VolumeInspect(ctx, m.Source)
	result := runtime.Storage{Name: "volume " + m.Source, Missing: cerrdefs.IsNotFound(err)}
	if result.Missing {
		found.Driver, found.Options = m.Volume.Driver, m.Volume.DriverOpts
	} else if err != nil {
		return runtime.Storage{}, err
	}
	device, options := found.Options["device"], strings.Split(found.Options["o"], ",")
	switch {
	case found.Driver != "" && found.Driver != "local": // its path is mounted only while it is in use
	case device == "":
		result.Path = found.Mountpoint
	case found.Options["type"] == "tmpfs":
		return runtime.Storage{}, nil
	case slices.Contains(options, "bind") || slices.Contains(options, "rbind"):
		return hostStorage(result.Name, device), nil
	default:
		result.Missing = false // it only names a disk or a share, and the start fails without that
	}
	result.Adopted = err == nil && m.Volume.Adopt && found.Labels[labelSite] != e.site.Name && (result.Path == "" || hasContent(result.Path))
	return result, nil
}
