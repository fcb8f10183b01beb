package network

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"refit/runtime"
	"refit/spec"
)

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
}

// linkLease is a lease for one interface. Its Address is invalid while it has yet to be chosen.
type linkLease struct {
	lease
	mac string
}

func (ls *Leases) leasesOf(rev runtime.Revision) []linkLease {
	var links []linkLease
	written := spec.InterfacesOf(rev.Definition)
	for i, link := range rev.Interfaces(ls.Site) {
		if link.Bridge == "" || link.Address == "" {
			continue
		}
		cidr, _ := netip.ParsePrefix(link.Address) // none for auto
		w := linkLease{lease{Bridge: link.Bridge, Address: cidr.Addr(), Site: ls.Site.Name, Workload: rev.Name, Kind: rev.Definition.Kind()}, link.MAC}
		if written[i].Address == spec.AutoAddress {
			w.Fact = runtime.AddressFact(written, i)
		}
		links = append(links, w)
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
			err := ls.takeKnown(ctx, w, inUse)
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

func (ls *Leases) takeKnown(ctx context.Context, w linkLease, inUse bool) error {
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
