package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"refit/runtime"
	"refit/runtime/internal/tail"
)

var _ runtime.FileReader = (*driver)(nil)

// largestCopy bounds the files that are read through the engine, which sends them whole and locks the container meanwhile.
const largestCopy = 8 << 20

func (d *driver) ReadFileEnd(ctx context.Context, inst runtime.Instance, path string, limit int) (end []byte, size int64, err error) {
	err = d.use(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return err
		}
		// The way through its process is the fastest, and the only one that sees a tmpfs.
		if process, err := openMainProcess(c); err == nil {
			defer process.Close()
			name, err := process.resolve(path)
			if err == nil {
				end, size, err = tail.File(process.root, name, limit)
			}
			return err
		}
		if end, size, err = e.fileEnd(ctx, c, path, limit); cerrdefs.IsNotFound(err) {
			return fs.ErrNotExist
		}
		return err
	})
	return end, size, err
}

// fileEnd is ReadFileEnd for a container that has no process.
func (e *engine) fileEnd(ctx context.Context, c container.InspectResponse, path string, limit int) (end []byte, size int64, err error) {
	stat, err := e.ContainerStatPath(ctx, c.ID, path)
	// Podman describes a link's target, and Docker the link. Both name where it ends.
	if err == nil && stat.LinkTarget != "" {
		if path = stat.LinkTarget; stat.Mode&fs.ModeSymlink != 0 && !tail.IsDevicePath(path) {
			stat, err = e.ContainerStatPath(ctx, c.ID, path)
		}
	}
	switch {
	case err != nil:
	case !stat.Mode.IsRegular():
		return nil, 0, tail.ErrNotRegular
	case stat.Size > largestCopy:
		if end, size, err := endOnHost(c, path, limit); err == nil {
			return end, size, nil
		}
		return nil, 0, fmt.Errorf("it has %d MiB; `%s cp %s:%s .` gets it", stat.Size>>20, e.command(), c.Name[1:], path)
	default:
		if end, size, err = e.copyEnd(ctx, c.ID, path, limit); err == nil {
			return end, size, nil
		}
	}
	// Podman fails if a run ends while it reads, which in a crash loop is most of the time.
	if !cerrdefs.IsNotFound(err) {
		if end, size, err := endOnHost(c, path, limit); err == nil || errors.Is(err, fs.ErrNotExist) {
			return end, size, err
		}
	}
	return nil, 0, err
}

func endOnHost(c container.InspectResponse, path string, limit int) ([]byte, int64, error) {
	folder, name := onHost(c, path)
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, 0, errors.New("refit cannot see the container's files") // which says nothing of whether this one exists
	}
	defer root.Close()
	return tail.File(root, name, limit)
}

func (e *engine) copyEnd(ctx context.Context, id, path string, limit int) ([]byte, int64, error) {
	body, _, err := e.CopyFromContainer(ctx, id, path)
	if err != nil {
		return nil, 0, err
	}
	defer body.Close()
	archive := tar.NewReader(body)
	header, err := archive.Next()
	if err != nil {
		return nil, 0, err
	}
	if _, err := io.CopyN(io.Discard, archive, max(0, header.Size-int64(limit))); err != nil {
		return nil, 0, err
	}
	end, err := io.ReadAll(archive)
	return end, header.Size, err
}

// onHost returns where a file that the container wrote lies on the host: in a mount, or in its own layer if the engine names that.
func onHost(c container.InspectResponse, path string) (folder, name string) {
	folder, target := c.GraphDriver.Data["UpperDir"], ""
	for _, m := range c.Mounts {
		if m.Destination == path {
			return filepath.Split(m.Source)
		} else if inside(path, m.Destination) && len(m.Destination) > len(target) {
			folder, target = m.Source, m.Destination
		}
	}
	name = strings.TrimPrefix(path, target)
	for _, m := range c.HostConfig.Mounts {
		if m.Target == target && m.VolumeOptions != nil {
			name = filepath.Join("/", m.VolumeOptions.Subpath, name)
		}
	}
	return folder, "." + name
}
