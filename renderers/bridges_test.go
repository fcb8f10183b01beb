package renderers_test

import (
	"testing"

	"refit/renderers"
	"refit/spec"
)

const lan = "bridges:\n  br0: {ports: [eth0], pool: {subnet: 10.0.0.0/24, range: 10.0.0.100 - 10.0.0.199, gateway: 10.0.0.1, dns: 10.0.0.2}}\n"

func TestABridgesHashNeverChangesAndLeavesOutSpellingAndThePool(t *testing.T) {
	hash := func(keys string) string { return render(t, "bridges: {br0: {"+keys+"}}").Bridges[0].Hash() }
	every := hash("ports: [b, a], vlan: 7, addresses: [10.0.0.5/24, 'fd00::5/64'], mtu: 9000, mac: '02:00:00:00:00:AB', stp: yes, verify: a:1")
	equal(t, every, "6da0314e6e211e838387404d77235749663ec70a0924ee170ed41dbb4526e2d8")
	equal(t, hash("ports: eth0, stp: false, pool: 10.0.0.0/24, enabled: true"), hash("ports: [eth0, eth0]"))
	equal(t, hash("nat: true, pool: {subnet: 10.9.0.0/24}"), hash("nat: true, addresses: [10.9.0.1/24]"))
	equal(t, len(render(t, "bridges: {br0: {enabled: false, ports: ['{{ undefined }}']}}").Bridges), 0)
}

func TestInterfacesTakeOneGatewayAndTheirDNSFromPools(t *testing.T) {
	const second = "  br1: {nat: true, pool: 10.9.0.0/24}\n"
	links := func(keys string) string { return describeLinks(web(t, lan+second+container(keys))) }
	equal(t, links("interfaces: [{bridge: br0}, {bridge: br1}]"), "auto via [10.0.0.1] dns [10.0.0.2]; auto via [] dns []")
	equal(t, links("interfaces: [{bridge: br0, address: 10.0.0.7/24, dns: []}, {bridge: br1, gateway: 10.9.0.9}]"), "10.0.0.7/24 via [] dns []; auto via [10.9.0.9] dns []")
	equal(t, links("interfaces: [{bridge: br0, address: 10.5.0.7/24}]"), "10.5.0.7/24 via [] dns []")
}

func TestFaultyBridgesSpoilTheDirectory(t *testing.T) {
	for bridges, words := range map[string]string{
		"br0: {external: true, mtu: 9000}":                                    "keep only its pool",
		"br0: {vlan: 7}":                                                      "vlan needs a port",
		"br0: {ports: a, vlan: 4095}":                                         "from 1 to 4094",
		"br0: {mtu: 90000}":                                                   "from 1280 to 65535",
		"br0: {nat: true}":                                                    "nat needs a subnet",
		"br0: {nat: true, ports: a}":                                          "has no ports",
		"br0: {ports: ['a b']}":                                               "cannot name a link",
		"a-name-of-sixteen: {}":                                               "up to 15",
		"br0: {verify: [10.0.0.1]}":                                           "no HOST:PORT",
		"br0: {addresses: [10.0.0.0/24]}":                                     "cannot be one machine's address",
		"br0: {pool: 'fd00::/64'}":                                            "IPv4 subnet",
		"br0: {pool: {subnet: 10.0.0.0/24, range: 10.0.0.9}}":                 "no range",
		"br0: {pool: {subnet: 10.0.0.0/24, gateway: 10.0.1.1}}":               "outside 10.0.0.0/24",
		"a: {pool: {subnet: 1.0.0.0/24, range: 1.0.0.9-1.0.1.9}}":             "reaches outside 1.0.0.1-1.0.0.254",
		"a: {nat: true, addresses: 10.1.0.1/24, pool: 10.2.0.0/24}":           "make them the same",
		"a: {ports: eth0}, b: {ports: eth0}":                                  `eth0 is a port of both "b" and "a"`,
		"a: {addresses: 10.7.0.1/24}, b: {addresses: 10.7.0.1/25}":            `10.7.0.1/25 on "b" clashes with 10.7.0.1/24 on "a"`,
		"a: {addresses: 10.7.0.1/16}, b: {nat: true, addresses: 10.7.1.1/24}": "a subnet of its own",
		"a: {ports: b}, b: {}":                                                "is a bridge",
		"a: {pool: 10.0.0.0/16}, b: {pool: 10.0.3.0/24}":                      `the pools of "b" (10.0.3.1-10.0.3.254) and "a"`,
		"a: {mac: 02:00:00:00:00:01}, b: {mac: 02:00:00:00:00:01}":            `given to both bridge "b" and bridge "a"`,
	} {
		_, err := renderers.Render(directory("bridges: {"+bridges+"}"), testHost)
		oneProblem(t, spec.Problems(err), "refit.yaml:2", words)
	}
}

func TestFaultyInterfacesSpoilTheirWorkloads(t *testing.T) {
	for keys, words := range map[string]string{
		"interfaces: [{bridge: br0, address: dhcp}]":                                  "neither DHCP nor IPv6",
		"interfaces: [{bridge: br}]":                                                  `did you mean "br0"`,
		"interfaces: [{network: a, address: 10.0.0.7/24}]":                            "cannot join a libvirt network",
		"interfaces: [{bridge: br0}, {bridge: br0}]":                                  "only once",
		"interfaces: [{bridge: br0, gateway: 10.1.0.1}]":                              "outside 10.0.0.0/24",
		"interfaces: [{bridge: br0, address: [auto, 'fd00::7/64']}]":                  "one IPv4 address",
		"interfaces: [{bridge: br0, address: 198.51.100.7/32, gateway: 203.0.113.1}]": "has to lie in its subnet",
		"ports: [80]\ninterfaces: [{bridge: br0}]":                                    "remove ports",
		"network_mode: host\ninterfaces: [{bridge: br0}]":                             "keep one",
		"interfaces: [{bridge: br0, address: 10.0.0.255/24}]":                         "cannot be one machine's address",
	} {
		site, err := renderers.Render(directory(lan+container(keys)), testHost)
		equal(t, err, nil)
		oneProblem(t, spec.Problems(site.Workloads[0].Err), "refit.yaml:7", words)
	}
}

func TestAnAddressOrMACDeclaredTwiceNamesAndSpoilsBothHolders(t *testing.T) {
	for link, what := range map[string]string{"address: 10.0.0.7/24": "address 10.0.0.7 on br0", "mac: 52:54:00:00:00:01": "MAC 52:54:00:00:00:01"} {
		links := "interfaces: [{bridge: br0, " + link + "}]"
		site, _ := renderers.Render(directory(lan+container(links)+"vms: {db: {kernel: /k, "+links+"}}"), testHost)
		for _, w := range site.Workloads {
			oneProblem(t, spec.Problems(w.Err), "refit.yaml:7", what+` is given to both container "web" and vm "db" (refit.yaml:8:`)
		}
	}
}
