//go:build linux

package bridge

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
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
		for _, lease := range holder.leases() {
			if err := askOffer(name, lease.CIDR.Addr(), told.Ports[told.Lender].Identity.ClientID); err != nil {
				return fmt.Errorf("not begun, as no DHCP server offers %s to %s now, so the host could lose that address (%w); "+
					"try again once the server answers", lease.CIDR.Addr(), name, err)
			}
		}
	}
	return nil
}

// askOffer goes no further than the offer, so the lease stays as it is.
func askOffer(name string, leased netip.Addr, clientID string) error {
	const firstWait, tries = time.Second, 3 // the wait doubles
	client, err := nclient4.New(name, nclient4.WithTimeout(firstWait), nclient4.WithRetry(tries))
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
