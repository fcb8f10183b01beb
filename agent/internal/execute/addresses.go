package execute

import (
	"context"
	"net/netip"
	"slices"

	"refit/agent/internal/network"
	"refit/runtime"
)

// takeAddresses completes the goal with those from pools.
func (r *run) takeAddresses(ctx context.Context) error {
	if len(r.Goal.Bridges) == 0 {
		return nil
	}
	facts, err := r.Leases.Take(ctx, network.LeaseRequest{
		Revision: r.revision(), Pools: r.Pools, Instances: r.Workload.Instances, Reserved: r.Reserved,
	})
	if err == nil {
		goal := *r.Goal
		goal.Facts, r.Goal = facts, &goal
	}
	return err
}

// freeAddresses frees what no instance has, once the engine has said so. While a revision is on
// trial, the last good one keeps its own.
func (r *run) freeAddresses(ctx context.Context) {
	if len(r.Goal.Bridges) == 0 && !r.Workload.Leased {
		return
	}
	ctx = context.WithoutCancel(ctx)
	instances, err := r.list(ctx)
	if err != nil {
		return
	}
	kept := network.Addresses(runtime.Tag{Facts: r.Workload.Record.LastGood().Facts})
	r.warn("its old addresses were not freed", r.Leases.Release(ctx, r.name, func(address netip.Addr) bool {
		return !network.HasAddress(instances, address) && !slices.Contains(kept, address)
	}))
}
