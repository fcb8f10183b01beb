// Package snapshot reads each path of a directory at most once, so that all workloads of one
// render see the same bytes, and words the errors for an operator.
package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"refit/internal/budget"
)

// MaxFileSize bounds every file that is read.
const MaxFileSize = 32 << 20

// FS is safe for concurrent use. Callers share what it returns, and must not change it.
type FS struct {
	fs.FS
	// Budget is for all the work of rendering these files. Reading them is paid from it.
	Budget *budget.Budget

	// paid has the files that Budget has paid for.
	paid memo[*File]
	*contents
}

// contents is what has been read so far.
type contents struct {
	infos   memo[fs.FileInfo]
	folders memo[[]fs.DirEntry]
	files   memo[*File]
	links   memo[string]
	// submodules has, by folder, those that its .gitmodules declares.
	submodules memo[[]string]
}

// File is one file's content.
type File struct {
	Data []byte
	// Digest identifies Data. It is short, as it only serves to name the cause of a change.
	Digest string
	// Text is Data without a byte order mark.
	Text func() (string, error)
	// Flaw is nil unless Data is recognisably not what the file is meant to hold.
	Flaw *Flaw
}

// New returns a snapshot that has read nothing yet.
func New(fsys fs.FS) *FS { return &FS{FS: fsys, Budget: new(budget.Budget), contents: new(contents)} }

// Fork returns the same snapshot with a budget of its own. That pays for each file, also one that another fork has read.
func (s *FS) Fork() *FS { return &FS{FS: s.FS, Budget: new(budget.Budget), contents: s.contents} }

// Paths has each that any fork has asked about, and says whether it was read.
func (s *FS) Paths() map[string]bool {
	paths := map[string]bool{}
	for name := range s.infos.byName.Range {
		paths[name.(string)] = false
	}
	for _, read := range []*sync.Map{&s.folders.byName, &s.files.byName} {
		for name := range read.Range {
			paths[name.(string)] = true
		}
	}
	return paths
}

// Digest returns the short digest of data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Stat implements fs.StatFS.
func (s *FS) Stat(name string) (fs.FileInfo, error) {
	if err := s.Budget.Spend(budget.Path, 1); err != nil {
		return nil, err
	}
	return s.infos.get(name, func() (fs.FileInfo, error) {
		info, err := fs.Stat(s.FS, name)
		return info, s.explain(name, err)
	})
}

// ReadDir implements fs.ReadDirFS.
func (s *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := s.Budget.Spend(budget.Path, 1); err != nil {
		return nil, err
	}
	entries, err := s.folders.get(name, func() ([]fs.DirEntry, error) {
		entries, err := fs.ReadDir(s.FS, name)
		if err == nil && isEmpty(entries) {
			return entries, s.unfetchedSubmodule(name)
		}
		return entries, s.explain(name, err)
	})
	return entries, cmp.Or(s.Budget.Spend(budget.Path, len(entries)), err)
}

// ReadFile implements fs.ReadFileFS.
func (s *FS) ReadFile(name string) ([]byte, error) {
	file, err := s.File(name)
	if err != nil {
		return nil, err
	}
	return file.Data, nil
}

// File reads a regular file, and refuses one with a flaw.
func (s *FS) File(name string) (*File, error) {
	file, err := s.Verbatim(name)
	if err == nil && file.Flaw != nil {
		return nil, file.Flaw
	}
	return file, err
}

// Verbatim reads a regular file, whatever it holds.
func (s *FS) Verbatim(name string) (*File, error) {
	return s.paid.get(name, func() (*File, error) {
		if err := s.checkReadable(name); err != nil {
			return nil, err
		}
		return s.read(name)
	})
}

func (s *FS) read(name string) (*File, error) {
	return s.files.get(name, func() (*File, error) {
		data, err := fs.ReadFile(s.FS, name)
		if err != nil {
			return nil, s.explain(name, err)
		}
		return &File{Data: data, Digest: Digest(data), Flaw: s.flawOf(name, data), Text: sync.OnceValues(func() (string, error) {
			text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
			return string(text), err
		})}, nil
	})
}

// checkReadable comes before opening, which on a named pipe would never return.
func (s *FS) checkReadable(name string) error {
	info, err := s.Stat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%q is a folder; name a file", name)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%q is a pipe, socket or device; move it out of the way", name)
	case s.entersGit(name):
		if target, _ := s.readLink(name); annexPointer.MatchString(target) {
			return annexed(name)
		}
		return fmt.Errorf("%q is in git's own folder, which may hold credentials; name a file that is committed", name)
	case info.Size() > MaxFileSize:
		return fmt.Errorf("%q is larger than %d MiB; put it in the image or a volume", name, MaxFileSize>>20)
	}
	return s.Budget.Spend(budget.HeldByte, int(info.Size()))
}

func (s *FS) explain(name string, err error) error {
	if err == nil {
		return nil
	}
	switch target, _ := s.readLink(name); {
	case annexPointer.MatchString(target):
		return annexed(name)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return cmp.Or[error](s.unfetchedSubmodule(name), missingError(name))
	case strings.Contains(err.Error(), "path escapes"): // os.Root does not export this error
		return fmt.Errorf("%q follows a link that is absolute or leaves the directory; make the link relative, or copy the file in", name)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot read %q: %w; let the user who runs refit read it", name, fs.ErrPermission)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %q: %w", name, err)
}

type missingError string

func (e missingError) Error() string { return fmt.Sprintf("%q does not exist", string(e)) }
func (missingError) Unwrap() error   { return fs.ErrNotExist }

// memo computes the value for each name once.
type memo[T any] struct{ byName sync.Map }

func (m *memo[T]) get(name string, compute func() (T, error)) (T, error) {
	once, known := m.byName.Load(name)
	if !known {
		once, _ = m.byName.LoadOrStore(name, sync.OnceValues(compute))
	}
	return once.(func() (T, error))()
}
