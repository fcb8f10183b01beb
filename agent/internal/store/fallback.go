package store

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"refit/internal/statefile"
)

// A full or read-only state folder must not keep a workload from its last good revision. What it cannot take
// goes to a folder beside the locks, where every refit finds it until the next boot.

// FallBackTo names the site's folder for locks.
func (s *Store) FallBackTo(runDir string) { s.fallback = statefile.FallbackDir(runDir, s.dir) }

func (s *Store) fallbackPath(path string) string {
	if s.fallback == "" {
		return ""
	}
	return filepath.Join(s.fallback, strings.TrimPrefix(path, s.dir))
}

func (s *Store) inFallback(path string) bool {
	_, err := os.Stat(s.fallbackPath(path))
	return err == nil
}

func (s *Store) dropFallback(path string) error {
	if !s.inFallback(path) {
		return nil
	}
	return s.remove(s.fallbackPath(path))
}

// readLatest reads the fallback's file if there is one, as that is the newer.
func readLatest[T any](s *Store, path string) (T, error) {
	if s.inFallback(path) {
		// It may have moved to the state folder meanwhile.
		if data, err := statefile.Read[T](s.fallbackPath(path)); s.inFallback(path) {
			return data, err
		}
	}
	return statefile.Read[T](path)
}

// writeLatest writes to the state folder, and then drops the older file in the fallback.
func (s *Store) writeLatest(path string, data any) error {
	if err := s.write(path, data); err != nil {
		return err
	}
	return s.dropFallback(path)
}

func (s *Store) writeOrFallBack(path string, data any) error {
	err := s.writeLatest(path, data)
	if err != nil && s.fallback != "" && s.write(s.fallbackPath(path), data) == nil {
		return nil
	}
	return err
}

// Unsaved lists the workloads whose record or history is only in the fallback, with "" for the site's pause.
func (s *Store) Unsaved() (unsaved []string) {
	for _, dir := range []string{s.RecordsDir(), s.historyDir()} {
		found, _ := names(s.fallbackPath(dir)) // what cannot be read cannot be saved either
		unsaved = append(unsaved, found...)
	}
	if s.inFallback(s.pausePath()) {
		unsaved = append(unsaved, "")
	}
	return unsaved
}

// Flush moves the files of one of those to the state folder. The caller holds the workload's lock.
func (s *Store) Flush(name string) error {
	paths := []string{s.recordPath(name), s.historyPath(name)}
	if name == "" {
		paths = []string{s.pausePath()}
	}
	for _, path := range paths {
		data, err := statefile.Read[json.RawMessage](s.fallbackPath(path))
		if err == nil && data != nil {
			err = s.writeLatest(path, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Trouble says why the state folder cannot be written, or returns "".
func (s *Store) Trouble() string {
	cause := statefile.Unwritable(s.dir)
	if cause == "" && len(s.Unsaved()) > 0 {
		cause = "lacks the latest changes, which it could not take"
	} else if cause == "" {
		return ""
	}
	return fmt.Sprintf("the state folder %s %s; while it cannot be written, only revisions that ran before can start, and a reboot loses new holds and history", s.dir, cause)
}
