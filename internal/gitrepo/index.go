package gitrepo

import (
	"bytes"
	"encoding/binary"

	"refit/internal/lazy"
)

// entry is a path in git's index.
type entry struct {
	path     string
	unmerged bool
}

var usesSHA256 = lazy.MustCompile(`(?im)^\s*objectformat\s*=\s*sha256`)

// readIndex lists the entries, and reports whether those are all. Running git instead would cost each save a process,
// and would run as root what the repository's config names. The format is in gitformat-index(5).
func readIndex(gitDir string) ([]entry, bool) {
	const headerSize, statSize, extendedFlag, stageMask = 12, 40, 0x4000, 0x3000
	data := readFile(gitDir, "index")
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return nil, false
	}
	flagsAt := statSize + 20
	if usesSHA256.MatchString(readText(commonDir(gitDir), "config")) {
		flagsAt = statSize + 32
	}
	version, count, rest := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:]), data[headerSize:]
	var entries []entry
	for previous := ""; count > 0; count-- {
		if len(rest) < flagsAt+4 {
			return nil, false
		}
		flags, at := binary.BigEndian.Uint16(rest[flagsAt:]), flagsAt+2
		if flags&extendedFlag != 0 {
			at += 2
		}
		shared := ""
		if version == 4 { // a path starts as the one before it does
			dropped, size := offsetNumber(rest[at:])
			if dropped > len(previous) {
				return nil, false
			}
			shared, at = previous[:len(previous)-dropped], at+size
		}
		name, _, ended := bytes.Cut(rest[at:], []byte{0})
		if at += len(name) + 1; version < 4 {
			at = (at + 7) &^ 7
		}
		if !ended || at > len(rest) {
			return nil, false
		}
		previous, rest = shared+string(name), rest[at:]
		entries = append(entries, entry{previous, flags&stageMask != 0})
	}
	return entries, !bytes.HasPrefix(rest, []byte("link")) // a split index has most entries in another file
}

// offsetNumber decodes git's variable-length number, of which three bytes cover any path.
func offsetNumber(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 3)] {
		if value += int(b & 0x7f); b&0x80 == 0 {
			return value, i + 1
		}
		value = (value + 1) << 7
	}
	return value, 0
}
