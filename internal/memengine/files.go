package memengine

import (
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"refit/runtime"
	"refit/spec"
)

// mounts are a revision's files as one run sees them. A Reloadable one has those that Dir led to when it
// began. As with Docker's mounts, a write in place shows at once, and a rename or removal never does.
type mounts struct {
	files []spec.File
	open  map[string]*os.File
}

// mount leaves out a file that is missing, so that reading it fails.
func mount(rev runtime.Revision) mounts {
	if !rev.Reloadable {
		return mounts{files: rev.Files}
	}
	m := mounts{open: map[string]*os.File{}}
	for _, file := range rev.Files {
		if handle, err := os.Open(filepath.Join(rev.Dir, file.Path)); err == nil {
			m.open[file.Path] = handle
		}
	}
	return m
}

func (m mounts) close() {
	for _, handle := range m.open {
		handle.Close()
	}
}

// ReadFile returns what one of its files holds now.
func (p Process) ReadFile(path string) ([]byte, error) { return p.mounts.read(path) }

func (m mounts) read(path string) ([]byte, error) {
	if handle := m.open[path]; handle != nil {
		return io.ReadAll(io.NewSectionReader(handle, 0, math.MaxInt64))
	}
	if i := slices.IndexFunc(m.files, func(file spec.File) bool { return file.Path == path }); i >= 0 {
		return m.files[i].Content, nil
	}
	return nil, fs.ErrNotExist
}
