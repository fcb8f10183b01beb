//go:build linux

package netboot

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// bindTo keeps a socket from packets that arrive by another interface.
func bindTo(device *net.Interface) func(string, string, syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) error {
		var bindErr error
		err := socket.Control(func(fd uintptr) { bindErr = os.NewSyscallError("setsockopt", unix.BindToDevice(int(fd), device.Name)) })
		return errors.Join(err, bindErr)
	}
}

// serveDHCP answers until stop. It uses a packet socket, so that the LAN's DHCP server can have port 67 on this host.
func (r *responder) serveDHCP(device *net.Interface) (stop func(), err error) {
	filter, err := dhcpFilter(device)
	if err != nil {
		return nil, err
	}
	socket, err := packet.Listen(device, packet.Datagram, unix.ETH_P_IP, &packet.Config{Filter: filter})
	if err != nil {
		return nil, err
	}
	link := &frames{PacketConn: socket}
	in := nclient4.NewBroadcastUDPConn(link, &net.UDPAddr{Port: dhcpv4.ServerPort})
	out := nclient4.NewBroadcastUDPConn(link, &net.UDPAddr{IP: r.address.Addr().AsSlice(), Port: dhcpv4.ServerPort})
	var stopped atomic.Bool
	go func() {
		request := make([]byte, maxPacket)
		for !stopped.Load() {
			n, _, err := in.ReadFrom(request)
			if err != nil { // as it does once when the link goes down
				continue
			}
			var offers []*dhcpv4.DHCPv4
			offers, link.peer = r.answerBroadcast(request[:n], link.peer)
			for _, offer := range offers {
				_, _ = out.WriteTo(offer.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort}) // the firmware asks again
			}
		}
	}()
	return func() {
		stopped.Store(true)
		socket.Close()
	}, nil
}

// dhcpFilter passes whole UDP packets for port 67. The socket would also get those of the VLANs on the device.
func dhcpFilter(device *net.Interface) ([]bpf.RawInstruction, error) {
	var program []bpf.Instruction
	require := func(load bpf.Instruction, test bpf.JumpTest, value uint32) {
		program = append(program, load, bpf.JumpIf{Cond: test, Val: value, SkipTrue: 1}, bpf.RetConstant{})
	}
	require(bpf.LoadExtension{Num: bpf.ExtInterfaceIndex}, bpf.JumpEqual, uint32(device.Index))
	require(bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpLessThan, unix.PACKET_OTHERHOST)
	require(bpf.LoadAbsolute{Off: 0, Size: 1}, bpf.JumpEqual, 0x45) // IPv4, with no options
	require(bpf.LoadAbsolute{Off: 2, Size: 2}, bpf.JumpGreaterThan, 28)
	require(bpf.LoadAbsolute{Off: 6, Size: 2}, bpf.JumpBitsNotSet, 0x3fff) // not a fragment
	require(bpf.LoadAbsolute{Off: 9, Size: 1}, bpf.JumpEqual, unix.IPPROTO_UDP)
	require(bpf.LoadAbsolute{Off: 22, Size: 2}, bpf.JumpEqual, dhcpv4.ServerPort)
	return bpf.Assemble(append(program, bpf.RetConstant{Val: maxPacket}))
}

// frames shows the MACs that the library's UDP hides. peer is the source of the last frame, and where the next one goes.
type frames struct {
	net.PacketConn
	peer net.HardwareAddr
}

func (f *frames) ReadFrom(frame []byte) (int, net.Addr, error) {
	n, from, err := f.PacketConn.ReadFrom(frame)
	if err == nil {
		f.peer = from.(*packet.Addr).HardwareAddr
	}
	return n, from, err
}

func (f *frames) WriteTo(frame []byte, _ net.Addr) (int, error) {
	return f.PacketConn.WriteTo(frame, &packet.Addr{HardwareAddr: f.peer})
}
