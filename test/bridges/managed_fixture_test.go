package bridges

import (
	"strconv"
	"strings"
	"testing"

	"refit/internal/lab"
)

// manager is a network manager with its config for eth0. Each field is a script.
type manager struct {
	name string
	// install and one of dhcp and fixed run before the manager starts. Both give eth0 10.0.0.5, and the name server 10.0.0.53.
	install, dhcp, fixed, start string
	// upsets are what an operator or a package's upgrade does to the manager.
	upsets []string
	// dns prints the name servers of the link in $1.
	dns string
	// traces prints what refit has given the manager, and stored what a reboot keeps.
	traces, stored string
	// edit changes the name server in the port's own config to 10.0.0.54, and editDHCP the name that it tells the DHCP server.
	edit, editDHCP string
}

const nmProfile = "/etc/NetworkManager/system-connections/wired.nmconnection"

var managers = []manager{{
	name:    "systemd-networkd",
	install: "mkdir -p /etc/netplan",
	dhcp:    "echo 'network: {version: 2, ethernets: {eth0: {dhcp4: true}}}' >/etc/netplan/50-host.yaml",
	fixed: `echo 'network: {version: 2, ethernets: {eth0: {addresses: [10.0.0.5/24, "fd00::5/64"], nameservers: {addresses: [10.0.0.53]},
		routes: [{to: default, via: 10.0.0.1}, {to: 10.70.0.0/24, via: 10.0.0.2, metric: 7}]}}}' >/etc/netplan/50-host.yaml`,
	start:    "booted netplan generate; booted systemctl start dbus systemd-networkd",
	upsets:   []string{"booted netplan apply", "booted systemctl restart systemd-networkd"},
	dns:      `sed -n 's/^DNS=//p' /run/systemd/netif/links/$(cat /sys/class/net/$1/ifindex)`,
	traces:   "ls /run/systemd/network | grep refit || true",
	stored:   "grep -r . /etc/netplan /etc/systemd/network",
	edit:     "sed -i s/10.0.0.53/10.0.0.54/ /etc/netplan/50-host.yaml; booted netplan apply",
	editDHCP: "sed -i 's/true/true, dhcp4-overrides: {hostname: other}/' /etc/netplan/50-host.yaml; booted netplan generate",
}, {
	name: "NetworkManager",
	// Without udev, it would take every veth.
	install: `printf '[main]\ndns=none\n[keyfile]\nunmanaged-devices=interface-name:guest;interface-name:inside;interface-name:far\n' >/etc/NetworkManager/conf.d/lab.conf
		printf '[connection]\nid=wired\ntype=ethernet\ninterface-name=eth0\nzone=home\n' | install -m 600 /dev/stdin ` + nmProfile,
	dhcp: `printf '[ipv4]\ndhcp-client-id=stable\nmethod=auto\n' >>` + nmProfile,
	fixed: `printf '[ipv4]\nmethod=manual\naddress1=10.0.0.5/24,10.0.0.1\nroute1=10.70.0.0/24,10.0.0.2,7\ndns=10.0.0.53\n' >>` + nmProfile + `
		printf '[ipv6]\nmethod=manual\naddress1=fd00::5/64\n' >>` + nmProfile,
	start:    "booted systemctl start dbus NetworkManager",
	upsets:   []string{"booted nmcli connection reload; booted nmcli device reapply br0", "booted systemctl restart NetworkManager; booted nm-online -sq"},
	dns:      `booted nmcli -g IP4.DNS device show $1`,
	traces:   "booted nmcli -g NAME connection | grep refit || true",
	stored:   "grep -r . /etc/NetworkManager/system-connections",
	edit:     "booted nmcli connection modify wired ipv4.dns 10.0.0.54",
	editDHCP: "booted nmcli connection modify wired ipv4.dhcp-hostname other",
}}

// managedSite is on a host whose eth0 is a network manager's.
type managedSite struct {
	*site
	manager
}

// underEachManager runs the test on a host of each manager, with the config that choose picks.
func underEachManager(t *testing.T, choose func(manager) string, test func(managedSite)) {
	lab.Docker(t)
	t.Parallel()
	for _, m := range managers {
		t.Run(m.name, func(t *testing.T) {
			s := managedSite{siteWith(t, lab.NewSystemdHost, lab.NewRouter), m}
			s.Env = append(s.Env, "booted", "--pid") // which env then runs
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(s.sh("ip -brief address; ip route; booted journalctl --no-hostname -n 30 -o short-precise || true"), s.lan.Router.Sh("tail -n 20 /run/dhcp.log"))
				}
			})
			s.startDHCP("10.0.0.5")
			s.sh(m.install + "\n" + choose(m))
			s.lan.Cable()
			s.sh(m.start)
			s.awaitUplink("eth0")
			test(s)
		})
	}
}

func byDHCP(m manager) string { return m.dhcp }

func byFixedAddress(m manager) string { return m.fixed }

// startDHCP gives the first client the address, and the next the one after it. Leases are renewed every 4 s.
func (s managedSite) startDHCP(first string, flags ...string) {
	s.t.Helper()
	s.lan.Router.Sh(`dnsmasq --conf-file=/dev/null --port=0 --interface=lan --bind-interfaces --no-ping --user=root --pid-file=/run/dhcp.pid \
		--dhcp-range=` + first + `,10.0.0.50,2m --dhcp-sequential-ip --dhcp-authoritative --dhcp-option=option:dns-server,10.0.0.53 \
		--dhcp-option=option:T1,4 --dhcp-option=option:T2,60 --dhcp-leasefile=/run/leases --log-facility=/run/dhcp.log ` + strings.Join(flags, " "))
}

func (s managedSite) stopDHCP() {
	s.t.Helper()
	s.lan.Router.Sh("read pid </run/dhcp.pid; kill $pid; while grep -qs dnsmasq /proc/$pid/cmdline; do :; done")
}

func (s managedSite) dhcpMessages(kind string) int {
	s.t.Helper()
	count, _ := strconv.Atoi(s.lan.Router.Sh("grep -c " + kind + " /run/dhcp.log || true"))
	return count
}

func (s managedSite) awaitRenewal() {
	s.t.Helper()
	before := s.dhcpMessages("DHCPACK")
	lab.Eventually(s.t, "a renewal", func() bool { return s.dhcpMessages("DHCPACK") > before })
}

// awaitUplink waits until the link, and no other, has the host's address, default route and name server.
func (s managedSite) awaitUplink(link string) {
	s.t.Helper()
	s.awaitOutput("ip -4 -o address show to 10.0.0.5 | cut -d' ' -f2", link)
	s.awaitOutput("ip -4 route show default | cut -d' ' -f5", link)
	s.awaitOutput("set "+link+"; "+s.dns, "10.0.0.53")
}

// routes are the IPv4 ones, without the names of their links.
func (s managedSite) routes() string {
	s.t.Helper()
	return s.sh("ip -4 route | sed -E 's/dev [a-z0-9]+//' | sort")
}

// addGuest puts another program's link in br0.
func (s managedSite) addGuest() {
	s.t.Helper()
	s.sh("ip link add guest master br0 up type veth peer name inside; ip link set inside arp off up")
}
