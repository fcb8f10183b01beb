//go:build linux

package process

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"refit/runtime"
	"refit/runtime/internal/tail"
)

// ReadFileEnd takes a path on the host, in the working folder, or after $REFIT_DATA.
func (d *driver) ReadFileEnd(ctx context.Context, inst runtime.Instance, path string, limit int) ([]byte, int64, error) {
	rec, err := d.find(ctx, inst.ID)
	if err != nil {
		return nil, 0, err
	}
	if first, rest, _ := strings.Cut(path, "/"); first == "$REFIT_DATA" || first == "${REFIT_DATA}" {
		path = filepath.Join(d.store.dataDir(rec.Tag.Name), rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(rec.Dir, path)
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	return tail.File(root, filepath.Base(path), limit)
}
