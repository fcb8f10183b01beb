//go:build linux

package logfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Beside each segment lies a file with a mark for each write to it. A segment from an earlier release has none.
func marksPath(dir string, offset int64) string {
	return filepath.Join(dir, fmt.Sprintf("%016d%s", offset, marksSuffix))
}

// timeMark says when a part of a segment was written. It is stored as three big-endian numbers of 4, 4 and 8 bytes.
type timeMark struct {
	start, length uint32
	unixNano      int64
}

const (
	markSize = 16
	// marksSuffix ends in the version of that format.
	marksSuffix = ".times1"
)

func (m timeMark) bytes() []byte {
	order := binary.BigEndian
	return order.AppendUint64(order.AppendUint32(order.AppendUint32(nil, m.start), m.length), uint64(m.unixNano))
}

// openMarks opens a segment's marks for writing, and returns their size. It drops one that a full disk has cut short.
func openMarks(dir string, offset int64) (*os.File, int64) {
	file, err := os.OpenFile(marksPath(dir, offset), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, 0
	}
	size, _ := file.Seek(0, io.SeekEnd)
	return file, size - size%markSize
}

// markReader follows the marks of one segment.
type markReader struct {
	file  *os.File
	read  int64
	marks []timeMark
}

// update reads the marks that have been added. One replaces any for the same bytes, as those were lost or never written.
func (r *markReader) update() {
	if r.file == nil {
		return
	}
	added, _ := io.ReadAll(io.NewSectionReader(r.file, r.read, 2*segmentSize)) // without them, lines have no times
	for order := binary.BigEndian; len(added) >= markSize; added, r.read = added[markSize:], r.read+markSize {
		m := timeMark{order.Uint32(added), order.Uint32(added[4:]), int64(order.Uint64(added[8:]))}
		if m.length > 0 { // a power cut can leave zeros
			r.marks = append(r.marks[:r.before(int64(m.start))], m)
		}
	}
}

// before counts the marks that start before a position in the segment.
func (r *markReader) before(position int64) int {
	n, _ := slices.BinarySearchFunc(r.marks, position, func(m timeMark, position int64) int { return cmp.Compare(int64(m.start), position) })
	return n
}

// timeOf returns when the byte at a position in the segment was written, or the zero time.
func (r *markReader) timeOf(position int64) time.Time {
	if n := r.before(position + 1); n > 0 && position < int64(r.marks[n-1].start)+int64(r.marks[n-1].length) {
		return time.Unix(0, r.marks[n-1].unixNano)
	}
	return time.Time{}
}

// lineTimes selects and stamps lines by the time of their first byte.
type lineTimes struct {
	since  time.Time
	stamps bool
	// midLine is set after an unfinished line, and skipping if that is left out.
	midLine, skipping bool
}

// apply returns what to show of text, which lies at a position in the segment of these marks.
func (l *lineTimes) apply(text []byte, position int64, marks *markReader) (shown []byte) {
	for line := range bytes.Lines(text) {
		if !l.midLine {
			at := marks.timeOf(position)
			if l.skipping = !at.IsZero() && at.Before(l.since); l.stamps && !l.skipping {
				shown = append(at.UTC().AppendFormat(shown, time.RFC3339Nano), ' ')
			}
		}
		if !l.skipping {
			shown = append(shown, line...)
		}
		l.midLine, position = line[len(line)-1] != '\n', position+int64(len(line))
	}
	return shown
}
