package lab

import (
	"context"
	"io"
	"net"
	"testing"
	"time"
)

// LAN is a host whose eth0 has its only addresses, 10.0.0.5 and fd00::5, and a router at .1 and ::1.
// The router also has 192.0.2.1, which stands for the outside, and listens on port 22.
type LAN struct{ Host, Router *Host }

// NewLAN gives the host its router.
func NewLAN(t testing.TB, host *Host) LAN {
	t.Helper()
	l := NewRouter(t, host)
	l.Plug()
	return l
}

// NewRouter is NewLAN for a host that has a network config of its own. The host is not cabled yet.
func NewRouter(t testing.TB, host *Host) LAN {
	t.Helper()
	l := LAN{host, NewBareHost(t)}
	l.Router.Sh(`ip link add lan address 02:00:00:00:00:01 up type bridge
		ip address add 10.0.0.1/24 dev lan; ip address add fd00::1/64 dev lan nodad; ip address add 192.0.2.1/32 dev lo
		setsid -f busybox httpd -p 22 -h /run >/dev/null 2>&1`)
	return l
}

// Cable gives the host its eth0, which is down and has no address.
func (l LAN) Cable() {
	l.Host.t.Helper()
	l.Router.Sh("ip link delete to-host 2>/dev/null || true")
	l.Host.Cable("eth0", l.Router, "to-host")
	l.Router.Sh("ip link set to-host master lan up")
	l.Host.Sh("ip link set eth0 address 02:00:00:00:00:05")
}

// Plug does what the host's own network config would at boot.
func (l LAN) Plug() {
	l.Host.t.Helper()
	l.Cable()
	l.Host.Sh(`ip link set eth0 up
		ip address add 10.0.0.5/24 dev eth0; ip address add fd00::5/64 dev eth0 nodad
		ip route add default via 10.0.0.1; ip route add default via fd00::1`)
	Eventually(l.Host.t, "the router to answer", func() bool { return l.Host.Reaches("10.0.0.1") })
}

// Reaches reports whether the address answers the host's ping.
func (h *Host) Reaches(address string) bool {
	return h.Command(context.Background(), "busybox", "ping", "-c", "1", "-W", "1", address).Run() == nil
}

// Converse has the router exchange a byte with the host every millisecond, over one TCP connection.
// The returned function ends that, and gives the longest wait for an answer. A broken connection ends the test.
func (l LAN) Converse(address string) (end func() time.Duration) {
	t := l.Host.t
	t.Helper()
	var listener net.Listener
	var conn net.Conn
	l.Host.InNetwork(func() (err error) { listener, err = net.Listen("tcp", net.JoinHostPort(address, "0")); return err })
	defer listener.Close()
	l.Router.InNetwork(func() (err error) { conn, err = net.DialTimeout("tcp", listener.Addr().String(), Patience); return err })
	served, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(served, served) }() // until it is closed

	var longest time.Duration
	ctx, stop := context.WithCancel(t.Context())
	broke := make(chan error, 1)
	go func() {
		var err error
		for last, word := false, []byte{0}; err == nil && !last; time.Sleep(time.Millisecond) {
			began := time.Now()
			last, _ = ctx.Err() != nil, conn.SetDeadline(began.Add(Patience))
			if _, err = conn.Write(word); err == nil {
				_, err = conn.Read(word)
			}
			longest = max(longest, time.Since(began))
		}
		broke <- err
	}()
	return func() time.Duration {
		t.Helper()
		defer served.Close()
		defer conn.Close()
		if stop(); <-broke != nil {
			t.Fatalf("the connection to %s broke", address)
		}
		return longest
	}
}
