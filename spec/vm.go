package spec

import "time"

// What a VM has unless it says otherwise.
const (
	DefaultMemory  = 1 << 30
	DefaultMachine = "q35"
	DefaultPool    = "default"
)

// VolumePrefix starts the name of every file that refit keeps in a libvirt pool.
const VolumePrefix = "refit."

// VM is a libvirt domain.
type VM struct {
	// VirtType is "kvm" or "qemu"; empty means auto.
	VirtType string `json:"virt_type,omitempty"`
	CPUs     int    `json:"cpus,omitempty"`   // 0 means 1
	Memory   int64  `json:"memory,omitempty"` // in bytes
	// CPUMode is libvirt's; empty means host-passthrough under KVM and maximum under QEMU.
	CPUMode string `json:"cpu_mode,omitempty"`
	Machine string `json:"machine,omitempty"`
	// UUID is empty to derive one from the site, the host and the name.
	UUID string `json:"uuid,omitempty"`
	UEFI bool   `json:"uefi,omitempty"`
	// Disk is nil for a guest that runs from its initrd.
	Disk  *Disk  `json:"disk,omitempty"`
	Disks []Disk `json:"disks,omitempty"`
	// Kernel and Initrd are absolute paths on the host.
	Kernel     string      `json:"kernel,omitempty"`
	Initrd     string      `json:"initrd,omitempty"`
	Cmdline    string      `json:"cmdline,omitempty"`
	Interfaces []Interface `json:"interfaces,omitempty"`
	// XML is further children of the domain's <devices>.
	XML string `json:"xml,omitempty"`
	// NoAutostart is set for a replica, which may have moved by the next boot.
	NoAutostart bool `json:"no_autostart,omitempty"`
	// StopGracePeriod is nil for the default.
	StopGracePeriod *time.Duration `json:"stop_grace_period,omitempty"`
}

// Disk is a volume that refit makes, empty or over a base, or else an existing disk at Path.
type Disk struct {
	// Name tells the extra disks apart, so that reordering them mixes no data up.
	Name string `json:"name,omitempty"`
	Base Base   `json:"base,omitzero"`
	// Size is in bytes; 0 means the base's.
	Size int64  `json:"size,omitempty"`
	Pool string `json:"pool,omitempty"`
	// Path is used in place and never deleted. Its Format, "raw" or "qcow2", is never guessed from
	// its content, which the guest controls.
	Path   string `json:"path,omitempty"`
	Format string `json:"format,omitempty"`
}

// Base is an image: an absolute Path on the host, or a URL with its SHA256.
type Base struct {
	Path   string `json:"path,omitempty"`
	URL    string `json:"url,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
}

// Kind implements Definition.
func (*VM) Kind() Kind { return KindVM }

// Claims implements Definition.
func (v *VM) Claims(Ready) []string {
	var claims []string
	add := func(what, value string) {
		if value != "" {
			claims = append(claims, what+" "+value)
		}
	}
	add("uuid", v.UUID)
	if v.Disk != nil {
		add("disk", v.Disk.Path)
	}
	for _, disk := range v.Disks {
		add("disk", disk.Path)
	}
	return append(claims, interfaceClaims(v.Interfaces)...)
}

func (v *VM) interfaces() []Interface { return v.Interfaces }

// GracePeriod implements Definition.
func (v *VM) GracePeriod() time.Duration { return guestGracePeriod(v.StopGracePeriod) }
