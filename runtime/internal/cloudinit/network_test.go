package cloudinit

import (
	"strings"
	"testing"

	"refit/spec"
)

func linked(links ...spec.Interface) Guest {
	return Guest{Name: "db", Interfaces: links, NamedLinks: true}
}

func TestEachFamilyGetsItsGatewayAndAnOnLinkRouteWhereItNeedsOne(t *testing.T) {
	for want, links := range map[string][]spec.Interface{
		`- type: static address: 198.51.100.7/32 gateway: 203.0.113.1 routes: - network: 203.0.113.1/32 gateway: 0.0.0.0`: {
			{Address: "198.51.100.7/32", Gateway: "203.0.113.1"},
		},
		`- type: static6 address: 2001:db8::7/64 gateway: 2001:db8:1::1 routes: - network: 2001:db8:1::1/128 gateway: '::'`: {
			{Address: "2001:db8::7/64", Gateway: "2001:db8:1::1"},
		},
		`- type: static6 address: 2001:db8::7/64 gateway: fe80::1`: {
			{Address: "2001:db8::7/64", Gateway: "fe80::1%eth0"},
		},
		`- type: static address: 10.0.0.7/24 gateway: 10.0.0.1 routes: - network: ::/0 gateway: fe80::1`: {
			{Address: "10.0.0.7/24", Gateway: "10.0.0.1", ExtraGateway: "fe80::1"},
		},
		`- type: static address: 10.5.0.7/32 - type: static address: 10.0.0.7/24 gateway: 10.0.0.1 - type: static6 address: fd00::7/64 gateway: fd00::1`: {
			{Address: "10.5.0.7/32", ExtraAddresses: []string{"10.0.0.7/24", "fd00::7/64"}, Gateway: "10.0.0.1", ExtraGateway: "fd00::1"},
		},
		`- type: dhcp4 - type: static6 address: fd00::7/64 dns_nameservers: - 10.0.0.2 - 10.1.0.2 - type: physical name: eth1 subnets: - type: dhcp4`: {
			{ExtraAddresses: []string{"fd00::7/64"}, DNS: []string{"10.0.0.2"}}, {DNS: []string{"10.1.0.2"}},
		},
	} {
		want = "version: 1 config: - type: physical name: eth0 subnets: " + want
		if got := strings.Join(strings.Fields(string(linked(links...).networkConfig())), " "); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestTheInstanceIDFollowsEveryAddressAndGateway(t *testing.T) {
	ids := map[string]bool{}
	for _, link := range []spec.Interface{
		{}, {ExtraAddresses: []string{"fd00::7/64"}}, {ExtraAddresses: []string{"fd00::8/64"}}, {ExtraAddresses: []string{"fd00::8/64"}, ExtraGateway: "fe80::1"},
	} {
		link.Address, link.Gateway = "10.0.0.7/24", "10.0.0.1"
		id := linked(link).InstanceID()
		if ids[id] {
			t.Errorf("%+v has an earlier link's ID", link)
		}
		ids[id] = true
	}
}
