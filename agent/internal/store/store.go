// Package store keeps a site's state folder: plain files, atomically written, private to their owner.
package store

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsnotify/fsnotify"

	"refit/agent/internal/plan"
	"refit/internal/statefile"
)

// Store is one site's folder. Nothing is created until something is written.
type Store struct {
	dir string
	// BeforeChange, if set, can refuse each write and deletion. Tests fill the disk with it.
	BeforeChange func(path string) error
}

// Open returns the site's part of the state folder.
func Open(stateDir, site string) *Store { return &Store{dir: filepath.Join(stateDir, site)} }

// change makes a write or a deletion.
func (s *Store) change(path string, do func() error) error {
	if s.BeforeChange != nil {
		if err := s.BeforeChange(path); err != nil {
			return err
		}
	}
	return do()
}

func (s *Store) write(path string, data any) error {
	return s.change(path, func() error { return statefile.Write(path, data) })
}

func (s *Store) remove(path string) error {
	return s.change(path, func() error { return os.RemoveAll(path) })
}

// EngineDir is where the driver of one kind keeps its own files.
func (s *Store) EngineDir(kind string) string { return filepath.Join(s.dir, "engines", kind) }

// RecordsDir holds the records and the site's pause, whose changes an agent must notice.
func (s *Store) RecordsDir() string { return filepath.Join(s.dir, "records") }

func (s *Store) recordPath(name string) string { return filepath.Join(s.RecordsDir(), name+".json") }

// NameOf is the workload whose record or history is at path, or "".
func NameOf(path string) string {
	name, found := strings.CutSuffix(filepath.Base(path), ".json")
	if !found || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") {
		return ""
	}
	return name
}

// Names lists the workloads that have a record.
func (s *Store) Names() ([]string, error) { return names(s.RecordsDir()) }

func names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var found []string
	for _, entry := range entries {
		if name := NameOf(entry.Name()); name != "" {
			found = append(found, name)
		}
	}
	return found, statefile.IgnoreMissing(err)
}

// Record returns the workload's record, which is empty if there is none.
func (s *Store) Record(name string) (plan.Record, error) {
	return statefile.Read[plan.Record](s.recordPath(name))
}

// SaveRecord stores the record. It has reached the disk when this returns.
func (s *Store) SaveRecord(name string, record plan.Record) error {
	return s.write(s.recordPath(name), record)
}

// Forget deletes all that is stored of a workload but its history.
func (s *Store) Forget(name string) error {
	if err := s.remove(s.revisionsDir(name)); err != nil {
		return err
	}
	return s.remove(s.recordPath(name))
}

// Watch binds the site to the directory, and calls changed with the name of each record that is written, or with "" for the site's pause or
// for any. Its first call is with "". It ends with the context, or when the state folder is deleted.
func (s *Store) Watch(ctx context.Context, directory string, changed func(name string)) error {
	if err := s.Bind(directory); err != nil {
		return err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	if err := watcher.Add(s.RecordsDir()); err != nil {
		return err
	}
	for changed(""); ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-watcher.Errors:
			return err
		case event := <-watcher.Events:
			if event.Name == s.RecordsDir() {
				return nil
			}
			// Files are renamed into place.
			if name := NameOf(event.Name); event.Has(fsnotify.Create) && (name != "" || filepath.Base(event.Name) == pauseFile) {
				changed(name)
			}
		}
	}
}

type siteFile struct {
	Directory string `json:"directory"`
}

// pauseFile cannot be mistaken for a record, as no workload's name starts with an underscore.
const pauseFile = "_pause.json"

type pause struct {
	Paused bool `json:"paused"`
}

func (s *Store) sitePath() string { return filepath.Join(s.dir, "site.json") }

// Bind notes which directory the site is deployed from, and makes sure that RecordsDir exists.
func (s *Store) Bind(directory string) error {
	if err := os.MkdirAll(s.RecordsDir(), 0o700); err != nil {
		return err
	}
	site, err := statefile.Read[siteFile](s.sitePath())
	if err != nil || site.Directory == directory {
		return err
	}
	return s.write(s.sitePath(), siteFile{directory})
}

// Directory is the one that the site was last deployed from, or "" if that is not known.
func (s *Store) Directory() string {
	site, _ := statefile.Read[siteFile](s.sitePath()) // Bind reports an error
	return site.Directory
}

// Paused reports whether the operator has paused the whole site.
func (s *Store) Paused() (bool, error) {
	p, err := statefile.Read[pause](filepath.Join(s.RecordsDir(), pauseFile))
	return p.Paused, err
}

// SetPaused sets or lifts the site's pause.
func (s *Store) SetPaused(paused bool) error {
	return s.write(filepath.Join(s.RecordsDir(), pauseFile), pause{paused})
}

func (s *Store) digestKeyPath() string { return filepath.Join(s.dir, "digest-key.json") }

// DigestKey returns the key for digests of secrets, or "" if none has been kept.
func (s *Store) DigestKey() (string, error) { return statefile.Read[string](s.digestKeyPath()) }

// KeepDigestKey stores the key, unless there is one already.
func (s *Store) KeepDigestKey(key string) error {
	if kept, err := s.DigestKey(); kept != "" || err != nil {
		return err
	}
	return s.write(s.digestKeyPath(), key)
}

// Sites maps each site of a state folder to the directory that it was last deployed from.
func Sites(stateDir string) (map[string]string, error) {
	entries, err := os.ReadDir(stateDir)
	sites := map[string]string{}
	for _, entry := range entries {
		if dir := Open(stateDir, entry.Name()).Directory(); dir != "" {
			sites[entry.Name()] = dir
		}
	}
	return sites, statefile.IgnoreMissing(err)
}

// SiteOf names the site that was last deployed from a directory, or "". It lets refit answer for
// a directory that no longer parses.
func SiteOf(stateDir, directory string) string {
	sites, _ := Sites(stateDir) // an unreadable folder names no site
	var found string
	var newest int64
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		if sites[name] != directory {
			continue
		}
		if info, err := os.Stat(Open(stateDir, name).sitePath()); err == nil && info.ModTime().UnixNano() >= newest {
			found, newest = name, info.ModTime().UnixNano()
		}
	}
	return found
}
