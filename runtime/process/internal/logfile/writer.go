//go:build linux

package logfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"refit/internal/statefile"
)

// A log is one stream of bytes, of which the last few segments are kept. A segment's file is named
// for its offset in the stream, so rotation renames nothing and an offset stays good.
const (
	segmentSize  = 1 << 20
	keptSegments = 4
)

func segmentPath(dir string, offset int64) string {
	return filepath.Join(dir, fmt.Sprintf("%016d.log", offset))
}

// segments returns the offsets of a log's segments, in order.
func segments(dir string) ([]int64, error) {
	entries, err := os.ReadDir(dir)
	var offsets []int64
	for _, entry := range entries {
		if offset, err := strconv.ParseInt(strings.TrimSuffix(entry.Name(), ".log"), 10, 64); err == nil {
			offsets = append(offsets, offset)
		}
	}
	return offsets, statefile.IgnoreMissing(err)
}

// Writer appends to a log. It drops what it cannot store, as a full disk must not block or kill the command.
type Writer struct {
	dir string

	mu sync.Mutex
	// file is the segment from offset to offset+size, or nil until it has been opened.
	file         *os.File
	offset, size int64
	midLine      bool
	// marks has the segment's times, in marksSize bytes. Without it, they are lost.
	marks     *os.File
	marksSize int64
}

// OpenWriter opens a log for writing, after what earlier supervisors wrote.
func OpenWriter(dir string) *Writer {
	w := &Writer{dir: dir}
	if offsets, _ := segments(dir); len(offsets) > 0 {
		w.offset = offsets[len(offsets)-1]
	}
	w.openLocked()
	return w
}

func (w *Writer) openLocked() {
	if os.MkdirAll(w.dir, 0o700) != nil {
		return
	}
	file, err := os.OpenFile(segmentPath(w.dir, w.offset), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	w.file = file
	w.size, _ = file.Seek(0, io.SeekEnd)
	_ = w.marks.Close()
	w.marks, w.marksSize = openMarks(w.dir, w.offset)
}

func (w *Writer) rotateLocked() {
	_ = w.file.Close()
	w.file, w.offset, w.size = nil, w.offset+w.size, 0
	offsets, _ := segments(w.dir)
	for _, offset := range offsets[:max(0, len(offsets)+1-keptSegments)] {
		_ = os.Remove(segmentPath(w.dir, offset))
	}
	// This also finds the marks of segments that another program has taken away.
	entries, _ := os.ReadDir(w.dir)
	for _, entry := range entries {
		if name, isMarks := strings.CutSuffix(entry.Name(), marksSuffix); isMarks {
			if _, err := os.Stat(filepath.Join(w.dir, name+".log")); errors.Is(err, fs.ErrNotExist) {
				_ = os.Remove(filepath.Join(w.dir, entry.Name()))
			}
		}
	}
}

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writeLocked(p)
	return len(p), nil
}

func (w *Writer) writeLocked(p []byte) {
	if w.size > 0 && (w.size+int64(len(p)) > segmentSize || w.marksSize >= segmentSize) || w.rotatedByOthers() {
		w.rotateLocked()
	}
	if w.file == nil {
		w.openLocked()
	}
	// The mark comes first, so that a reader finds one for all that it has read.
	marked, _ := w.marks.WriteAt(timeMark{uint32(w.size), uint32(len(p)), time.Now().UnixNano()}.bytes(), w.marksSize)
	if n, _ := w.file.Write(p); n > 0 {
		w.marksSize += int64(marked - marked%markSize)
		w.size += int64(n)
		w.midLine = p[n-1] != '\n'
	}
}

// rotatedByOthers reports whether the segment has been renamed or cut short, as logrotate does.
// Offsets in it then no longer hold. One that was deleted is left to Restore.
func (w *Writer) rotatedByOthers() bool {
	open, err := w.file.Stat()
	if err != nil || open.Sys().(*syscall.Stat_t).Nlink == 0 {
		return false
	}
	named, err := os.Stat(segmentPath(w.dir, w.offset))
	return err != nil || !os.SameFile(open, named) || open.Size() < w.size
}

// BeginLine ends an unfinished line, and returns the offset of what is written next.
func (w *Writer) BeginLine() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.midLine {
		w.writeLocked([]byte("\n"))
	}
	return w.offset + w.size
}

// Restore brings the current segment back, from the open file, if it has been deleted.
func (w *Writer) Restore() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := os.Stat(segmentPath(w.dir, w.offset)); w.file == nil || !errors.Is(err, fs.ErrNotExist) {
		return
	}
	deleted, size := w.file, w.size
	if w.openLocked(); w.file != deleted {
		w.size, _ = io.Copy(w.file, io.NewSectionReader(deleted, 0, size))
		_ = deleted.Close()
	}
}
