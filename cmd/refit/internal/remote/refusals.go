package remote

import (
	"fmt"
	"slices"

	"refit/internal/checkout"
	"refit/renderers"
	"refit/spec"
)

// Refusals lists what a valid site asks for, and --ssh cannot do.
func Refusals(site *renderers.Site) (problems []*spec.Problem) {
	for _, w := range site.Workloads {
		if w.Err == nil && w.Rules.Replicas > 0 {
			problems = append(problems, &spec.Problem{Pos: w.Pos, Message: w.Name +
				" has replicas, which only a fleet on etcd can place; use `refit fleet push`, or for --ssh place it by hosts or groups"})
		}
		problems = append(problems, spec.Problems(checkout.Refusal(w))...)
	}
	return problems
}

// Lease is a workload's use of a pool of addresses.
type Lease struct {
	host     string
	workload *renderers.Workload
	pool     spec.Pool
}

// Leases lists a host's, but not those behind NAT, which no other host sees.
func Leases(host string, site *renderers.Site) (leases []Lease) {
	for _, w := range site.Workloads {
		for _, link := range spec.InterfacesOf(w.Definition) {
			i := slices.IndexFunc(site.Bridges, func(b spec.Bridge) bool { return b.Name == link.Bridge && b.Pool != nil && !b.NAT })
			if link.Address == spec.AutoAddress && i >= 0 {
				leases = append(leases, Lease{host, w, *site.Bridges[i].Pool})
			}
		}
	}
	return leases
}

// SharedPool refuses hosts that would hand out the same addresses. It is nil if there are none.
func SharedPool(leases []Lease) error {
	leases = slices.Clone(leases)
	slices.SortStableFunc(leases, func(a, b Lease) int { return a.pool.First.Compare(b.pool.First) })
	for i, widest := 1, 0; i < len(leases); i++ {
		if a, b := leases[widest], leases[i]; a.host != b.host && !a.pool.Last.Less(b.pool.First) {
			return &spec.Problem{Pos: b.workload.Pos, Message: fmt.Sprintf(
				"%s and %s both take addresses from the pool %s, which only a fleet on etcd can share; use `refit fleet push`, or give each host a range of its own",
				a.host, b.host, b.pool)}
		} else if a.pool.Last.Less(b.pool.Last) {
			widest = i
		}
	}
	return nil
}
