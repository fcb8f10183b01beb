package network

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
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

// mostAnswers bounds the search on a link where everything answers, as behind proxy ARP.
const mostAnswers = 256

// LeaseRequest asks for a revision's addresses.
type LeaseRequest struct {
	runtime.Revision
	// Pools are by the name of the fact that they fill in.
	Pools map[string]spec.Pool
	// Instances are the workload's. What they have is not probed again.
	Instances []runtime.Instance
	// Reserved maps the addresses that the site's other workloads have, or ask for, to their names.
	Reserved map[netip.Addr]string
	// OwnMAC may be nil. It returns the MAC of a physical machine, which is its server's, or else "".
	OwnMAC func() string
}

// linkLease is a lease for one of an interface's addresses. Its Address is invalid while it has yet to be chosen.
type linkLease struct {
	lease
	mac string
}

func (ls *Leases) leasesOf(rev runtime.Revision) []linkLease {
	var links []linkLease
	written := spec.InterfacesOf(rev.Definition)
	for i, link := range rev.Interfaces(ls.Site) {
		if link.Bridge == "" {
			continue
		}
		add := func(address netip.Addr, fact string) {
			links = append(links, linkLease{lease{link.Bridge, address, ls.Site.Name, rev.Name, rev.Definition.Kind(), fact}, link.MAC})
		}
		for _, cidr := range written[i].FixedAddresses() { // first, so that the pool does not give one of these
			add(cidr.Addr(), "")
		}
		if written[i].Address == spec.AutoAddress {
			cidr, _ := netip.ParsePrefix(link.Address) // none until it is chosen
			add(cidr.Addr(), runtime.AddressFact(written, i))
		}
	}
	return links
}

// Addresses lists the addresses, fixed or from a pool, that a tag names.
func Addresses(tag runtime.Tag) []netip.Addr {
	var all []netip.Addr
	for name, value := range tag.Facts {
		if cidr, err := netip.ParsePrefix(value); err == nil && strings.HasPrefix(name, runtime.FactAddress) {
			all = append(all, cidr.Addr())
		}
	}
	for _, claim := range tag.Claims {
		if address, err := netip.ParseAddr(strings.TrimPrefix(claim, "address ")); err == nil {
			all = append(all, address)
		}
	}
	return all
}

// HasAddress reports whether one of the instances has the address.
func HasAddress(instances []runtime.Instance, address netip.Addr) bool {
	return slices.ContainsFunc(instances, func(inst runtime.Instance) bool { return slices.Contains(Addresses(inst.Tag), address) })
}

// Take leases every address of the revision, and returns its facts with those from pools filled in.
// After an error, it may have leased some.
func (ls *Leases) Take(ctx context.Context, r LeaseRequest) (runtime.Facts, error) {
	facts := maps.Clone(r.Facts)
	for _, w := range ls.leasesOf(r.Revision) {
		pool, choosable := r.Pools[w.Fact]
		inUse := HasAddress(r.Instances, w.Address)
		if w.Address.IsValid() {
			err := ls.takeKnown(ctx, w, inUse, r.OwnMAC)
			if err == nil {
				continue
			} else if !errors.As(err, new(*takenError)) || !choosable || inUse {
				return nil, err
			}
		}
		address, err := ls.choose(ctx, w, pool, r.Reserved)
		if err != nil {
			return nil, err
		}
		facts[w.Fact] = netip.PrefixFrom(address, pool.Subnet.Bits()).String()
	}
	return facts, ls.checkMACs(r)
}

type takenError struct {
	linkLease
	holder, fix string
}

func (e *takenError) Error() string {
	return fmt.Sprintf("address %s on %s is wanted by %s, but %s has it; %s", e.Address, e.Bridge, e.Workload, e.holder, e.fix)
}

func (ls *Leases) takeKnown(ctx context.Context, w linkLease, inUse bool, ownMAC func() string) error {
	fresh := false
	err := ls.update(ctx, func(leases []lease) ([]lease, error) {
		i := slices.IndexFunc(leases, w.samePlace)
		fresh = i < 0
		switch {
		case i < 0:
			return append(leases, w.lease), nil
		case leases[i].Site != w.Site:
			return nil, &takenError{w, fmt.Sprintf("%s of site %s", leases[i].Workload, leases[i].Site),
				fmt.Sprintf("choose another, or if that site is gone for good, delete its entry in %s", ls.Path)}
		case !leases[i].sameHolder(w.lease) && leases[i].Fact+w.Fact != "":
			return nil, &takenError{w, leases[i].Workload, "choose another, outside the pool's range"}
		}
		// Within a site, the planner has a fixed address's last holder let go first.
		leases[i] = w.lease
		return leases, nil
	})
	if err == nil && fresh && !inUse { // so a repair needs no fleet
		err = ls.claim(ctx, w)
	}
	if err != nil || inUse {
		return err
	}
	holder, err := ls.Link.Holder(ctx, w.Bridge, w.Address, w.mac)
	if holder != "" && ownMAC != nil && ownMAC() != "" {
		holder, err = ls.Link.Holder(ctx, w.Bridge, w.Address, ownMAC())
	}
	if holder != "" {
		return errors.Join(&takenError{w, holder, "choose another"}, ls.Release(ctx, w.Workload, is(w.Address)))
	}
	return err
}

