package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"refit/agent/internal/plan"
	"refit/internal/statefile"
	"refit/renderers"
	"refit/spec"
)

// Verify compares a revision's files on the host with what was rendered.
func (s *Store) Verify(w *renderers.Workload, ref plan.Ref) plan.Files {
	return verify(s.FilesDir(w.Name, ref), w)
}

func verify(dir string, w *renderers.Workload) plan.Files {
	files, err := filesOnHost(w)
	if err != nil {
		return plan.FilesIntact // a user that cannot be looked up just now is no reason for a restart
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return lost(files)
	}
	defer root.Close()

	condition := plan.FilesIntact
	for _, file := range files {
		switch info, err := root.Lstat(local(file.Path)); {
		case err != nil:
			condition = max(condition, lost(files))
		case matches(root, file, info) && len(strays(root, file, files)) == 0:
		case file.Copy: // the instance has its own
			condition = max(condition, plan.FilesMissing)
		default:
			return plan.FilesAltered
		}
	}
	return condition
}

// lost returns the condition of files that were deleted. A mounted file stays readable inside; a mounted folder empties.
func lost(files []spec.File) plan.Files {
	if slices.ContainsFunc(files, mountedFolder) {
		return plan.FilesAltered
	}
	return plan.FilesMissing
}

// mountedFolder tells a folder that only refit writes to from one in a process's working folder.
func mountedFolder(file spec.File) bool { return file.Folder && path.IsAbs(file.Path) && !file.Copy }

func local(destination string) string { return path.Clean("./" + strings.TrimPrefix(destination, "/")) }

func intact(root *os.Root, file spec.File) bool {
	info, err := root.Lstat(local(file.Path))
	return err == nil && matches(root, file, info)
}

func matches(root *os.Root, file spec.File, info fs.FileInfo) bool {
	if info.Mode().Perm() != file.Mode.Perm() || !ownedAsWanted(info, file.Owner) {
		return false
	}
	if file.Folder {
		return info.IsDir()
	}
	if !info.Mode().IsRegular() || info.Size() != int64(len(file.Content)) {
		return false
	}
	handle, err := openRegular(root, local(file.Path), os.O_RDONLY)
	if err != nil {
		return false
	}
	defer handle.Close()
	content := make([]byte, len(file.Content)+1)
	n, _ := io.ReadFull(handle, content) // after an error it is too short
	return bytes.Equal(content[:n], file.Content)
}

// openRegular does not hang on a pipe that a process has put in the file's place since it was looked at.
func openRegular(root *os.Root, name string, flag int) (*os.File, error) {
	handle, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is no regular file", name), err, handle.Close())
	}
	return handle, nil
}

func ownedAsWanted(info fs.FileInfo, owner *spec.Owner) bool {
	stat, _ := info.Sys().(*syscall.Stat_t)
	if owner == nil {
		return int(stat.Uid) == os.Geteuid()
	}
	return int(stat.Uid) == owner.UID && int(stat.Gid) == owner.GID
}

// strays lists what lies in a mounted folder without having been rendered. files is sorted.
func strays(root *os.Root, folder spec.File, files []spec.File) []string {
	if !mountedFolder(folder) {
		return nil
	}
	entries, _ := fs.ReadDir(root.FS(), local(folder.Path)) // its files then fail on their own
	var found []string
	for _, entry := range entries {
		if child := path.Join(folder.Path, entry.Name()); !rendered(files, child) {
			found = append(found, local(child))
		}
	}
	return found
}

// rendered reports whether name is one of files, or a folder on the way to one.
func rendered(files []spec.File, name string) bool {
	byPath := func(f spec.File, target string) int { return strings.Compare(f.Path, target) }
	if _, found := slices.BinarySearchFunc(files, name, byPath); found {
		return true
	}
	i, _ := slices.BinarySearchFunc(files, name+"/", byPath)
	return i < len(files) && strings.HasPrefix(files[i].Path, name+"/")
}

