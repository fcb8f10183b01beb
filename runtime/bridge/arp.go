//go:build linux

package bridge

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"
)

const (
	// A probe is sent probeCount times, probeEvery apart.
	probeCount = 3
	probeEvery = 100 * time.Millisecond
)

var (
	// requestHeader starts an ARP request for IPv4 on Ethernet. The sender's MAC and address follow, and then the target's.
	requestHeader = []byte{0, 1, 8, 0, 6, 4, 0, 1}
	everyone      = &packet.Addr{HardwareAddr: net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}}
)

type arpSocket struct {
	*packet.Conn
	mac net.HardwareAddr
}

func openARP(name string) (arpSocket, error) {
	device, err := net.InterfaceByName(name)
	if err != nil {
		return arpSocket{}, err
	}
	conn, err := packet.Listen(device, packet.Datagram, unix.ETH_P_ARP, nil)
	return arpSocket{conn, device.HardwareAddr}, err
}

func (s arpSocket) request(sender, target netip.Addr) error {
	_, err := s.WriteTo(slices.Concat(requestHeader, s.mac, sender.AsSlice(), make([]byte, len(s.mac)), target.AsSlice()), everyone)
	return err
}

// probe returns the MAC, other than own, that answers for an IPv4 address on a link, or "". It asks
// from no address, so that nobody learns anything from it. The host's own addresses do not answer.
func probe(ctx context.Context, name string, target netip.Addr, own string) (string, error) {
	socket, err := openARP(name)
	if err != nil {
		return "", err
	}
	defer socket.Close()
	for range probeCount {
		if err := errors.Join(ctx.Err(), socket.request(netip.IPv4Unspecified(), target), socket.SetReadDeadline(time.Now().Add(probeEvery))); err != nil {
			return "", err
		}
		for message := make([]byte, 28); ; {
			n, _, err := socket.ReadFrom(message)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			} else if err != nil {
				return "", err
			}
			mac, sender := net.HardwareAddr(message[8:14]).String(), netip.AddrFrom4([4]byte(message[14:18]))
			if n == len(message) && sender == target && mac != own {
				return mac, nil
			}
		}
	}
	return "", nil
}

// announce sends a gratuitous ARP request. That only hastens what the neighbours would find out, so errors are
// ignored.
func announce(name string, own netip.Addr) {
	if socket, err := openARP(name); err == nil {
		defer socket.Close()
		_ = socket.request(own, own)
	}
}
