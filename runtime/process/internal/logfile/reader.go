//go:build linux

package logfile

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"refit/runtime/internal/tail"
)

// Reader follows a log through its rotations.
type Reader struct {
	dir      string
	position int64
	// file is the segment read last, which begins at offset. It is kept open so that an instance's
	// last words can be read after its removal.
	file   *os.File
	offset int64
	// times is nil unless they are asked for. marks are then those of file.
	times *lineTimes
	marks markReader
}

// NewReader reads from an offset on. It leaves out the lines from before since, and with stamps begins each with its time.
func NewReader(dir string, offset int64, since time.Time, stamps bool) *Reader {
	r := &Reader{dir: dir, position: offset}
	if stamps || !since.IsZero() {
		r.times = &lineTimes{since: since, stamps: stamps}
	}
	return r
}

// End returns the offset after a log's last byte.
func End(dir string) (int64, error) {
	offsets, err := segments(dir)
	if len(offsets) == 0 {
		return 0, err
	}
	last := offsets[len(offsets)-1]
	info, err := os.Stat(segmentPath(dir, last))
	if err != nil {
		return 0, err
	}
	return last + info.Size(), nil
}

// CopyTo writes what the log has gained since the last call.
func (r *Reader) CopyTo(w io.Writer) error {
	offsets, err := segments(r.dir)
	if err != nil {
		return err
	}
	if err := r.drainTo(w); err != nil {
		return err
	}
	for i, offset := range offsets {
		if i+1 < len(offsets) && offsets[i+1] <= r.position {
			continue
		}
		file, err := os.Open(segmentPath(r.dir, offset))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		r.moveTo(file, offset)
		if err := r.drainTo(w); err != nil {
			return err
		}
	}
	return nil
}

// moveTo makes file the segment that is read. It may be the same one again.
func (r *Reader) moveTo(file *os.File, offset int64) {
	if r.times != nil {
		marks, _ := os.Open(marksPath(r.dir, offset)) // without it, lines have no times
		if tail.SameFile(marks, r.marks.file) {
			_ = marks.Close()
		} else {
			_ = r.marks.file.Close()
			r.marks = markReader{file: marks}
		}
	}
	_ = r.file.Close()
	r.file, r.offset, r.position = file, offset, max(r.position, offset)
}

func (r *Reader) drainTo(w io.Writer) error {
	if r.file == nil {
		return nil
	}
	unread := io.NewSectionReader(r.file, r.position-r.offset, math.MaxInt32)
	if r.times == nil {
		n, err := io.Copy(w, unread)
		r.position += n
		return err
	}
	for chunk := make([]byte, 32<<10); ; {
		n, err := unread.Read(chunk)
		if n == 0 {
			return ignoreEOF(err)
		}
		r.marks.update()
		shown := r.times.apply(chunk[:n], r.position-r.offset, &r.marks)
		if r.position += int64(n); len(shown) > 0 {
			if _, err := w.Write(shown); err != nil {
				return err
			}
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// SkipToLast moves forward to where only so many lines are left.
func (r *Reader) SkipToLast(lines int) error {
	offsets, err := segments(r.dir)
	if err != nil {
		return err
	}
	atEnd := true
	for _, offset := range slices.Backward(offsets) {
		content, err := os.ReadFile(segmentPath(r.dir, offset))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for i, b := range slices.Backward(content) {
			if b == '\n' && !atEnd {
				if lines--; lines == 0 {
					r.position = max(r.position, offset+int64(i)+1)
					return nil
				}
			}
			atEnd = false
		}
	}
	return nil
}

func (r *Reader) Close() {
	_ = r.file.Close() // either may be nil
	_ = r.marks.file.Close()
}
