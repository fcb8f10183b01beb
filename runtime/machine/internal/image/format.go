package image

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strings"

	"refit/runtime/internal/engineerr"
)

const (
	sectorSize = 512
	qcow2Magic = "QFI\xfb"
	gptMagic   = "EFI PART"
	webPage    = "a web page, such as a login or a list of files; give the address of the file itself"
)

// otherFormats are what people mistake for a disk image, by the bytes at an offset.
var otherFormats = []struct {
	offset      int
	magic, what string
}{
	{0, "\xfd7zXZ\x00", "packed with xz; unpack it with `unxz`, and give that file, as it is or in gzip"},
	{0, "\x28\xb5\x2f\xfd", "packed with zstd; unpack it with `unzstd`, and give that file, as it is or in gzip"},
	{0, "BZh", "packed with bzip2; unpack it with `bunzip2`, and give that file, as it is or in gzip"},
	{0, "\x1f\x8b", "packed with gzip twice; unpack it once with `gunzip`, and give that file"},
	{0, qcow2Magic, "a qcow2 image in gzip; unpack it with `gunzip`, and give that file"},
	{0, "PK\x03\x04", "a zip archive; unpack it with `unzip`, and give the disk image in it"},
	{257, "ustar", "a tar archive; unpack it with `tar -xf`, and give the disk image in it"},
	{0, "KDMV", "a VMDK image; convert it with `qemu-img convert -f vmdk -O raw IMAGE disk.raw`"},
	{0, "vhdxfile", "a VHDX image; convert it with `qemu-img convert -f vhdx -O raw IMAGE disk.raw`"},
	{0, "conectix", "a VHD image; convert it with `qemu-img convert -f vpc -O raw IMAGE disk.raw`"},
	{64, "\x7f\x10\xda\xbe", "a VDI image; convert it with `qemu-img convert -f vdi -O raw IMAGE disk.raw`"},
	{0, "version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"},
	{32769, "CD001", "an ISO, which holds an installer and no installed system; use the distribution's cloud image"},
}

func (c content) has(offset int, magic string) bool {
	return offset < len(c.head) && bytes.HasPrefix(c.head[offset:], []byte(magic))
}

func (c content) isQCOW2() bool { return !c.Gzip && c.has(0, qcow2Magic) }

func isWebPage(head []byte) bool {
	kind := http.DetectContentType(bytes.TrimPrefix(head, []byte("\uFEFF")))
	return strings.HasPrefix(kind, "text/html") || strings.HasPrefix(kind, "text/xml")
}

// check says why the installer could not make a bootable disk of it.
func (c content) check() error {
	problem := c.problem()
	if problem == "" {
		return nil
	}
	return engineerr.Refused("its image %s", problem)
}

func (c content) problem() string {
	if errors.Is(c.damage, io.ErrUnexpectedEOF) {
		return "is a gzip file that was cut short; fetch or pack it again"
	} else if c.damage != nil {
		return "is a damaged gzip file (" + c.damage.Error() + "); fetch or pack it again"
	}
	for _, format := range otherFormats {
		if c.has(format.offset, format.magic) {
			return "is " + format.what
		}
	}
	switch {
	case c.DiskSize == 0:
		return "is empty"
	case c.has(sectorSize, gptMagic):
		return c.tableProblem()
	case isWebPage(c.head):
		return "is " + webPage
	case c.has(4096, gptMagic):
		return "is made for disks with sectors of 4096 bytes; use one for sectors of 512"
	case c.has(510, "\x55\xaa"):
		return "has an MBR partition table, and refit needs a GPT to add its seed to; use an image that can boot by UEFI, as those have one"
	}
	return "has no partition table; use an image of a whole disk with a GPT, not one of a file system"
}

// tableProblem checks the primary GPT. The offsets are those of the UEFI specification.
func (c content) tableProblem() string {
	const damaged = "has a damaged GPT; check it with `sgdisk --verify`"
	if len(c.head) < 2*sectorSize {
		return damaged
	}
	order, header := binary.LittleEndian, slices.Clone(c.head[sectorSize:2*sectorSize])
	headerSize, headerSum := order.Uint32(header[12:]), order.Uint32(header[16:])
	clear(header[16:20])
	if headerSize < 92 || headerSize > sectorSize || crc32.ChecksumIEEE(header[:headerSize]) != headerSum {
		return damaged
	}
	first, count, entrySize := order.Uint64(header[72:]), uint64(order.Uint32(header[80:])), uint64(order.Uint32(header[84:]))
	if entrySize < 128 {
		return damaged
	}
	if first > headSize || count > headSize || first*sectorSize+count*entrySize > uint64(len(c.head)) {
		return "has a GPT that does not lie within its first MiB, or is cut short; use another image"
	}
	entries := c.head[first*sectorSize:][:count*entrySize]
	if crc32.ChecksumIEEE(entries) != order.Uint32(header[88:]) {
		return damaged
	}
	var used uint64
	for entry := range slices.Chunk(entries, int(entrySize)) {
		if [16]byte(entry) == [16]byte{} {
			continue
		}
		if used++; order.Uint64(entry[40:]) >= uint64(c.DiskSize/sectorSize) {
			return "ends before its partitions do, so it was cut short; fetch or copy it again"
		}
	}
	switch used {
	case 0:
		return "has no partitions; use an image with an installed system"
	case count:
		return "has no free entry in its GPT for refit's seed; enlarge the table with `sgdisk --resize-table 128`"
	}
	return ""
}
