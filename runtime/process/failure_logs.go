//go:build linux

package process

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"refit/runtime"
	"refit/runtime/internal/tail"
	"refit/runtime/process/internal/runas"
)

// ReadFileEnd takes a path on the host, in the working folder, or after $REFIT_DATA.
func (d *driver) ReadFileEnd(ctx context.Context, inst runtime.Instance, path string, limit int) (end []byte, size int64, err error) {
	rec, err := d.find(ctx, inst.ID)
	if err != nil {
		return nil, 0, err
	}
	user, err := runas.FindUser(rec.Process.User)
	if err != nil {
		return nil, 0, err
	}
	folder := ""
	if first, rest, _ := strings.Cut(path, "/"); first == "$REFIT_DATA" || first == "${REFIT_DATA}" {
		folder, path = d.store.dataDir(rec.Tag.Name), rest
	} else if !filepath.IsAbs(path) {
		folder = rec.Dir
	}
	switch {
	case user == nil:
		path = filepath.Join(folder, path)
		return readEnd(filepath.Dir(path), filepath.Base(path), limit)
	case folder != "": // another user's links must not lead root out of that folder
		return readEnd(folder, path, limit)
	}
	err = runas.AsUser(user, func() (err error) {
		end, size, err = readEnd(filepath.Dir(path), filepath.Base(path), limit)
		return err
	})
	return end, size, err
}

func readEnd(folder, name string, limit int) ([]byte, int64, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	return tail.File(root, name, limit)
}
