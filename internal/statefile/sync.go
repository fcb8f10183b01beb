package statefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2"
)

// A file outlasts a power cut only once its content is synced, and so is each folder that got a new entry on the way to it.

// WriteBytes is Write for a file that has a format of its own.
func WriteBytes(path string, content []byte) error {
	dir := filepath.Dir(path)
	if err := MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(dir)); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return SyncDir(dir)
}

// MkdirAll is os.MkdirAll for folders that must outlast a power cut.
func MkdirAll(dir string, mode fs.FileMode) error {
	var missing []string
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	if err := os.MkdirAll(dir, mode); err != nil {
		return err
	}
	return Sync(missing...)
}

// Sync makes new files and folders outlast a power cut, with their names.
func Sync(paths ...string) error {
	all := slices.Clone(paths)
	for _, path := range paths {
		all = append(all, filepath.Dir(path))
	}
	slices.Sort(all)
	for _, path := range slices.Compact(all) {
		if err := fsync(path); err != nil {
			return err
		}
	}
	return nil
}

// SyncDir makes a rename or a removal in the folder outlast a power cut.
func SyncDir(path string) error { return fsync(path) }

// fsync passes over what cannot be synced: a path that this user may not read, a read-only file system, and the folders of some network ones.
func fsync(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a workload may have put a FIFO there
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
