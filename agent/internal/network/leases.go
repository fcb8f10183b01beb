package network

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/spec"
)

// LeasesFile has the leases of all sites. It lies outside the state folders, which may differ or be lost.
const LeasesFile = "/var/lib/refit-host/leases.json"

// Leases is one site's access to the host's leases.
type Leases struct {
	Path, LockPath string
	Site           runtime.Site
	Link           Link
	// Fleet is nil for a host on its own.
	Fleet FleetLeases
}

// Link tells who answers on a bridge, as runtime.Bridges does.
type Link interface {
	Holder(ctx context.Context, bridge string, address netip.Addr, own string) (string, error)
	MACHolder(bridge, mac string) (string, error)
}

type lease struct {
	Bridge   string     `json:"bridge"`
	Address  netip.Addr `json:"address"`
	Site     string     `json:"site"`
	Workload string     `json:"workload"`
	Kind     spec.Kind  `json:"kind"`
	// Fact names the fact that holds it, if it is from a pool.
	Fact string `json:"fact,omitempty"`
}

func (l lease) samePlace(other lease) bool {
	return l.Bridge == other.Bridge && l.Address == other.Address
}

func (l lease) sameHolder(other lease) bool {
	return l.Site == other.Site && l.Workload == other.Workload
}

// Holders maps the site's workloads that have a lease to their kinds. Only root has any.
func (ls *Leases) Holders() (map[string]spec.Kind, error) {
	holders := map[string]spec.Kind{}
	leases, err := statefile.Read[[]lease](ls.Path)
	for _, l := range leases {
		if l.Site == ls.Site.Name {
			holders[l.Workload] = l.Kind
		}
	}
	if os.Geteuid() != 0 {
		err = nil
	}
	return holders, err
}

// HolderOf describes the workload that has a lease on the address, or returns "".
func (ls *Leases) HolderOf(bridge string, address netip.Addr) string {
	leases, _ := statefile.Read[[]lease](ls.Path) // Holders reports an error
	if i := slices.IndexFunc(leases, lease{Bridge: bridge, Address: address}.samePlace); i >= 0 {
		return fmt.Sprintf("%s of site %s", leases[i].Workload, leases[i].Site)
	}
	return ""
}

// Release frees those of a workload's addresses for which free returns true.
func (ls *Leases) Release(ctx context.Context, workload string, free func(netip.Addr) bool) error {
	if holders, err := ls.Holders(); holders[workload] == "" {
		return err
	}
	return ls.update(ctx, func(leases []lease) ([]lease, error) {
		return slices.DeleteFunc(leases, func(l lease) bool {
			return l.Site == ls.Site.Name && l.Workload == workload && free(l.Address)
		}), nil
	})
}

// Note enters the addresses that a revision runs with, in case the leases have been lost.
func (ls *Leases) Note(ctx context.Context, rev runtime.Revision) error {
	wanted := ls.leasesOf(rev)
	if len(wanted) == 0 {
		return nil
	}
	return ls.update(ctx, func(leases []lease) ([]lease, error) {
		for _, l := range wanted {
			if l.Address.IsValid() && !slices.ContainsFunc(leases, l.samePlace) {
				leases = append(leases, l.lease)
			}
		}
		return leases, nil
	})
}

func (ls *Leases) update(ctx context.Context, change func([]lease) ([]lease, error)) error {
	const lockTimeout = time.Minute
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	if err := os.MkdirAll(filepath.Dir(ls.LockPath), 0o700); err != nil {
		return err
	}
	lock := flock.New(ls.LockPath)
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", ls.LockPath, err)
	}
	before, err := statefile.Read[[]lease](ls.Path)
	if err != nil {
		return err
	}
	after, err := change(slices.Clone(before))
	if err != nil || slices.Equal(before, after) {
		return err
	}
	return statefile.Write(ls.Path, after)
}

// FleetLeases keeps the addresses of pools unique across hosts. It frees one once the host no longer has its lease.
type FleetLeases interface {
	// Taken describes the holders of those that other hosts have.
	Taken(ctx context.Context) (map[netip.Addr]string, error)
	// Claim reports whether the address, which the host has leased, is now the workload's.
	Claim(ctx context.Context, address netip.Addr, workload string) (bool, error)
}

// Pooled lists the site's leases from pools.
func (ls *Leases) Pooled() ([]netip.Addr, error) {
	var pooled []netip.Addr
	leases, err := statefile.Read[[]lease](ls.Path)
	for _, l := range leases {
		if l.Site == ls.Site.Name && l.Fact != "" {
			pooled = append(pooled, l.Address)
		}
	}
	return pooled, err
}

// claim gives the lease up again unless the fleet agrees to it.
func (ls *Leases) claim(ctx context.Context, w linkLease) error {
	if ls.Fleet == nil || w.Fact == "" {
		return nil
	}
	won, err := ls.Fleet.Claim(ctx, w.Address, w.Workload)
	if won {
		return nil
	} else if err == nil {
		err = &takenError{w, "another host of the fleet", "choose another"}
	}
	return errors.Join(err, ls.Release(context.WithoutCancel(ctx), w.Workload, is(w.Address)))
}

// takenElsewhere adds the other hosts' addresses to reserved.
func (ls *Leases) takenElsewhere(ctx context.Context, reserved map[netip.Addr]string) (map[netip.Addr]string, error) {
	if ls.Fleet == nil {
		return reserved, nil
	}
	taken, err := ls.Fleet.Taken(ctx)
	if err == nil {
		maps.Copy(taken, reserved)
	}
	return taken, err
}
