package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"refit/internal/suggest"
)

// step is one change of an order, and what the operator is told of it, if anything.
type step struct {
	change
	done Finding
}

const mostTries = 10

// atOnce is how many changes surely fit into one transaction.
const atOnce = 60

var errKeptChanging = errors.New("the fleet kept changing meanwhile; try again")

// carryOut plans an order again whenever the fleet changed under it, and returns what it did. Its steps
// are one transaction, unless they are more than etcd takes at once.
func (f *Fleet) carryOut(ctx context.Context, plan func(*overview) ([]step, error)) ([]Finding, error) {
	done := []Finding{}
tries:
	for range mostTries {
		o, err := f.overview(ctx)
		if err != nil {
			return done, err
		}
		steps, err := plan(o)
		if err != nil {
			return done, err
		}
		for part := range slices.Chunk(steps, atOnce) {
			var all change
			var told []Finding
			for _, s := range part {
				if all = all.and(s.change); s.done.Text != "" {
					told = append(told, s.done)
				}
			}
			if revision, err := f.commit(ctx, all); err != nil {
				return done, err
			} else if revision == 0 {
				continue tries
			}
			done = append(done, told...)
		}
		return done, nil
	}
	return done, errKeptChanging
}

// checkHead refuses an order that nobody would carry out.
func (v *view) checkHead() error {
	if v.outdated() {
		return errors.New("hosts run a revision that etcd has lost, and change nothing until the next push; `refit fleet push` first")
	}
	return nil
}

func (o *overview) checkHost(host string) error {
	if names := o.schedule().hostNames(); !slices.Contains(names, host) && !o.contacts[host].exists() {
		return fmt.Errorf("site %s has no host %q; %s", o.fleet.Site(), host, suggest.Hint(host, names, "`refit fleet status` lists them"))
	}
	return nil
}

// Resume lets a workload's rollout go on, or with "" every one: hosts on which it failed try again,
// and slots are freed unless their holders are at work.
func (f *Fleet) Resume(ctx context.Context, name string) ([]Finding, error) {
	return f.carryOut(ctx, func(o *overview) (steps []step, err error) {
		if err := o.checkHead(); err != nil {
			return nil, err
		}
		if _, known := o.manifest.Workloads[name]; name != "" && !known && len(o.holders(name)) == 0 {
			hint := suggest.Hint(name, slices.Collect(maps.Keys(o.manifest.Workloads)), "`refit fleet status` lists them")
			return nil, fmt.Errorf("site %s has no workload %q; %s", f.Site(), name, hint)
		}
		add := func(key pair, host, text string, c change) {
			if name == "" || name == key.first {
				steps = append(steps, step{c, Finding{Workload: key.first, Host: host, Text: text}})
			}
		}
		for _, key := range sortedPairs(o.slots) {
			if held := o.slots[key]; o.stuck(key.first, held.value.Host) {
				add(key, held.value.Host, "its slot is freed", f.swap(key.in(slotFolder), held.version, nil))
			}
		}
		for _, key := range sortedPairs(o.halts) {
			if halt := o.halts[key]; !halt.value.Resumed || halt.value.First && !o.alive[key.second].exists() {
				halt.value.Resumed, halt.value.First = true, o.alive[key.second].exists()
				add(key, key.second, "its halt is lifted, and it is tried again", f.swap(key.in(haltFolder), halt.version, halt.value))
			}
		}
		for _, key := range sortedPairs(o.placements) {
			if p := o.placements[key]; p.value.Stage == Abandoned {
				add(key, key.second, "its failed build is forgotten", f.swap(key.in(placementFolder), p.version, nil))
			}
		}
		return steps, nil
	})
}
