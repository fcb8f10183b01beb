package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"

	"refit/spec"
)

// outermost is the folder that the file is delivered with, or else the file itself.
func (s *resolvedSpec) outermost(f spec.File) spec.File {
	for _, folder := range s.rev.Files {
		if folder.Folder && inside(f.Path, folder.Path) {
			return folder // files are sorted, so the first is the outermost
		}
	}
	return f
}

// mountedFiles lists the files that are mounted, with one entry for a whole folder.
func (s *resolvedSpec) mountedFiles() []spec.File {
	return slices.DeleteFunc(slices.Clone(s.rev.Files), func(f spec.File) bool {
		return f.Copy || s.outermost(f).Path != f.Path
	})
}

func (s *resolvedSpec) copies() []spec.File {
	return slices.DeleteFunc(slices.Clone(s.rev.Files), func(f spec.File) bool {
		return !f.Copy && !s.outermost(f).Copy
	})
}

// checkCopies refuses a copy that would land on live data at once, or be hidden by a mount.
func (s *resolvedSpec) checkCopies() error {
	mountPoints := s.mountPoints()
	for _, f := range s.copies() {
		if s.ReadOnly {
			return fmt.Errorf("cannot copy %s into a read_only container; drop `delivery: copy` to mount it", f.Path)
		}
		for _, target := range mountPoints {
			if f.Path == target || inside(f.Path, target) {
				return fmt.Errorf("cannot copy %s into the volume or mount at %s; drop `delivery: copy` to mount it", f.Path, target)
			}
		}
	}
	return nil
}

// copyIn copies files into a container. It sends no entries for parent folders, so those of the image keep
// their modes.
func (e *engine) copyIn(ctx context.Context, id string, files []spec.File) error {
	if len(files) == 0 {
		return nil
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		if err := w.WriteHeader(tarHeader(f)); err != nil {
			return err
		}
		if _, err := w.Write(f.Content); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	return e.CopyToContainer(ctx, id, "/", &archive, container.CopyToContainerOptions{})
}

func tarHeader(f spec.File) *tar.Header {
	header := &tar.Header{
		Typeflag: tar.TypeReg, Name: "." + f.Path, Size: int64(len(f.Content)),
		Mode: int64(f.Mode.Perm()), Uid: os.Getuid(), Gid: os.Getgid(), ModTime: time.Now().Truncate(time.Second),
	}
	if f.Folder {
		header.Typeflag = tar.TypeDir
	}
	if f.Owner != nil {
		header.Uid, header.Gid = f.Owner.UID, f.Owner.GID
	}
	return header
}
