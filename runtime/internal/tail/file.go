package tail

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// ErrNotRegular is the error for a folder, a device or a pipe. None of them is a file that keeps a log.
var ErrNotRegular = fmt.Errorf("not a regular file: %w", fs.ErrNotExist)

// File returns up to limit bytes from the end of a regular file in root, and its size. It follows no link out of
// root, as a workload could so have refit quote a file that is not its own.
func File(root *os.Root, name string, limit int) (end []byte, size int64, err error) {
	if target, _ := root.Readlink(name); IsDevicePath(target) {
		return nil, 0, ErrNotRegular
	}
	// Opening a device or a pipe has effects, so this looks first.
	if info, err := root.Stat(name); err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, ErrNotRegular
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	return End(file, limit)
}

// IsDevicePath reports whether a link's target is such as /dev/stderr, which leads somewhere else for each reader.
func IsDevicePath(target string) bool {
	return strings.HasPrefix(target, "/dev/") || strings.HasPrefix(target, "/proc/")
}

// OpenFile is a file on this host or in a guest.
type OpenFile interface {
	io.ReaderAt
	Stat() (fs.FileInfo, error)
}

// End is File for one that is open.
func End(file OpenFile, limit int) (end []byte, size int64, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, ErrNotRegular
	}
	offset := max(0, info.Size()-int64(limit))
	end = make([]byte, info.Size()-offset)
	n, err := file.ReadAt(end, offset)
	if errors.Is(err, io.EOF) { // It has just been cut short.
		err = nil
	}
	return end[:n], offset + int64(n), err
}
