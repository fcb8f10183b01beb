//go:build long

package hosts

import (
	"testing"

	"refit/internal/lab"
)

// Each makes a bond of the host's NIC, with DHCP, and a VLAN on that with a fixed address.
var bonds = []struct {
	manager, upset string
	config         service
}{
	{"netplan", "netplan apply", `printf 'network: {version: 2, ethernets: {` + lab.QEMUPort + `: {}},
			bonds: {bond0: {interfaces: [` + lab.QEMUPort + `], macaddress: "02:00:00:00:00:05", dhcp4: true, parameters: {mode: active-backup}}},
			vlans: {office: {id: 20, link: bond0, addresses: [10.20.0.5/24]}}}' | install -m 600 /dev/stdin /etc/netplan/50-installer.yaml
		systemctl start systemd-networkd; netplan apply`},
	// As installers write it, the member and the VLAN name the bond by its profile's UUID.
	{"NetworkManager", "systemctl restart NetworkManager; nm-online -sq --timeout 600", `printf '[main]\nno-auto-default=*\n' >/etc/NetworkManager/conf.d/server.conf; systemctl start NetworkManager
		nmcli connection add type bond ifname bond0 con-name bond bond.options mode=active-backup ethernet.cloned-mac-address 02:00:00:00:00:05
		uuid=$(nmcli -g connection.uuid connection show bond)
		nmcli connection add type ethernet ifname ` + lab.QEMUPort + ` master $uuid slave-type bond
		nmcli connection add type vlan ifname office vlan.parent $uuid vlan.id 20 ip4 10.20.0.5/24`},
}

func TestAManagersBondAndVLANAreBridgedAndGivenBack(t *testing.T) {
	const holders = `for address in 10.0.0.5 10.20.0.5; do ip -4 -o address show to $address | cut -d' ' -f2; done | xargs printf '%s,'`
	for _, b := range bonds {
		t.Run(b.manager, func(t *testing.T) {
			h := newHost(t, b.config)
			h.awaits(holders, "bond0,office,")
			h.write("/etc/refit/refit.yaml", "{site: one, bridges: {br0: {ports: [bond0]}, br20: {ports: [bond0], vlan: 20}, br30: {ports: [bond0], vlan: 30}}}")
			h.prints("refit deploy", "3 created", "the host still reaches gateway 10.0.0.1")
			h.prints(holders, "br0,br20,")

			h.Sh(b.upset)
			h.awaits(holders, "br0,br20,")
			h.prints("refit deploy; busybox ping -c 1 -w 60 10.0.0.1", "nothing to do")

			h.write("/etc/refit/refit.yaml", "site: one")
			h.prints("refit deploy --prune", "3 removed", "the host still reaches gateway 10.0.0.1")
			h.prints(holders, "bond0,office,")

			// The VLAN also enters and leaves a bridge while its parent is in one.
			const parentOnly = "{site: one, bridges: {br0: {ports: [bond0]}}}"
			h.write("/etc/refit/refit.yaml", parentOnly)
			h.prints("refit deploy", "1 created")
			h.awaits(holders, "br0,office,")
			h.write("/etc/refit/refit.yaml", "{site: one, bridges: {br0: {ports: [bond0]}, br20: {ports: [bond0], vlan: 20}}}")
			h.prints("refit deploy", "1 created")
			h.prints(holders, "br0,br20,")
			h.write("/etc/refit/refit.yaml", parentOnly)
			h.prints("refit deploy --prune", "1 removed")
			h.prints(holders, "br0,office,")
		})
	}
}
