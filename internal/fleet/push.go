package fleet

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"refit/renderers"
	"refit/spec"
)

// Push is a revision in the making: Add the site of each of Hosts, and then Publish.
type Push struct {
	// Files is what the hosts will get.
	Files fs.FS
	// Hosts are those that the directory lists, or else those that have joined, if any.
	Hosts []string

	fleet    *Fleet
	bundle   Bundle
	base     stored[Revision]
	previous manifest
	halts    map[pair]stored[Halt]
	listed   []string
	census   census
	restores int
}

// BeginPush notes the head, so that Publish fails if another push comes in between.
func (f *Fleet) BeginPush(ctx context.Context, bundle Bundle) (*Push, error) {
	now, err := f.read(ctx, hostFolder)
	if err != nil {
		return nil, err
	}
	p := &Push{fleet: f, bundle: bundle, base: now.head, halts: now.halts, census: census{}}
	if p.Files, err = bundle.open(); err != nil {
		return nil, err
	}
	p.listed = spec.Hosts(p.Files)
	if p.Hosts = p.listed; p.Hosts == nil {
		p.Hosts = slices.Sorted(maps.Keys(now.contacts))
	}
	p.previous, err = f.manifestOf(ctx, now.head.value)
	return p, err
}

// BeginRollback is BeginPush with the files of an earlier revision; 0 stands for the last with other
// files, before that which the head has or restores.
func (f *Fleet) BeginRollback(ctx context.Context, number int) (*Push, error) {
	kept, err := f.Revisions(ctx)
	if err != nil {
		return nil, err
	} else if len(kept) == 0 {
		return nil, f.noRevision()
	}
	head := kept[len(kept)-1]
	if number == 0 {
		number = cmp.Or(head.Restores, head.Number) - 1
		for _, r := range slices.Backward(kept) {
			if r.Number == number && r.Digest == head.Digest {
				number--
			}
		}
	}
	i := slices.IndexFunc(kept, func(r Revision) bool { return r.Number == number })
	switch {
	case number == 0:
		return nil, fmt.Errorf("revision %d has the oldest config that there is, so there is nothing to return to", head.Number)
	case i < 0:
		return nil, fmt.Errorf("there is no revision %d; etcd keeps %d to %d, which `refit fleet history` lists", number, kept[0].Number, head.Number)
	}
	bundle, err := f.bundleOf(ctx, kept[i])
	if err != nil {
		return nil, err
	}
	p, err := f.BeginPush(ctx, bundle)
	if err == nil {
		p.restores = number
	}
	return p, err
}

// Add takes what one host is to run, which must be valid, and returns what is wrong across hosts.
func (p *Push) Add(host string, site *renderers.Site) []*spec.Problem {
	return p.census.add(host, site)
}

// Publish returns the head, and whether that is new. It is not if nothing differs.
func (p *Push) Publish(ctx context.Context, by string, prune bool) (Revision, bool, error) {
	m := manifest{Hosts: p.listed, Prune: prune, Workloads: p.census.outlines(p.base.value.Number+1, p.previous.Workloads, p.halts)}
	// Without a list of hosts, those that have joined since may bring workloads to light.
	sameWorkloads := maps.EqualFunc(m.Workloads, p.previous.Workloads, func(a, b outline) bool { return a.Awaited == b.Awaited })
	if p.bundle.digest == p.base.value.Digest && (p.previous.Prune || !prune) && (m.Hosts != nil || sameWorkloads) {
		return p.base.value, false, nil
	}
	r, err := p.fleet.publish(ctx, p.base, Revision{By: by, Restores: p.restores}, p.bundle, m)
	return r, err == nil, err
}

// Warnings returns the warnings, without those that hold only for a host on its own.
func Warnings(all []*spec.Problem) []*spec.Problem {
	return slices.DeleteFunc(slices.Clone(all), func(p *spec.Problem) bool { return strings.HasSuffix(p.Message, spec.OnlyAFleetWaits) })
}
