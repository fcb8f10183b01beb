package libvirt

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"
	"libvirt.org/go/libvirtxml"

	"refit/runtime"
)

var _ runtime.Comparer = (*driver)(nil)

func (d *driver) Compare(ctx context.Context, original runtime.Original, rev runtime.Revision) (runtime.Comparison, error) {
	return ask(ctx, d, func(e *engine) (runtime.Comparison, error) {
		dom, err := e.DomainLookupByUUID(virt.UUID(uuid.MustParse(original.ID)))
		if err != nil {
			return runtime.Comparison{}, err
		}
		c, err := e.compare(dom, newMachine(e.site, rev))
		return runtime.Comparison{Differences: c.differences}, err
	})
}

// comparison sets a domain that refit did not make against the one that it would define in its place.
type comparison struct {
	differences, dataLeft []string
}

func (c *comparison) differ(format string, args ...any) {
	c.differences = append(c.differences, fmt.Sprintf(format, args...))
}

func (c *comparison) change(what, before, after string) {
	if before != after {
		c.differ("%s changes from %s to %s", what, cmp.Or(before, "none"), cmp.Or(after, "none"))
	}
}

func (e *engine) compare(dom virt.Domain, m machine) (c comparison, err error) {
	var live, defined, gets libvirtxml.Domain
	liveText, liveErr := e.DomainGetXMLDesc(dom, 0)
	definedText, definedErr := e.DomainGetXMLDesc(dom, virt.DomainXMLInactive)
	text, err := m.domainXML(dom.Name, m.uuid())
	if err := errors.Join(liveErr, definedErr, err); err != nil {
		return c, err
	}
	if err := errors.Join(live.Unmarshal(liveText), defined.Unmarshal(definedText), gets.Unmarshal(text)); err != nil {
		return c, err
	}
	// A disk may be attached only to the running guest, or only for its next start.
	e.compareDisks(&c, slices.Concat(live.Devices.Disks, defined.Devices.Disks), gets.Devices.Disks, m.rev.Name)
	c.compareDevices(live.Devices, gets.Devices, m.rev.Name)
	c.compareMachine(live, gets)
	return c, nil
}

// diskSource is a disk's real path or, for one on the network, its protocol and name. It is empty for an empty drive.
func (e *engine) diskSource(disk libvirtxml.DomainDisk) string {
	var name string
	switch source := cmp.Or(disk.Source, &libvirtxml.DomainDiskSource{}); {
	case source.File != nil:
		name = source.File.File
	case source.Block != nil:
		name = source.Block.Dev
	case source.Dir != nil:
		name = source.Dir.Dir
	case source.Network != nil:
		return source.Network.Protocol + ":" + source.Network.Name
	case source.Volume != nil:
		if name = e.pathOfVolume(source.Volume); name == "" {
			return source.Volume.Volume + " of the pool " + source.Volume.Pool
		}
	case disk.Device == "disk" || disk.Device == "lun":
		text, _ := xml.Marshal(source) // it was parsed from XML
		return string(text)
	}
	if real, err := filepath.EvalSymlinks(name); err == nil && name != "" {
		return real
	}
	return name
}

// pathOfVolume is empty if the volume cannot be found.
func (e *engine) pathOfVolume(source *libvirtxml.DomainDiskSourceVolume) string {
	pool, err := e.StoragePoolLookupByName(source.Pool)
	if err != nil {
		return ""
	}
	volume, err := e.StorageVolLookupByName(pool, source.Volume)
	if err != nil {
		return ""
	}
	name, _ := e.StorageVolGetPath(volume)
	return name
}

