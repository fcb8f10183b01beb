// Package view joins what is desired, what is observed and what is on record, and has the planner decide on
// that. It changes nothing on the host. The loop keeps one view up to date; a command that only reads fills one once.
package view

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/network"
	"refit/agent/internal/observed"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/runtime"
	"refit/spec"
)

const (
	queryTimeout = 30 * time.Second
	// UnusedTimeout is how long an engine may take that is asked only in case it has orphans.
	UnusedTimeout = 2 * time.Second
)

// Config says what a view is of.
type Config struct {
	Name, Dir string
	Policy    plan.Policy
	Store     *store.Store
	Drivers   map[spec.Kind]runtime.Driver
	Hardware  *desired.Hardware
	Bridges   *network.Bridges
	Now       func() time.Time
	// Load reads the directory again.
	Load func() desired.Snapshot
	// OtherDirectory also names this site, and was the last to deploy it.
	OtherDirectory string
	// AgentRuns reports whether the site has an agent now.
	AgentRuns func() bool
	// Warnings are the command's own.
	Warnings []string
}

// Site is the view of one site. It is not safe for concurrent use.
type Site struct {
	Config
	Desired  *desired.State
	Observed *observed.State
	Paused   bool
	// Fleet is nil for a host on its own.
	Fleet *Fleet

	workloads map[string]*Workload
	// sorted is nil after a workload has come or gone.
	sorted []*Workload
}

// Fleet is a fleet's assignment, as far as plans and reports need it.
type Fleet struct {
	plan.Fleet
	Revision int
	// Checkout is the version of the directory that the assignment is for, and Trouble why it may be out of date.
	Checkout, Trouble string
	// BridgesResumed is when failed changes of bridges were resumed, until they have been tried again.
	BridgesResumed time.Time
}

// New reads the records and then the directory, so that no record is newer than what is desired. It asks
// no engine, and its workloads have nothing desired of them until Refresh.
func New(config Config, first func() desired.Snapshot) (*Site, error) {
	s := &Site{Config: config, Observed: observed.NewState(config.Drivers), workloads: map[string]*Workload{}}
	names, err := s.Store.Names()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		w := s.add(name)
		w.Record, _ = s.Store.Record(name) // assess reads it again, and reports an error
	}
	holders, err := s.Bridges.Leases.Holders()
	if err != nil {
		return nil, err
	}
	for name, kind := range holders {
		w := s.add(name)
		if w.Leased = true; w.Record.Kind == "" {
			w.Kind = kind
		}
	}
	if s.Paused, err = s.Store.Paused(); err != nil {
		return nil, err
	}
	s.Desired = desired.NewState(first())
	return s, nil
}

// add finds or makes a workload. A new one has no record, so that one that turns up counts as another refit's work.
func (s *Site) add(name string) *Workload {
	if s.workloads[name] == nil {
		s.workloads[name], s.sorted = &Workload{Workload: plan.Workload{Name: name, Instances: s.Observed.Of(name).Instances}, hardware: s.Hardware}, nil
	}
	return s.workloads[name]
}

// Workload returns the one of that name, or nil.
func (s *Site) Workload(name string) *Workload { return s.workloads[name] }

// Workloads returns all, sorted by name. The caller must not change the slice.
func (s *Site) Workloads() []*Workload {
	if s.sorted == nil {
		for _, name := range slices.Sorted(maps.Keys(s.workloads)) {
			s.sorted = append(s.sorted, s.workloads[name])
		}
	}
	return s.sorted
}

// Refresh brings each workload in line with the latest snapshot, and with the observations that are fresh.
func (s *Site) Refresh() {
	switch f := s.Fleet; {
	case f == nil:
	case f.Trouble != "":
		f.Closed = plan.Hold{Cause: plan.NoAssignment, Text: "waiting for etcd"}
	case f.Checkout != s.Desired.Site.Commit:
		f.Closed = plan.NewerRevision
	}
	for name := range s.Desired.Workloads {
		if s.workloads[name] == nil && s.desiredOf(name).Kind != "" {
			s.add(name)
		}
	}
	for name, w := range s.workloads {
		if state := w.Step.State; state == plan.StateCrashLooping || state == plan.StateFailed || state == plan.StateUnready {
			s.Desired.Hurry(name)
		}
		s.setDesired(w, s.desiredOf(name))
		if w.Observing && w.Running == nil && !s.Desired.Awaits(name) {
			s.assess(w)
		}
	}
}

