//go:build linux

package process

import (
	"slices"

	"github.com/prometheus/procfs"
)

// Supervised lists the sites that have a supervisor running, whatever their state folder. It leaves out
// those in containers, and those of users whom this one may not signal.
func Supervised() ([]SupervisedSite, error) {
	procs, err := procfs.AllProcs()
	var sites []SupervisedSite
	for _, proc := range procs {
		if _, marked := markOn(proc); !marked {
			continue
		}
		_, dir := supervisorArgs(proc)
		status, err := proc.NewStatus()
		// Any user can choose the arguments of a setuid program, which must not pass for one of root's.
		if dir == "" || err != nil || len(status.NSpids) > 1 || status.UIDs[0] != status.UIDs[1] {
			continue
		}
		if site := (SupervisedSite{dir, uint32(status.UIDs[0]), uint32(status.GIDs[0])}); !slices.Contains(sites, site) {
			sites = append(sites, site)
		}
	}
	return sites, err
}
