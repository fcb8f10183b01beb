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
	"golang.org/x/sync/errgroup"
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
	made, err := MkdirAllUnsynced(dir, mode)
	if err != nil {
		return err
	}
	return Sync(made...)
}

// MkdirAllUnsynced is os.MkdirAll that returns the folders that were missing, for a later Sync.
func MkdirAllUnsynced(dir string, mode fs.FileMode) (missing []string, err error) {
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	return missing, os.MkdirAll(dir, mode)
}

const parallelSyncs = 16

// Sync makes new files and folders outlast a power cut, with their names.
func Sync(paths ...string) error {
	all := slices.Clone(paths)
	for _, path := range paths {
		all = append(all, filepath.Dir(path))
	}
	slices.Sort(all)
	// Side by side, they share the file system's commits.
	var group errgroup.Group
	group.SetLimit(parallelSyncs)
	for _, path := range slices.Compact(all) {
		group.Go(func() error { return fsync(path) })
	}
	return group.Wait()
}

// SyncDir makes a rename or a removal in the folder outlast a power cut.
func SyncDir(path string) error { return fsync(path) }

// fsync passes over what cannot be synced: a path that this user may not read, a read-only file system, and the folders of some network ones.
func fsync(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a workload may have put a FIFO there
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	return unlessUnsyncable(err)
}

// SyncFile syncs the content of a file or folder that is open.
func SyncFile(file *os.File) error { return unlessUnsyncable(file.Sync()) }

func unlessUnsyncable(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
