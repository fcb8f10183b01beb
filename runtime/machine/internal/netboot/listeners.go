package netboot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"refit/spec"
)

// listeners are the sockets on one interface.
type listeners struct {
	responder *responder
	// noPXE is why port 4011 could not be had.
	noPXE error
	stops []func()
}

// listen does without TFTP and port 4011 if it cannot have them, since iPXE in a ROM needs neither.
func listen(config spec.Netboot) (*listeners, error) {
	device, address, err := findInterface(config.Interface)
	if err != nil {
		return nil, err
	}
	r := &responder{address: address, port: config.Port, firmwares: firmwares}
	l := &listeners{responder: r}
	onDevice := net.ListenConfig{Control: bindTo(device)}
	at := func(port int) string { return netip.AddrPortFrom(address.Addr(), uint16(port)).String() }

	web, err := onDevice.Listen(context.Background(), "tcp4", at(config.Port))
	if err != nil {
		return nil, portError(err, "TCP", config.Port, "set netboot.port to a free one")
	}
	r.port = web.Addr().(*net.TCPAddr).Port
	l.stops = append(l.stops, r.serveHTTP(web))

	if conn, err := onDevice.ListenPacket(context.Background(), "udp4", at(tftpPort)); err != nil {
		r.noTFTP = portError(err, "UDP", tftpPort, "stop that TFTP server, or keep it off "+address.Addr().String())
	} else {
		l.stops = append(l.stops, r.serveTFTP(conn))
	}
	if conn, err := onDevice.ListenPacket(context.Background(), "udp4", at(pxePort)); err != nil {
		l.noPXE = portError(err, "UDP", pxePort, "stop that PXE server, or keep it off "+address.Addr().String())
	} else {
		go r.servePXE(conn)
		l.stops = append(l.stops, func() { conn.Close() })
	}
	stop, err := r.serveDHCP(device)
	if err != nil {
		l.close()
		return nil, fmt.Errorf("cannot listen for DHCP on %s: %w", device.Name, err)
	}
	l.stops = append(l.stops, stop)
	return l, nil
}

func (l *listeners) close() {
	for _, stop := range l.stops {
		stop()
	}
}

func portError(err error, protocol string, port int, next string) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("another program has %s port %d (`ss -lnp sport = :%d` names it); %s", protocol, port, port, next)
	}
	return fmt.Errorf("cannot listen on %s port %d: %w", protocol, port, err)
}

// findInterface also returns its first IPv4 address, which is where servers are sent.
func findInterface(name string) (*net.Interface, netip.Prefix, error) {
	device, err := net.InterfaceByName(name)
	if err != nil {
		return nil, netip.Prefix{}, fmt.Errorf("netboot.interface: this host has no interface %s; name the one that is on the servers' LAN", name)
	}
	if device.Flags&net.FlagUp == 0 {
		return nil, netip.Prefix{}, fmt.Errorf("netboot.interface: %s is down; bring it up", name)
	}
	addresses, err := device.Addrs()
	if err != nil {
		return nil, netip.Prefix{}, fmt.Errorf("netboot.interface: %w", err)
	}
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() && !prefix.Addr().IsLinkLocalUnicast() && !prefix.IsSingleIP() {
			return device, prefix, nil
		}
	}
	return nil, netip.Prefix{}, fmt.Errorf("netboot.interface: %s has no IPv4 address on a LAN; give it one in the servers' subnet, "+
		"or name the bridge or bond that it is a port of", name)
}
