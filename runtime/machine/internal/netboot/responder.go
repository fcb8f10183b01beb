package netboot

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// responder decides what the servers that are armed on one interface get. It has no sockets.
type responder struct {
	address netip.Prefix
	// port is HTTP's.
	port int
	// noTFTP is why TFTP's port could not be had.
	noTFTP error
	// firmwares are those that can run this binary, by their number in DHCP's option 93.
	firmwares map[uint16]firmware

	mu    sync.Mutex
	armed []*Armed
}

func (r *responder) add(a *Armed) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.armed, func(other *Armed) bool { return other.has(a.mac) }) {
		return fmt.Errorf("%s is being booted from the network already", a.mac)
	}
	a.responder = r
	r.armed = append(r.armed, a)
	return nil
}

// remove returns how many are left.
func (r *responder) remove(a *Armed) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.armed = slices.DeleteFunc(r.armed, func(other *Armed) bool { return other == a })
	return len(r.armed)
}

// find returns the first armed server that matches, or nil. match is called with that server's lock held.
func (r *responder) find(match func(*Armed) bool) *Armed {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.armed {
		a.mu.Lock()
		found := a.open.Err() == nil && match(a)
		a.mu.Unlock()
		if found {
			return a
		}
	}
	return nil
}

// bootingAt returns the server whose firmware has leased an address, or nil.
func (r *responder) bootingAt(address netip.Addr) *Armed {
	return r.find(func(a *Armed) bool { return a.bootsAt(address) })
}

func (r *responder) url(token string) string {
	return fmt.Sprintf("http://%s:%d/%s", r.address.Addr(), r.port, token)
}

func (a *Armed) has(mac net.HardwareAddr) bool { return bytes.Equal(a.mac, mac) }

// bootsAt needs a.mu.
func (a *Armed) bootsAt(address netip.Addr) bool {
	return a.booting() && address.IsValid() && a.leased == address
}

// addressOf returns the zero address for what is not HOST:PORT.
func addressOf(peer string) netip.Addr {
	parsed, _ := netip.ParseAddrPort(peer)
	return parsed.Addr().Unmap()
}
