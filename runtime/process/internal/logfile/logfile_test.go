//go:build linux

package logfile

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAFollowerMissesNothingAcrossRotationAndRemoval(t *testing.T) {
	dir := t.TempDir() + "/log"
	writer, reader := OpenWriter(dir), &Reader{dir: dir}
	defer reader.Close()
	var written, read strings.Builder
	for i := range 20 {
		chunk := strings.Repeat(fmt.Sprint(i%10), segmentSize/3)
		written.WriteString(chunk)
		fmt.Fprint(writer, chunk)
		if i == 19 {
			if err := os.RemoveAll(dir); err != nil {
				t.Fatal(err)
			}
		}
		if err := reader.CopyTo(&read); err != nil {
			t.Fatal(err)
		}
	}
	if read.String() != written.String() {
		t.Errorf("read %d bytes of %d", read.Len(), written.Len())
	}
}

// readTimes reads a log as --timestamps and --since do.
func readTimes(t *testing.T, dir string, since time.Time) string {
	t.Helper()
	reader := &Reader{dir: dir, times: &lineTimes{since: since, stamps: true}}
	defer reader.Close()
	var out strings.Builder
	if err := reader.CopyTo(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTheFormatOfALogsTimesNeverChanges(t *testing.T) {
	dir := t.TempDir()
	marks := "\x00\x00\x00\x04\x00\x00\x00\x06\x00\x00\x00\x00\x3b\x9a\xca\x00" + "\x00\x00\x00\x0a\x00\x00\x00\x08\x00\x00\x00\x00\x77\x35\x94\x01"
	if err := errors.Join(
		os.WriteFile(dir+"/0000000000000000.log", []byte("old\none\ntwo\nthree\nolder release\n"), 0o600),
		os.WriteFile(dir+"/0000000000000000.times1", []byte(marks+"cut"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	const old, early, late = "0001-01-01T00:00:00Z old\n", "1970-01-01T00:00:01Z one\n1970-01-01T00:00:01Z two\n",
		"1970-01-01T00:00:02.000000001Z three\n0001-01-01T00:00:00Z older release\n"
	if got := readTimes(t, dir, time.Time{}); got != old+early+late {
		t.Errorf("got %q", got)
	}
	if got := readTimes(t, dir, time.Unix(2, 0)); got != old+late {
		t.Errorf("since the second write, got %q", got)
	}

	began := time.Now()
	fmt.Fprintln(OpenWriter(dir), "new")
	stamp, found := strings.CutSuffix(strings.TrimPrefix(readTimes(t, dir, time.Time{}), old+early+late), " new\n")
	if at, err := time.Parse(time.RFC3339Nano, stamp); !found || err != nil || at.Before(began.Round(0)) {
		t.Errorf("a line that was added has the time %q", stamp)
	}
}

func TestALogsTimesAreBoundedAndFollowItsRotation(t *testing.T) {
	dir := t.TempDir()
	writer := OpenWriter(dir)
	for range segmentSize/markSize + 1 {
		fmt.Fprintln(writer)
	}
	if offsets, _ := segments(dir); len(offsets) != 2 {
		t.Errorf("many small writes gave the segments %v", offsets)
	}
	for range 2 * keptSegments {
		fmt.Fprintln(writer, strings.Repeat("x", segmentSize-1))
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2*keptSegments {
		t.Errorf("the folder has %v", entries)
	}
	if out := readTimes(t, dir, time.Time{}); strings.Count(out, "Z x") != keptSegments || strings.Contains(out, "0001-") {
		t.Errorf("read %d bytes, from %.60q", len(out), out)
	}
}
