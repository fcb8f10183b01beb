package spec

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"
)

type vmEntry struct {
	commonKeys
	VirtType        string               `yaml:"virt_type" enum:"auto,kvm,qemu"`
	CPUs            at[int]              `yaml:"cpus"`
	Memory          at[byteSize]         `yaml:"memory"`
	CPUMode         at[string]           `yaml:"cpu_mode" enum:"host-passthrough,host-model,maximum"`
	Machine         string               `yaml:"machine"`
	UUID            uuidText             `yaml:"uuid"`
	Firmware        string               `yaml:"firmware" enum:"bios,uefi"`
	Disk            at[diskEntry]        `yaml:"disk"`
	Disks           []at[extraDiskEntry] `yaml:"disks"`
	Kernel          absolutePath         `yaml:"kernel"`
	Initrd          absolutePath         `yaml:"initrd"`
	Cmdline         string               `yaml:"cmdline"`
	Interfaces      []at[interfaceEntry] `yaml:"interfaces"`
	UserData        documentEntry        `yaml:"user_data"`
	NetworkConfig   documentEntry        `yaml:"network_config"`
	XML             deviceXML            `yaml:"xml"`
	StopGracePeriod *duration            `yaml:"stop_grace_period"`
}

func (e *vmEntry) define(w *draft) Definition {
	wellWritten := len(w.problems) == 0
	v := &VM{
		VirtType: unless(e.VirtType, "auto"), CPUMode: e.CPUMode.Value, Machine: unless(e.Machine, DefaultMachine),
		UUID: string(e.UUID), UEFI: e.Firmware == "uefi", XML: string(e.XML),
		Kernel: string(e.Kernel), Initrd: string(e.Initrd), Cmdline: strings.TrimSpace(e.Cmdline),
		Disks: w.extraDisks(e.Disks), Interfaces: w.interfaces(e.Interfaces, ""), NoAutostart: w.Rules.Replicas > 0,
	}
	if e.Disk.Valid {
		v.Disk = new(e.Disk.Value.disk(&w.report, e.Disk.Pos))
	}
	v.StopGracePeriod = ownGracePeriod(e.StopGracePeriod)
	cpus, memory := w.guestSize(e.CPUs, e.Memory)
	if cpus > 1 {
		v.CPUs = cpus
	}
	if memory != DefaultMemory {
		v.Memory = memory
	}
	w.guestFiles(e.Files, map[string]documentEntry{UserDataPath: e.UserData, NetworkConfigPath: e.NetworkConfig})

	switch {
	case !wellWritten: // what seems to be missing may only be misspelt
	case v.Kernel == "" && (v.Initrd != "" || v.Cmdline != ""):
		w.fail(w.Pos, "%s has an initrd or cmdline but no kernel; add one, or remove them to boot from the disk", w)
	case v.Kernel == "" && v.Disk == nil && v.XML == "":
		w.fail(w.Pos, "%s has nothing to boot; add `disk: {base: IMAGE}`, or a kernel", w)
	}
	if v.VirtType == "qemu" && v.CPUMode == "host-passthrough" {
		w.fail(e.CPUMode.Pos, "host-passthrough needs KVM; remove cpu_mode, or change virt_type")
	}
	if e.NetworkConfig.Valid && slices.ContainsFunc(v.Interfaces, func(link Interface) bool { return link.Address == AutoAddress }) {
		w.fail(e.NetworkConfig.Pos, "a network_config of your own cannot know an address from a pool; remove it, or write the address")
	}
	if len(w.Rules.Ready.Exec) > 0 {
		w.fail(e.Ready.Pos, "refit runs no command in a VM; use port or log in place of exec")
	}
	return v
}

// uuidText is a UUID in its standard spelling.
type uuidText string

func (v *uuidText) UnmarshalText(text []byte) error {
	id, err := uuid.ParseBytes(text)
	if err != nil {
		return fmt.Errorf("%q is no UUID; write one as uuidgen prints it", text)
	}
	*v = uuidText(id.String())
	return nil
}

// deviceXML is a run of whole elements, so that it cannot reach outside the element that it is put in.
type deviceXML string

func (v *deviceXML) UnmarshalText(text []byte) error {
	*v = deviceXML(strings.TrimSpace(string(text)))
	for elements := xml.NewDecoder(strings.NewReader(string(*v))); ; {
		token, err := elements.Token()
		switch token := token.(type) {
		case xml.StartElement:
			if err = elements.Skip(); token.Name.Local == "devices" || token.Name.Local == "domain" {
				err = fmt.Errorf("it has <%s> around it", token.Name.Local)
			}
		case xml.CharData:
			if strings.TrimSpace(string(token)) != "" {
				err = errors.New("it has text outside an element")
			}
		case xml.ProcInst, xml.Directive:
			err = errors.New("it has a declaration")
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w; write whole children of libvirt's <devices>, such as <watchdog model='i6300esb'/>", err)
		}
	}
}
