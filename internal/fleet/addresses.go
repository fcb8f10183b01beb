package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	etcd "go.etcd.io/etcd/client/v3"
)

// addressBook is a host's part in keeping the addresses of pools unique across the fleet.
type addressBook struct {
	fleet *Fleet
	host  string

	mu sync.Mutex
	// own maps those that etcd has for this host to their workloads.
	own map[netip.Addr]string
	// contested are in use here, although another host has them in etcd.
	contested map[netip.Addr]bool
}

var errNoEtcd = errors.New("only the agent can take an address from a fleet's pool, while it reaches etcd")

func (f *Fleet) addressHolders(ctx context.Context) (map[netip.Addr]holder, error) {
	found, err := f.get(ctx, f.prefix+addressFolder, etcd.WithPrefix())
	if err != nil {
		return nil, err
	}
	holders := map[netip.Addr]holder{}
	for _, kv := range found.Kvs {
		var h holder
		address, err := netip.ParseAddr(strings.TrimPrefix(string(kv.Key), f.prefix+addressFolder))
		if err = errors.Join(err, json.Unmarshal(kv.Value, &h)); err != nil {
			return nil, damaged(kv.Key, err)
		}
		holders[address] = h
	}
	return holders, nil
}

func (f *Fleet) openAddresses(ctx context.Context, host string) (*addressBook, error) {
	b := &addressBook{fleet: f, host: host, own: map[netip.Addr]string{}, contested: map[netip.Addr]bool{}}
	holders, err := f.addressHolders(ctx)
	for address, h := range holders {
		if h.Host == host {
			b.own[address] = h.Workload
		}
	}
	return b, err
}

func (f *Fleet) freeAddress(address netip.Addr, h holder) change {
	key := addressFolder + address.String()
	return change{[]etcd.Cmp{etcd.Compare(etcd.Value(f.prefix+key), "=", string(encode(h)))}, []etcd.Op{f.remove(key)}}
}

// Taken describes the holder of each address that another host has. The member may be nil.
func (m *Member) Taken(ctx context.Context) (map[netip.Addr]string, error) {
	b, err := m.book()
	if err != nil {
		return nil, err
	}
	holders, err := b.fleet.addressHolders(ctx)
	taken := map[netip.Addr]string{}
	for address, h := range holders {
		if h.Host != m.host {
			taken[address] = fmt.Sprintf("%s on %s", h.Workload, h.Host)
		}
	}
	return taken, err
}

// Claim reports whether the address is now the workload's. The host must have leased it first:
// it is freed in etcd once there is neither that lease nor an instance with it.
func (m *Member) Claim(ctx context.Context, address netip.Addr, workload string) (bool, error) {
	b, err := m.book()
	if err != nil {
		return false, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.claim(ctx, address, workload)
}

func (m *Member) book() (*addressBook, error) {
	if m != nil {
		if b := m.addresses.Load(); b != nil {
			return b, nil
		}
	}
	return nil, errNoEtcd
}

func (b *addressBook) claim(ctx context.Context, address netip.Addr, workload string) (bool, error) {
	key, mine := addressFolder+address.String(), holder{b.host, workload}
	again := b.fleet.freeAddress(address, holder{b.host, cmp.Or(b.own[address], workload)})
	again.ops = []etcd.Op{b.fleet.put(key, mine)}
	for _, c := range []change{b.fleet.swap(key, 0, mine), again} {
		// After an error it may have been written all the same, and must then be freed.
		if done, err := b.fleet.commit(ctx, c); done != 0 || err != nil {
			b.own[address] = workload
			return err == nil, err
		}
	}
	return false, nil
}

// contestAgain has the next settle try once more for the addresses that others had.
func (b *addressBook) contestAgain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.contested)
}

// settle enters what ran before the host joined, and frees what is confirmed gone.
func (b *addressBook) settle(ctx context.Context, status *NodeStatus, leased func() ([]netip.Addr, error)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, workload := range status.Workloads {
		for _, address := range workload.Addresses {
			if b.own[address] == "" && !b.contested[address] {
				won, err := b.claim(ctx, address, name)
				if b.contested[address] = !won; err != nil {
					return err
				}
			}
		}
	}
	leased = sync.OnceValues(leased)
	for address, name := range b.own {
		if workload := status.Workloads[name]; workload.Unknown || slices.Contains(workload.Addresses, address) {
			continue
		}
		if kept, err := leased(); err != nil || slices.Contains(kept, address) {
			continue // the loop reports leases that cannot be read
		}
		if _, err := b.fleet.commit(ctx, b.fleet.freeAddress(address, holder{b.host, name})); err != nil {
			return err
		}
		delete(b.own, address)
	}
	return nil
}
