package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/report"
	"refit/agent/internal/view"
	"refit/runtime"
)

// Rollback returns a workload to the good revision before the one that it is on, and holds it there
// until its hash changes.
func (s *Site) Rollback(ctx context.Context, name string) (Outcome, error) {
	return s.RollbackTo(ctx, name, "")
}

// RollbackTo is Rollback to the good revision whose hash begins with to. Where several share a hash, the error names each.
func (s *Site) RollbackTo(ctx context.Context, name, to string) (Outcome, error) {
	v, err := s.viewFor(ctx, name)
	if err != nil {
		return Outcome{}, err
	}
	w := v.Workload(name)
	if w.Absent() {
		return Outcome{}, errAbsent(name)
	}
	var earlier plan.Ref
	rollBack := func(r *plan.Record) error {
		err := s.rollBack(ctx, w, r, to)
		earlier = r.Target
		return err
	}
	started := func(w *view.Workload) bool {
		return slices.ContainsFunc(w.Instances, func(inst runtime.Instance) bool {
			return inst.State != runtime.Created && earlier.Equal(plan.RefOf(inst))
		})
	}
	v.CoverFollowers()
	outcome, err := s.order(ctx, v, name, rollBack, started)
	i := slices.IndexFunc(outcome.Workloads, func(r Result) bool { return r.Name == name })
	if i >= 0 && !outcome.Failed() && (!w.Record.Target.Equal(earlier) || !w.Step.State.Good()) {
		outcome.Workloads[i].Error = fmt.Sprintf("%s did not become ready; `refit history %s` says why", plan.Short(earlier.Hash), name)
	}
	return outcome, err
}

// PlanRollback says what RollbackTo would do. It changes nothing.
func (s *Site) PlanRollback(ctx context.Context, name, to string) (Plan, error) {
	v, _, err := s.newView(plan.Policy{Began: time.Now(), Names: []string{name}}, s.settled(ctx, settleTimeout))
	if err != nil {
		return Plan{}, err
	}
	if err := s.checkNames(v, name); err != nil {
		return Plan{}, err
	}
	w := v.Workload(name)
	if w.Absent() {
		return Plan{}, errAbsent(name)
	}
	v.CoverFollowers()
	if err := observeKnown(ctx, v, name); err != nil {
		return Plan{}, err
	}
	record := w.Record
	if err := cmp.Or(noOperation(w), s.rollBack(ctx, w, &record, to)); err != nil {
		return Plan{}, err
	}
	if err := v.Suppose(w, record); err != nil {
		return Plan{}, err
	}
	return report.RollbackPlan(v, w), nil
}

func errAbsent(name string) error {
	return fmt.Errorf("%s is no longer in the directory; put it back first", name)
}

// rollBack makes an earlier revision the target of r, if the host still has what that needs.
func (s *Site) rollBack(ctx context.Context, w *view.Workload, r *plan.Record, to string) error {
	earlier, err := s.earlierGood(w.Name, *r, to)
	if err != nil {
		return err
	}
	if err := s.canStart(ctx, &w.Workload, earlier.Revision); err != nil {
		return fmt.Errorf("%s cannot return to %s, so nothing was changed: %w", w.Name, plan.Short(earlier.Hash), err)
	}
	r.RolledBackFrom = cmp.Or(r.RolledBackFrom, r.Target.Hash)
	if w.Desired != nil {
		r.RolledBackFrom = w.Desired.Hash
	}
	r.Target, r.Notes, r.Attempt, r.Stopped = earlier.ref(), "", time.Time{}, false
	return nil
}

// goodRevision is one that a workload can return to.
type goodRevision struct{ runtime.Revision }

func (g goodRevision) ref() plan.Ref { return plan.Ref{Hash: g.Hash, Facts: g.Facts} }

// matches reports whether prefix begins the hash, or the ID that tells apart the revisions of one hash.
func matches(ref plan.Ref, prefix string) bool {
	return strings.HasPrefix(ref.Hash, prefix) || strings.HasPrefix(ref.ID(), prefix)
}

// earlierGood finds the one revision that to stands for or, for "", the latest.
func (s *Site) earlierGood(name string, r plan.Record, to string) (goodRevision, error) {
	var all, matching []goodRevision
	for _, ref := range r.Good {
		if ref.Equal(r.Target) || to == "" && len(matching) > 0 {
			continue
		}
		stored, err := s.store.Revision(name, ref)
		if err != nil && matches(ref, to) {
			return goodRevision{}, err
		} else if stored == nil {
			continue
		}
		if all = append(all, goodRevision{s.store.ForDriver(stored, ref.Facts)}); matches(ref, to) {
			matching = append(matching, all[len(all)-1])
		}
	}
	var problem string
	switch {
	case len(all) == 0:
		return goodRevision{}, fmt.Errorf("%s has no earlier good revision to return to; `refit history %[1]s` shows what it has run", name)
	case len(matching) == 1 && matching[0].Job:
		return goodRevision{}, fmt.Errorf("%s is a job, and what a job did cannot be rolled back", name)
	case len(matching) == 1:
		return matching[0], nil
	case len(matching) > 1:
		problem = fmt.Sprintf("%q stands for %d revisions of %s", to, len(matching), name)
	case matches(r.Target, to):
		problem = fmt.Sprintf("%s is on %s already", name, plan.Short(r.Target.Hash))
	default:
		problem = fmt.Sprintf("%s has no good revision %q", name, to)
	}
	return goodRevision{}, fmt.Errorf("%s; it can return to these, the latest first:%s", problem, listRevisions(all))
}

// listRevisions gives each a line that begins with what selects it.
func listRevisions(all []goodRevision) (lines string) {
	const idLength = len("0123abcd-456789")
	for i, g := range all {
		name := plan.Short(g.Hash)
		if slices.ContainsFunc(slices.Delete(slices.Clone(all), i, i+1), func(other goodRevision) bool { return matches(other.ref(), name) }) {
			name = g.ref().ID()[:idLength]
		}
		lines += "\n  " + name
		if image := report.ImageOf(g.Definition); image != "" {
			lines += "  " + image
			if id := strings.TrimPrefix(g.Facts[runtime.FactImage], "sha256:"); id != "" {
				lines += " (image " + plan.Short(id) + ")"
			}
		}
	}
	return lines
}
