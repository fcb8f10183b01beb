package docker

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/network"
	"github.com/gofrs/flock"
)

// A network whose subnet the directory leaves open is split in two. The engine hands out the lower half, and so never
// gives away an address of the upper half while its container is stopped. Each workload keeps one of those, in a label.
const (
	// labelKept is on such a network, and holds its upper half.
	labelKept = "refit.kept"
	// A smaller subnet has no addresses to spare.
	longestSplitPrefix = 24
)

// createSplitNetwork reports whether it could. A container can ask for an address only in a subnet that was named, so the
// engine first picks one for a scratch network. It knows its own pools, its other networks and the host's routes.
func (e *engine) createSplitNetwork(ctx context.Context, name string, options network.CreateOptions) bool {
	scratch := name + markScratch + "subnet"
	found, err := e.NetworkInspect(ctx, scratch, network.InspectOptions{}) // a killed refit may have left it
	if cerrdefs.IsNotFound(err) {
		// An internal network takes half the time.
		if _, err = e.NetworkCreate(ctx, scratch, network.CreateOptions{Internal: true, Labels: e.resourceLabels(nil, "")}); err == nil {
			found, err = e.NetworkInspect(ctx, scratch, network.InspectOptions{})
		}
	}
	if err != nil || found.Labels[labelSite] != e.site.Name || e.NetworkRemove(ctx, found.ID) != nil || len(found.IPAM.Config) == 0 {
		return false
	}
	subnet, err := netip.ParsePrefix(found.IPAM.Config[0].Subnet)
	if err != nil || !subnet.Addr().Is4() || subnet.Bits() > longestSplitPrefix {
		return false
	}
	lower := netip.PrefixFrom(subnet.Addr(), subnet.Bits()+1)
	upper := netip.PrefixFrom(nthAddress(subnet, sizeOf(lower)), lower.Bits())
	options.IPAM = &network.IPAM{Driver: options.IPAM.Driver, Config: []network.IPAMConfig{
		{Subnet: subnet.String(), IPRange: lower.String(), Gateway: subnet.Addr().Next().String()},
	}}
	options.Labels = merged(options.Labels, map[string]string{labelKept: upper.String()})
	_, err = e.NetworkCreate(ctx, name, options)
	return err == nil
}

func sizeOf(prefix netip.Prefix) uint32 { return 1 << (32 - prefix.Bits()) }

func nthAddress(prefix netip.Prefix, n uint32) netip.Addr {
	bytes := prefix.Addr().As4()
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])+n)
	return netip.AddrFrom4(bytes)
}

// keepAddresses gives s an address on each split network: its predecessor's, or else a new one. Nothing else is given a
// new one until release is called, by when the container must exist. Where it finds none, the engine picks one.
func (e *engine) keepAddresses(ctx context.Context, s *resolvedSpec, holder *container.InspectResponse, networks []network.Inspect) (release func()) {
	var locks []*flock.Flock
	s.kept = map[string]string{}
	predecessor := sync.OnceValue(func() container.Summary { return e.predecessor(ctx, s, holder) })
	for i, n := range networks {
		a := s.Networks[i]
		kept, err := netip.ParsePrefix(n.Labels[labelKept])
		fixed := a.IPv4Address != "" || a.IPv6Address != "" || i == 0 && s.MACAddress != "" // which rejoin would lose
		if err != nil || !kept.Addr().Is4() || n.Labels[labelSite] != e.site.Name || s.rev.Job || fixed {
			continue
		}
		users := map[netip.Addr]string{}
		for id, endpoint := range n.Containers {
			address, _ := netip.ParsePrefix(endpoint.IPv4Address)
			users[address.Addr()] = id
		}
		address, _ := netip.ParseAddr(predecessor().Labels[labelAddress+a.Network.Name])
		if user, used := users[address]; !kept.Contains(address) || used && user != predecessor().ID {
			var lock *flock.Flock
			if address, lock = e.newAddress(ctx, s.rev.Name, a.Network.Name, kept, users); lock == nil {
				continue
			}
			locks = append(locks, lock)
		}
		s.kept[a.Network.Name] = address.String()
	}
	return func() {
		for _, lock := range locks {
			lock.Close()
		}
	}
}

