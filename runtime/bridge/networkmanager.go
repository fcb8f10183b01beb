//go:build linux

package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

// networkManager has NetworkManager make bridges, by profiles that it keeps in memory.
type networkManager struct{}

func (networkManager) name() string { return "NetworkManager" }

func (networkManager) runs() bool {
	_, err := os.Stat("/run/NetworkManager")
	return err == nil && running("", "NetworkManager")
}

func (networkManager) claim(name string, port *link) (*portConfig, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	nm, err := dialNM(ctx)
	if err != nil {
		return nil, err
	}
	defer nm.Close()
	device, err := nm.device(name)
	if err != nil || !device.managed {
		return nil, err
	}
	all, err := nm.profiles()
	if err != nil {
		return nil, err
	}
	config, err := all.configOf(name, port, device)
	if config != nil && port.Master == "" {
		config.Identity = nm.identity(device, port)
	}
	return config, err
}

// identity reads what NetworkManager has derived for a port that is not in a bridge yet.
func (nm nmClient) identity(device nmDevice, port *link) identity {
	options := func(path dbus.ObjectPath, kind string) map[string]dbus.Variant {
		all, _ := nm.properties(path, kind) // a port without a lease has none
		return valueOf[map[string]dbus.Variant](all["Options"])
	}
	hexadecimal := func(v dbus.Variant) string { return strings.ReplaceAll(valueOf[string](v), ":", "") }
	four, six := options(device.dhcp4, "DHCP4Config"), options(device.dhcp6, "DHCP6Config")
	found := identity{ClientID: hexadecimal(four["dhcp_client_identifier"]), DUID: hexadecimal(six["dhcp6_client_id"]), IAID: valueOf[string](six["iaid"])}
	for _, a := range port.Addresses {
		i := slices.IndexFunc(port.Routes, func(r route) bool { return r.To == a.CIDR.Masked() && r.Table == unix.RT_TABLE_MAIN })
		switch {
		case i < 0 || a.automatic():
		case a.CIDR.Addr().Is4():
			found.Metric4 = port.Routes[i].Metric
		default:
			found.Metric6 = port.Routes[i].Metric
			if token := a.CIDR.Addr().As16(); port.Routes[i].Protocol == unix.RTPROT_RA && !a.temporary {
				clear(token[:8])
				found.Token = netip.AddrFrom16(token)
			}
		}
	}
	return found
}

func (n networkManager) apply(ctx context.Context, t transition) error {
	before, after := t.of(n)
	if len(before)+len(after) == 0 {
		return nil
	}
	nm, err := dialNM(ctx)
	if err != nil {
		return err
	}
	defer nm.Close()
	awaited := plugged(before, after)
	wanted, err := nm.change(before, after, awaited)
	if err != nil {
		return err
	}
	asked, refusals := time.Now(), map[string]error{}
	err = t.await(ctx, awaited, func(name string, _ int) bool {
		device, err := nm.device(name)
		// A port falls back to its own profile if its bridge was being activated just then.
		switch p := wanted[name]; {
		case err != nil, p == nil:
			return err == nil
		case device.active == p.uuid():
			delete(refusals, name)
			return device.activated
		case after[name] == nil && time.Since(asked) > time.Second:
			if err := nm.put(name, p); ctx.Err() == nil { // the end of the wait is no refusal
				refusals[name] = err
			}
			asked = time.Now()
		}
		return false
	})
	for _, name := range awaited {
		err = cmp.Or(notSetUp(name, refusals[name]), err)
	}
	return err
}

// notSetUp names the link in an error of NetworkManager's, and leaves nil as it is.
func notSetUp(link string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("NetworkManager could not set %s up: %w", link, err)
}

// change stores the profiles of after in place of those of before, and activates them. It returns the profile that
// each link is to have. It goes on past an error, as it also serves for the undo.
func (nm nmClient) change(before, after map[string]*delegation, plugged []string) (wanted map[string]profile, failure error) {
	stored, wanted := map[string]bool{}, map[string]profile{}
	note := func(link string, err error) { failure = cmp.Or(failure, notSetUp(link, err)) }
	for _, bridge := range slices.Sorted(maps.Keys(after)) {
		for _, p := range after[bridge].profiles(bridge) {
			stored[p.uuid()], wanted[p.link()] = true, p
			note(p.link(), nm.store(p))
		}
		note(bridge, nm.put(bridge, wanted[bridge]))
	}
	for bridge, d := range before {
		for port, config := range d.Ports {
			if wanted[port] == nil && config.Source != "" {
				wanted[port] = profileOf(config.Sections)
				note(port, nm.restore(wanted[port]))
			}
		}
		for _, p := range d.profiles(bridge) {
			if !stored[p.uuid()] {
				note(p.link(), nm.delete(p.uuid()))
			}
		}
	}
	for _, name := range plugged {
		p := wanted[name]
		if p == nil || after[name] != nil {
			continue
		}
		// A VLAN's own profile may name its parent's, and then does not fit until NetworkManager has made the link anew.
		// NetworkManager activates it after that, and so does apply if the link is to have an address.
		_, refits := p.standsIn()
		if err := nm.put(name, p); refits || p["vlan"] == nil || !isNMError(err, "UnknownConnection") {
			note(name, err)
		}
	}
	return wanted, failure
}

// put gives a link its profile. It changes an active one in place where it can, as an activation
// takes a bridge's guests out for a moment.
func (nm nmClient) put(name string, p profile) error {
	device, err := nm.device(name)
	if _, refits := p.standsIn(); err != nil || device.active == p.uuid() && (!refits || nm.reapply(device, p) == nil) {
		return err
	}
	return nm.activate(p.uuid(), cmp.Or(device.path, "/"))
}

// restore stores a port's own profile again if it has gone, as one that NetworkManager made up may.
func (nm nmClient) restore(own profile) error {
	if _, err := nm.find(own.uuid()); !errors.Is(err, errNoProfile) {
		return err
	}
	return nm.store(own)
}
