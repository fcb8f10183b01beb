package spec

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"refit/internal/lazy"
)

type diskEntry struct {
	Base   at[baseEntry] `yaml:"base"`
	Size   at[byteSize]  `yaml:"size"`
	Pool   at[string]    `yaml:"pool"`
	Path   absolutePath  `yaml:"path"`
	Format at[string]    `yaml:"format" enum:"qcow2,raw"`
}

type extraDiskEntry struct {
	Name at[string] `yaml:"name,required"`
	diskEntry
}

type baseEntry struct {
	Path   absolutePath `yaml:",short"`
	URL    webAddress   `yaml:"url,required"`
	SHA256 sha256Text   `yaml:"sha256,required"`
}

func (e diskEntry) disk(r *report, pos Pos) Disk {
	if e.Path != "" {
		return e.existing(r, pos)
	}
	const leastSize, sector = 1 << 20, 1024
	base := e.Base.Value
	switch {
	case e.Format.Valid:
		r.fail(e.Format.Pos, "format belongs to a disk with a path; remove it")
	case e.Size.Valid && e.Size.Value < leastSize:
		r.fail(e.Size.Pos, "size is only %d bytes; write one with its unit, such as 20GiB", e.Size.Value)
	case !e.Size.Valid && !e.Base.Valid:
		r.fail(pos, "this disk has no base, size or path; add one")
	}
	return Disk{
		Base: Base{Path: string(base.Path), URL: string(base.URL), SHA256: string(base.SHA256)},
		Size: (int64(e.Size.Value) + sector - 1) / sector * sector, // as libvirt rounds it
		Pool: unless(e.Pool.Value, DefaultPool),
	}
}

func (e diskEntry) existing(r *report, pos Pos) Disk {
	disk := Disk{Path: string(e.Path), Format: e.Format.Value}
	switch extension := path.Ext(disk.Path); {
	case e.Base.Valid || e.Size.Valid || e.Pool.Valid:
		r.fail(pos, "a disk with a path is used as it is; remove its base, size and pool")
	case strings.HasPrefix(path.Base(disk.Path), VolumePrefix):
		r.fail(pos, "`destroy --data` deletes files that are named like %q; use a copy made with `qemu-img convert -O qcow2`", path.Base(disk.Path))
	case e.Format.Valid:
	case extension == ".qcow2":
		disk.Format = "qcow2"
	case extension == ".raw" || isWithin(disk.Path, "/dev"):
		disk.Format = "raw"
	default:
		r.fail(pos, "the name of %q does not tell its format; add `format: qcow2` or `format: raw`", disk.Path)
	}
	return disk
}

// A disk's name is also its serial number, of which virtio carries 20 bytes.
var diskNames = lazy.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,19}$`)

func (w *draft) extraDisks(entries []at[extraDiskEntry]) []Disk {
	const mostDisks = 24 // vdb to vdy
	var disks []Disk
	named := map[string]Pos{}
	for i, e := range entries {
		name := e.Value.Name
		switch first, repeated := named[name.Value]; {
		case i == mostDisks:
			w.fail(e.Pos, "a VM has at most %d extra disks; add further ones with xml", mostDisks)
		case repeated:
			w.fail(name.Pos, "%q is defined twice, first at %s; rename or remove one", name.Value, first)
		case !diskNames.MatchString(name.Value):
			w.fail(name.Pos, "%q cannot name a disk; write up to 20 letters, digits, - and _", name.Value)
		}
		named[name.Value] = name.Pos
		disk := e.Value.disk(&w.report, e.Pos)
		disk.Name = name.Value
		disks = append(disks, disk)
	}
	return disks
}

// webAddress is an HTTP or HTTPS URL.
type webAddress string

func (v *webAddress) UnmarshalText(text []byte) error {
	if parsed, err := url.Parse(string(text)); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("this is no web address; start it with https://, or write a file's absolute path in place of the whole map")
	}
	*v = webAddress(text)
	return nil
}

// sha256Text is a digest in lower case.
type sha256Text string

var sha256Digests = lazy.MustCompile(`^[0-9a-f]{64}$`)

func (v *sha256Text) UnmarshalText(text []byte) error {
	if *v = sha256Text(strings.TrimPrefix(strings.ToLower(string(text)), "sha256:")); !sha256Digests.MatchString(string(*v)) {
		return fmt.Errorf("%q is no SHA-256; write the 64 digits that sha256sum prints", text)
	}
	return nil
}
