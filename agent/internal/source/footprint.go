package source

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"refit/internal/checkout"
	"refit/internal/gitrepo"
	"refit/internal/litter"
)

// maxSymlinks is where Linux, too, gives up on a path.
const maxSymlinks = 40

// footprint is all that a load depended on, as it was when first touched. Its keys are real paths:
// only their last element can be a symlink. It is filled concurrently, and then only read.
type footprint struct {
	mu     sync.Mutex
	stamps map[string]stamp
	// listings are of the folders that were read, and read has the files.
	listings map[string]string
	read     map[string]bool
	// transfers are the copies under way in those folders. They are litter, but tell that more files are to come.
	transfers []string
	// held has the files and folders that a Wait is for. Until that ends, what happens to them is no change.
	held map[string]bool
}

func newFootprint() *footprint {
	return &footprint{stamps: map[string]stamp{}, listings: map[string]string{}, read: map[string]bool{}, held: map[string]bool{}}
}

// resolve follows a path from a real folder as the kernel would, and stamps each step, up to the
// first that is missing. It returns where the path leads, or would lead.
func (f *footprint) resolve(from, path string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	steps := strings.Split(path, "/")
	for links := 0; len(steps) > 0; {
		next := filepath.Join(from, steps[0])
		steps = steps[1:]
		switch s := f.stampLocked(next); {
		case s.mode.IsDir():
			from = next
		case s.target != "" && links < maxSymlinks:
			links++
			steps = append(strings.Split(s.target, "/"), steps...)
			if filepath.IsAbs(s.target) {
				from = "/"
			}
		default:
			return filepath.Join(next, filepath.Join(steps...))
		}
	}
	return from
}

func (f *footprint) stampLocked(path string) stamp {
	s, ok := f.stamps[path]
	if !ok {
		s = takeStamp(path)
		f.stamps[path] = s
	}
	return s
}

// addContent notes that a resolved file or folder is about to be read, and returns its mode.
func (f *footprint) addContent(path string) fs.FileMode {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.stamps[path]
	if _, listed := f.listings[path]; s.mode.IsDir() && !listed {
		names, transfers := list(path)
		f.listings[path], f.transfers = names, append(f.transfers, transfers...)
	} else if s.exists && s.mode.IsRegular() {
		f.read[path] = true
	}
	return s.mode
}

// addTree adds all that Digest reads of a path on the host.
func (f *footprint) addTree(root string) {
	// Digest reports what is wrong with the tree; here its readable part will do.
	_ = walkTree(root, func(path string, _ fs.FileMode) error {
		f.addContent(f.resolve("/", path))
		return nil
	})
}

// changes lists the paths that are no longer as they were.
func (f *footprint) changes() []string {
	paths, _ := f.compare()
	return paths
}

// compare returns the changes, and whether a copy has begun since the folders were listed. Being litter, that is no change.
func (f *footprint) compare() (paths []string, newTransfer bool) {
	for path, s := range f.stamps {
		if !f.held[path] && !s.holds(path) {
			paths = append(paths, path)
		}
	}
	for folder, names := range f.listings {
		if f.held[folder] {
			continue
		}
		now, transfers := list(folder)
		if now != names {
			paths = append(paths, folder)
		}
		newTransfer = newTransfer || slices.ContainsFunc(transfers, func(path string) bool { return !slices.Contains(f.transfers, path) })
	}
	slices.Sort(paths)
	return paths, newTransfer
}

