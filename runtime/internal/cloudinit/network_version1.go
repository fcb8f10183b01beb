package cloudinit

import (
	"net/netip"
	"slices"

	"gopkg.in/yaml.v3"

	"refit/spec"
)

// needsVersion1 is true for a link with several addresses, or a gateway outside its subnet. From version 2,
// cloud-init passes on-link to netplan alone, and before 24.1 gives NetworkManager all routes in one family.
func needsVersion1(link spec.Interface) bool {
	return len(link.ExtraAddresses) > 0 || slices.ContainsFunc(link.Gateways(), func(gateway netip.Addr) bool {
		return link.Address == spec.AutoAddress && gateway.Is6() || slices.ContainsFunc(link.FixedAddresses(), func(p netip.Prefix) bool { return !p.Contains(gateway) })
	})
}

type physical struct {
	Type    string    `yaml:"type"`
	Name    string    `yaml:"name"`
	MAC     string    `yaml:"mac_address,omitempty"`
	Subnets []*subnet `yaml:"subnets"`
}

type subnet struct {
	Type    string   `yaml:"type"`
	Address string   `yaml:"address,omitempty"`
	Gateway string   `yaml:"gateway,omitempty"`
	Routes  []route  `yaml:"routes,omitempty"`
	DNS     []string `yaml:"dns_nameservers,omitempty"`
	cidr    netip.Prefix
}

type route struct {
	Network string `yaml:"network"`
	Gateway string `yaml:"gateway"`
}

const dhcp4, static4, static6 = "dhcp4", "static", "static6"

func (g Guest) version1() []byte {
	var links []physical
	var all []*subnet
	for i, link := range g.Interfaces {
		p := physical{Type: "physical", Name: spec.InterfaceName(i), Subnets: subnetsOf(link)}
		if !g.NamedLinks {
			p.MAC = link.MAC
		}
		links, all = append(links, p), append(all, p.Subnets...)
	}
	for i, link := range g.Interfaces {
		// Only a static subnet keeps its name servers, so those of a link without one go to another link's.
		s := firstOf(slices.Concat(links[i].Subnets, all), func(s *subnet) bool { return s.Type != dhcp4 })
		s.DNS = append(s.DNS, link.DNS...)
	}
	config, _ := yaml.Marshal(struct { // all of it is text
		Version int        `yaml:"version"`
		Config  []physical `yaml:"config"`
	}{1, links})
	return config
}

func subnetsOf(link spec.Interface) []*subnet {
	var subnets []*subnet
	for _, address := range append([]string{link.Address}, link.ExtraAddresses...) {
		s := &subnet{Type: static4, Address: address}
		if s.cidr, _ = netip.ParsePrefix(address); address == "" { // a preview has auto
			s.Type = dhcp4
		} else if s.cidr.Addr().Is6() {
			s.Type = static6
		}
		subnets = append(subnets, s)
	}
	for _, gateway := range link.Gateways() {
		addGateway(subnets, gateway)
	}
	return subnets
}

func addGateway(subnets []*subnet, gateway netip.Addr) {
	family, unspecified := static4, netip.IPv4Unspecified()
	if gateway.Is6() {
		family, unspecified = static6, netip.IPv6Unspecified()
	}
	via := gateway.String()
	if s := firstOf(subnets, func(s *subnet) bool { return s.cidr.Contains(gateway) }); s != nil {
		s.Gateway = via
		return
	}
	s := firstOf(subnets, func(s *subnet) bool { return s.Type == family })
	if s == nil { // a link-local gateway needs no address of its family
		s = subnets[len(subnets)-1]
		s.Routes = append(s.Routes, route{netip.PrefixFrom(unspecified, 0).String(), via})
		return
	}
	// Older versions of cloud-init do not mark a gateway as on-link, so it gets a route of its own, with no next hop.
	if s.Gateway = via; s.cidr.IsValid() && (gateway.Is4() || !gateway.IsLinkLocalUnicast()) {
		s.Routes = append(s.Routes, route{netip.PrefixFrom(gateway, gateway.BitLen()).String(), unspecified.String()})
	}
}

func firstOf(subnets []*subnet, matches func(*subnet) bool) *subnet {
	if i := slices.IndexFunc(subnets, matches); i >= 0 {
		return subnets[i]
	}
	return nil
}
