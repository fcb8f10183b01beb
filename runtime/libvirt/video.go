package libvirt

import (
	"context"
	"encoding/xml"
	"slices"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"refit/runtime"
)

// videoModels are those that a boot loader can draw on, best first.
var videoModels = []string{"vga", "bochs", "virtio", "cirrus"}

// videoSlot is a PCI slot that libvirt gives out late or never. In its usual one, the video device would move
// others, and a guest's names for its links and its UEFI boot entries depend on where those are.
const videoSlot = 0x1c

// needsVideo is true for a machine that has a boot loader, as GRUB with gfxterm never starts the kernel without
// a video device. One that `xml` asks for takes its place; libvirt adds its own for <graphics>.
func (m machine) needsVideo() bool {
	var own libvirtxml.DomainDeviceList
	_ = xml.Unmarshal([]byte("<devices>"+m.XML+"</devices>"), &own) // libvirt names what is wrong with it
	return m.Kernel == "" && len(own.Videos)+len(own.Graphics) == 0
}

func (m machine) videos() []libvirtxml.DomainVideo {
	if !m.needsVideo() || m.videoModel == "" {
		return nil
	}
	return []libvirtxml.DomainVideo{{
		Model:   libvirtxml.DomainVideoModel{Type: m.videoModel},
		Address: &libvirtxml.DomainAddress{PCI: &libvirtxml.DomainAddressPCI{Slot: new(uint(videoSlot))}},
	}}
}

// videoModel returns the best model that this host's QEMU has, or "".
func (e *engine) videoModel(m machine) (string, error) {
	text, err := e.ConnectGetDomainCapabilities(nil, virt.OptString{arch}, nil, virt.OptString{m.rev.Facts[runtime.FactVirtType]}, 0)
	if err != nil {
		return "", err
	}
	return bestVideoModel(text)
}

func bestVideoModel(capabilities string) (string, error) {
	var offered struct {
		Models []string `xml:"devices>video>enum>value"`
	}
	err := xml.Unmarshal([]byte(capabilities), &offered)
	for _, model := range videoModels {
		if slices.Contains(offered.Models, model) {
			return model, err
		}
	}
	return "", err
}

// lacksVideo reports whether the instance has a boot loader and no video device, as refit once defined them all.
func (d *driver) lacksVideo(ctx context.Context, inst runtime.Instance) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second) // the last answer of a wait needs it most
	defer cancel()
	lacks, _ := ask(ctx, d, func(e *engine) (bool, error) { // without libvirt, less is said
		dom, err := e.find(inst)
		if dom == nil {
			return false, err
		}
		var described libvirtxml.Domain
		text, err := e.DomainGetXMLDesc(dom.Domain, 0)
		if err == nil {
			err = described.Unmarshal(text)
		}
		return err == nil && described.OS.Kernel == "" && len(described.Devices.Videos) == 0, err
	})
	return lacks
}