// readSince lists the files that were read, except those that an earlier load read just the same.
func (f *footprint) readSince(earlier *footprint) []string {
	var paths []string
	for path := range f.read {
		now, then := f.stamps[path], earlier.stamps[path]
		if now.sum == "" {
			then.sum = "" // It has merely grown older.
		}
		if !earlier.read[path] || earlier.held[path] || now != then {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// folders lists where the events that matter arise.
func (f *footprint) folders() []string {
	folders := map[string]bool{}
	for path := range f.stamps {
		folders[filepath.Dir(path)] = true
	}
	for folder := range f.listings {
		folders[folder] = true
	}
	return slices.Sorted(maps.Keys(folders))
}

// concerns reports whether an event at the path may have changed the footprint.
func (f *footprint) concerns(path string) bool {
	_, stamped := f.stamps[path]
	_, listed := f.listings[filepath.Dir(path)]
	return !f.held[path] && (stamped || listed && !f.held[filepath.Dir(path)] && !litter.Is(filepath.Base(path)))
}

// misses reports whether the load looked for the path, by its name or in a listing, and did not find it.
func (f *footprint) misses(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if s, stamped := f.stamps[path]; stamped {
			return !s.exists
		}
		if names, listed := f.listings[filepath.Dir(path)]; listed {
			return !strings.Contains(names, "/"+filepath.Base(path)+"\x00") && !litter.Is(filepath.Base(path))
		}
	}
	return false
}

const (
	// A file can be written twice within one tick of its file system's clock and keep its times.
	// So while it is this young, its bytes are compared too, if that is cheap.
	coarsestTick = 3 * time.Second
	maxSummed    = 1 << 20
)

// stamp is the state of one path, not followed if it is a symlink. The zero value is "missing".
type stamp struct {
	exists        bool
	device, inode uint64
	mode          fs.FileMode
	target        string
	// These are left out for a folder, where they move with every neighbour.
	size, modified, changed int64
	sum                     string
}

func takeStamp(path string) stamp {
	s := lstamp(path)
	if s.mode.IsRegular() && s.size > 0 && s.size <= maxSummed && time.Since(time.Unix(0, s.changed)) < coarsestTick {
		s.sum = sumOrNothing(path)
	}
	return s
}

// holds reports whether the path is still as stamped.
func (s stamp) holds(path string) bool {
	now := lstamp(path)
	now.sum = s.sum
	return now == s && (s.sum == "" || s.sum == sumOrNothing(path))
}

func lstamp(path string) stamp {
	info, err := os.Lstat(path)
	if err != nil {
		return stamp{}
	}
	sys := info.Sys().(*syscall.Stat_t)
	s := stamp{exists: true, device: uint64(sys.Dev), inode: sys.Ino, mode: info.Mode()} //nolint:unconvert // Dev is narrower on some systems
	switch {
	case s.mode.IsRegular():
		s.size, s.modified, s.changed = info.Size(), info.ModTime().UnixNano(), checkout.ChangeTime(info)
	case s.mode&fs.ModeSymlink != 0:
		s.target, _ = os.Readlink(path)
	}
	return s
}

func sumOrNothing(path string) string {
	sum, _, _ := sumFile(path, maxSummed)
	return sum
}

// listing is a folder's names and their types, without litter, as one comparable value.
func listing(folder string) string {
	names, _ := list(folder)
	return names
}

// list returns the listing, and the paths of the copies under way.
func list(folder string) (names string, transfers []string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err.Error(), nil
	}
	var text strings.Builder
	for _, entry := range entries {
		if !litter.Is(entry.Name()) {
			text.WriteString("/" + entry.Name() + "\x00" + entry.Type().String())
		} else if entry.Type().IsRegular() && litter.IsTransfer(entry.Name()) {
			transfers = append(transfers, filepath.Join(folder, entry.Name()))
		}
	}
	return text.String(), transfers
}

var errSpecialFile = errors.New("not a regular file or a folder")

// recordingFS adds each path to a footprint before it is used, so that any later change shows.
type recordingFS struct {
	files fs.FS
	// dir is the real path of files.
	dir  string
	seen *footprint
	// contents is told of the bytes that were read, and of each failure.
	contents *contents
}

func (r *recordingFS) Stat(name string) (fs.FileInfo, error) {
	if fs.ValidPath(name) {
		r.seen.resolve(r.dir, name)
	}
	info, err := fs.Stat(r.files, name)
	r.contents.noteFailure(err)
	return info, err
}

func (r *recordingFS) Open(name string) (fs.File, error) {
	if err := r.record(name); err != nil {
		return nil, err
	}
	r.contents.spoil() // what is read through it goes unseen
	return r.files.Open(name)
}

func (r *recordingFS) ReadFile(name string) ([]byte, error) {
	if err := r.record(name); err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(r.files, name)
	if r.contents.noteFailure(err); err == nil {
		r.contents.add(filepath.Join(r.dir, name), data)
	}
	return data, err
}

func (r *recordingFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := r.record(name); err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(r.files, name)
	r.contents.noteFailure(err)
	return entries, err
}

// ReadLink and Lstat let the renderer see where a path leads. Stat has recorded its links by then.
func (r *recordingFS) ReadLink(name string) (string, error)   { return fs.ReadLink(r.files, name) }
func (r *recordingFS) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(r.files, name) }

// Submodules tells the renderer of those that are declared above the directory.
func (r *recordingFS) Submodules() []string { return gitrepo.SubmodulesBelow(r.dir) }

// record refuses a FIFO or a device, which could block the load for ever.
func (r *recordingFS) record(name string) error {
	if !fs.ValidPath(name) {
		return &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	if mode := r.seen.addContent(r.seen.resolve(r.dir, name)); mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return &fs.PathError{Op: "open", Path: name, Err: errSpecialFile}
	}
	return nil
}
