package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"refit/spec"
)

// checkMountPoints refuses a mount inside a read-only one that has no place for it. The engine would find out
// only at the start, when the old container has been stopped. A new volume must have been filled by now.
func (e *engine) checkMountPoints(ctx context.Context, s *resolvedSpec) error {
	targets, readOnly := s.mountPoints(), map[string]spec.Mount{}
	for _, m := range s.Mounts {
		if m.ReadOnly {
			readOnly[path.Clean(m.Target)] = m
		}
	}
	for _, f := range s.mountedFiles() {
		if f.Folder {
			readOnly[f.Path] = spec.Mount{Type: typeBind, Source: filepath.Join(s.rev.Dir, f.Path)}
		}
	}
	for outer, m := range readOnly {
		for _, target := range targets {
			if !inside(target, outer) || innermost(target, targets) != outer {
				continue
			}
			folder, name := e.hostFolder(ctx, m), strings.TrimPrefix(target, outer+"/")
			switch {
			case folder == "" || !lacks(folder, name):
			case e.podman != nil && m.Type == typeVolume && !m.NoCopy && isEmpty(folder): // it fills a volume only at the start
			case m.Target == "":
				return fmt.Errorf("cannot mount %s inside %s, which comes from `files` and is read-only; add %s to that folder in the directory", target, outer, name)
			default:
				return fmt.Errorf("cannot mount %s inside the read-only mount at %s; create %s to mount it on, or make that mount writable",
					target, outer, filepath.Join(folder, name))
			}
		}
	}
	return nil
}

// innermost is the longest of the folders that has name below it.
func innermost(name string, folders []string) (found string) {
	for _, folder := range folders {
		if len(folder) > len(found) && inside(name, folder) {
			found = folder
		}
	}
	return found
}

// hostFolder is where a mount's content lies on this host, or "" if refit cannot see it there.
func (e *engine) hostFolder(ctx context.Context, m spec.Mount) string {
	if m.Type == typeBind {
		return m.Source
	}
	if m.Type != typeVolume || m.Source == "" {
		return ""
	}
	found, err := e.volumeStorage(ctx, m)
	if err != nil || found.Path == "" || isMissing(found.Path) {
		return ""
	}
	return filepath.Join(found.Path, m.Subpath)
}

// lacks reports whether the folder certainly has no such entry. A link on the way leads elsewhere in a container.
func lacks(folder, name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		folder = filepath.Join(folder, part)
		if info, err := os.Lstat(folder); err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return errors.Is(err, fs.ErrNotExist)
		}
	}
	return false
}

func isEmpty(folder string) bool {
	entries, err := os.ReadDir(folder)
	return err == nil && len(entries) == 0
}
