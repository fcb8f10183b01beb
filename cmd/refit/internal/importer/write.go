package importer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"refit/internal/statefile"
)

const specFile = "refit.yaml"

// content is a file or folder of the new directory.
type content struct {
	data []byte
	mode fs.FileMode
	// listed is false for what lies in a copied folder.
	listed bool
}

func (c content) private() bool { return c.mode != 0 && !c.mode.IsDir() && c.mode&0o077 == 0 }

// Write makes the directory in out. It overwrites nothing, and leaves nothing behind if it fails.
func (d *Directory) Write(out string) error {
	var taken []string
	// The last two would become part of the spec.
	for _, name := range slices.Concat(d.Files, []string{"refit.yml", "refit.d"}) {
		if _, err := os.Lstat(filepath.Join(out, name)); err == nil {
			taken = append(taken, filepath.Join(out, name))
		}
	}
	if len(taken) > 0 {
		return fmt.Errorf("nothing was written, as it would overwrite or mix with %s; name an empty folder with --out", strings.Join(taken, ", "))
	}
	var w writer
	for _, name := range sortedKeys(d.contents) {
		if err := w.write(filepath.Join(out, name), d.contents[name]); err != nil {
			for _, made := range slices.Backward(w.made) {
				err = errors.Join(err, os.Remove(made))
			}
			return fmt.Errorf("nothing was written: %w", err)
		}
	}
	return statefile.Sync(w.made...)
}

// writer remembers what it has made.
type writer struct{ made []string }

func (w *writer) write(name string, c content) error {
	if _, err := os.Stat(filepath.Dir(name)); errors.Is(err, fs.ErrNotExist) {
		if err := w.write(filepath.Dir(name), content{mode: fs.ModeDir | 0o755}); err != nil {
			return err
		}
	}
	if c.mode.IsDir() {
		err := os.Mkdir(name, c.mode.Perm())
		if err == nil {
			w.made = append(w.made, name)
		}
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, c.mode)
	if err != nil {
		return err
	}
	w.made = append(w.made, name)
	_, err = file.Write(c.data)
	return errors.Join(err, file.Close())
}
