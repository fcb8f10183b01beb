package libvirt

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"

	virt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// imagesUnder lists the files that a qcow2 image lies over. libvirt tells only for a running
// domain or within a pool. A file that cannot be read lies over none.
func imagesUnder(path string) []string {
	const deepest = 200 // as in libvirt
	var chain []string
	for path = backingOf(path); path != "" && len(chain) < deepest; path = backingOf(path) {
		chain = append(chain, path)
	}
	return chain
}

func backingOf(path string) string {
	image, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer image.Close()
	var header struct {
		Magic      [4]byte
		Version    uint32
		NameOffset int64
		NameLength uint32
	}
	const longestName = 1023
	if binary.Read(image, binary.BigEndian, &header) != nil || string(header.Magic[:]) != "QFI\xfb" ||
		header.NameOffset == 0 || header.NameLength > longestName {
		return ""
	}
	name := make([]byte, header.NameLength)
	if _, err := image.ReadAt(name, header.NameOffset); err != nil {
		return ""
	}
	if filepath.IsAbs(string(name)) {
		return string(name)
	}
	return filepath.Join(filepath.Dir(path), string(name))
}

// attachment is a disk as a domain has it.
type attachment struct {
	// path is "" for one that is no file or device of this host's.
	path, target, serial string
	// exclusive is set if the guest writes to it, and shares it with no other.
	exclusive bool
	// mirror is set while a block job writes it to a second file too.
	mirror *libvirtxml.DomainDiskMirror
}

func (e *engine) attached(dom virt.Domain) ([]attachment, error) {
	var described libvirtxml.Domain
	text, err := e.DomainGetXMLDesc(dom, 0)
	if err == nil {
		err = described.Unmarshal(text)
	}
	if err != nil {
		return nil, err
	}
	var disks []attachment
	for _, disk := range described.Devices.Disks {
		a := attachment{
			target: disk.Target.Dev, serial: disk.Serial,
			exclusive: disk.ReadOnly == nil && disk.Shareable == nil, mirror: disk.Mirror,
		}
		switch source := disk.Source; {
		case source == nil:
			continue
		case source.File != nil:
			a.path = source.File.File
		case source.Block != nil:
			a.path = source.Block.Dev
		case source.Volume != nil:
			if p, err := e.pool(source.Volume.Pool); err == nil { // other sorts of pool hold none of ours
				a.path = p.path(source.Volume.Volume)
			}
		}
		disks = append(disks, a)
	}
	return disks, nil
}

// disksOf returns the files and devices that a domain has as disks.
func (e *engine) disksOf(dom virt.Domain) (paths []string, _ error) {
	disks, err := e.attached(dom)
	for _, disk := range disks {
		if disk.path != "" {
			paths = append(paths, disk.path)
		}
	}
	return paths, unlessGone(err)
}

// overlayOf finds a snapshot of a disk, which virsh makes beside it under a name that starts alike.
func overlayOf(path string) string {
	files, _ := filesIn(filepath.Dir(path), strings.TrimSuffix(filepath.Base(path), "qcow2")) // the disk itself has been found there
	for _, file := range files {
		if slices.Contains(imagesUnder(file), path) {
			return file
		}
	}
	return ""
}
