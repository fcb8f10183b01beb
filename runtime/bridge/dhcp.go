//go:build linux

package bridge

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
)

// leases are the link's IPv4 addresses that expire.
func (l *link) leases() []address {
	return slices.DeleteFunc(slices.Clone(l.Addresses), func(a address) bool { return a.Valid == 0 || !a.CIDR.Addr().Is4() })
}

// checkOffers makes sure that the DHCP server would grant each lease again. A manager asks anew for a link that it
// configures, and so would the undo, so without an answer neither could keep the host's address.
func (t transition) checkOffers() error {
	for _, name := range t.order() {
		holder := t.from[name]
		if holder == nil || !holder.Managed {
			continue
		}
		bridge := cmp.Or(cmp.Or(t.to[name], holder).Master, name)
		told := cmp.Or(t.before.Bridges[bridge].Delegation, t.after.Bridges[bridge].Delegation, &delegation{})
		if port := t.from[told.Lender]; name == bridge && port != nil && (port.Master != name || !port.Up || !holder.Up) {
			continue // it reaches no server until it is repaired
		}
		clientID := told.Ports[told.Lender].Identity.ClientID
		for _, lease := range holder.leases() {
			if err := askOffer(name, holder.MAC, lease.CIDR.Addr(), clientID); err != nil {
				return fmt.Errorf("not begun, as no DHCP server offers %s to %s now, so the host could lose that address (%w); "+
					"try again once the server answers", lease.CIDR.Addr(), name, err)
			}
			next := t.to[bridge]
			if next == nil || next.MAC == holder.MAC || indexOf(next.Addresses, lease.CIDR) < 0 {
				continue
			}
			if askOffer(name, next.MAC, lease.CIDR.Addr(), clientID) != nil {
				return fmt.Errorf("not begun, as the DHCP server does not offer %s to the MAC %s, so the host would lose that address; "+
					"reserve it for that MAC too, or leave the bridge's `mac` as it was", lease.CIDR.Addr(), next.MAC)
			}
		}
	}
	return nil
}

// askOffer goes no further than the offer, so the lease stays as it is.
func askOffer(name, mac string, leased netip.Addr, clientID string) error {
	const firstWait, tries = time.Second, 3 // the wait doubles
	asker, _ := net.ParseMAC(mac)           // the kernel's, or a validated one
	client, err := nclient4.New(name, nclient4.WithHWAddr(asker), nclient4.WithTimeout(firstWait), nclient4.WithRetry(tries))
	if err != nil {
		return err
	}
	defer client.Close()
	discovery, err := dhcpv4.NewDiscovery(client.InterfaceAddr(), dhcpv4.WithBroadcast(true), dhcpv4.WithOption(dhcpv4.OptRequestedIPAddress(leased.AsSlice())))
	if err != nil {
		return err
	}
	if id, _ := hex.DecodeString(clientID); len(id) > 0 { // without one, the server goes by the MAC
		discovery.UpdateOption(dhcpv4.OptClientIdentifier(id))
	}
	_, err = client.SendAndRead(context.Background(), nclient4.DefaultServers, discovery, func(answer *dhcpv4.DHCPv4) bool {
		return answer.MessageType() == dhcpv4.MessageTypeOffer && addrOf(answer.YourIPAddr) == leased
	})
	return err
}
