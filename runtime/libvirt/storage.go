package libvirt

import (
	"context"
	"path/filepath"
	"slices"

	"refit/runtime"
	"refit/spec"
)

func (d *driver) Storage(ctx context.Context, rev runtime.Revision) ([]runtime.Storage, error) {
	return ask(ctx, d, func(e *engine) ([]runtime.Storage, error) {
		m := newMachine(d.site, rev)
		pools, err := e.poolsWith(0)
		if err != nil {
			return nil, err
		}
		present, err := e.presentDisks(m)
		if err != nil {
			return nil, err
		}
		var all []runtime.Storage
		for _, disk := range m.disks() {
			s := runtime.Storage{Name: "disk " + disk.Path, Path: disk.Path}
			if disk.Path == "" {
				s = m.locate(disk, pools, present[disk.Name].given)
			}
			if now := present[disk.Name]; now.moved() {
				s.Path, s.Missing = now.path, false
			}
			s.Missing = s.Missing || !exists(s.Path)
			all = append(all, s)
			if disk.Path == "" { // the image under any other may be on the network, where no file shows it
				all = append(all, baseOf(s)...)
			}
		}
		return all, nil
	})
}

// locate finds a disk that refit makes: in whichever active pool has it, or else where it would be. given is
// where its domain had it, if it has one.
func (m machine) locate(disk spec.Disk, pools []pool, given string) runtime.Storage {
	name := m.volumeName(disk)
	s := runtime.Storage{Name: "disk " + name, Path: given, Missing: true}
	if i := slices.IndexFunc(pools, func(p pool) bool { return p.Name == poolOf(disk) }); i >= 0 {
		s.Path, s.Missing = pools[i].path(name), !pools[i].active
	}
	if s.Missing || !exists(s.Path) {
		// Stage tells how to go on with one that is in another pool than the spec says.
		if i := slices.IndexFunc(pools, func(p pool) bool { return p.active && exists(p.path(name)) }); i >= 0 {
			s.Path, s.Missing = pools[i].path(name), false
		}
	}
	return s
}

// baseOf lists the image under a disk, if it has one: the lowest, or the first that is gone.
func baseOf(disk runtime.Storage) []runtime.Storage {
	chain := imagesUnder(disk.Path)
	if len(chain) == 0 {
		return nil
	}
	lowest := chain[len(chain)-1]
	return []runtime.Storage{{Name: "base of " + disk.Name, Path: lowest, Missing: !exists(lowest)}}
}

// presentDisk is a disk of the machine as its domain has it.
type presentDisk struct {
	// given is the file that refit gave the domain. path is the one that it writes to now, or "" once it is detached.
	given, path string
}

func (p presentDisk) moved() bool { return p.path != "" && p.path != p.given }

// presentDisks returns, by their names, those of the machine's disks that the workload's domain has been given.
func (e *engine) presentDisks(m machine) (map[string]presentDisk, error) {
	domains, err := e.domains(m.rev.Name)
	i := slices.IndexFunc(domains, func(d domain) bool { return !d.isSpare() })
	if i < 0 {
		return nil, err
	}
	attached, err := e.attached(domains[i].Domain)
	present := map[string]presentDisk{}
	for path := range domains[i].label.Details.Disks {
		disk, kept := m.diskAt(path)
		if !kept {
			continue
		}
		// An external snapshot or a block copy changes a disk's file, and keeps its serial.
		j := slices.IndexFunc(attached, func(a attachment) bool { return a.path == path })
		if j < 0 {
			j = slices.IndexFunc(attached, func(a attachment) bool { return a.serial == disk.Name && (disk.Name != "" || a.target == "vda") })
		}
		if present[disk.Name] = (presentDisk{given: path}); j >= 0 {
			present[disk.Name] = presentDisk{path, attached[j].path}
		}
	}
	return present, unlessGone(err)
}

// diskAt returns the machine's disk that a domain of an earlier revision had at this path.
func (m machine) diskAt(path string) (spec.Disk, bool) {
	for _, disk := range m.disks() {
		if disk.Path == path || disk.Path == "" && m.volumeName(disk) == filepath.Base(path) {
			return disk, true
		}
	}
	return spec.Disk{}, false
}

// Retain does nothing: a disk keeps its copy of its base, and the other files that a VM needs are the operator's.
func (*driver) Retain(context.Context, string, []runtime.Tag) error { return nil }

// Retained fails if, say, the revision's kernel has been deleted.
func (d *driver) Retained(ctx context.Context, rev runtime.Revision) error {
	rev.Restoring = true
	return d.use(ctx, func(e *engine) error { return e.check(ctx, newMachine(d.site, rev)) })
}
