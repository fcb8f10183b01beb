// Package checkout keeps a directory at the latest version of a source. Each version has a folder of
// its own, and a symlink is swapped, so a reader only ever sees whole ones.
package checkout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"refit/internal/lazy"
	"refit/internal/statefile"
	"refit/renderers"
	"refit/spec"
)

// The folders, in the state folder, that hold a Home for each source. No site can have their names.
const (
	Git   = "_git"
	Fleet = "_fleet"
	SSH   = "_ssh"
)

// mountedMark, after a checkout's name, keeps it for the containers that mount from it.
const mountedMark = ".mounted"

// Home is the folder of one source.
type Home string

// Homes lists those in one of the state folder's folders.
func Homes(stateDir, folder string) []Home {
	entries, _ := os.ReadDir(filepath.Join(stateDir, folder)) // most hosts have none
	var homes []Home
	for _, entry := range entries {
		homes = append(homes, Home(filepath.Join(stateDir, folder, entry.Name())))
	}
	return homes
}

// HomeOf returns the home of a directory, if that lies in the given folder.
func HomeOf(dir, folder string) (Home, bool) {
	home := filepath.Dir(dir)
	return Home(home), filepath.Base(filepath.Dir(home)) == folder
}

// IsSent reports whether a directory is one that --ssh keeps.
func IsSent(dir string) bool {
	_, sent := HomeOf(dir, SSH)
	return sent
}

// Path names a file in it.
func (h Home) Path(name string) string { return filepath.Join(string(h), name) }

// Dir is the directory.
func (h Home) Dir() string { return h.Path("site") }

// Current names the version that Dir shows, or is "".
func (h Home) Current() string {
	target, _ := os.Readlink(h.Dir()) // there is none at first
	if _, err := os.Stat(h.Dir()); err != nil || target == "" {
		return ""
	}
	return filepath.Base(target)
}

// Switch makes Dir show a version. If that has no folder yet, fill gets an empty one.
// After an error or a power cut, Dir shows one whole version.
func (h Home) Switch(version string, fill func(dir string) error) error {
	previous, link := h.Current(), filepath.Join("checkouts", version)
	if _, err := os.Stat(h.Path(link)); err != nil {
		partial, err := h.fillPartial(fill)
		if err != nil {
			return err
		}
		if err := syncEach(partial); err != nil {
			return err
		}
		if err := os.Rename(partial, h.Path(link)); err != nil {
			return err
		}
	}
	if err := statefile.SyncDir(h.Path("checkouts")); err != nil {
		return err
	}
	if err := cmp.Or(renameio.Symlink(link, h.Dir()), statefile.SyncDir(string(h))); err != nil {
		return err
	}
	h.collect(version, previous) // a load of the previous one may be under way
	return nil
}

func (h Home) fillPartial(fill func(dir string) error) (string, error) {
	partial := h.Path("checkouts/partial")
	if err := errors.Join(statefile.MkdirAll(string(h), 0o700), os.RemoveAll(partial), statefile.MkdirAll(partial, 0o755)); err != nil {
		return "", err
	}
	err := fill(partial)
	if err != nil {
		_ = os.RemoveAll(partial) // it may be what fills the disk; the next version tries again
	}
	return partial, err
}

// syncEach makes a tree outlast a power cut, one file at a time.
func syncEach(dir string) error {
	var paths []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			paths = append(paths, path)
		}
		return err
	})
	return cmp.Or(err, statefile.Sync(paths...))
}

func (h Home) collect(keep ...string) {
	entries, _ := os.ReadDir(h.Path("checkouts")) // the next version tries again
	for _, entry := range entries {
		path := filepath.Join(h.Path("checkouts"), entry.Name())
		if _, err := os.Stat(path + mountedMark); entry.IsDir() && err != nil && !slices.Contains(keep, entry.Name()) {
			_ = errors.Join(os.RemoveAll(path), os.Remove(h.sumFile(entry.Name())))
		}
	}
}

var checkoutPath = lazy.MustCompile(`/(` + Git + `|` + Fleet + `|` + SSH + `)/[^/]+/checkouts/([0-9a-f-]+)$`)

// Note names the version of a site that was read from a checkout, and keeps data out of that. A container
// stays on the checkout that it mounted, so it watches what it mounts.
func Note(site *renderers.Site, dir, realDir string) {
	match := checkoutPath.FindStringSubmatch(realDir)
	if match == nil {
		return
	}
	if match[1] != SSH { // whose versions mean nothing to an operator
		site.Commit = match[2]
	}
	WatchMounts(site, dir)
	for _, w := range site.Workloads {
		if w.Err == nil && IsMountedBy(w) {
			w.Err = markMounted(realDir)
		}
	}
}

// WatchMounts is the part of Note that writes nothing, for a site that is to be read from the checkout dir.
func WatchMounts(site *renderers.Site, dir string) {
	for _, w := range site.Workloads {
		if w.Err = cmp.Or(w.Err, Refusal(w)); w.Err != nil {
			continue
		}
		for _, m := range mountsInside(w) {
			w.Watch = append(w.Watch, filepath.Join(dir, m.Source))
		}
	}
}

func markMounted(realDir string) error {
	if _, err := os.Stat(realDir + mountedMark); err == nil {
		return nil
	}
	return cmp.Or(os.WriteFile(realDir+mountedMark, nil, 0o600), statefile.SyncDir(filepath.Dir(realDir)))
}

// Refusal says why a workload cannot run from a checkout, or is nil.
func Refusal(w *renderers.Workload) error {
	for _, m := range mountsInside(w) {
		if !m.ReadOnly {
			return &spec.Problem{Pos: w.Pos, Message: fmt.Sprintf(
				"%s would write to %s in a checkout, which the next commit, push or deploy --ssh replaces; use a named volume or an absolute path, or add :ro", w.Name, m.Source)}
		}
	}
	return nil
}

// IsMountedBy reports whether a workload has a bind mount of a part of the directory.
func IsMountedBy(w *renderers.Workload) bool { return len(mountsInside(w)) > 0 }

func mountsInside(w *renderers.Workload) []spec.Mount {
	c, _ := w.Definition.(*spec.Container)
	return slices.DeleteFunc(slices.Clone(cmp.Or(c, &spec.Container{}).Mounts), func(m spec.Mount) bool {
		return m.Type != "bind" || filepath.IsAbs(m.Source)
	})
}
