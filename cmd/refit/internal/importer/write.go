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
	// link is set in place of data for a symbolic link.
	link string
}

func (c content) private() bool { return c.mode != 0 && !c.mode.IsDir() && c.mode&0o077 == 0 }

// Write makes the directory in out. It overwrites nothing, and leaves nothing behind if it fails.
func (d *Directory) Write(out string) error {
	if err := refuseTaken(out, d.Files...); err != nil {
		return err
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

func refuseTaken(out string, names ...string) error {
	var taken []string
	// The last two would become part of the spec.
	for _, name := range slices.Concat(names, []string{"refit.yml", "refit.d"}) {
		if exists(filepath.Join(out, name)) {
			taken = append(taken, filepath.Join(out, name))
		}
	}
	if len(taken) > 0 {
		return fmt.Errorf("nothing was written, as it would overwrite or mix with %s; name an empty folder with --out", strings.Join(taken, ", "))
	}
	return nil
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// writer remembers what it has made.
type writer struct{ made []string }

// parents makes the folders above name that are missing.
func (w *writer) parents(name string) error {
	if _, err := os.Stat(filepath.Dir(name)); errors.Is(err, fs.ErrNotExist) {
		return w.write(filepath.Dir(name), content{mode: fs.ModeDir | 0o755})
	}
	return nil
}

func (w *writer) write(name string, c content) error {
	if err := w.parents(name); err != nil {
		return err
	}
	if c.link != "" {
		return os.Symlink(c.link, name)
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