// desiredOf is what the directory says of a name, as far as a fleet has placed it here.
func (s *Site) desiredOf(name string) desired.Workload {
	d := s.Desired.Of(name)
	replicas := d.Content != nil && d.Content.Rules.Replicas > 0
	invalid := func(format string) desired.Workload {
		return desired.Invalid(d.Kind, &spec.Problem{Pos: d.Content.Pos, Message: fmt.Sprintf(format, name)})
	}
	if s.Fleet == nil {
		if replicas {
			return invalid("%s has replicas, which only a fleet can place; use `refit fleet push` and `refit agent --etcd`, or remove replicas")
		}
		return d
	}
	switch a := s.Fleet.Workloads[name]; {
	case replicas && !a.Replicas && !a.Placed && s.Fleet.Checkout == s.Desired.Site.Commit:
		return invalid("none of the hosts of %s had joined when it was pushed, so it is not placed; push again, or list them under hosts")
	case (a.Placed || replicas || d.Content == nil && a.Replicas) && !a.Runs:
		return desired.Workload{}
	}
	return d
}

// Problems lists what is wrong with the directory, and with the workloads that the command is about.
func (s *Site) Problems() []*spec.Problem {
	errs := []error{s.Desired.Err}
	for name, d := range s.Desired.Workloads {
		if s.Policy.Covers(name) {
			errs = append(errs, d.Err, s.desiredOf(name).Err)
		}
	}
	return spec.Problems(errs...)
}

// Queries returns the questions to engines that are due. Their answers go to Accept.
func (s *Site) Queries() []*observed.Query {
	return s.Observed.Queries(func(kind spec.Kind) time.Duration {
		if s.needs(kind) {
			return queryTimeout
		}
		return UnusedTimeout
	})
}

// needs reports whether the workloads that the command is about, or those that they depend on, use the engine.
func (s *Site) needs(kind spec.Kind) bool {
	if len(s.Policy.Names) == 0 {
		return s.Observed.Uses(kind)
	}
	names := slices.Concat(s.Policy.Names, s.Policy.Followers)
	for _, name := range names {
		if w := s.workloads[name]; w != nil && w.Desired != nil {
			for _, dependency := range w.Desired.Rules.DependsOn {
				names = append(names, dependency.Name)
			}
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return s.workloads[name] != nil && s.workloads[name].Involves(kind) })
}

// Accept takes an engine's answer.
func (s *Site) Accept(q *observed.Query) {
	for _, name := range s.Observed.Accept(q) {
		switch w := s.add(name); {
		case w.Running == nil:
			w.Observing = true
		case w.Running.Op == plan.Await && w.Desired != nil:
			// A moved tag is an edit like any other.
			if o := s.Observed.Of(name); o.Freshness == observed.Fresh && o.Err == nil && !maps.Equal(w.Desired.Facts, w.facts(o.Facts)) {
				w.Running.factsChanged = true
			}
		}
	}
}

// BridgePass returns a pass over the bridges if one is due, and otherwise nil.
func (s *Site) BridgePass() *network.Pass {
	d := network.Desired{
		Bridges: s.Desired.Site.Bridges, Invalid: s.Desired.Err != nil, Commit: s.Desired.Site.Commit,
		Users: map[string][]runtime.BridgeUser{}, Policy: s.Policy, Paused: s.Paused,
	}
	if s.Fleet != nil {
		d.Fleet, d.Resumed = &s.Fleet.Fleet, s.Fleet.BridgesResumed
	}
	for _, w := range s.Workloads() {
		for _, name := range w.Bridges() {
			d.Users[name] = append(d.Users[name], runtime.BridgeUser{Name: w.Name, Kind: w.Kind})
		}
	}
	return s.Bridges.Next(d, s.Now())
}

