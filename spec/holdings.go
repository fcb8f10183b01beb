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

func holdingsOf(holder string, link Interface, addressPos, macPos Pos) []holding {
	var holdings []holding
	if address, _, fixed := strings.Cut(link.Address, "/"); fixed {
		holdings = append(holdings, holding{fmt.Sprintf("address %s on %s", address, link.Bridge+link.Network), holder, addressPos})
	}
	if link.MAC != "" {
		holdings = append(holdings, holding{"MAC " + link.MAC, holder, macPos})
	}
	return holdings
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
		hold(site, holdingsOf(holder, Interface{MAC: b.MAC}, b.Pos, b.Pos))
		for _, address := range b.Addresses {
			hold(site, holdingsOf(holder, Interface{Bridge: b.Name, Address: address.String()}, b.Pos, b.Pos))
		}
	}
	for _, w := range drafts {
		hold(&w.report, w.holdings)
	}
}