func is(address netip.Addr) func(netip.Addr) bool {
	return func(other netip.Addr) bool { return other == address }
}

// choose leases a free address of the pool. It probes outside the lock, so that workloads do not wait for each other's probes.
func (ls *Leases) choose(ctx context.Context, w linkLease, pool spec.Pool, reserved map[netip.Addr]string) (netip.Addr, error) {
	reserved, err := ls.takenElsewhere(ctx, reserved)
	if err != nil {
		return netip.Addr{}, err
	}
	answering := map[netip.Addr]bool{}
	for len(answering) < mostAnswers {
		err := ls.update(ctx, func(leases []lease) (_ []lease, err error) {
			w.Address, err = ls.firstFree(w, pool, leases, reserved, answering)
			return append(slices.DeleteFunc(leases, w.samePlace), w.lease), err
		})
		if err == nil {
			err = ls.claim(ctx, w)
		}
		if errors.As(err, new(*takenError)) {
			reserved[w.Address] = "another host"
			continue
		} else if err != nil {
			return netip.Addr{}, err
		}
		holder, err := ls.Link.Holder(ctx, w.Bridge, w.Address, w.mac)
		if holder == "" {
			return w.Address, err
		}
		answering[w.Address] = true
		if err := ls.Release(ctx, w.Workload, is(w.Address)); err != nil {
			return netip.Addr{}, err
		}
	}
	return netip.Addr{}, fmt.Errorf("%d addresses of the pool of %s (%s) answer already; give it a range that nothing else uses", mostAnswers, w.Bridge, pool)
}

// firstFree finds an address that nobody has. It starts where the workload's identity points, so that hosts which share a pool seldom
// reach for the same address at once.
func (ls *Leases) firstFree(w linkLease, pool spec.Pool, leases []lease, reserved map[netip.Addr]string, answering map[netip.Addr]bool) (netip.Addr, error) {
	taken := map[netip.Addr]bool{pool.Gateway: true}
	if !pool.Gateway.IsValid() {
		taken[pool.Subnet.Addr().Next()] = true // which Docker then keeps for itself
	}
	for _, l := range leases {
		if l.Bridge == w.Bridge && l.sameHolder(w.lease) && l.Fact == w.Fact && pool.Subnet.Contains(l.Address) && reserved[l.Address] == "" {
			return l.Address, nil
		}
		taken[l.Address] = taken[l.Address] || l.Bridge == w.Bridge
	}
	first, sum := number(pool.First), sha256.Sum256([]byte(ls.Site.Identity(w.Workload)+"/"+w.Fact))
	size := number(pool.Last) - first + 1
	for i := range size {
		var bytes [4]byte
		binary.BigEndian.PutUint32(bytes[:], uint32(first+(uint64(binary.BigEndian.Uint32(sum[:]))+i)%size))
		if address := netip.AddrFrom4(bytes); !taken[address] && reserved[address] == "" && !answering[address] && !slices.Contains(pool.DNS, address.String()) {
			return address, nil
		}
	}
	others := ""
	if len(answering) > 0 {
		others = fmt.Sprintf(", %d of them by other machines on the link", len(answering))
	}
	return netip.Addr{}, fmt.Errorf("the pool of %s (%s) is empty: every address is taken%s; widen its range, or remove a workload", w.Bridge, pool, others)
}

func number(address netip.Addr) uint64 { return uint64(binary.BigEndian.Uint32(address.AsSlice())) }

// checkMACs refuses a written MAC that is in use on the bridge. Derived ones are unique.
func (ls *Leases) checkMACs(r LeaseRequest) error {
	for _, link := range spec.InterfacesOf(r.Definition) {
		own := slices.ContainsFunc(r.Instances, func(inst runtime.Instance) bool {
			return slices.Contains(inst.Claims, "mac "+link.MAC)
		})
		// An operator may pin the MAC that it has had all along.
		if link.Bridge == "" || link.MAC == "" || own || slices.Contains(r.DerivedMACs(ls.Site), link.MAC) {
			continue
		}
		if holder, err := ls.Link.MACHolder(link.Bridge, link.MAC); holder != "" {
			return fmt.Errorf("MAC %s on %s is wanted by %s, but %s has it; choose another, or remove `mac`", link.MAC, link.Bridge, r.Name, holder)
		} else if err != nil {
			return err
		}
	}
	return nil
}
