package renderers_test

import (
	"fmt"
	"strings"
	"testing"

	"refit/renderers"
	"refit/spec"
)

func describeLinks(w *renderers.Workload) string {
	var links []string
	for _, link := range spec.InterfacesOf(w.Definition) {
		links = append(links, fmt.Sprint(strings.Join(append([]string{link.Address}, link.ExtraAddresses...), " "), " via ", link.Gateways(), " dns ", link.DNS))
	}
	return strings.Join(links, "; ")
}

func onLAN(name, keys string) string {
	return fmt.Sprintf("  %s: {kernel: /k, interfaces: [{bridge: br0, %s}]}\n", name, keys)
}

func TestAnInterfaceTakesBothFamiliesAndAGatewayOutsideItsSubnet(t *testing.T) {
	for keys, want := range map[string]string{
		"address: 198.51.100.7/32, gateway: 203.0.113.1":                       "198.51.100.7/32 via [203.0.113.1] dns []",
		"address: 198.51.100.9/29, gateway: 203.0.113.1":                       "198.51.100.9/29 via [203.0.113.1] dns []",
		"address: 10.5.0.7/32, gateway: 10.6.0.1":                              "10.5.0.7/32 via [10.6.0.1] dns []",
		"address: '2001:db8::7/64', gateway: '2001:db8:1::1'":                  "2001:db8::7/64 via [2001:db8:1::1] dns []",
		"address: ['FD00::7/64', 10.5.0.7/24], gateway: ['fe80::1', 10.5.0.1]": "10.5.0.7/24 fd00::7/64 via [10.5.0.1 fe80::1] dns []",
		"address: ['fd00::7/64', auto], gateway: 'fd00::1'":                    "auto fd00::7/64 via [10.0.0.1 fd00::1] dns [10.0.0.2]",
		"address: [dhcp, 'fd00::7/64'], gateway: 'fd00::1'":                    " fd00::7/64 via [fd00::1] dns []",
		"address: [203.0.113.7/32, 10.0.0.7/24]":                               "203.0.113.7/32 10.0.0.7/24 via [10.0.0.1] dns [10.0.0.2]",
		"address: auto, gateway: 'fe80::1'":                                    "auto via [fe80::1] dns [10.0.0.2]",
	} {
		equal(t, describeLinks(web(t, lan+"vms:\n"+onLAN("web", keys))), want)
	}
}

func TestEveryAddressAndGatewayIsInTheHashAndThePlanButNotTheirSpelling(t *testing.T) {
	with := func(keys string) *renderers.Workload { return web(t, lan+"vms:\n"+onLAN("web", keys)) }
	one, both := with("address: auto"), with("address: [auto, 'fd00::7/64'], gateway: 'fe80::1'")
	equal(t, with("address: [auto], gateway: [10.0.0.1]").Hash, one.Hash)
	equal(t, with("address: ['fd00:0::7/64', auto], gateway: ['fe80::1', 10.0.0.1]").Hash, both.Hash)
	if changes := fmt.Sprint(renderers.Compare(one, both)); one.Hash == both.Hash || !strings.Contains(changes, "br0 auto fd00::7/64 via 10.0.0.1 fe80::1") {
		t.Errorf("the changes are %s", changes)
	}
}

func TestASecondAddressDeclaredTwiceSpoilsBothHolders(t *testing.T) {
	site, _ := renderers.Render(directory(lan+"vms:\n"+onLAN("a", "address: [auto, 'fd00::7/64']")+onLAN("b", "address: [dhcp, 'fd00:0::7/48']")), testHost)
	equal(t, len(site.Workloads), 2)
	for _, w := range site.Workloads {
		oneProblem(t, spec.Problems(w.Err), "refit.yaml:6", `address fd00::7 on br0 is given to both vm "b" and vm "a"`)
	}
}
