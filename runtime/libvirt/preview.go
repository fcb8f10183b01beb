package libvirt

import (
	"cmp"

	"refit/runtime"
	"refit/runtime/internal/cloudinit"
	"refit/runtime/internal/ownership"
	"refit/spec"
)

// Preview returns the domain's XML and cloud-init's documents. It shows `virt_type: auto` as kvm, and names
// disks by pool: only the host knows better.
func (d *driver) Preview(rev runtime.Revision) ([]spec.File, error) {
	m := newMachine(d.site, rev)
	m.id = ownership.IDPrefix(d.site.Name, rev.Name) + "preview"
	m.rev.Facts = runtime.Facts{runtime.FactVirtType: cmp.Or(m.VirtType, kvm)}
	text, err := m.domainXML(domainName(d.site, rev.Name), m.uuid())
	if err = cmp.Or(err, m.guest().Check()); err != nil {
		return nil, err
	}
	files := []spec.File{{Path: "domain.xml", Content: []byte(text), Mode: 0o644}}
	return append(files, cloudinit.Preview(m.guest().Documents())...), nil
}
