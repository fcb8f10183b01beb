package spec

import (
	"net/netip"
	"strconv"

	"gopkg.in/yaml.v3"
)

// interfacesVariable lets the files of a guest without cloud-init set its network up.
const interfacesVariable = "workload_interfaces"

// linkFacts is one item of that variable. With DHCP, its address and prefix are empty.
type linkFacts struct {
	Name    string   `yaml:"name"`
	Address string   `yaml:"address"`
	Prefix  string   `yaml:"prefix"`
	Gateway string   `yaml:"gateway"`
	DNS     []string `yaml:"dns"`
	// These two are left out when empty, as a template that prints a whole item would otherwise get a new hash.
	ExtraAddresses []string `yaml:"extra_addresses,omitempty"`
	ExtraGateway   string   `yaml:"extra_gateway,omitempty"`
}

// offerInterfaces defines the variable for the workload's files, which are rendered later.
func (w *draft) offerInterfaces(links []Interface) {
	all := make([]linkFacts, len(links))
	for i, link := range links {
		all[i] = linkFacts{Name: InterfaceName(i), Gateway: link.Gateway, DNS: link.DNS, ExtraAddresses: link.ExtraAddresses, ExtraGateway: link.ExtraGateway}
		if cidr, err := netip.ParsePrefix(link.Address); err == nil {
			all[i].Address, all[i].Prefix = cidr.Addr().String(), strconv.Itoa(cidr.Bits())
		} else if bridge := w.loader.bridges[link.Bridge]; link.Address == AutoAddress && bridge != nil && bridge.Pool != nil {
			all[i].Address, all[i].Prefix = AddressMark(i), strconv.Itoa(bridge.Pool.Subnet.Bits())
		}
	}
	var value yaml.Node
	if err := value.Encode(all); err != nil {
		w.failWith(w.Pos, err)
	}
	w.context.Vars[interfacesVariable] = &Var{Name: interfacesVariable, Value: &value, Pos: w.Pos}
}
