//go:build linux

package bridge

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"refit/internal/wait"
)

const (
	// What does not answer within baselineTimeout was not reachable before the change.
	baselineTimeout = 1500 * time.Millisecond
	// forwardTimeout outlasts the 4 s for which STP keeps a new port deaf.
	forwardTimeout = 5 * time.Second
	verifyTimeout  = 8 * time.Second
	pingTimeout    = 250 * time.Millisecond
	dialTimeout    = 2 * time.Second
)

// check is one way to learn that something is in reach.
type check struct {
	subject string
	answers func(context.Context) bool
}

// checks lists the checks for the default gateways and the endpoints. A gateway is asked in two ways, as some
// ignore pings.
func checks(endpoints []string) ([]check, error) {
	var all []check
	gateways, err := defaultGateways()
	for gateway := range gateways {
		subject := "gateway " + gateway.String()
		all = append(all, check{subject, through(gateway, ping)})
		if gateway.Is4() {
			all = append(all, check{subject, through(gateway, answersARP)})
		}
	}
	for _, endpoint := range endpoints {
		all = append(all, check{endpoint, func(ctx context.Context) bool {
			conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", endpoint)
			return err == nil && conn.Close() == nil
		}})
	}
	return all, err
}

// defaultGateways maps each to the index of its link.
func defaultGateways() (map[netip.Addr]int, error) {
	routes, err := listRoutes(unix.RT_TABLE_MAIN)
	gateways := map[netip.Addr]int{}
	for _, r := range routes {
		for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{Gw: r.Gw, LinkIndex: r.LinkIndex}) {
			if prefixOf(r.Dst).Bits() == 0 && hop.Gw != nil {
				gateways[addrOf(hop.Gw)] = hop.LinkIndex
			}
		}
	}
	return gateways, err
}

// through asks a gateway only if it still is one, and no other link has claimed its subnet.
func through(gateway netip.Addr, ask func(ctx context.Context, device string, gateway netip.Addr) bool) func(context.Context) bool {
	return func(ctx context.Context) bool {
		gateways, _ := defaultGateways() // then it is none
		device, err := net.InterfaceByIndex(gateways[gateway])
		if err != nil {
			return false
		}
		if !gateway.IsLinkLocalUnicast() {
			if way, err := netlink.RouteGet(gateway.AsSlice()); err != nil || way[0].LinkIndex != device.Index {
				return false
			}
		}
		return ask(ctx, device.Name, gateway)
	}
}

func answersARP(ctx context.Context, device string, gateway netip.Addr) bool {
	mac, _ := probe(ctx, device, gateway, "") // a link that cannot send gets no answer
	return mac != ""
}

func ping(_ context.Context, device string, gateway netip.Addr) bool {
	network, request, reply := "ip4:icmp", icmp.Type(ipv4.ICMPTypeEcho), icmp.Type(ipv4.ICMPTypeEchoReply)
	if gateway.Is6() {
		network, request, reply = "ip6:ipv6-icmp", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply
	}
	conn, err := icmp.ListenPacket(network, "")
	if err != nil {
		return false
	}
	defer conn.Close()
	nonce := []byte(rand.Text())
	message, _ := (&icmp.Message{Type: request, Body: &icmp.Echo{Data: nonce}}).Marshal(nil) // an echo always encodes
	_, err = conn.WriteTo(message, &net.IPAddr{IP: gateway.AsSlice(), Zone: device})
	err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(pingTimeout)))
	for answer := make([]byte, defaultMTU); err == nil; {
		var n int
		n, _, err = conn.ReadFrom(answer)
		if parsed, bad := icmp.ParseMessage(reply.Protocol(), answer[:n]); bad == nil && parsed.Type == reply && bytes.HasSuffix(answer[:n], nonce) {
			return true
		}
	}
	return false
}

// runChecks tries each check until it passes or the time is up.
func runChecks(all []check, timeout time.Duration) (passed, failed []check) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var tries sync.WaitGroup
	answered := make([]bool, len(all))
	for i, c := range all {
		tries.Go(func() {
			for trying := true; trying; trying = !answered[i] && wait.Sleep(ctx, 50*time.Millisecond) {
				answered[i] = c.answers(ctx)
			}
		})
	}
	tries.Wait()
	for i, c := range all {
		if answered[i] {
			passed = append(passed, c)
		} else {
			failed = append(failed, c)
		}
	}
	return passed, failed
}

func subjects(all []check) []string {
	var names []string
	for _, c := range all {
		names = append(names, c.subject)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var errOutdated = errors.New("not begun, as a port was being configured just then; it is planned again")

// checkPortsUnchanged keeps an address or route that came after the plan, as at boot, from being
// left behind on its port, and the config from being blamed for that.
func (w walk) checkPortsUnchanged() error {
	now, err := readLinks()
	if err == nil {
		err = now.readRoutes()
	}
	for name, planned := range w.from {
		if port, to := now[name], w.to[name]; err == nil && port != nil && to != nil && to.Master != "" && !to.Guest && !to.Silent &&
			(!slices.Equal(shown(port.Addresses), shown(planned.Addresses)) || len(port.Routes) != len(planned.Routes)) {
			return errOutdated
		}
	}
	return err
}

// awaitForwarding waits for the ports that join or come up, as a probe before then would find nobody.
func (w walk) awaitForwarding() {
	const disabled, listening, learning = "0\n", "1\n", "2\n"
	ctx, cancel := context.WithTimeout(context.Background(), forwardTimeout)
	defer cancel()
	for name, l := range w.to {
		raised := w.from[name] != nil && !w.from[name].Up && l.Up
		for l.Master != "" {
			state, _ := os.ReadFile("/sys/class/net/" + name + "/brport/state") // one that has gone needs no wait
			deaf := string(state) == listening || string(state) == learning || string(state) == disabled && raised
			if !deaf || !wait.Sleep(ctx, 20*time.Millisecond) {
				break
			}
		}
	}
}

// checkNewAddresses finds a machine that has an address which the host did not have before the walk.
func (w walk) checkNewAddresses() error {
	var had []address
	for _, l := range w.from {
		had = append(had, l.Addresses...)
	}
	for name, l := range w.to {
		for _, a := range lacking(l.Addresses, had) {
			if !a.CIDR.Addr().Is4() {
				continue
			}
			if mac, _ := probe(context.Background(), name, a.CIDR.Addr(), ""); mac != "" { // a link that cannot send has no rival
				return fmt.Errorf("%s is to have %s, but the machine with MAC %s answers for it", name, a.CIDR.Addr(), mac)
			}
		}
	}
	return nil
}
