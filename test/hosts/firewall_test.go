//go:build long

package hosts

import (
	"regexp"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

// plugNamespace puts a network namespace on the bridge, where a guest would be. Its gateway ends in .1.
func (h host) plugNamespace(link, bridge, address string) {
	h.t.Helper()
	h.Sh("link=" + link + " address=" + address + "; ip netns add $link; ip link add $link up master " + bridge + ` type veth peer eth0 netns $link
		ip -n $link link set eth0 up; ip -n $link address add $address/24 dev eth0; ip -n $link route add default via ${address%.*}.1`)
}

func (h host) namespaceReaches(link, address string) bool {
	_, err := h.try("ip netns exec " + link + " ping -c 1 -w 5 " + address)
	return err == nil
}

func (h host) awaitNamespace(link, address string) {
	h.t.Helper()
	h.Eventually(link+" to reach "+address, func() bool { return h.namespaceReaches(link, address) })
}

func TestNoRuleLoadsBrNetfilterAndAPlainBridgeNeedsNoMatchModules(t *testing.T) {
	h := newHost(t)
	const refit = "export REFIT_CONFIG=/srv/firewall; refit "
	declare := func(body string) { h.write("/srv/firewall/refit.yaml", "site: firewall\n"+body) }

	// As on RHEL 10 without kernel-modules-extra.
	h.Sh("for module in nft_compat xt_comment xt_conntrack; do echo install $module /bin/false; done >/etc/modprobe.d/missing.conf")
	declare("bridges: {plain: {}}")
	h.prints(refit+"deploy", "1 created")
	declare("bridges: {plain: {}, private: {nat: true, pool: {subnet: 10.99.0.0/24}}}")
	h.prints(refit+"deploy || true", "see that the kernel has xt_conntrack and xt_comment")

	ours := runtime.GuestLink(spec.Interface{Bridge: "br0"})
	h.Sh("rm /etc/modprobe.d/missing.conf; iptables -P FORWARD DROP; ip link add br0 up type bridge")
	h.plugNamespace("uplink", "br0", "10.7.0.2")
	h.plugNamespace("other", "br0", "10.7.0.3")
	h.plugNamespace(ours, "br0", "10.7.0.4")
	declare("bridges: {br0: {external: true}, private: {nat: true, pool: {subnet: 10.99.0.0/24}}}\n" +
		"vms: {vm: {disk: {base: /nonexistent}, interfaces: [{bridge: br0}]}}")
	h.Sh(refit + "deploy br0 private; test ! -e /sys/module/br_netfilter")
	h.awaitNamespace("other", "10.7.0.2")
	h.awaitNamespace(ours, "10.7.0.2")

	h.Sh("systemd-run --unit firewall-agent refit agent --config /srv/firewall --rescan 1h")
	h.awaits("journalctl --unit firewall-agent", "watching")
	h.enable(docker)
	h.awaits("iptables -S DOCKER-USER", "physdev")
	h.awaitNamespace(ours, "10.7.0.2")
	h.prints(refit+"doctor || true", "drops the traffic of other guests on br0")
}

// This firewalld owns its table, so refit can add nothing there.
func TestGuestsPassFirewalldUnderNetworkManagerOrDoctorSaysHow(t *testing.T) {
	h := newHost(t, firewalld, networkManager)
	const refit = "export REFIT_CONFIG=/srv/firewall; refit "
	findings := func() string {
		return strings.Join(regexp.MustCompile(`(?m)^(warning|failure) +firewall .*\n.*`).FindAllString(h.Sh(refit+"doctor || true"), -1), "\n")
	}
	expectNone := func() {
		t.Helper()
		if said := findings(); said != "" {
			t.Fatalf("doctor says:\n%s", said)
		}
	}
	h.write("/srv/firewall/refit.yaml", "site: firewall\nbridges: {private: {nat: true, pool: {subnet: 10.99.0.0/24}}}")
	h.Sh(refit + "deploy")
	h.plugNamespace("one", "private", "10.99.0.7")
	h.plugNamespace("two", "private", "10.99.0.8")
	h.awaitNamespace("one", "192.0.2.1")
	expectNone()

	// The bridge's profile will get the port's zone, so that is no finding. This zone does not forward for the default one.
	h.Sh("nmcli connection modify wired connection.zone internal; nmcli device reapply " + lab.QEMUPort + "; modprobe br_netfilter")
	h.awaits("firewall-cmd --get-zone-of-interface "+lab.QEMUPort, "internal")
	h.Sh("sed -i 's/bridges: {/&br0: {ports: [" + lab.QEMUPort + "]}, /' /srv/firewall/refit.yaml")
	if h.namespaceReaches("one", "192.0.2.1") || h.namespaceReaches("one", "10.99.0.8") {
		t.Fatal("firewalld lets the guest pass")
	}
	said := findings()
	fixes := regexp.MustCompile("guests on private\n +fix: run `([^`]+)`").FindStringSubmatch(said)
	if fixes == nil || strings.Contains(said, "br0") {
		t.Fatalf("want only commands for the bridge private in:\n%s", said)
	}
	h.Sh(fixes[1] + "; " + refit + "deploy private")
	h.awaitNamespace("one", "192.0.2.1")
	h.awaitNamespace("one", "10.99.0.8")
	expectNone()
}
