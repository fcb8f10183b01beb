package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"

	"refit/agent/internal/desired"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/reconcile"
	"refit/agent/internal/report"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// What Plan and the commands that change the host return.
type (
	// Plan is what Deploy would do.
	Plan = report.Plan
	// Step is one workload's part of a Plan.
	Step = report.Step
	// Outcome is how a command left the site.
	Outcome = report.Outcome
	// Result is how a command left one workload.
	Result = report.Result
)

// busyTimeout is how long Deploy and Plan wait for the directory to be written.
const busyTimeout = 30 * time.Second

// Options say what Deploy may do, or what Plan assumes that it may.
type Options struct {
	// Names limits it to these workloads, and lifts their stop or rollback.
	Names []string
	// ExistingOnly neither creates nor removes.
	ExistingOnly bool
	// Force replaces even with an equal hash.
	Force bool
	// Pull asks for newer images.
	Pull bool
	// Prune removes what the removal guard would hold.
	Prune bool
	// Adopt lets new workloads replace the foreign objects that they were imported from, or that hold their names.
	Adopt bool
	// LeaveData lets them do so even where they would not have all of that object's data.
	LeaveData bool
	// NoWait returns once workloads have started.
	NoWait bool
	// Installs are the answers of Site.Installs that the operator has confirmed. Nothing else erases a disk.
	Installs []Install

	// except are left alone, whatever the rest says.
	except []string
	// verdict fails the revisions that the named workloads run.
	verdict string
}

func (o Options) policy() plan.Policy {
	return plan.Policy{
		Began: time.Now(), Names: o.Names, Except: o.except, Verdict: o.verdict, LiftsHolds: true, ExistingOnly: o.ExistingOnly,
		Force: o.Force, Pull: o.Pull, Prune: o.Prune, NoWait: o.NoWait, Adopt: o.Adopt, LeaveData: o.LeaveData,
		Installs: confirmed(o.Installs),
	}
}

// Plan says what Deploy would do. It changes nothing.
func (s *Site) Plan(ctx context.Context, opts Options) (Plan, error) {
	v, err := s.planned(ctx, opts)
	if err != nil {
		return Plan{}, err
	}
	p := report.PlanOf(ctx, v)
	p.Installs = opts.Installs
	return p, nil
}

// planned returns a view that has decided as Deploy would.
func (s *Site) planned(ctx context.Context, opts Options) (*view.Site, error) {
	v, err := s.validView(ctx, opts)
	if err == nil {
		err = v.Observe(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range opts.Names {
		if w := v.Workload(name); w != nil {
			_ = liftForDeploy(&w.Record) // in memory only; it cannot fail
		}
	}
	if opts.Adopt {
		v.Policy.DoneJobs = doneJobs(ctx, v)
	}
	v.Decide()
	return v, nil
}

// Deploy changes the host until it matches the directory, or nothing more can be done.
// An edit that is made meanwhile takes over.
func (s *Site) Deploy(ctx context.Context, opts Options) (Outcome, error) {
	v, err := s.validView(ctx, opts)
	if err != nil {
		return Outcome{}, err
	}
	if reviewed, err := s.prepareAdoptions(ctx, opts, &v.Policy); err != nil || reviewed.Failed() {
		return reviewed, err
	}
	if err := s.claim(); err != nil {
		return Outcome{}, err
	}
	// Other commands work under any name, so only this one stores it. A full disk must not block a repair.
	if _, running := s.locks.RunningAgent(); !running {
		if err := s.rememberHost(); err != nil && s.config.RenameHost {
			return Outcome{}, err
		}
	}
	lifted := map[string]plan.Record{}
	for _, name := range opts.Names {
		if w := v.Workload(name); w != nil && w.Spec.Err != nil || !v.Policy.Covers(name) {
			continue // an agent would start what is on record before the hold could be put back
		} else if v.Policy.Installs[name] != nil {
			continue // the install lifts it, or an agent would start the earlier one first
		}
		err := s.executor(v.Policy).Amend(ctx, name, func(r *plan.Record) error {
			if r.Stopped || r.RolledBackFrom != "" {
				lifted[name] = *r
			}
			return liftForDeploy(r)
		})
		if err != nil {
			return Outcome{}, err
		}
	}
	outcome, err := s.converge(ctx, v, s.loader.Source)
	if outcome.Installs = opts.Installs; opts.Adopt && ctx.Err() != nil {
		err = errors.Join(err, s.putOriginalsBack(context.WithoutCancel(ctx), v))
	}
	for _, result := range outcome.Workloads {
		if before, wasHeld := lifted[result.Name]; wasHeld && result.Error != "" && len(v.Workload(result.Name).Done) == 0 {
			err = errors.Join(err, s.holdAgain(ctx, result.Name, before))
		}
	}
	return outcome, err
}

// holdAgain puts back the holds of a workload that a deploy could do nothing for.
func (s *Site) holdAgain(ctx context.Context, name string, before plan.Record) error {
	return s.executor(plan.Policy{}).Amend(ctx, name, func(r *plan.Record) error {
		if r.Target.Equal(before.Target) && r.Proof == before.Proof && r.Attempt.Equal(before.Attempt) { // else another refit has started it
			r.Stopped, r.RolledBackFrom = before.Stopped, before.RolledBackFrom
		}
		return nil
	})
}

func liftForDeploy(r *plan.Record) error {
	r.Stopped, r.RolledBackFrom = false, ""
	return nil
}

// validView returns the view for a command that has nothing to go on without a valid directory.
func (s *Site) validView(ctx context.Context, opts Options) (*view.Site, error) {
	v, _, err := s.newView(opts.policy(), s.settled(ctx, busyTimeout))
	switch {
	case err != nil:
		return nil, err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case v.Desired.Busy:
		return nil, fmt.Errorf("gave up after %s of waiting for the directory: %w", busyTimeout, v.Desired.Err)
	case v.Desired.Err != nil:
		all := multierror.Append(nil, v.Desired.Err)
		for _, w := range v.Desired.Workloads {
			all = multierror.Append(all, w.Err)
		}
		return nil, all
	}
	v.CoverFollowers()
	names := opts.Names
	if s.bridges != nil && s.checkNames(v, names...) != nil { // some may be bridges
		pass := v.BridgePass()
		pass.Plan()
		v.Bridges.Accept(pass, v.Now())
		v.Bridges.Invalidate()
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name != "" && v.Bridges.Named(name).Name == name })
	}
	return v, s.checkNames(v, names...)
}

