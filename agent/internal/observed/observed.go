// Package observed knows which instances the engines have, and how fresh that knowledge is.
package observed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"refit/runtime"
	"refit/spec"
)

// singleQueries is the most workloads that an engine is asked about one by one; more cost one listing.
const singleQueries = 8

// Freshness says whether an observation can be decided on.
type Freshness int

// An observation goes round these states. An answer counts only if it was asked for after the last change.
const (
	Stale    Freshness = iota // it may have changed, and the engine has not been asked since
	Querying                  // the engine has been asked, and has yet to answer
	Fresh
)

// Observation is what the engines have of one workload.
type Observation struct {
	Freshness Freshness
	Instances []runtime.Instance
	// Facts and Refreshes are the engine's, about the desired revision.
	Facts     runtime.Facts
	Refreshes bool
	Err       error
}

// State has an observation for each workload on each engine. It is not safe for concurrent use.
type State struct {
	// engines are sorted by kind.
	engines  []*engine
	inFlight int
}

type engine struct {
	kind      spec.Kind
	driver    runtime.Driver
	workloads map[string]*entry
	// stale asks for a listing of the whole site, and listing is set while one is under way.
	stale, listing bool
	// answered is set once a listing has ended, and reachable if the last one succeeded.
	answered, reachable bool
}

type entry struct {
	Observation
	// expected keeps the entry although the engine has no instance of the workload.
	expected bool
	// revision is the desired one, if it is for this engine.
	revision *runtime.Revision
	// query is the only one whose answer counts, or nil.
	query *Query
}

// NewState returns one in which each engine is due for a listing.
func NewState(drivers map[spec.Kind]runtime.Driver) *State {
	s := &State{}
	for _, kind := range slices.Sorted(maps.Keys(drivers)) {
		s.engines = append(s.engines, &engine{kind: kind, driver: drivers[kind], workloads: map[string]*entry{}, stale: true})
	}
	return s
}

func (s *State) engine(kind spec.Kind) *engine {
	if i := slices.IndexFunc(s.engines, func(e *engine) bool { return e.kind == kind }); i >= 0 {
		return s.engines[i]
	}
	return &engine{}
}

// Invalidate notes that a workload may have changed. It is asked for again on the engines of the given
// kinds, and on any that had an instance of it. desired may be nil.
func (s *State) Invalidate(name string, desired *runtime.Revision, kinds ...spec.Kind) {
	for _, e := range s.engines {
		next := &entry{expected: slices.Contains(kinds, e.kind)}
		if last := e.workloads[name]; last != nil {
			next.Instances = last.Instances
		}
		if desired != nil && desired.Definition.Kind() == e.kind {
			next.revision = desired
		}
		if e.workloads[name] = next; !next.expected && len(next.Instances) == 0 {
			delete(e.workloads, name)
		}
	}
}

// InvalidateEngine asks for a listing of the whole site. Observations stay fresh until that has ended.
func (s *State) InvalidateEngine(kind spec.Kind) { s.engine(kind).stale = true }

// Of joins what the engines have of a workload. It is as fresh as its stalest part.
func (s *State) Of(name string) Observation {
	all := Observation{Freshness: Fresh}
	for _, e := range s.engines {
		if w := e.workloads[name]; w != nil {
			all.Freshness, all.Err = min(all.Freshness, w.Freshness), cmp.Or(all.Err, w.Err)
			all.Instances = append(all.Instances, w.Instances...)
			if w.revision != nil {
				all.Facts, all.Refreshes = w.Facts, w.Refreshes
			}
		}
	}
	return all
}

// Uses reports whether any workload is on the engine, or is expected there.
func (s *State) Uses(kind spec.Kind) bool { return len(s.engine(kind).workloads) > 0 }

// Reachable reports whether the engine's last listing succeeded.
func (s *State) Reachable(kind spec.Kind) bool { return s.engine(kind).reachable }

// AllAnswered reports whether every engine has been listed once, with or without success.
func (s *State) AllAnswered() bool {
	return !slices.ContainsFunc(s.engines, func(e *engine) bool { return !e.answered })
}

// Querying reports whether any query is under way.
func (s *State) Querying() bool { return s.inFlight > 0 }

// Query is a question to one engine. The caller runs it, on any goroutine, and then hands it to Accept.
type Query struct {
	Kind    spec.Kind
	Timeout time.Duration
	Err     error

	driver runtime.Driver
	// name is "" for the whole site.
	name      string
	revisions []runtime.Revision
	answers   map[string]Observation
}

// Queries returns those that are due. timeout says how long an engine may take.
func (s *State) Queries(timeout func(spec.Kind) time.Duration) []*Query {
	var queries []*Query
	ask := func(e *engine, name string, entries ...*entry) {
		q := &Query{Kind: e.kind, Timeout: timeout(e.kind), driver: e.driver, name: name}
		for _, w := range entries {
			if w.query != nil {
				continue // whose answer will come sooner
			}
			if w.query, w.Freshness = q, max(w.Freshness, Querying); w.revision != nil {
				q.revisions = append(q.revisions, *w.revision)
			}
		}
		queries, s.inFlight = append(queries, q), s.inFlight+1
	}
	for _, e := range s.engines {
		var stale []string
		for name, w := range e.workloads {
			if w.Freshness == Stale {
				stale = append(stale, name)
			}
		}
		switch {
		case len(stale) <= singleQueries && (!e.stale || e.listing):
			for _, name := range stale {
				ask(e, name, e.workloads[name])
			}
		case !e.listing:
			e.stale, e.listing = false, true
			ask(e, "", slices.Collect(maps.Values(e.workloads))...)
		}
	}
	return queries
}

// Run asks the engine for its instances, and for the facts of the desired revisions.
func (q *Query) Run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	var group errgroup.Group
	var instances []runtime.Instance
	facts := make([]runtime.Facts, len(q.revisions))
	group.Go(func() (err error) {
		instances, err = q.driver.List(ctx, q.name)
		return err
	})
	if resolver, ok := q.driver.(runtime.Resolver); ok && len(q.revisions) > 0 {
		group.Go(func() (err error) {
			facts, err = resolver.Facts(ctx, q.revisions)
			return err
		})
	}
	if q.Err = group.Wait(); q.Err != nil {
		return
	}
	q.answers = map[string]Observation{}
	fetcher, fetches := q.driver.(runtime.Fetcher)
	for i, rev := range q.revisions {
		q.answers[rev.Name] = Observation{Facts: facts[i], Refreshes: fetches && fetcher.Refreshes(rev)}
	}
	for _, inst := range instances {
		answer := q.answers[inst.Name]
		answer.Instances = append(answer.Instances, inst)
		q.answers[inst.Name] = answer
	}
}

// Accept takes the answer to a query, and names the workloads that it was news of.
func (s *State) Accept(q *Query) (names []string) {
	e := s.engine(q.Kind)
	if s.inFlight--; q.name == "" {
		e.listing, e.answered, e.reachable = false, true, q.Err == nil
	}
	for name, answer := range q.answers {
		if e.workloads[name] == nil && len(answer.Instances) > 0 {
			e.workloads[name] = &entry{query: q}
		}
	}
	for name, w := range e.workloads {
		if w.query != q {
			continue
		}
		if q.Err == nil { // an error never stands for "none"
			w.Observation = q.answers[name]
		}
		w.Freshness, w.Err, w.query, names = Fresh, q.Err, nil, append(names, name)
		if !w.expected && len(w.Instances) == 0 {
			delete(e.workloads, name)
		}
	}
	return names
}
