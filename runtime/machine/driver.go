// Package machine runs workloads as installs on physical servers.
//
// A server's record says what its disk holds and whether a network boot is under way, and is written before the act
// that it announces. Only install.go orders a disk to be erased, and only power.go sends commands to a BMC.
package machine

import (
	"path/filepath"
	"sync"
	"sync/atomic"

	"refit/runtime"
	"refit/runtime/machine/internal/installer"
	"refit/spec"
)

// recordsDir lies outside the state folders, so that every site sees which servers the others hold.
const recordsDir = "/var/lib/refit-host/servers"

type driver struct {
	site                 runtime.Site
	recordsDir, locksDir string
	outside              outside
	hardware             atomic.Pointer[spec.Hardware]
	// seenOn has the time at which a BMC last said "on", by the folder of its record.
	seenOn sync.Map
	// refusals has the last refusal of each login, by its spec.BMC.
	refusals sync.Map
}

var _ interface {
	runtime.Installer
	runtime.Prover
	runtime.Logger
	runtime.Previewer
	runtime.Examiner
	runtime.Purger
} = (*driver)(nil)

// New returns the driver of a site's machines.
func New(site runtime.Site) runtime.Driver {
	return newDriver(site, recordsDir, filepath.Join(runtime.HostRunDir, "servers"), lan{new(sync.Map)})
}

func newDriver(site runtime.Site, records, locks string, outside outside) *driver {
	d := &driver{site: site, recordsDir: records, locksDir: locks, outside: outside}
	d.UseHardware(spec.Hardware{})
	return d
}

// RunInstaller returns at once, unless this process is pid 1 of a server that refit has booted from the network.
func RunInstaller() { installer.Main() }

func (d *driver) UseHardware(hardware spec.Hardware) { d.hardware.Store(&hardware) }

func (d *driver) netboot() spec.Netboot { return d.hardware.Load().Netboot }

func (d *driver) imagesDir() string { return filepath.Join(d.site.StateDir, "images") }