// converge runs a loop until nothing more can be done. It follows the edits of a source that is not nil.
func (s *Site) converge(ctx context.Context, v *view.Site, watched desired.Source) (Outcome, error) {
	outcome, err := s.runLoop(ctx, v, watched)
	if ctx.Err() != nil {
		err = errors.Join(err, s.judgeVital(context.WithoutCancel(ctx), v))
	}
	return outcome, err
}

// judgeVital sees through the vital changes that an interrupted command has begun, from stored revisions alone.
// A broken sshd that was left for the next refit could keep everybody from starting one.
func (s *Site) judgeVital(ctx context.Context, interrupted *view.Site) error {
	var names []string
	for _, w := range interrupted.Workloads() {
		if rev := cmp.Or(w.Desired, w.Kept); rev == nil || !rev.Vital || !interrupted.Policy.Covers(w.Name) {
			continue
		}
		if r, _ := s.store.Record(w.Name); !r.Attempt.IsZero() || r.RollingBack { // the next command reports an error
			names = append(names, w.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	v, err := s.storedView(ctx, plan.Policy{Began: interrupted.Policy.Began, Names: names, Restarts: map[string]string{}})
	if err == nil {
		_, err = s.runLoop(ctx, v, nil)
	}
	return err
}

func (s *Site) runLoop(ctx context.Context, v *view.Site, watched desired.Source) (Outcome, error) {
	defer s.notifying(v)()
	executor := s.executor(v.Policy)
	executor.Flush(ctx)
	executor.SweepRuns(ctx)
	if err := reconcile.Run(ctx, reconcile.Config{View: v, Executor: executor, Log: s.log, Source: watched}); err != nil {
		return Outcome{}, err
	}
	return report.OutcomeOf(ctx, v), nil
}

// Destroyed is what Destroy did.
type Destroyed struct {
	Outcome
	// Purged lists what else was removed, such as "network lab_default".
	Purged []string `json:"purged"`
}

// Destroy removes the site's workloads, and with data their volumes too. It pauses a running agent,
// which would bring them back.
func (s *Site) Destroy(ctx context.Context, data bool) (Destroyed, error) {
	result := Destroyed{Purged: []string{}}
	if err := s.claimForOrder(); err != nil {
		return result, err
	}
	if s.executor(plan.Policy{}).SweepRuns(ctx) {
		return result, errors.New("a `refit run` is still using the site's networks and data; end it first")
	}
	wasPaused, _ := s.store.Paused() // the view reports an error
	_, running := s.locks.RunningAgent()
	if running {
		if err := s.store.SetPaused(true); err != nil {
			return result, err
		}
	}
	// Nothing is desired, but the directory's workloads are named, so that their engines must answer.
	empty := desired.Snapshot{Site: &renderers.Site{Name: s.name}, Workloads: map[string]desired.Workload{}}
	for name, w := range s.loader.Load().Workloads {
		empty.Workloads[name] = desired.Workload{Kind: w.Kind}
	}
	load := func() desired.Snapshot { return empty }
	v, _, err := s.newView(plan.Policy{Began: time.Now(), Prune: true, Destroy: true}, load)
	if err != nil {
		return result, err
	}
	v.Load = load
	used := map[spec.Kind]bool{}
	for kind := range s.drivers {
		used[kind] = v.Observed.Uses(kind)
	}
	if result.Outcome, err = s.converge(ctx, v, nil); err != nil {
		return result, err
	}
	result.Workloads = slices.DeleteFunc(result.Workloads, func(r Result) bool { return r.Action+r.Error+r.Held == "" })
	if result.Failed() {
		if running && !wasPaused && !slices.ContainsFunc(result.Workloads, func(r Result) bool { return r.Action != "" }) {
			result.AgentPaused, err = false, s.store.SetPaused(false) // there is nothing that it would bring back
		}
		return result, err
	}

	for _, kind := range slices.Sorted(maps.Keys(s.drivers)) {
		if purger, ok := s.drivers[kind].(runtime.Purger); ok && (used[kind] || v.Observed.Reachable(kind)) {
			purged, purgeErr := purger.Purge(ctx, data)
			result.Purged, err = append(result.Purged, purged...), errors.Join(err, purgeErr)
		}
	}
	if err != nil {
		return result, err
	}
	return result, s.forgetHost()
}

// Check runs a workload's check beside whatever runs. It writes the files to the state folder, so open
// the site with one that can be thrown away. A verdict against the workload is a *spec.Problem.
func (s *Site) Check(ctx context.Context, w *renderers.Workload) error {
	err := s.executor(plan.Policy{}).Try(ctx, w, desired.Revision(w, nil))
	if verdict, ok := errors.AsType[*probe.Failure](err); ok {
		return &spec.Problem{Pos: w.Pos, Message: strings.Join(append([]string{w.Name + ": " + verdict.Reason}, verdict.Output...), " | ")}
	}
	return err
}

// RestoreBridges gives the bridges of each site in the state folder their last good config. It needs
// no engine and no network, so that it can run before the engines start their guests.
func RestoreBridges(ctx context.Context, config Config) error {
	sites, err := store.Sites(config.StateDir)
	errs := []error{err}
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		config.Dir = sites[name]
		if source.Abandoned(name, config.Dir) {
			if config.Report != nil {
				config.Report(Event{Phase: Held, Text: fmt.Sprintf("passing over site %s, which is not in %s; if that is not mounted yet, add it to the unit's RequiresMountsFor", name, config.Dir)})
			}
			continue
		}
		s, err := Open(config)
		if err == nil {
			err = s.restoreBridges(ctx)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("site %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (s *Site) restoreBridges(ctx context.Context) error {
	if _, running := s.locks.RunningAgent(); running || s.bridges == nil {
		return nil
	}
	// As for an invalid directory, the records then say which workloads are on which bridge.
	unread := desired.Unreadable(errors.New("the directory has not been read"))
	v, _, err := s.newView(plan.Policy{Agent: true}, func() desired.Snapshot { return unread })
	if err != nil {
		return err
	}
	pass := v.BridgePass()
	pass.Apply(ctx, func() ([]spec.Bridge, bool) { return nil, true })
	if v.Bridges.Accept(pass, v.Now()); v.Bridges.Err != nil {
		return v.Bridges.Err
	}
	for _, b := range v.Bridges.List {
		if b.Hold.Fault() {
			err = errors.Join(err, fmt.Errorf("%s: %s", b.Name, b.Fault))
		} else if b.Hold.Held() {
			s.log.Emit(Event{Phase: Held, Name: b.Name, Kind: b.Kind(), Action: b.Action, Text: b.Hold.Text})
		}
	}
	return err
}
