//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"refit/runtime"
)

func (d *driver) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	rec, err := d.find(ctx, inst.ID)
	if err != nil {
		return err
	}
	reader := &logReader{dir: d.store.place(store.logDir, inst.ID)}
	defer reader.close()
	if opts.Timestamps || !opts.Since.IsZero() {
		reader.times = &lineTimes{since: opts.Since, stamps: opts.Timestamps}
	}
	if opts.ThisStart {
		reader.position = rec.logOffsetAt(inst.StartedAt)
	}
	if opts.After != "" {
		after, err := strconv.ParseInt(opts.After, 10, 64)
		if err != nil {
			return fmt.Errorf("no place in a log: %w", err)
		}
		reader.position = max(reader.position, after)
	}
	if opts.Tail > 0 {
		if err := reader.skipToLast(opts.Tail); err != nil {
			return err
		}
	}
	if !opts.Follow {
		return reader.copyTo(w)
	}
	return poll(ctx, func() (bool, error) {
		_, err := d.find(ctx, inst.ID)
		removed := errors.Is(err, fs.ErrNotExist)
		return removed, reader.copyTo(w)
	})
}

// LogEnd returns an offset in the log.
func (d *driver) LogEnd(_ context.Context, inst runtime.Instance) (string, error) {
	dir := d.store.place(store.logDir, inst.ID)
	offsets, err := segments(dir)
	if len(offsets) == 0 {
		return "0", err
	}
	end := offsets[len(offsets)-1]
	info, err := os.Stat(segmentPath(dir, end))
	if err != nil {
		return "", err
	}
	return strconv.FormatInt(end+info.Size(), 10), nil
}

// logOffsetAt returns where the start at that time began to write. For no time, it is the latest.
func (r record) logOffsetAt(startedAt time.Time) int64 {
	var offset int64
	for _, start := range r.Starts {
		offset = start.LogOffset
		if !startedAt.IsZero() && !start.At.Before(startedAt) {
			break
		}
	}
	return offset
}

type logReader struct {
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

// copyTo writes what the log has gained since the last call.
func (r *logReader) copyTo(w io.Writer) error {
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
func (r *logReader) moveTo(file *os.File, offset int64) {
	if r.times != nil {
		marks, _ := os.Open(marksPath(r.dir, offset)) // without it, lines have no times
		if sameFile(marks, r.marks.file) {
			_ = marks.Close()
		} else {
			_ = r.marks.file.Close()
			r.marks = markReader{file: marks}
		}
	}
	_ = r.file.Close()
	r.file, r.offset, r.position = file, offset, max(r.position, offset)
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (r *logReader) drainTo(w io.Writer) error {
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

// skipToLast moves forward to where only so many lines are left.
func (r *logReader) skipToLast(lines int) error {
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

func (r *logReader) close() {
	_ = r.file.Close() // either may be nil
	_ = r.marks.file.Close()
}
