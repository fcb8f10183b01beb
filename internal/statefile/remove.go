package statefile

import (
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveTree is os.RemoveAll for folders that a workload wrote, which may have read-only ones inside.
func RemoveTree(root string) error {
	// No mode is in root's way, and the chmod below would follow a symlink that another user has just put there.
	if err := os.RemoveAll(root); err == nil || os.Geteuid() == 0 {
		return err
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what is still in the way.
		}
		return nil
	})
	return os.RemoveAll(root)
}
