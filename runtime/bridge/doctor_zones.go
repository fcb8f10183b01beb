//go:build linux

package bridge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/godbus/dbus/v5"
)

const (
	firewalldService = "org.fedoraproject.FirewallD1"
	firewalldPath    = "/org/fedoraproject/FirewallD1"
)

// zones is what doctor needs of firewalld's config.
type zones struct {
	// of lacks a link that is in no zone. The default zone then applies to it.
	of          map[string]string
	defaultZone string
	// forwards is set for a zone that lets traffic pass among its interfaces.
	forwards map[string]bool
	// policies are the permanent ones.
	policies []string
}

func (z *zones) applyingTo(link string) string { return cmp.Or(z.of[link], z.defaultZone) }

// readZones returns nil unless firewalld runs.
func readZones(ctx context.Context) (*zones, error) {
	bus, err := dbus.Connect("unix:path=/run/dbus/system_bus_socket", dbus.WithContext(ctx))
	if err != nil {
		return nil, ctx.Err() // it cannot run without a bus
	}
	defer bus.Close()
	var runs bool
	if err := bus.BusObject().CallWithContext(ctx, "org.freedesktop.DBus.NameHasOwner", 0, firewalldService).Store(&runs); !runs {
		return nil, err
	}
	call := func(path dbus.ObjectPath, method string, args ...any) *dbus.Call {
		return bus.Object(firewalldService, firewalldPath+path).CallWithContext(ctx, firewalldService+"."+method, dbus.FlagNoAutoStart, args...)
	}
	z := &zones{of: map[string]string{}, forwards: map[string]bool{}}
	var active map[string]map[string][]string
	err = cmp.Or(call("", "getDefaultZone").Store(&z.defaultZone), call("", "zone.getActiveZones").Store(&active),
		call("/config", "config.getPolicyNames").Store(&z.policies))
	for _, zone := range append(slices.Collect(maps.Keys(active)), z.defaultZone) {
		var settings map[string]dbus.Variant
		if err = cmp.Or(err, call("", "zone.getZoneSettings2", zone).Store(&settings)); err != nil {
			return nil, fmt.Errorf("asking firewalld: %w", err)
		}
		z.forwards[zone] = valueOf[bool](settings["forward"])
		for _, link := range active[zone]["interfaces"] {
			z.of[link] = zone
		}
	}
	return z, nil
}
