//go:build linux

package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/godbus/dbus/v5"
)

const (
	nmService  = "org.freedesktop.NetworkManager"
	nmRoot     = "/org/freedesktop/NetworkManager"
	nmSettings = nmRoot + "/Settings"
)

var errNoProfile = errors.New("there is no such profile")

// nmClient talks to NetworkManager over D-Bus, until its context ends.
type nmClient struct {
	*dbus.Conn
	ctx context.Context
}

func dialNM(ctx context.Context) (nmClient, error) {
	conn, err := dbus.Connect("unix:path=/run/dbus/system_bus_socket", dbus.WithContext(ctx))
	if err != nil {
		return nmClient{}, fmt.Errorf("asking NetworkManager: %w", err)
	}
	return nmClient{conn, ctx}, nil
}

func (nm nmClient) call(path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	return nm.Object(nmService, path).CallWithContext(nm.ctx, nmService+"."+method, dbus.FlagNoAutoStart, args...)
}

func (nm nmClient) properties(path dbus.ObjectPath, kind string) (all map[string]dbus.Variant, err error) {
	const getAll = "org.freedesktop.DBus.Properties.GetAll"
	err = nm.Object(nmService, path).CallWithContext(nm.ctx, getAll, dbus.FlagNoAutoStart, nmService+"."+kind).Store(&all)
	return all, err
}

func isNMError(err error, name string) bool {
	failure, ok := errors.AsType[dbus.Error](err)
	return ok && failure.Name == nmService+"."+name
}

// valueOf gives the zero value for what is missing. NetworkManager leaves defaults out.
func valueOf[T any](v dbus.Variant) T {
	value, _ := v.Value().(T)
	return value
}

// nmDevice is a link as NetworkManager sees it.
type nmDevice struct {
	path, dhcp4, dhcp6 dbus.ObjectPath
	// managed is not set for a link that it only watches, as another program has set it up.
	managed, activated, ethernet bool
	// active is the UUID of its profile, and available are the profiles that would fit it.
	active    string
	available []dbus.ObjectPath
}

// device returns the zero value for a link that NetworkManager does not know.
func (nm nmClient) device(name string) (d nmDevice, err error) {
	const unmanaged, activated, ethernet, veth, external = 10, 100, 1, 20, 0x80
	if err = nm.call(nmRoot, "GetDeviceByIpIface", name).Store(&d.path); isNMError(err, "UnknownDevice") {
		return d, nil
	}
	var all map[string]dbus.Variant
	if err == nil {
		all, err = nm.properties(d.path, "Device")
	}
	if err != nil {
		return d, fmt.Errorf("asking NetworkManager about %s: %w", name, err)
	}
	active, _ := nm.properties(valueOf[dbus.ObjectPath](all["ActiveConnection"]), "Connection.Active") // it may have none
	state, kind := valueOf[uint32](all["State"]), valueOf[uint32](all["DeviceType"])
	return nmDevice{
		path: d.path, dhcp4: valueOf[dbus.ObjectPath](all["Dhcp4Config"]), dhcp6: valueOf[dbus.ObjectPath](all["Dhcp6Config"]),
		managed: state > unmanaged && valueOf[uint32](active["StateFlags"])&external == 0, activated: state == activated, ethernet: kind == ethernet || kind == veth,
		active: valueOf[string](active["Uuid"]), available: valueOf[[]dbus.ObjectPath](all["AvailableConnections"]),
	}, nil
}

func (nm nmClient) profiles() (profiles, error) {
	var paths []dbus.ObjectPath
	if err := nm.call(nmSettings, "Settings.ListConnections").Store(&paths); err != nil {
		return nil, fmt.Errorf("listing NetworkManager's profiles: %w", err)
	}
	all := profiles{}
	for _, path := range paths {
		var p profile
		if err := nm.call(path, "Settings.Connection.GetSettings").Store(&p); err != nil {
			return nil, fmt.Errorf("reading NetworkManager's profiles: %w", err)
		}
		all[path] = p
	}
	return all, nil
}

func (nm nmClient) find(uuid string) (path dbus.ObjectPath, err error) {
	if err = nm.call(nmSettings, "Settings.GetConnectionByUuid", uuid).Store(&path); isNMError(err, "Settings.InvalidConnection") {
		err = errNoProfile
	}
	return path, err
}

// store adds or replaces a profile, in memory only.
func (nm nmClient) store(p profile) error {
	const inMemory uint32 = 0x2
	path, err := nm.find(p.uuid())
	if errors.Is(err, errNoProfile) {
		return nm.call(nmSettings, "Settings.AddConnection2", p, inMemory, map[string]dbus.Variant{}).Err
	} else if err != nil {
		return err
	}
	return nm.call(path, "Settings.Connection.Update2", p, inMemory, map[string]dbus.Variant{}).Err
}

func (nm nmClient) delete(uuid string) error {
	path, err := nm.find(uuid)
	if errors.Is(err, errNoProfile) {
		return nil
	} else if err != nil {
		return err
	}
	return nm.call(path, "Settings.Connection.Delete").Err
}

func (nm nmClient) activate(uuid string, device dbus.ObjectPath) error {
	path, err := nm.find(uuid)
	if err != nil {
		return err
	}
	return nm.call(nmRoot, "ActivateConnection", path, device, dbus.ObjectPath("/")).Err
}

// reapply changes an active link in place. NetworkManager cannot do that for a bridge's own settings,
// so those stay as they were applied, and the kernel's part of the change sets them.
func (nm nmClient) reapply(device nmDevice, p profile) error {
	var applied profile
	var version uint64
	if err := nm.call(device.path, "Device.GetAppliedConnection", uint32(0)).Store(&applied, &version); err != nil {
		return err
	}
	if p = maps.Clone(p); applied["bridge"] != nil {
		p["bridge"] = applied["bridge"]
	}
	return nm.call(device.path, "Device.Reapply", p, version, uint32(0)).Err
}
