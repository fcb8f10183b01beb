//go:build linux

package system

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"refit/internal/statefile"
	"refit/runtime"
)

// hostDir lies outside the state folder, which may be lost or be another for each site.
const hostDir = "/var/lib/refit-system"

// store is one site's part of the host's folder. No site or workload has a name that starts with _.
//
//	_lock                                  the host's lock
//	SITE/WORKLOAD.json                     the record
//	SITE/_content/WORKLOAD/DIGEST          the bytes of its originals, and of its instances' files
//	SITE/_edited/WORKLOAD/TIME/PATH        copies of files that were edited by hand
type store struct{ root, site string }

const recordSuffix = ".json"

var errNotRoot = fmt.Errorf("%w: only root can look after the host's own files and services; run refit as root", runtime.ErrUnavailable)

func (s store) dir() string                   { return filepath.Join(s.root, s.site) }
func (s store) recordPath(name string) string { return filepath.Join(s.dir(), name+recordSuffix) }
func (s store) contentDir(name string) string { return filepath.Join(s.dir(), "_content", name) }
func (s store) editedDir(name string) string  { return filepath.Join(s.dir(), "_edited", name) }

// read returns an empty record for a workload that has none.
func (s store) read(name string) (*record, error) {
	rec, err := statefile.Read[record](s.recordPath(name))
	if errors.Is(err, fs.ErrPermission) {
		err = errNotRoot
	}
	rec.Site, rec.Name = s.site, name
	return &rec, err
}

// records returns those of the site.
func (s store) records() ([]*record, error) {
	entries, err := os.ReadDir(s.dir())
	if errors.Is(err, fs.ErrPermission) {
		return nil, errNotRoot
	}
	var all []*record
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok && name[0] != '.' {
			rec, err := s.read(name)
			if err != nil {
				return nil, err
			}
			all = append(all, rec)
		}
	}
	return all, statefile.IgnoreMissing(err)
}

// others returns the records of every site, but for that of this workload.
func (s store) others(name string) ([]*record, error) {
	entries, err := os.ReadDir(s.root)
	var all []*record
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		records, err := store{s.root, entry.Name()}.records()
		if err != nil {
			return nil, err
		}
		for _, rec := range records {
			if rec.Site != s.site || rec.Name != name {
				all = append(all, rec)
			}
		}
	}
	return all, statefile.IgnoreMissing(err)
}

// makeRoot lets other users find that a site of theirs has no folder here, and no more.
func (s store) makeRoot() error {
	if os.Geteuid() != 0 {
		return errNotRoot
	}
	if _, err := os.Stat(s.root); err == nil {
		return nil
	}
	return errors.Join(statefile.MkdirAll(s.root, 0o700), os.Chmod(s.root, 0o711))
}

// locked runs act under the host's lock. Nothing that waits for a service or a command may run there.
func (s store) locked(ctx context.Context, act func() error) error {
	if err := s.makeRoot(); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.root, "_lock"), flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for the lock %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	return act()
}

// save is write under the host's lock.
func (s store) save(ctx context.Context, rec *record) error {
	return s.locked(ctx, func() error { return s.write(rec) })
}

// write stores the record, or deletes one without instances. Once it is finished, the content that it does not name goes.
func (s store) write(rec *record) error {
	if len(rec.Instances) == 0 {
		if err := errors.Join(statefile.IgnoreMissing(os.Remove(s.recordPath(rec.Name))), statefile.SyncDir(s.dir())); err != nil {
			return err
		}
		return os.RemoveAll(s.contentDir(rec.Name))
	}
	if err := statefile.Write(s.recordPath(rec.Name), rec); err != nil || rec.Unfinished {
		return err
	}
	needed := map[string]bool{}
	for _, original := range rec.Originals {
		needed[original.Digest] = true
	}
	for _, inst := range rec.Instances {
		for _, f := range inst.Files {
			needed[f.Digest] = true
		}
	}
	entries, _ := os.ReadDir(s.contentDir(rec.Name)) // the next write tries again
	for _, entry := range entries {
		if !needed[entry.Name()] {
			_ = os.Remove(filepath.Join(s.contentDir(rec.Name), entry.Name()))
		}
	}
	return nil
}

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func (s store) putContent(name string, content []byte) error {
	digest := digestOf(content)
	if _, err := s.content(name, digest); err == nil {
		return nil
	}
	return statefile.WriteBytes(filepath.Join(s.contentDir(name), digest), content)
}

func (s store) content(name, digest string) ([]byte, error) {
	path := filepath.Join(s.contentDir(name), digest)
	content, err := os.ReadFile(path)
	if err == nil && digestOf(content) != digest {
		err = fmt.Errorf("%s is damaged; restore it from a backup", path)
	}
	return content, err
}

// keptEdits is how many different copies of one file stay, so that a program that keeps rewriting it fills no disk.
const keptEdits = 10

// keepEdited copies a file that is about to be overwritten, unless the store has its bytes.
func (s store) keepEdited(name, path string, content []byte) error {
	if _, err := s.content(name, digestOf(content)); err == nil {
		return nil
	}
	dir := s.editedDir(name)
	earlier, _ := os.ReadDir(dir) // it may not exist yet
	if err := statefile.WriteBytes(filepath.Join(dir, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), path), content); err != nil {
		return err
	}
	kept := 1
	for _, entry := range slices.Backward(earlier) {
		file := filepath.Join(dir, entry.Name(), path)
		switch older, err := os.ReadFile(file); {
		case err != nil:
		case kept < keptEdits && !bytes.Equal(older, content):
			kept++
		default:
			for file != dir && os.Remove(file) == nil { // and the folders that this leaves empty
				file = filepath.Dir(file)
			}
		}
	}
	return nil
}

// Purge keeps the copies of edited files, unless data is to go too.
func (d *driver) Purge(ctx context.Context, data bool) (purged []string, err error) {
	s := d.store
	if _, err := os.Stat(s.dir()); err != nil {
		return nil, statefile.IgnoreMissing(err)
	}
	err = s.locked(ctx, func() error {
		if records, err := s.records(); err != nil || len(records) > 0 {
			return err
		}
		if _, err := os.Stat(s.editedDir("")); err == nil && !data {
			return os.RemoveAll(s.contentDir(""))
		} else if err == nil {
			purged = []string{"the copies of edited files in " + s.editedDir("")}
		}
		return os.RemoveAll(s.dir())
	})
	return purged, err
}
