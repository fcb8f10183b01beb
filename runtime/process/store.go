//go:build linux

package process

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/process/internal/supervise"
	"refit/spec"
)

// formatVersion is the version of records. A supervisor may be much older than the driver that reads them.
const formatVersion = 1

var errDamaged = errors.New("damaged record")

// record is one instance, with the tag and the process that its supervisor does not look into.
type record supervise.Record[runtime.Tag, spec.Process]

// newID returns a random instance ID. It begins with the workload's name, so that a file's name tells whose it is.
func newID(workload string) string {
	return workload + "." + strings.ToLower(rand.Text()[:12])
}

func workloadOf(id string) string {
	return strings.TrimSuffix(id, filepath.Ext(id))
}

func checkFileName(name string) error {
	if name == "" || strings.HasPrefix(name, ".") || strings.Contains(name, "/") {
		return fmt.Errorf("%q cannot name a process", name)
	}
	return nil
}

// store is a site's state folder.
type store struct {
	dir string
	// fallbackDir lies beside the locks. It takes the records and logs that a full or read-only dir cannot, until the next boot.
	fallbackDir string
}

func (s store) fallback() store { return store{dir: s.fallbackDir} }

// file returns one of an instance's paths, in the state folder and in the fallback.
func (s store) file(path func(store, string) string, id string) supervise.File {
	file := supervise.File{Path: path(s, id)}
	if s.fallbackDir != "" {
		file.Fallback = path(s.fallback(), id)
	}
	return file
}

func (s store) recordsDir() string             { return filepath.Join(s.dir, "instances") }
func (s store) logsRoot() string               { return filepath.Join(s.dir, "logs") }
func (s store) dataRoot() string               { return filepath.Join(s.dir, "data") }
func (s store) scratchRoot() string            { return filepath.Join(s.dir, "scratch") }
func (s store) recordPath(id string) string    { return filepath.Join(s.recordsDir(), id+".json") }
func (s store) nextTagPath(id string) string   { return filepath.Join(s.recordsDir(), "."+id+".tag") }
func (s store) removedPath(id string) string   { return filepath.Join(s.dir, "removed-"+id) }
func (s store) logDir(id string) string        { return filepath.Join(s.logsRoot(), id) }
func (s store) scratchDir(id string) string    { return filepath.Join(s.scratchRoot(), id) }
func (s store) dataDir(workload string) string { return filepath.Join(s.dataRoot(), workload) }

// recordID returns the instance that a file in recordsDir describes. A temporary file has none.
func recordID(file string) (id string, ok bool) {
	id, ok = strings.CutSuffix(filepath.Base(file), ".json")
	return id, ok && checkFileName(id) == nil
}

// ids lists the instances of a workload or, for "", of all.
func (s store) ids(workload string) ([]string, error) {
	var ids []string
	if s.fallbackDir != "" {
		ids, _ = s.fallback().ids(workload) // The state folder's own records do not depend on it.
	}
	entries, err := readDirIfExists(s.recordsDir())
	for _, entry := range entries {
		if id, ok := recordID(entry.Name()); ok && (workload == "" || workload == workloadOf(id)) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	ids = slices.DeleteFunc(ids, s.hidden)
	return ids, err
}

func (s store) read(id string) (record, error) {
	if err := checkFileName(id); err != nil {
		return record{}, err
	}
	path := s.file(store.recordPath, id).Latest()
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && path != s.recordPath(id) {
		return s.read(id) // It has just moved to the state folder.
	}
	if err != nil {
		return record{}, err
	}
	var rec record
	err = json.Unmarshal(content, &rec)
	switch {
	case rec.Version > formatVersion:
		return record{}, fmt.Errorf("%s has format %d and this refit reads %d; upgrade refit", path, rec.Version, formatVersion)
	case err != nil || rec.ID != id:
		return record{}, fmt.Errorf("%s: %w", path, errDamaged)
	}
	return rec, nil
}

// isLost reports whether read failed in a way that a supervisor can mend by writing again.
func isLost(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged)
}

// logDirFor chooses where a new supervisor logs. A `log` probe needs the output also when the disk is full.
func (s store) logDirFor(id string) string {
	if s.fallbackDir != "" && statefile.Unwritable(s.dir) != "" {
		_ = os.MkdirAll(s.fallback().logDir(id), 0o700) // Without it, the output is dropped.
	}
	return s.file(store.logDir, id).Latest()
}

// remove deletes an instance's files. The record goes last, so that an interrupted removal is still listed.
// On a read-only file system, it hides the instance until its files can go.
func (s store) remove(id string) error {
	err := s.removeFiles(id)
	switch {
	case s.fallbackDir == "":
		return err
	case errors.Is(err, unix.EROFS):
		return errors.Join(os.MkdirAll(s.fallbackDir, 0o700), os.WriteFile(s.fallback().removedPath(id), nil, 0o600))
	case err != nil:
		return err
	}
	return errors.Join(s.fallback().removeFiles(id), removeIfExists(s.fallback().removedPath(id)))
}

// hidden reports whether the instance has been removed, and its files cannot be deleted yet.
func (s store) hidden(id string) bool {
	if s.fallbackDir == "" {
		return false
	}
	_, err := os.Stat(s.fallback().removedPath(id))
	return err == nil && errors.Is(unix.Access(s.dir, unix.W_OK), unix.EROFS)
}

func (s store) removeFiles(id string) error {
	entries, err := readDirIfExists(s.recordsDir())
	errs := []error{err, removeIfExists(s.logDir(id))}
	for _, entry := range entries {
		if halfWritten := strings.HasPrefix(entry.Name(), "."+id); halfWritten {
			errs = append(errs, os.RemoveAll(filepath.Join(s.recordsDir(), entry.Name())))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := removeIfExists(s.recordPath(id)); err != nil {
		return err
	}
	// A finished job's record that came back after a power cut would keep the job from running again.
	return statefile.IgnoreMissing(statefile.SyncDir(s.recordsDir()))
}

// removeIfExists looks first, as a read-only file system refuses even to remove what it does not have.
func removeIfExists(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.RemoveAll(path)
}

func readDirIfExists(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
