package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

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
	// number is the revision's. If outdated, hosts are ahead of base, and take none but a new one.
	number   int
	outdated bool
}

// BeginPush notes the head, so that Publish fails if another push comes in between.
func (f *Fleet) BeginPush(ctx context.Context, bundle Bundle) (*Push, error) {
	now, err := f.read(ctx, hostFolder)
	if err != nil {
		return nil, err
	}
	p := &Push{fleet: f, bundle: bundle, base: now.head, halts: now.halts, census: census{}, number: now.lastNumber() + 1, outdated: now.outdated()}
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
	o, err := f.overview(ctx)
	if err != nil {
		return nil, err
	}
	kept, err := f.Revisions(ctx)
	if err != nil {
		return nil, err
	}
	earlier, err := rollbackTarget(kept, number, o.outdated())
	if err != nil {
		return nil, err
	}
	bundle, err := f.bundleOf(ctx, earlier)
	if err != nil {
		return nil, err
	}
	p, err := f.BeginPush(ctx, bundle)
	if err == nil {
		p.restores = earlier.Number
	}
	return p, err
}

func rollbackTarget(kept []Revision, number int, outdated bool) (Revision, error) {
	if len(kept) == 0 {
		return Revision{}, errors.New("etcd has lost every revision, so there is none to return to; `refit fleet push` publishes a directory")
	}
	head := kept[len(kept)-1]
	if number == 0 && outdated {
		return Revision{}, fmt.Errorf("etcd has gone back to revision %d, and lost those that came after it; name one that `refit fleet history` lists", head.Number)
	} else if number == 0 {
		number = cmp.Or(head.Restores, head.Number) - 1
		for _, r := range slices.Backward(kept) {
			if r.Number == number && r.Digest == head.Digest {
				number--
			}
		}
	}
	switch i := slices.IndexFunc(kept, func(r Revision) bool { return r.Number == number }); {
	case i >= 0:
		return kept[i], nil
	case number == 0:
		return Revision{}, fmt.Errorf("revision %d has the oldest config that there is, so there is nothing to return to", head.Number)
	case kept[0].Number < number && number < head.Number:
		return Revision{}, fmt.Errorf("etcd has lost revision %d; name one that `refit fleet history` lists", number)
	}
	return Revision{}, fmt.Errorf("there is no revision %d; etcd keeps %d to %d, which `refit fleet history` lists", number, kept[0].Number, head.Number)
}

// Add takes what one host is to run, which must be valid, and returns what is wrong across hosts.
func (p *Push) Add(host string, site *renderers.Site) []*spec.Problem {
	return p.census.add(host, site)
}

// Publish returns the head, and whether that is new. It is not if nothing differs.
func (p *Push) Publish(ctx context.Context, by string, prune bool) (Revision, bool, error) {
	m := manifest{Hosts: p.listed, Prune: prune, Workloads: p.census.outlines(p.number, p.previous.Workloads, p.halts)}
	// Without a list of hosts, those that have joined since may bring workloads to light.
	sameWorkloads := maps.EqualFunc(m.Workloads, p.previous.Workloads, func(a, b outline) bool { return a.Awaited == b.Awaited })
	if !p.outdated && p.bundle.digest == p.base.value.Digest && (p.previous.Prune || !prune) && (m.Hosts != nil || sameWorkloads) {
		_, err := p.fleet.commit(ctx, change{ops: []etcd.Op{p.fleet.put(repeatKey, repeat{p.base.value.checkout(), time.Now().UTC()})}})
		return p.base.value, false, err
	}
	r, err := p.fleet.publish(ctx, p.base, Revision{Number: p.number, By: by, Restores: p.restores}, p.bundle, m)
	return r, err == nil, err
}

// Warnings returns the warnings, without those that hold only for a host on its own.
func Warnings(all []*spec.Problem) []*spec.Problem {
	return slices.DeleteFunc(slices.Clone(all), func(p *spec.Problem) bool { return p.WithoutFleet })
}
