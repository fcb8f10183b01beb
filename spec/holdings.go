package spec

import (
	"fmt"
	"strings"
)

// holding is something that only one holder on a host can have.
type holding struct {
	// what is such as "address 10.0.0.7 on br0", and holder such as `vm "db"`.
	what, holder string
	pos          Pos
}

// addressHolding is empty for auto and DHCP.
func addressHolding(holder, link, cidr string, pos Pos) []holding {
	if address, _, fixed := strings.Cut(cidr, "/"); fixed {
		return []holding{{fmt.Sprintf("address %s on %s", address, link), holder, pos}}
	}
	return nil
}

// macHolding is empty for one that is derived.
func macHolding(holder, mac string, pos Pos) []holding {
	if mac == "" {
		return nil
	}
	return []holding{{"MAC " + mac, holder, pos}}
}

// checkHoldings spoils every workload that shares one, as either could be the mistake.
func checkHoldings(bridges []Bridge, drafts []*draft, site *report) {
	type first struct {
		holding
		report *report
	}
	holders := map[string]first{}
	hold := func(r *report, holdings []holding) {
		for _, h := range holdings {
			earlier, taken := holders[h.what]
			if !taken {
				holders[h.what] = first{h, r}
				continue
			}
			problem := &Problem{Pos: h.pos, Message: fmt.Sprintf("%s is given to both %s and %s (%s); change one", h.what, h.holder, earlier.holder, earlier.pos)}
			if r.problems = append(r.problems, problem); earlier.report != site {
				earlier.report.problems = append(earlier.report.problems, problem)
			}
		}
	}
	for _, b := range bridges {
		holder := fmt.Sprintf("bridge %q", b.Name)
		hold(site, macHolding(holder, b.MAC, b.Pos))
		for _, address := range b.Addresses {
			hold(site, addressHolding(holder, b.Name, address.String(), b.Pos))
		}
	}
	for _, w := range drafts {
		hold(&w.report, w.holdings)
	}
}
