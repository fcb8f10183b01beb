package libvirt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	virt "github.com/digitalocean/go-libvirt"

	"refit/runtime"
	"refit/spec"
)

func (d *driver) Notes(ctx context.Context, rev runtime.Revision) []string {
	notes, _ := ask(ctx, d, func(e *engine) (notes []string, _ error) { // without libvirt, less is said
		if newMachine(d.site, rev).VirtType == "" {
			if obstacle, err := e.kvmObstacle(); err == nil && obstacle != "" {
				notes = append(notes, "virt_type auto is qemu, which is slow, as "+obstacle)
			}
		}
		// Some backup tools undefine a domain while they copy its disk, so this is no reason to replace it.
		if dom, _ := e.predecessor(rev.Name); dom != nil {
			if persistent, err := e.DomainIsPersistent(dom.Domain); err == nil && persistent == 0 {
				notes = append(notes, "its domain was undefined, so only refit can start it again")
			}
		}
		return notes, nil
	})
	return notes
}

func (d *driver) Foresee(ctx context.Context, rev runtime.Revision, replaced *runtime.Revision) []string {
	m := newMachine(d.site, rev)
	notes, err := ask(ctx, d, func(e *engine) ([]string, error) {
		if err := e.check(ctx, m); err != nil || replaced == nil {
			return nil, err
		}
		return append(e.diskNotes(m, newMachine(d.site, *replaced)), e.snapshotNotes(rev.Name)...), nil
	})
	switch {
	case err != nil && !errors.Is(err, runtime.ErrUnavailable):
		return []string{"deploy would fail: " + err.Error()}
	case replaced == nil:
		return nil
	case m.guest().InstanceID() == newMachine(d.site, *replaced).guest().InstanceID():
		return append(notes, "the guest will reboot; of its user_data, only bootcmd runs again")
	}
	return append(notes, "the guest will reboot; cloud-init applies its network config and all of its user_data again, runcmd included")
}

// snapshotNotes warns that libvirt deletes a snapshot only while all of the domain's disks are the same, the seed included.
func (e *engine) snapshotNotes(workload string) []string {
	dom, _ := e.predecessor(workload) // check has reported any error
	if dom == nil {
		return nil
	}
	if internal, _ := e.DomainSnapshotNum(dom.Domain, uint32(virt.DomainSnapshotListInternal)); internal == 0 {
		return nil
	}
	return []string{"its snapshots are kept, but `virsh snapshot-delete` may refuse them afterwards; delete those that you no longer need first"}
}

// diskNotes names the disks that do not simply carry over.
func (e *engine) diskNotes(m, old machine) []string {
	var notes []string
	for _, disk := range m.volumes() {
		if p, err := e.pool(poolOf(disk)); err != nil || !exists(p.path(m.volumeName(disk))) {
			notes = append(notes, fmt.Sprintf("%s does not exist, so it is made anew", m.volumeName(disk)))
		}
	}
	for _, disk := range old.volumes() {
		if !slices.ContainsFunc(m.volumes(), func(kept spec.Disk) bool { return kept.Name == disk.Name }) {
			notes = append(notes, fmt.Sprintf("%s is detached, and stays in the pool %q", m.volumeName(disk), poolOf(disk)))
		}
	}
	return notes
}
