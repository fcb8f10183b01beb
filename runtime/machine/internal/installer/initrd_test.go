package installer

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
)

func TestArchiveHasTheProgram(t *testing.T) {
	for _, program := range []string{"1", "12", "123", "1234"} {
		cpio := func() io.Reader {
			return archive(io.NewSectionReader(strings.NewReader(program), 0, int64(len(program))))
		}
		data, err := io.ReadAll(cpio())
		check(t, err)
		check(t, iotest.TestReader(cpio(), data))

		var name string
		found := false
		for len(data) > 0 {
			field := func(i int) int64 {
				n, err := strconv.ParseInt(string(data[6+8*i:][:8]), 16, 64)
				check(t, err)
				return n
			}
			name = string(data[110:][:field(11)-1])
			start := roundUp(110+field(11), 4)
			found = found || string(data[:6]) == "070701" && name == "refit" && field(1) == 0o100755 && string(data[start:][:field(6)]) == program
			data = data[roundUp(start+field(6), 4):]
		}
		if !found || name != "TRAILER!!!" {
			t.Errorf("%q: found is %t, and the last entry %q", program, found, name)
		}
	}
}

func TestCheckELF(t *testing.T) {
	checkOne := func(machine elf.Machine, second elf.ProgType) error {
		header := elf.Header64{Machine: uint16(machine), Phoff: 64, Phentsize: 56, Phnum: 2}
		header.Ident[elf.EI_CLASS] = byte(elf.ELFCLASS64)
		var file bytes.Buffer
		check(t, binary.Write(&file, le, header))
		check(t, binary.Write(&file, le, []elf.Prog64{{Type: uint32(elf.PT_PHDR)}, {Type: uint32(second)}}))
		return checkELF(bytes.NewReader(file.Bytes()))
	}
	check(t, checkOne(elf.EM_X86_64, elf.PT_LOAD))
	wantError(t, checkOne(elf.EM_X86_64, elf.PT_INTERP), ErrDynamic)
	if err := checkOne(elf.EM_AARCH64, elf.PT_LOAD); err == nil || !strings.Contains(err.Error(), "amd64") {
		t.Errorf("for arm64, got %v", err)
	}
}
