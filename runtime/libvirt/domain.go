package libvirt

import (
	"cmp"
	"encoding/xml"
	"strings"

	"libvirt.org/go/libvirtxml"

	"refit/runtime"
	"refit/spec"
)

const arch = "x86_64"

// domainXML describes the machine under a name and UUID.
func (m machine) domainXML(name, uuid string) (string, error) {
	metadata, err := xml.Marshal(m.label())
	if err != nil {
		return "", err
	}
	virtType, cpuMode := m.rev.Facts[runtime.FactVirtType], "maximum"
	if virtType == kvm {
		cpuMode = "host-passthrough"
	}
	text, err := (&libvirtxml.Domain{
		Type: virtType, Name: name, UUID: uuid,
		Metadata: &libvirtxml.DomainMetadata{XML: string(metadata)},
		Memory:   &libvirtxml.DomainMemory{Unit: "KiB", Value: uint(cmp.Or(m.Memory, spec.DefaultMemory) >> 10)},
		VCPU:     &libvirtxml.DomainVCPU{Value: uint(max(m.CPUs, 1))},
		OS:       m.boot(),
		Features: &libvirtxml.DomainFeatureList{ACPI: &libvirtxml.DomainFeature{}, APIC: &libvirtxml.DomainFeatureAPIC{}},
		CPU:      &libvirtxml.DomainCPU{Mode: cmp.Or(m.CPUMode, cpuMode)},
		OnCrash:  "destroy",
		Devices:  m.devices(),
	}).Marshal()
	if m.XML != "" { // as text: a parser would drop what it does not know
		text = strings.Replace(text, "</devices>", "  "+m.XML+"\n  </devices>", 1)
	}
	return text + "\n", err
}

func (m machine) boot() *libvirtxml.DomainOS {
	boot := &libvirtxml.DomainOS{
		Type:   &libvirtxml.DomainOSType{Type: "hvm", Arch: arch, Machine: cmp.Or(m.Machine, spec.DefaultMachine)},
		Kernel: m.Kernel, Initrd: m.Initrd, Cmdline: m.Cmdline,
	}
	if m.UEFI {
		boot.Firmware, boot.NVRam = "efi", &libvirtxml.DomainNVRam{NVRam: nvramFile(m.site, m.rev.Name)}
		boot.FirmwareInfo = &libvirtxml.DomainOSFirmwareInfo{Features: []libvirtxml.DomainOSFirmwareFeature{{Name: "secure-boot", Enabled: "no"}}}
	}
	return boot
}

func (m machine) devices() *libvirtxml.DomainDeviceList {
	devices := &libvirtxml.DomainDeviceList{
		Serials: m.serials(), Videos: m.videos(),
		// Without it, a guest whose kernel has panicked counts as running.
		Panics: []libvirtxml.DomainPanic{{Model: "isa"}},
		RNGs: []libvirtxml.DomainRNG{{
			Model: "virtio", Backend: &libvirtxml.DomainRNGBackend{Random: &libvirtxml.DomainRNGBackendRandom{Device: "/dev/urandom"}},
		}},
	}
	for i, disk := range m.disks() {
		devices.Disks = append(devices.Disks, m.diskDevice(disk, 'a'+rune(i)))
	}
	// No CD-ROM: cloud kernels lack the driver for q35's.
	seed := m.diskDevice(spec.Disk{Path: seedFile(m.id), Format: "raw"}, 'z')
	seed.ReadOnly = &libvirtxml.DomainDiskReadOnly{}
	devices.Disks = append(devices.Disks, seed)
	for _, link := range m.interfaces() {
		devices.Interfaces = append(devices.Interfaces, m.interfaceDevice(link))
	}
	return devices
}

// serials are the console, which `virsh console` can use while it is logged, and the port for the proof.
func (m machine) serials() []libvirtxml.DomainSerial {
	return []libvirtxml.DomainSerial{{
		Target: &libvirtxml.DomainSerialTarget{Port: new(uint(0))},
		Source: &libvirtxml.DomainChardevSource{Pty: &libvirtxml.DomainChardevSourcePty{}},
		Log:    &libvirtxml.DomainChardevLog{File: consoleFile(m.id), Append: "off"},
	}, {
		Target: &libvirtxml.DomainSerialTarget{Port: new(uint(1))},
		Source: &libvirtxml.DomainChardevSource{UNIX: &libvirtxml.DomainChardevSourceUNIX{Mode: "bind", Path: socketFile(m.id)}},
	}}
}

func (m machine) diskDevice(disk spec.Disk, letter rune) libvirtxml.DomainDisk {
	source := &libvirtxml.DomainDiskSource{}
	switch path := m.diskPath(disk); {
	case path == "":
		source.Volume = &libvirtxml.DomainDiskSourceVolume{Pool: poolOf(disk), Volume: m.volumeName(disk)}
	case strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/"):
		source.Block = &libvirtxml.DomainDiskSourceBlock{Dev: path}
	default:
		source.File = &libvirtxml.DomainDiskSourceFile{File: path}
	}
	return libvirtxml.DomainDisk{
		Device: "disk", Source: source, Serial: disk.Name,
		Driver: &libvirtxml.DomainDiskDriver{Name: "qemu", Type: cmp.Or(disk.Format, "qcow2")},
		Target: &libvirtxml.DomainDiskTarget{Dev: "vd" + string(letter), Bus: "virtio"},
	}
}

func (m machine) interfaceDevice(link spec.Interface) libvirtxml.DomainInterface {
	device := libvirtxml.DomainInterface{
		Source: &libvirtxml.DomainInterfaceSource{}, MAC: &libvirtxml.DomainInterfaceMAC{Address: link.MAC},
		Model: &libvirtxml.DomainInterfaceModel{Type: "virtio"},
		ROM:   &libvirtxml.DomainROM{Enabled: "no"}, // it never boots from the network
	}
	if link.Bridge == "" {
		device.Source.Network = &libvirtxml.DomainInterfaceSourceNetwork{Network: link.Network}
		return device
	}
	device.Source.Bridge = &libvirtxml.DomainInterfaceSourceBridge{Bridge: link.Bridge}
	device.Target = &libvirtxml.DomainInterfaceTarget{Dev: runtime.GuestLink(link)}
	// A guest assumes 1500 unless it is told.
	if mtu := m.mtus[link.Bridge]; mtu != 0 && mtu != 1500 {
		device.MTU = &libvirtxml.DomainInterfaceMTU{Size: uint(mtu)}
	}
	return device
}
