package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"refit/runtime"
)

const (
	// logWindow is how much of the end of a log file is read.
	logWindow = 64 << 10
	// checkedBytes is how much of the end of a log file its checksum covers.
	checkedBytes = 256
	// checksumSuffix makes the key of a file's checksum from its path. No clean path ends so.
	checksumSuffix = "//crc32"
)

// LogSizes notes where each of an instance's log files ends, for NewLogLines. Beside each size is a checksum of
// the last bytes, which shows a file that was rotated or emptied and has grown again.
func LogSizes(ctx context.Context, driver runtime.Driver, inst runtime.Instance, paths []string) map[string]int64 {
	reader, ok := driver.(runtime.FileReader)
	if !ok || len(paths) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	sizes := map[string]int64{}
	for _, path := range paths {
		sizes[path] = 0 // All of a file that cannot be read now counts as new.
		if end, size, err := reader.ReadFileEnd(ctx, inst, path, checkedBytes); err == nil {
			sizes[path], sizes[path+checksumSuffix] = size, checksum(end)
		}
	}
	return sizes
}

// NewLogLines returns the last few lines that each of the subject's log files has gained since LogSizes, each after the file's name.
func NewLogLines(ctx context.Context, s Subject, sizes map[string]int64) []string {
	reader, ok := s.Driver.(runtime.FileReader)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	var lines []string
	for _, path := range s.Rules.FailureLogs {
		end, size, err := reader.ReadFileEnd(ctx, s.Instance, path, logWindow)
		text := string(gained(end, size, sizes[path], sizes[path+checksumSuffix]))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			text = fmt.Sprintf("(cannot be read: %v)", err)
		}
		for _, line := range LastLines(s.Redact(text)) {
			lines = append(lines, path+": "+line)
		}
	}
	return lines
}

// gained returns what is new in the end of a file. It begins with a whole line, so that no secret is cut in two.
func gained(end []byte, size, oldSize, oldChecksum int64) []byte {
	skipped := size - int64(len(end))
	if old := oldSize - skipped; old > 0 && oldSize <= size && checksum(end[:old]) == oldChecksum {
		if oldSize == size {
			return nil
		}
		if i := bytes.LastIndexByte(end[:old], '\n'); i >= 0 {
			return end[i+1:]
		}
	}
	if skipped > 0 {
		_, end, _ = bytes.Cut(end, []byte("\n"))
	}
	return end
}

func checksum(end []byte) int64 {
	return int64(crc32.ChecksumIEEE(end[max(0, len(end)-checkedBytes):]))
}