func (e *engine) compareDisks(c *comparison, had, gets []libvirtxml.DomainDisk, workload string) {
	format := func(disk libvirtxml.DomainDisk) string {
		return cmp.Or(cmp.Or(disk.Driver, &libvirtxml.DomainDiskDriver{}).Type, "raw")
	}
	seen := map[string]bool{"": true}
	for _, before := range had {
		source := e.diskSource(before)
		if seen[source] {
			continue
		}
		seen[source] = true
		switch i := slices.IndexFunc(gets, func(disk libvirtxml.DomainDisk) bool { return e.diskSource(disk) == source }); {
		case i < 0 && before.ReadOnly != nil:
			c.differ("it loses the read-only %s %s", before.Device, source)
		case i < 0:
			c.dataLeft = append(c.dataLeft, fmt.Sprintf(
				"it has the disk %s, which %s would not get; name it as a `path` under `disk` or `disks`, write it under `xml`, or detach it", source, workload))
		case format(before) != format(gets[i]):
			c.dataLeft = append(c.dataLeft, fmt.Sprintf(
				"its disk %s is %s, which %s would read as %s; write `format: %[2]s`", source, format(before), workload, format(gets[i])))
		case gets[i].Target != nil:
			c.change("the device of "+source, before.Target.Dev, gets[i].Target.Dev)
		}
	}
}

func (c *comparison) compareDevices(had, gets *libvirtxml.DomainDeviceList, workload string) {
	folder := func(f libvirtxml.DomainFilesystem) string {
		if f.Source == nil || f.Source.Mount == nil {
			return ""
		}
		return path.Clean(f.Source.Mount.Dir)
	}
	for _, shared := range had.Filesystems {
		switch {
		case slices.ContainsFunc(gets.Filesystems, func(f libvirtxml.DomainFilesystem) bool { return folder(f) == folder(shared) }):
		case shared.ReadOnly != nil:
			c.differ("it loses the read-only shared folder %s", folder(shared))
		default:
			c.dataLeft = append(c.dataLeft, fmt.Sprintf("it has the shared folder %s, which %s would not get; write it under `xml`", folder(shared), workload))
		}
	}
	if slices.ContainsFunc(had.TPMs, func(tpm libvirtxml.DomainTPM) bool { return tpm.Backend != nil && tpm.Backend.Emulator != nil }) {
		c.dataLeft = append(c.dataLeft, "it has an emulated TPM, whose keys libvirt deletes with the domain; see that the guest can start without them")
	}
	for _, link := range had.Interfaces {
		i := slices.IndexFunc(gets.Interfaces, func(other libvirtxml.DomainInterface) bool {
			return other.MAC != nil && strings.EqualFold(other.MAC.Address, link.MAC.Address)
		})
		if i < 0 {
			c.differ("it loses the interface %s on %s; write that `mac` to keep its address", link.MAC.Address, attachedTo(link))
		} else {
			c.change("the network of "+link.MAC.Address, attachedTo(link), attachedTo(gets.Interfaces[i]))
		}
	}
	c.change("the number of the host's devices that it has", fmt.Sprint(len(had.Hostdevs)), fmt.Sprint(len(gets.Hostdevs)))
	if len(had.Graphics) > len(gets.Graphics) {
		c.differ("it loses its VNC or SPICE display; write that under `xml`")
	}
}

func attachedTo(link libvirtxml.DomainInterface) string {
	switch source := cmp.Or(link.Source, &libvirtxml.DomainInterfaceSource{}); {
	case source.Network != nil:
		return source.Network.Network
	case source.Bridge != nil:
		return source.Bridge.Bridge
	case source.Direct != nil:
		return source.Direct.Dev
	}
	return "another kind of network"
}

func (c *comparison) compareMachine(had, gets libvirtxml.Domain) {
	c.change("uuid", had.UUID, strings.ToLower(gets.UUID))
	// libvirt gives memory in KiB, as refit does.
	c.change("memory", fmt.Sprint(had.Memory.Value>>10, "MiB"), fmt.Sprint(gets.Memory.Value>>10, "MiB"))
	c.change("cpus", fmt.Sprint(cmp.Or(had.VCPU.Current, had.VCPU.Value)), fmt.Sprint(gets.VCPU.Value))
	if strings.Contains(had.OS.Type.Machine, "q35") != strings.Contains(gets.OS.Type.Machine, "q35") {
		c.change("machine", had.OS.Type.Machine, gets.OS.Type.Machine)
	}
	wasUEFI, isUEFI := had.OS.Firmware == "efi" || had.OS.NVRam != nil, gets.OS.Firmware == "efi"
	if c.change("uefi", fmt.Sprint(wasUEFI), fmt.Sprint(isUEFI)); wasUEFI && isUEFI {
		c.differ("its UEFI variables, such as its boot entries, start afresh")
	}
}
