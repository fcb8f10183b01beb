package cloudinit

import (
	"fmt"
	"slices"
	"strings"

	"refit/spec"
)

// networkConfig is the operator's, or else one in a version of cloud-init's format that can say it all.
func (g Guest) networkConfig() []byte {
	if content, found := g.document(spec.NetworkConfigPath); found {
		return content
	}
	if slices.ContainsFunc(g.Interfaces, needsVersion1) {
		return g.version1()
	}
	return g.version2()
}

// networkIdentity goes into the instance ID, so changing these bytes runs every guest's user-data again.
func (g Guest) networkIdentity() []byte {
	if content, found := g.document(spec.NetworkConfigPath); found {
		return content
	}
	identity := g.version2()
	for i, link := range g.Interfaces {
		if len(link.ExtraAddresses) > 0 || link.ExtraGateway != "" {
			identity = fmt.Appendln(identity, i, link.ExtraAddresses, link.ExtraGateway)
		}
	}
	return identity
}

// version2 has each link's first address and gateway.
func (g Guest) version2() []byte {
	if len(g.Interfaces) == 0 {
		return []byte("config: disabled\n") // or the boot waits for a network
	}
	config := []byte("version: 2\nethernets:\n")
	for i, link := range g.Interfaces {
		config = fmt.Appendf(config, "  %s:\n", spec.InterfaceName(i))
		if !g.NamedLinks {
			config = fmt.Appendf(config, "    match: {macaddress: %q}\n    set-name: %s\n", link.MAC, spec.InterfaceName(i))
		}
		if link.Address == "" {
			config = append(config, "    dhcp4: true\n"...)
		} else {
			config = fmt.Appendf(config, "    addresses: [%q]\n", link.Address)
		}
		if link.Gateway != "" {
			everywhere := "0.0.0.0/0"
			if strings.Contains(link.Gateway, ":") {
				everywhere = "::/0"
			}
			config = fmt.Appendf(config, "    routes: [{to: %q, via: %q}]\n", everywhere, link.Gateway)
		}
		if len(link.DNS) > 0 {
			config = fmt.Appendf(config, "    nameservers: {addresses: [\"%s\"]}\n", strings.Join(link.DNS, `", "`))
		}
	}
	return config
}
