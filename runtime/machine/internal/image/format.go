package image

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"refit/runtime/internal/engineerr"
	"refit/runtime/machine/internal/installer"
)

const (
	qcow2Magic = "QFI\xfb"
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
	if what := c.mistake(); what != "" {
		return engineerr.Refused("its image is %s", what)
	}
	err := installer.CheckImage(installer.Image{Path: c.Path, Gzip: c.Gzip, Size: c.DiskSize})
	if errors.Is(err, installer.ErrBadImage) {
		return engineerr.Refused("%v; use an image of a whole disk that can boot by UEFI, such as a distribution's cloud image", err)
	}
	return err
}

// mistake says what the file is if that is no disk image, and what to do.
func (c content) mistake() string {
	if errors.Is(c.damage, io.ErrUnexpectedEOF) {
		return "a gzip file that was cut short; fetch or pack it again"
	} else if c.damage != nil {
		return "a damaged gzip file (" + c.damage.Error() + "); fetch or pack it again"
	}
	for _, format := range otherFormats {
		if c.has(format.offset, format.magic) {
			return format.what
		}
	}
	if isWebPage(c.head) {
		return webPage
	}
	return ""
}
