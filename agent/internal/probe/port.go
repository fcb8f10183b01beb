package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"
)

// proxyHangUp is how long a port proxy gets to hang up when nothing listens behind it.
const proxyHangUp = 100 * time.Millisecond

func (w *wait) tryPort(ctx context.Context) error {
	host, err := w.findPort(ctx)
	if err != nil {
		return err
	}
	return w.askPort(ctx, host)
}

func (w *wait) findPort(ctx context.Context) (string, error) {
	host, err := w.host(ctx)
	if err != nil {
		return "", fmt.Errorf("port %d; last answer: %w", w.Rules.Ready.Port, err)
	}
	return host, nil
}

func (w *wait) askPort(ctx context.Context, host string) error {
	ready := w.Rules.Ready
	address := net.JoinHostPort(host, strconv.Itoa(ready.Port))
	if ready.Path != "" {
		if err := get(ctx, address, ready); err != nil {
			return fmt.Errorf("GET %s on %s; last answer: %w", ready.Path, address, err)
		}
	} else if err := connect(ctx, address, ready.Host != "" && !w.Instance.SharesNetwork); err != nil {
		return fmt.Errorf("port %d on %s; last answer: %w", ready.Port, host, err)
	}
	return nil
}

// host returns where to ask, having made sure that an answer from there is the instance's own.
func (w *wait) host(ctx context.Context) (string, error) {
	inst, ready := w.Instance, w.Rules.Ready
	published := slices.Contains(inst.Claims, fmt.Sprintf("port %d/tcp", ready.Port))
	switch {
	case ready.Host != "" && !isThisHost(ctx, ready.Host):
		return ready.Host, nil
	case inst.SharesNetwork:
		address, err := listenerOf(inst.PID, ready.Port)
		if ready.Host != "" {
			return ready.Host, err
		}
		return reachable(address, inst.Addresses), err
	case ready.Host != "" && !published:
		return "", fmt.Errorf("it does not publish that port, so an answer from %s is not its own; drop `host`", ready.Host)
	case ready.Host != "":
		return ready.Host, nil
	case len(inst.Addresses) == 0:
		return "", errors.New("it has no address; use an `exec` or `log` probe")
	}
	return nearest(inst.Addresses), nil
}

// nearest prefers an address in one of the host's own subnets, as the host need not have one on every bridge.
func nearest(addresses []string) string {
	if len(addresses) == 1 {
		return addresses[0]
	}
	own, _ := net.InterfaceAddrs() // then the first is as good as any
	return addresses[max(0, slices.IndexFunc(addresses, func(address string) bool {
		return slices.ContainsFunc(own, func(a net.Addr) bool {
			subnet, ok := a.(*net.IPNet)
			return ok && subnet.Contains(net.ParseIP(address))
		})
	}))]
}

// reachable turns the address that a socket is bound to into one to connect to.
func reachable(bound netip.Addr, addresses []string) string {
	switch {
	case !bound.IsUnspecified():
		return bound.String()
	case len(addresses) > 0:
		return addresses[0]
	case bound.Is4():
		return "127.0.0.1"
	}
	return "localhost" // both families, as IPv6 may be off or the socket IPv6-only
}

// isThisHost reports whether host is an address that can be bound here.
func isThisHost(ctx context.Context, host string) bool {
	conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", net.JoinHostPort(host, "0"))
	if err != nil {
		return false
	}
	return conn.Close() == nil
}

func connect(ctx context.Context, address string, proxied bool) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return cause(err)
	}
	defer conn.Close()
	if !proxied {
		return nil
	}
	if err := conn.SetReadDeadline(time.Now().Add(proxyHangUp)); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("the connection was closed at once, as by a port proxy with nothing behind it")
	}
	return nil
}

// cause strips the layers that only repeat the address.
func cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
