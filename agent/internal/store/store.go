// Package store keeps a site's state folder: plain files, atomically written, private to their owner.
package store

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"

	"refit/agent/internal/plan"
	"refit/internal/statefile"
)

// Store is one site's folder. Nothing is created until something is written.
type Store struct {
	dir string
	// fallback has the records and histories that dir could not take. It is "" where there is none.
	fallback string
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
	return s.change(path, func() error { return statefile.RemoveTree(path) })
}

// EngineDir is where the driver of one kind keeps its own files.
func (s *Store) EngineDir(kind string) string { return filepath.Join(s.dir, "engines", kind) }

// SplitEngineDir is the reverse of Open and EngineDir.
func SplitEngineDir(dir, kind string) (stateDir, site string, ok bool) {
	siteDir := filepath.Dir(filepath.Dir(dir))
	stateDir, site = filepath.Dir(siteDir), filepath.Base(siteDir)
	return stateDir, site, Open(stateDir, site).EngineDir(kind) == dir
}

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
	return readLatest[plan.Record](s, s.recordPath(name))
}

// SaveRecord stores the record. It has reached the disk when this returns.
func (s *Store) SaveRecord(name string, record plan.Record) error {
	return s.writeLatest(s.recordPath(name), record)
}

// AmendRecord is SaveRecord for a change that must not wait for a disk, such as a rollback. A workload that has no record yet gets none in this way.
func (s *Store) AmendRecord(name string, record plan.Record) error {
	if _, err := os.Stat(s.recordPath(name)); err != nil {
		return s.SaveRecord(name, record)
	}
	return s.writeOrFallBack(s.recordPath(name), record)
}

// Forget deletes all that is stored of a workload but its history.
func (s *Store) Forget(name string) error {
	if err := s.remove(s.revisionsDir(name)); err != nil {
		return err
	}
	if err := s.CollectInstances(name, nil); err != nil {
		return err
	}
	if err := s.remove(s.recordPath(name)); err != nil {
		return err
	}
	if err := statefile.IgnoreMissing(statefile.SyncDir(s.RecordsDir())); err != nil {
		return err
	}
	return s.dropFallback(s.recordPath(name))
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
	if dir := s.fallbackPath(s.RecordsDir()); dir != "" && os.MkdirAll(dir, 0o700) == nil {
		_ = watcher.Add(dir) // a rescan finds what this misses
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

// pauseFile cannot be mistaken for a record, as no workload's name starts with an underscore.
const pauseFile = "_pause.json"

type pause struct {
	Paused bool `json:"paused"`
}

func (s *Store) pausePath() string { return filepath.Join(s.RecordsDir(), pauseFile) }

// Paused reports whether the operator has paused the whole site.
func (s *Store) Paused() (bool, error) {
	p, err := readLatest[pause](s, s.pausePath())
	return p.Paused, err
}

// SetPaused sets or lifts the site's pause.
func (s *Store) SetPaused(paused bool) error {
	return s.writeOrFallBack(s.pausePath(), pause{paused})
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