// Decide gives every workload its step. It returns when time alone changes one, or zero.
func (s *Site) Decide() (recheck time.Time) {
	world := plan.World{
		Policy: s.Policy, Now: s.Now(), Paused: s.Paused, AllAnswered: s.Observed.AllAnswered(),
		Declared: s.Desired.Site.Declared, SpecFiles: s.Desired.Site.Files, Unusable: s.Bridges.Unusable(), MaxParallel: s.Desired.Site.MaxParallel,
	}
	if !s.Policy.Agent { // which would go on holding removals for as long as it runs
		world.OtherDirectory = s.OtherDirectory
	}
	if s.Policy.Agent || s.Desired.Behind { // a command finishes what it was asked to, unless that has been overtaken
		world.Blocked = s.Desired.Blocked
	}
	if s.Fleet != nil {
		world.Fleet = &s.Fleet.Fleet
	}
	for _, w := range s.Workloads() {
		w.Limited = w.Running != nil && w.Running.Limited
		world.Workloads = append(world.Workloads, &w.Workload)
	}
	for i, step := range plan.Decide(world) {
		s.sorted[i].Step, recheck = step, plan.Earliest(recheck, step.Recheck)
	}
	return recheck
}

// Observe asks the engines until every workload is known, and then decides. It is all that a command that only reads needs.
func (s *Site) Observe(ctx context.Context) error {
	for ; ctx.Err() == nil; s.Refresh() {
		loading, queries, pass := s.Desired.BeginLoad(), s.Queries(), s.BridgePass()
		if !loading && queries == nil && pass == nil {
			s.Decide()
			return nil
		}
		var running sync.WaitGroup
		for _, q := range queries {
			running.Go(func() { q.Run(ctx) })
		}
		if loading {
			s.Desired.EndLoad(s.Load())
		}
		if pass != nil {
			pass.Plan()
			s.Bridges.Accept(pass, s.Now())
		}
		running.Wait()
		for _, q := range queries {
			s.Accept(q)
		}
	}
	return ctx.Err()
}

// Invalidate has a workload observed again before anything more is decided for it.
func (s *Site) Invalidate(w *Workload) {
	var rev *runtime.Revision
	if content := w.Spec.Content; content != nil {
		rev = new(s.Store.ForDriver(content, nil))
	}
	w.Observing = true
	s.Observed.Invalidate(w.Name, rev, append([]spec.Kind{w.Kind, w.Record.Kind}, w.Record.EarlierKinds...)...)
}

// InvalidateFollowers does the same for those that share a workload's namespaces, as it may have started anew.
func (s *Site) InvalidateFollowers(name string) {
	for _, w := range s.workloads {
		if _, follows := w.Record.Follows[name]; follows && w.Running == nil {
			s.Invalidate(w)
		}
	}
}

// InvalidateAll has everything read again, to find what no event told of.
func (s *Site) InvalidateAll() {
	s.Desired.Invalidate()
	s.Bridges.Invalidate()
	s.CheckRecord("")
	names, _ := s.Store.Names() // the next rescan tries again
	for _, name := range names {
		if s.workloads[name] == nil { // another refit wrote it, for a workload that this one never saw
			s.Invalidate(s.add(name))
		}
	}
	for kind := range s.Drivers {
		s.Observed.InvalidateEngine(kind)
	}
}

// Busy reports whether a load, a query or a pass over the bridges is under way.
func (s *Site) Busy() bool { return s.Desired.Loading() || s.Observed.Querying() || s.Bridges.Busy() }

// CheckRecord reads a workload's record or, for "", the site's pause, and reports whether that has changed.
func (s *Site) CheckRecord(name string) (changed bool) {
	if name == "" {
		paused, err := s.Store.Paused()
		paused = paused || err != nil // one that cannot be read may be set
		changed, s.Paused = paused != s.Paused, paused
	} else if w := s.workloads[name]; w != nil && w.Running == nil {
		record, err := s.Store.Record(name)
		if changed = err != nil || !record.Equal(w.Record); changed {
			s.Invalidate(w)
		}
	}
	return changed
}

// CoverFollowers extends a command to what must restart or be reloaded with the workloads that it names, unless
// that would also deploy an edit that was not asked for.
func (s *Site) CoverFollowers() {
	for leaders := slices.Clone(s.Policy.Names); len(leaders) > 0; leaders = leaders[1:] {
		for _, w := range s.Workloads() {
			switch _, follows := w.Record.Follows[leaders[0]]; {
			case !follows || s.Policy.Covers(w.Name) || w.Absent():
			case w.Desired != nil && w.Record.Settled(w.Desired):
				s.Policy.Followers, leaders = append(s.Policy.Followers, w.Name), append(leaders, w.Name)
			default:
				s.Warnings = append(s.Warnings, fmt.Sprintf(
					"%s restarts or is reloaded with %s, but has a change of its own and is left out; `refit deploy %[1]s` does both", w.Name, leaders[0]))
			}
		}
	}
}
