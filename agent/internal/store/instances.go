package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"refit/agent/internal/plan"
	"refit/internal/statefile"
	"refit/renderers"
	"refit/runtime"
)

// An instance that can be reloaded has a folder with its own copy of its files, and a symlink that each start follows.
// A container's mounts hold the very files that it started with, so a reload has to write them in place. Meanwhile
// the symlink leads to the new revision's folder, so that a start after a kill or a power cut finds whole files.
const (
	instanceLink  = "files"
	instanceFiles = "own"
)

func (s *Store) instancesDir(name string) string { return filepath.Join(s.dir, "instances", name) }

// hasFiles reports whether the instance's Dir lies in this state folder.
func (s *Store) hasFiles(inst runtime.Instance) bool {
	return filepath.Dir(filepath.Dir(inst.Dir)) == s.instancesDir(inst.Name)
}

func ownFiles(link string) string { return filepath.Join(filepath.Dir(link), instanceFiles) }

// NewInstanceFiles writes the files for an instance that can be reloaded, and returns its Dir.
func (s *Store) NewInstanceFiles(w *renderers.Workload) (string, error) {
	link := filepath.Join(s.instancesDir(w.Name), strings.ToLower(rand.Text()[:12]), instanceLink)
	return link, s.writeInstanceFiles(link, w)
}

// RepairInstance writes those of an instance's own files that are missing or altered, if it has any.
func (s *Store) RepairInstance(w *renderers.Workload, inst runtime.Instance) error {
	if !s.hasFiles(inst) || verify(inst.Dir, w) == plan.FilesIntact {
		return nil
	}
	return s.writeInstanceFiles(inst.Dir, w)
}

func (s *Store) writeInstanceFiles(link string, w *renderers.Workload) error {
	return s.change(link, func() error {
		if err := repairFiles(ownFiles(link), w, nil); err != nil {
			return err
		}
		return point(link, instanceFiles)
	})
}

func point(link, target string) error {
	if err := renameio.Symlink(target, link); err != nil {
		return err
	}
	return statefile.SyncDir(filepath.Dir(link))
}

// VerifyInstance is Verify for the files that an instance of that revision reads.
func (s *Store) VerifyInstance(w *renderers.Workload, ref plan.Ref, inst runtime.Instance) plan.Files {
	stored := s.Verify(w, ref)
	if !s.hasFiles(inst) {
		return stored
	}
	return max(verify(inst.Dir, w), min(stored, plan.FilesMissing))
}

// RewriteInstance gives an instance the files of a stored revision, and calls rewritten while no start can see them
// half written. The error wraps runtime.ErrRefused if they cannot be written in place.
func (s *Store) RewriteInstance(w *renderers.Workload, ref plan.Ref, inst runtime.Instance, rewritten func() error) error {
	if inst.Dir == "" {
		return rewritten()
	}
	if !s.hasFiles(inst) {
		return fmt.Errorf("%w: its files lie in another state folder", runtime.ErrRefused)
	}
	changes, err := openChanged(ownFiles(inst.Dir), w)
	defer changes.close()
	if err != nil {
		return fmt.Errorf("%w: %w", runtime.ErrRefused, err)
	}
	if err := s.change(inst.Dir, func() error { return point(inst.Dir, s.FilesDir(w.Name, ref)) }); err != nil {
		return err
	}
	if err := s.change(ownFiles(inst.Dir), changes.write); err != nil {
		return err
	}
	var syncing errgroup.Group
	syncing.Go(changes.sync)
	if err := cmp.Or(rewritten(), syncing.Wait()); err != nil {
		return err
	}
	// This needs no sync, as both folders now have the same files.
	return s.change(inst.Dir, func() error { return renameio.Symlink(instanceFiles, inst.Dir) })
}

// AfterReload corrects the tag of an instance that has started in the middle of a reload, and so on the new revision's folder.
func (s *Store) AfterReload(name string, record plan.Record, instances []runtime.Instance) []runtime.Instance {
	i := slices.IndexFunc(instances, func(inst runtime.Instance) bool { return inst.ID == record.Reloading.Instance })
	if i < 0 || record.Reloading.SameStart(instances[i]) {
		return instances
	}
	target, _ := os.Readlink(instances[i].Dir) // without one, the engine's tag is all there is
	for _, ref := range []plan.Ref{record.Target, record.LastGood()} {
		if target == s.FilesDir(name, ref) {
			instances = slices.Clone(instances)
			instances[i].Hash, instances[i].Facts = ref.Hash, ref.Facts
		}
	}
	return instances
}

// CollectInstances deletes the files of a workload's instances other than keep.
func (s *Store) CollectInstances(name string, keep []runtime.Instance) error {
	entries, err := os.ReadDir(s.instancesDir(name))
	errs := []error{statefile.IgnoreMissing(err)}
	for _, entry := range entries {
		// By its name alone, as the state folder may have been reached by another path.
		if !slices.ContainsFunc(keep, func(inst runtime.Instance) bool { return filepath.Base(filepath.Dir(inst.Dir)) == entry.Name() }) {
			errs = append(errs, s.remove(filepath.Join(s.instancesDir(name), entry.Name())))
		}
	}
	if err == nil && len(keep) == 0 {
		errs = append(errs, s.remove(s.instancesDir(name)))
	}
	return errors.Join(errs...)
}

// changedFiles are open for writing, each with its new content.
type changedFiles map[*os.File][]byte

// openChanged opens the files whose bytes differ. It writes nothing, so that a refusal leaves them all as they were.
func openChanged(dir string, w *renderers.Workload) (changedFiles, error) {
	files, err := filesOnHost(w)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	changes := changedFiles{}
	for _, file := range files {
		info, err := root.Lstat(local(file.Path))
		switch {
		case err == nil && matches(root, file, info):
			continue
		case err != nil, !info.Mode().IsRegular(), info.Mode().Perm() != file.Mode.Perm(), !ownedAsWanted(info, file.Owner):
			return changes, fmt.Errorf("%s was altered on the host", file.Path)
		}
		handle, err := openToWrite(root, local(file.Path), file.Mode)
		if err != nil {
			return changes, err
		}
		changes[handle] = file.Content
	}
	return changes, nil
}

// openToWrite also opens a file that its mode keeps its owner from writing.
func openToWrite(root *os.Root, name string, mode fs.FileMode) (*os.File, error) {
	if os.Geteuid() != 0 && mode&0o200 == 0 {
		if err := root.Chmod(name, mode|0o200); err != nil {
			return nil, err
		}
		defer root.Chmod(name, mode) //nolint:errcheck // the file then counts as altered
	}
	return openRegular(root, name, os.O_WRONLY)
}

// write does not sync, so that the files differ from each other as briefly as can be.
func (c changedFiles) write() (err error) {
	for handle, content := range c {
		_, writeErr := handle.Write(content)
		err = cmp.Or(err, writeErr, handle.Truncate(int64(len(content))))
	}
	return err
}

func (c changedFiles) sync() (err error) {
	for handle := range c {
		err = cmp.Or(err, handle.Sync())
	}
	return err
}

func (c changedFiles) close() {
	for handle := range c {
		_ = handle.Close() // what was written has been synced
	}
}
