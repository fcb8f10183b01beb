package libvirt

import (
	"cmp"
	"path"
	"slices"

	"github.com/google/uuid"

	"refit/runtime"
	"refit/runtime/internal/cloudinit"
	"refit/runtime/internal/ownership"
	"refit/spec"
)

// machine is one instance of a revision, before libvirt has it.
type machine struct {
	*spec.VM
	site runtime.Site
	rev  runtime.Revision
	id   string
	// poolFolders maps the pools that its disks lie in to their folders. A preview has none.
	poolFolders map[string]string
	// mtus maps its bridges to their MTUs. A preview has none either.
	mtus map[string]int
	// videoModel is one that the host's QEMU has. A preview takes the best.
	videoModel string
}

func newMachine(site runtime.Site, rev runtime.Revision) machine {
	return machine{
		VM: rev.Definition.(*spec.VM), site: site, rev: rev, id: ownership.NewID(site.Name, rev.Name),
		poolFolders: map[string]string{}, mtus: map[string]int{}, videoModel: videoModels[0],
	}
}

func (m machine) uuid() string {
	return cmp.Or(m.UUID, uuid.NewSHA1(uuid.NameSpaceURL, []byte(m.site.Identity(m.rev.Name))).String())
}

func (m machine) interfaces() []spec.Interface { return m.rev.Interfaces(m.site) }

func (m machine) disks() []spec.Disk {
	if m.Disk == nil {
		return m.Disks
	}
	return append([]spec.Disk{*m.Disk}, m.Disks...)
}

// volumes are the disks that refit makes.
func (m machine) volumes() []spec.Disk {
	return slices.DeleteFunc(slices.Clone(m.disks()), func(disk spec.Disk) bool { return disk.Path != "" })
}

func poolOf(disk spec.Disk) string { return cmp.Or(disk.Pool, spec.DefaultPool) }

func (m machine) volumeName(disk spec.Disk) string {
	if disk.Name == "" {
		return dataPrefix(m.site) + m.rev.Name + ".disk.qcow2"
	}
	return dataPrefix(m.site) + m.rev.Name + ".disk-" + disk.Name + ".qcow2"
}

// diskPath returns where the disk lies, or "" for a volume in a preview.
func (m machine) diskPath(disk spec.Disk) string {
	if folder := m.poolFolders[poolOf(disk)]; disk.Path == "" && folder != "" {
		return path.Join(folder, m.volumeName(disk))
	}
	return disk.Path
}

func (m machine) guest() cloudinit.Guest {
	return cloudinit.Guest{
		Name: m.rev.Name, Interfaces: m.interfaces(), Files: m.rev.Files,
		Cloned: m.Disk != nil && m.Disk.Base != spec.Base{}, Proof: proofOf(m.id, m.rev.Hash),
	}
}

func (m machine) label() label {
	d := details{Facts: m.rev.Facts, Claims: m.rev.Claims, UUID: m.uuid(), Grace: m.GracePeriod(), NoAutostart: m.NoAutostart, Disks: map[string]int64{}}
	for _, link := range m.interfaces() {
		for _, address := range link.FixedAddresses() {
			d.Addresses = append(d.Addresses, address.Addr().String())
		}
		d.DHCP = d.DHCP || link.Address == ""
	}
	for _, disk := range m.disks() {
		if path := m.diskPath(disk); path != "" {
			d.Disks[path] = disk.Size
		}
	}
	return label{Namespace: namespace, Format: format, Site: m.site.Name, Name: m.rev.Name, Hash: m.rev.Hash, ID: m.id, Details: d}
}
