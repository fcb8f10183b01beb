package installer

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// selfPath is the running binary, even after an upgrade has replaced its file.
const selfPath = "/proc/self/exe"

// self stays open from the first Initrd on.
var self struct {
	sync.Mutex
	file *os.File
}

// ErrDynamic is only a warning, as such a binary does run on an initrd that has its libraries.
var ErrDynamic = errors.New("this refit is linked dynamically, so as the servers' installer it starts only if the initrd has a matching libc; " +
	"use a release, or build it with CGO_ENABLED=0")

// CheckBinary says why this binary cannot be the installer, or may not be (ErrDynamic). Otherwise it returns nil.
func CheckBinary() error {
	file, err := os.Open(selfPath)
	if err != nil {
		return fmt.Errorf("refit is its own installer, which needs Linux and /proc: %w", err)
	}
	defer file.Close()
	return checkELF(file)
}

func checkELF(file io.ReaderAt) error {
	read := func(at uint64, into any) error {
		return binary.Read(io.NewSectionReader(file, int64(at), int64(binary.Size(into))), le, into)
	}
	var header elf.Header64
	if err := read(0, &header); err != nil {
		return fmt.Errorf("reading refit's own binary: %w", err)
	}
	if elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Machine(header.Machine) != elf.EM_X86_64 {
		return errors.New("this refit cannot be the servers' installer, as it is not built for amd64; install machines from an amd64 host")
	}
	for i := range uint64(header.Phnum) {
		var program elf.Prog64
		if err := read(header.Phoff+i*uint64(header.Phentsize), &program); err != nil {
			return fmt.Errorf("reading refit's own binary: %w", err)
		}
		if elf.ProgType(program.Type) == elf.PT_INTERP {
			return ErrDynamic
		}
	}
	return nil
}

// Initrd returns a cpio archive with this binary as /refit, padded to a multiple of 4 bytes. It is read from the
// binary as it is sent. ReadAt and Size may be used by many at once. It fails if CheckBinary does, except for ErrDynamic.
func Initrd() (_ *io.SectionReader, err error) {
	if err := CheckBinary(); err != nil && !errors.Is(err, ErrDynamic) {
		return nil, err
	}
	self.Lock()
	defer self.Unlock()
	if self.file == nil {
		if self.file, err = os.Open(selfPath); err != nil {
			return nil, err
		}
	}
	info, err := self.file.Stat()
	if err != nil {
		return nil, err
	}
	return archive(io.NewSectionReader(self.file, 0, info.Size())), nil
}

// archive wraps a program in a cpio of the "newc" format.
func archive(program *io.SectionReader) *io.SectionReader {
	const folder, charDevice, regular = 0o040000, 0o020000, 0o100000
	var before, after bytes.Buffer
	inode := 0
	entry := func(to *bytes.Buffer, name string, mode, size int64, major, minor int) {
		inode++
		header := fmt.Sprintf("070701%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%s\x00",
			inode, mode, 0, 0, 1, 0, size, 0, 0, major, minor, len(name)+1, 0, name)
		to.WriteString(header)
		to.Write(make([]byte, -len(header)&3))
	}
	// A Go program does not start without one of these for its standard streams.
	entry(&before, "dev", folder|0o755, 0, 0, 0)
	entry(&before, "dev/console", charDevice|0o600, 0, 5, 1)
	entry(&before, "dev/null", charDevice|0o666, 0, 1, 3)
	entry(&before, binaryPath[1:], regular|0o755, program.Size(), 0, 0)
	after.Write(make([]byte, -program.Size()&3))
	entry(&after, "TRAILER!!!", 0, 0, 0, 0)

	whole := concatenation{bytes.NewReader(before.Bytes()), program, bytes.NewReader(after.Bytes())}
	return io.NewSectionReader(whole, 0, int64(before.Len())+program.Size()+int64(after.Len()))
}

type concatenation []interface {
	io.ReaderAt
	Size() int64
}

func (c concatenation) ReadAt(p []byte, at int64) (int, error) {
	total := 0
	for _, part := range c {
		if want := min(int64(len(p)-total), part.Size()-at); want > 0 {
			n, err := part.ReadAt(p[total:][:want], at)
			if total += n; int64(n) < want {
				return total, err
			}
		}
		at = max(0, at-part.Size())
	}
	if total < len(p) {
		return total, io.EOF
	}
	return total, nil
}
