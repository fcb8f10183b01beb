package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"refit/internal/lazy"
	"refit/spec"
)

const (
	typeVolume = string(mount.TypeVolume)
	typeBind   = string(mount.TypeBind)
)

var notForNames = lazy.MustCompile(`[^A-Za-z0-9]+`)

// resolveMounts adds the image's volumes, names the anonymous ones and makes binds absolute.
func (e *engine) resolveMounts(s *resolvedSpec, imageVolumes []string) []spec.Mount {
	mounts := slices.Clone(s.Mounts)
	taken := s.mountPoints()
	for _, target := range imageVolumes {
		if target = path.Clean("/" + target); !slices.Contains(taken, target) {
			mounts, taken = append(mounts, spec.Mount{Type: typeVolume, Target: target}), append(taken, target)
		}
	}
	for i, m := range mounts {
		switch {
		case m.Type == typeVolume && m.Source == "":
			mounts[i].Source = e.anonymousVolume(s.rev.Name, m.Target)
		case isRelativeBind(m):
			mounts[i].Source = filepath.Join(e.site.ConfigDir, m.Source)
		}
	}
	return mounts
}

// anonymousVolume names the volume for a path, so that each revision of a workload gets the same one.
func (e *engine) anonymousVolume(workload, target string) string {
	target = path.Clean(target)
	readable := strings.Trim(notForNames.ReplaceAllString(target, "-"), "-")
	return fmt.Sprintf("%s_%s_%.40s_%.8s", e.site.Name, workload, readable, digest(e.site.Name+"/"+workload+target))
}

func isRelativeBind(m spec.Mount) bool { return m.Type == typeBind && !filepath.IsAbs(m.Source) }

// mountPoints lists every path in the container that something is mounted on.
func (s *resolvedSpec) mountPoints() []string {
	var targets []string
	for _, m := range s.Mounts {
		targets = append(targets, path.Clean(m.Target))
	}
	for target := range s.Tmpfs {
		targets = append(targets, path.Clean(target))
	}
	for _, f := range s.mountedFiles() {
		targets = append(targets, f.Path)
	}
	return targets
}

func (e *engine) ensureVolumes(ctx context.Context, mounts []spec.Mount) error {
	for _, m := range mounts {
		if m.Type != typeVolume {
			continue
		}
		err := e.verifyVolume(ctx, m)
		if cerrdefs.IsNotFound(err) {
			err = e.createVolume(ctx, m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) verifyVolume(ctx context.Context, m spec.Mount) error {
	found, err := e.VolumeInspect(ctx, m.Source)
	switch {
	case m.Volume.External && cerrdefs.IsNotFound(err):
		return e.missingExternal("volume", m.Source)
	case m.Volume.External || m.Volume.Adopt || err != nil:
		return err
	}
	settings, unmarked := volumeSettings(m.Volume), m.Volume
	if unmarked.SecretOpts = nil; found.Labels[labelSettings] == volumeSettings(unmarked) {
		settings = found.Labels[labelSettings] // it was made before its options became secrets
	}
	if err := e.verifyResource("volume", m.Source, found.Labels, settings); err != nil {
		return err
	}
	for _, name := range m.Volume.SecretOpts {
		if found.Options[name] != m.Volume.DriverOpts[name] {
			return fmt.Errorf("volume %[1]s was made with another value of the secret in its option %[2]s, which %[3]s cannot change; "+
				"give the volume a new name, or remove its containers and run `%[4]s volume rm %[1]s`", m.Source, name, e.name, e.command())
		}
	}
	return nil
}

func (e *engine) createVolume(ctx context.Context, m spec.Mount) error {
	_, err := e.VolumeCreate(ctx, volume.CreateOptions{
		Name:       m.Source,
		Driver:     m.Volume.Driver,
		DriverOpts: m.Volume.DriverOpts,
		Labels:     e.resourceLabels(m.Volume.Labels, volumeSettings(m.Volume)),
	})
	if err != nil {
		return fmt.Errorf("create volume %s: %w", m.Source, err)
	}
	return nil
}

// volumeSettings leaves out the options with secrets, as its digest has no key and would let guesses be tested.
func volumeSettings(v spec.Resource) string {
	v.Driver, v.DriverOpts = cmp.Or(v.Driver, "local"), maps.Clone(v.DriverOpts)
	for _, name := range v.SecretOpts {
		delete(v.DriverOpts, name)
	}
	return digest(toJSON(v))
}

func (e *engine) addMounts(host *container.HostConfig, s *resolvedSpec, selinux bool) {
	for _, m := range s.Mounts {
		// Only the older Binds can relabel a source, or make a missing one on every engine.
		if m.Type == typeBind && (m.SELinux != "" || m.CreateHostPath && isMissing(m.Source)) {
			host.Binds = append(host.Binds, bindString(m))
		} else {
			host.Mounts = append(host.Mounts, e.mount(m))
		}
	}
	for _, f := range s.mountedFiles() {
		// The label is the shared one, as a check and a successor mount the same files. Binds cannot hold a colon.
		m := spec.Mount{Type: typeBind, Source: filepath.Join(s.rev.Dir, f.Path), Target: f.Path, ReadOnly: true, SELinux: "z"}
		if selinux && !strings.Contains(m.Source, ":") {
			host.Binds = append(host.Binds, bindString(m))
		} else {
			host.Mounts = append(host.Mounts, e.mount(m))
		}
	}
}

func (e *engine) mount(m spec.Mount) mount.Mount {
	result := mount.Mount{Type: mount.Type(m.Type), Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
	switch {
	case m.Type == typeVolume:
		result.VolumeOptions = &mount.VolumeOptions{NoCopy: m.NoCopy, Subpath: m.Subpath}
		// The engine makes a check's stand-in, and a new volume that a prune took before the container was there.
		if !m.Volume.External && !m.Volume.Adopt {
			result.VolumeOptions.Labels = e.resourceLabels(m.Volume.Labels, volumeSettings(m.Volume))
			result.VolumeOptions.DriverConfig = &mount.Driver{Name: m.Volume.Driver, Options: m.Volume.DriverOpts}
		}
	case m.Type == typeBind && m.Propagation != "":
		result.BindOptions = &mount.BindOptions{Propagation: mount.Propagation(m.Propagation)}
	case result.Type == mount.TypeTmpfs:
		result.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: m.TmpfsSize, Mode: fs.FileMode(m.TmpfsMode)}
	}
	return result
}

func bindString(m spec.Mount) string {
	options := []string{"rw", m.SELinux, m.Propagation}
	if m.ReadOnly {
		options[0] = "ro"
	}
	options = slices.DeleteFunc(options, func(option string) bool { return option == "" })
	return m.Source + ":" + m.Target + ":" + strings.Join(options, ",")
}

func isMissing(hostPath string) bool {
	_, err := os.Stat(hostPath)
	return errors.Is(err, fs.ErrNotExist)
}

// inside reports whether the clean path lies strictly below the folder.
func inside(name, folder string) bool {
	return strings.HasPrefix(name, strings.TrimSuffix(path.Clean(folder), "/")+"/")
}