// predecessor is the container whose addresses s takes over, or empty.
func (e *engine) predecessor(ctx context.Context, s *resolvedSpec, holder *container.InspectResponse) container.Summary {
	if s.rev.Beside {
		return container.Summary{}
	}
	if holder != nil && holder.Config.Labels[labelName] == s.rev.Name {
		return container.Summary{ID: holder.ID, Labels: holder.Config.Labels}
	}
	filter := e.siteFilter() // its name may have changed
	filter.Add("label", labelName+"="+s.rev.Name)
	listed, _ := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
	for _, c := range listed {
		if e.ownsListed(c) && !isListedScratch(c) { // one that was renamed by hand may be started again
			return c
		}
	}
	return container.Summary{}
}

// newAddress finds and locks an address that no container has, running or not. The search starts where the workload's
// name says, so one that was removed tends to get its address back, and no other workload is quick to take it.
func (e *engine) newAddress(ctx context.Context, workload, on string, kept netip.Prefix, users map[netip.Addr]string) (netip.Addr, *flock.Flock) {
	folder := filepath.Join(e.site.RunDir, "addresses")
	if os.MkdirAll(folder, 0o700) != nil {
		return netip.Addr{}, nil
	}
	count := sizeOf(kept) - 1 // the last is the broadcast address
	first := crc32.ChecksumIEEE([]byte(workload)) % max(1, count)
	for i := range count {
		address := nthAddress(kept, (first+i)%count)
		if _, used := users[address]; used {
			continue
		}
		lock := flock.New(filepath.Join(folder, address.String()))
		locked, err := lock.TryLock()
		if locked {
			var holders []container.Summary
			filter := filters.NewArgs(filters.Arg("label", labelAddress+on+"="+address.String()))
			if holders, err = e.ContainerList(ctx, container.ListOptions{All: true, Filters: filter}); err == nil && len(holders) == 0 {
				return address, lock
			}
			lock.Close()
		}
		if err != nil {
			break
		}
	}
	return netip.Addr{}, nil
}

// askFor makes an endpoint ask for a kept address. Podman would give it another MAC each time, which its neighbours
// do not learn for half a minute, so there the MAC comes from the address.
func (e *engine) askFor(address string, settings *network.EndpointSettings) {
	ip := net.ParseIP(address).To4()
	if ip == nil {
		return
	}
	settings.IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: address}
	if e.podman != nil {
		settings.MacAddress = append(net.HardwareAddr{0x02, 0x42}, ip...).String()
	}
}

// startAnywhere starts a container, without its kept addresses if it does not start with them. Another container may
// have asked for one, or the engine may have lost track of it.
func (e *engine) startAnywhere(ctx context.Context, c container.InspectResponse) error {
	refusal := e.ContainerStart(ctx, c.ID, container.StartOptions{})
	if refusal == nil || c.State.Running {
		return refusal
	}
	if rejoined, err := e.rejoin(ctx, c, false); err != nil || !rejoined {
		return refusal
	}
	if err := e.ContainerStart(ctx, c.ID, container.StartOptions{}); err == nil {
		return nil
	}
	_, _ = e.rejoin(ctx, c, true) // so the addresses were not the cause
	return refusal
}

// rejoin connects a stopped container anew to the networks where it keeps an address, and reports whether there are any.
func (e *engine) rejoin(ctx context.Context, c container.InspectResponse, keep bool) (rejoined bool, err error) {
	for name, had := range c.NetworkSettings.Networks {
		address := c.Config.Labels[labelAddress+name]
		if address == "" {
			continue
		}
		settings := &network.EndpointSettings{Aliases: had.Aliases, DriverOpts: had.DriverOpts}
		if keep {
			e.askFor(address, settings)
		}
		// A network that has been pruned must stay on the container, where it tells why the start failed.
		if _, err = e.NetworkInspect(ctx, name, network.InspectOptions{}); err == nil {
			err = e.NetworkDisconnect(ctx, name, c.ID, false)
		}
		if err == nil {
			err = e.NetworkConnect(ctx, name, c.ID, settings)
		}
		if rejoined = true; err != nil {
			break
		}
	}
	return rejoined, err
}