// repairFiles writes the files that differ, and syncs them: the engine may start the workload after a power cut,
// before refit can repair anything. beside, if not nil, runs during the sync, with dir in place.
func repairFiles(dir string, workload *renderers.Workload, beside func() error) error {
	files, err := filesOnHost(workload)
	if err != nil {
		return err
	}
	var w fileWriter
	err = w.repair(dir, files)
	var group errgroup.Group
	if err == nil && beside != nil {
		group.Go(beside)
	}
	syncErr := statefile.Sync(w.unsynced...)
	return cmp.Or(err, group.Wait(), syncErr)
}

// fileWriter goes through os.Root, as a process can plant symlinks in its own folder.
type fileWriter struct {
	root     *os.Root
	unsynced []string
}

func (w *fileWriter) repair(dir string, files []spec.File) (err error) {
	// Only the innermost folder is open to others, who reach it through a mount.
	if w.unsynced, err = statefile.MkdirAllUnsynced(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	made, err := statefile.MkdirAllUnsynced(dir, 0o755)
	if w.unsynced = append(w.unsynced, made...); err != nil {
		return err
	}
	if w.root, err = os.OpenRoot(dir); err != nil {
		return err
	}
	defer w.root.Close()

	for _, file := range files {
		var errs []error
		if !intact(w.root, file) {
			err := w.write(file)
			if err == nil && !intact(w.root, file) { // which would count as altered, and restart it, for ever
				err = errors.New("it does not read back as written; check its mode, and that the file system keeps modes and owners")
			}
			errs = append(errs, err)
		}
		for _, stray := range strays(w.root, file, files) {
			errs = append(errs, w.root.RemoveAll(stray))
		}
		if err := errors.Join(errs...); err != nil {
			return fmt.Errorf("writing %s in %s: %w", file.Path, dir, err)
		}
	}
	return nil
}

func (w *fileWriter) write(file spec.File) error {
	name := local(file.Path)
	if err := w.makeParents(name); err != nil {
		return err
	}
	handle, err := create(w.root, name, file.Folder)
	if err != nil {
		return err
	}
	if !file.Folder {
		_, err = handle.Write(file.Content)
	}
	if err == nil && file.Owner != nil {
		if err = handle.Chown(file.Owner.UID, file.Owner.GID); errors.Is(err, fs.ErrPermission) {
			err = errors.New("only root can give a file another owner; run refit as root, or drop `owner`")
		}
	}
	err = errors.Join(err, handle.Chmod(file.Mode))
	if file.Owner == nil || path.IsAbs(file.Path) {
		w.unsynced = append(w.unsynced, filepath.Join(w.root.Name(), name))
	} else { // a process's user may by then have made that path lead elsewhere
		err = errors.Join(err, statefile.SyncFile(handle), w.syncFolder(path.Dir(name)))
	}
	return errors.Join(err, handle.Close())
}

func (w *fileWriter) syncFolder(name string) error {
	folder, err := openFolder(w.root, name)
	if err != nil {
		return err
	}
	return errors.Join(statefile.SyncFile(folder), folder.Close())
}

func openFolder(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// makeParents makes the folders above a file, and sets their mode itself: the umask must not close a path inside a mounted folder.
func (w *fileWriter) makeParents(name string) error {
	parent := path.Dir(name)
	if info, err := w.root.Lstat(parent); err == nil && info.IsDir() {
		return nil
	}
	return w.write(spec.File{Path: parent, Folder: true, Mode: 0o755})
}

func create(root *os.Root, name string, folder bool) (*os.File, error) {
	if info, err := root.Lstat(name); folder && err == nil && info.IsDir() {
		return openFolder(root, name)
	}
	if err := root.RemoveAll(name); err != nil {
		return nil, err
	}
	if !folder {
		return root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err := root.Mkdir(name, 0o700); err != nil {
		return nil, err
	}
	return openFolder(root, name)
}
