package installer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// sysfs is the folder where it is mounted.
type sysfs string

// read returns an attribute without its padding, or "" if there is none.
func (s sysfs) read(path ...string) string {
	data, _ := os.ReadFile(s.path(path...))
	return printable(string(data), 1<<16)
}

func (s sysfs) number(path ...string) int64 {
	n, _ := strconv.ParseInt(s.read(path...), 10, 64)
	return n
}

func (s sysfs) has(path ...string) bool {
	_, err := os.Stat(s.path(path...))
	return err == nil
}

func (s sysfs) names(path ...string) []string {
	entries, _ := os.ReadDir(s.path(path...))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (s sysfs) path(path ...string) string { return filepath.Join(string(s), filepath.Join(path...)) }

func (s sysfs) inventory() inventory {
	found := inventory{UUID: strings.ToLower(s.read("class/dmi/id/product_uuid")), Disks: s.disks()}
	for _, name := range s.names("class/net") {
		if s.has("class/net", name, "device") {
			found.MACs = append(found.MACs, s.read("class/net", name, "address"))
		}
	}
	return found.cleaned()
}

func (s sysfs) disks() []disk {
	var disks, paths []disk
	pathCount := map[string]int{}
	for _, name := range s.names("block") {
		if !s.isDisk(name) {
			continue
		}
		var d disk
		d.Name, d.Serial = name, s.serial(name)
		d.Model = cmp.Or(s.read("block", name, "device/model"), s.read("block", name, "device/name"))
		d.Size = s.number("block", name, "size") * 512 // whatever the sectors' size
		d.SectorSize = s.number("block", name, "queue/logical_block_size")
		d.ReadOnly = s.read("block", name, "ro") == "1"
		if s.read("block", name, "hidden") == "1" {
			paths = append(paths, d)
			pathCount[d.Serial]++
		} else {
			disks = append(disks, d)
		}
	}
	// Many NVMe disks have one hidden path. One with more may be shared with other servers, and counts as several.
	return append(disks, slices.DeleteFunc(paths, func(d disk) bool { return pathCount[d.Serial] == 1 })...)
}

// isDisk leaves out loop, RAM and mapped devices, floppy and optical drives, and the small extra areas of an eMMC.
func (s sysfs) isDisk(name string) bool {
	const scsiOptical = "5"
	if area, isMMC := strings.CutPrefix(name, "mmcblk"); isMMC && strings.Trim(area, "0123456789") != "" {
		return false
	}
	return s.has("block", name, "device") && !strings.HasPrefix(name, "fd") && s.read("block", name, "device/type") != scsiOptical
}

// serial looks where virtio has it, then NVMe and MMC, and then SCSI, SAS and SATA.
func (s sysfs) serial(name string) string {
	if serial := cmp.Or(s.read("block", name, "serial"), s.read("block", name, "device/serial")); serial != "" {
		return serial
	}
	page, _ := os.ReadFile(s.path("block", name, "device/vpd_pg80"))
	if len(page) < 4 || page[1] != 0x80 {
		return ""
	}
	return printable(string(page[4:min(len(page), 4+int(binary.BigEndian.Uint16(page[2:])))]), maxNameLength)
}

// probing reports whether an NVMe controller is still starting. Its driver does that after modprobe has returned.
func (s sysfs) probing() bool {
	return slices.ContainsFunc(s.names("class/nvme"), func(name string) bool {
		return slices.Contains([]string{"new", "resetting", "connecting"}, s.read("class/nvme", name, "state"))
	})
}

// newAliases returns the module aliases of the devices that are not in seen, and adds those devices to it.
func (s sysfs) newAliases(seen map[string]bool) []string {
	var aliases []string
	for _, bus := range s.names("bus") {
		for _, name := range s.names("bus", bus, "devices") {
			if seen[bus+"/"+name] {
				continue
			}
			seen[bus+"/"+name] = true
			// Some, such as MMC cards, have no modalias file.
			uevent, _ := os.ReadFile(s.path("bus", bus, "devices", name, "uevent"))
			for line := range strings.Lines(string(uevent)) {
				if alias, found := strings.CutPrefix(line, "MODALIAS="); found {
					aliases = append(aliases, strings.TrimSpace(alias))
				}
			}
		}
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}

// hasSeed reports whether a disk or one of its partitions has a filesystem that cloud-init would take for a seed.
func (s sysfs) hasSeed(dev, name string) bool {
	partitions := slices.DeleteFunc(s.names("block", name), func(entry string) bool { return !strings.HasPrefix(entry, name) })
	return slices.ContainsFunc(append(partitions, name), func(name string) bool {
		file, err := os.Open(devicePath(dev, name))
		if err != nil {
			return false
		}
		defer file.Close()
		start := make([]byte, isoDescriptor+2048)
		_, _ = io.ReadFull(file, start) // what cannot be read has no label
		labelled := func(at, size int) bool {
			return strings.EqualFold(printable(string(start[at:at+size]), size), "cidata")
		}
		const fat16Label, fat32Label = 43, 71
		return isISO(start) && labelled(isoDescriptor+40, 32) || labelled(fat16Label, 11) || labelled(fat32Label, 11)
	})
}

const isoDescriptor = 16 * 2048

func isISO(filesystem []byte) bool {
	return len(filesystem) > isoDescriptor && bytes.HasPrefix(filesystem[isoDescriptor:], []byte("\x01CD001"))
}

// devicePath undoes sysfs's spelling of a slash in a name.
func devicePath(dev, name string) string {
	return filepath.Join(dev, strings.ReplaceAll(name, "!", "/"))
}
