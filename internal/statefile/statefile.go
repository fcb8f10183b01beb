// Package statefile keeps values in JSON files that are versioned, atomically written and private to their owner.
package statefile

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// format is the version in every file. A file of a later one is refused, never guessed at.
const format = 1

// envelope is the outer form of every file.
type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Read returns the zero value for a missing file.
func Read[T any](path string) (T, error) {
	var file envelope[T]
	var none T
	content, err := os.ReadFile(path)
	if err != nil {
		return none, IgnoreMissing(err)
	}
	err = json.Unmarshal(content, &file)
	if file.Format > format {
		return none, fmt.Errorf("%s has format %d, and this refit knows %d; upgrade refit", path, file.Format, format)
	}
	if err != nil {
		return none, fmt.Errorf("%s is damaged (%w); restore it from a backup, or move it away, and refit goes on without what it held", path, err)
	}
	return file.Data, nil
}

// Write has reached the disk when it returns.
func Write[T any](path string, data T) error {
	content, err := json.MarshalIndent(envelope[T]{format, data}, "", "  ")
	if err != nil {
		return err
	}
	return WriteBytes(path, append(content, '\n'))
}

// Unwritable says why a folder takes no writes, as in "is on a full disk", or returns "".
func Unwritable(dir string) string {
	const fewBlocks = 8 // what a removed log or a replaced file frees is too little for a change
	var disk unix.Statfs_t
	switch known := unix.Statfs(dir, &disk) == nil; {
	case errors.Is(unix.Access(dir, unix.W_OK), unix.EROFS):
		return "is on a read-only file system"
	case known && disk.Blocks > 0 && disk.Bavail < fewBlocks:
		return "is on a full disk"
	case known && disk.Files > 0 && disk.Ffree == 0:
		return "is on a disk that has no free inodes"
	}
	return ""
}

// FallbackDir is the folder in runDir for what cannot be written to stateDir. Each state folder has its own.
func FallbackDir(runDir, stateDir string) string {
	sum := sha256.Sum256([]byte(stateDir))
	return filepath.Join(runDir, fmt.Sprintf("unsaved-%x", sum[:6]))
}

// IgnoreMissing drops an error that says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
