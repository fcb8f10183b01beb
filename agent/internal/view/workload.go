package view

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"refit/agent/internal/desired"
	"refit/agent/internal/network"
	"refit/agent/internal/observed"
	"refit/agent/internal/plan"
	"refit/agent/internal/storage"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// Workload is all that is known of one name.
type Workload struct {
	plan.Workload
	// Spec is Desired in full, KeptContent is Kept in full, and Diff is Changes with their lines.
	Spec        desired.Workload
	KeptContent *renderers.Workload
	Diff        []renderers.Change
	Step        plan.Step
	// Running is its one task under way, or nil. Until that ends, the rest is what the task was decided on.
	Running *Task
	// Done lists the changes that a command other than the agent has made.
	Done []plan.Task

	// edit is the Key of the Spec at the last edit. It is nil until there has been a Spec.
	edit     *string
	hardware *desired.Hardware
}

// Task is a task under way.
type Task struct {
	plan.Task
	// Edited is set once the directory asks for something else.
	Edited       bool
	factsChanged bool
	Cancel       context.CancelFunc
	// Changed tells a wait to ask the engine now.
	Changed chan struct{}
}

// Obsolete reports whether the running task is to be cancelled. The newest edit wins, and a wait gives way
// to any change that has become possible. Only the operator ends an install.
func (w *Workload) Obsolete() bool {
	if w.Running.Op == plan.Switch && w.Running.Installs() {
		return false
	}
	return w.Running.Edited || w.Running.factsChanged || w.Preempts(w.Step.Task, w.Running.Task)
}

// Hashes returns that of the current instance and the desired one. Either may be empty.
func (w *Workload) Hashes() (running, desired string) {
	if current := w.Current(); current != nil {
		running = current.Hash
	}
	if w.Manual() && w.Step.State != plan.StateRunning {
		running = w.Record.Target.Hash // which its next run uses
	}
	if w.Desired != nil {
		desired = w.Desired.Hash
	}
	return running, desired
}

// Redact masks the workload's secrets.
func (w *Workload) Redact(text string) string {
	return w.hardware.Mask(w.Kind, renderers.Redactor(w.Spec.Content, w.KeptContent)(text))
}

// MissingStorage asks the engine whether the desired or the kept revision lacks data that the workload has had. It returns nil if not.
func (s *Site) MissingStorage(ctx context.Context, w *Workload) (*storage.MissingError, error) {
	for _, candidate := range []struct {
		rev     *plan.Revision
		content *renderers.Workload
	}{{w.Desired, w.Spec.Content}, {w.Kept, w.KeptContent}} {
		if candidate.rev == nil || w.Absent() {
			continue
		}
		_, err := storage.Check(ctx, s.Drivers[candidate.rev.Kind], s.Store, &w.Workload, s.Store.ForDriver(candidate.content, candidate.rev.Facts))
		if missing, ok := errors.AsType[*storage.MissingError](err); ok {
			return missing, nil
		} else if err != nil || w.Kept == w.Desired || !w.Step.Hold.Held() {
			return nil, err
		}
	}
	return nil, nil
}

// setDesired takes what the directory says now. An error is no edit, so the task under way
// goes on. Only a removal ends with it, since invalid is never absent.
func (s *Site) setDesired(w *Workload, d desired.Workload) {
	first := w.edit == nil
	// A task that began while the workload was invalid was decided without what is desired.
	mended := w.Running != nil && w.Spec.Err != nil && d.Err == nil
	edited := first || mended || d.Key != *w.edit && (d.Err == nil || w.Absent())
	if !edited && (d.Key == w.Spec.Key || w.Running != nil) {
		return
	}
	w.Edit = plan.Short(d.Key)
	w.Spec, w.Kind, w.Invalid, w.Desired = d, cmp.Or(d.Kind, w.Kind, w.Record.Kind), "", nil
	if d.Err != nil {
		w.Invalid = d.Key
	} else if d.Content != nil {
		w.Desired = desired.Revision(d.Content, nil) // for its claims, until its facts are known
	}
	if edited {
		w.edit, w.Memo = new(d.Key), plan.Memo{Since: s.Now(), Vanished: !first && w.Absent()}
		if w.Running != nil {
			w.Running.Edited = true
		}
	}
	s.Invalidate(w)
}

// assess turns a fresh observation into what the planner needs. It reads the record afterwards: if another
// refit has changed that, neither the observation nor the snapshot of the directory can be trusted.
func (s *Site) assess(w *Workload) {
	o := s.Observed.Of(w.Name)
	if o.Freshness != observed.Fresh {
		return
	}
	w.Existed = w.Existed || len(o.Instances) > 0
	record, err := s.Store.Record(w.Name)
	if err == nil && !record.Equal(w.Record) {
		if len(record.EmptyStorage) > len(w.Record.EmptyStorage) {
			w.Memo.ForgetErrors() // so that the start need not wait out its back-off
		}
		w.Record = record
		s.Desired.Supersede(w.Name)
		s.Invalidate(w)
		for name := range record.Follows { // which that refit may have seen replaced
			if leader := s.workloads[name]; leader != nil && leader.Running == nil {
				s.Invalidate(leader)
			}
		}
		return
	}
	if w.Observing, w.Err = false, s.Hardware.MaskError(spec.KindMachine, cmp.Or(err, o.Err)); w.Err == nil {
		w.Instances = s.Store.AfterReload(w.Name, w.Record, o.Instances)
		for i, inst := range w.Instances {
			w.Instances[i].UnknownReason = s.Hardware.Mask(inst.Kind, inst.UnknownReason)
		}
		w.Err = s.loadRevisions(w, o)
	}
	if w.Err == nil && w.Spec.Kind == "" && len(w.Instances) == 0 && record.Empty() && !w.Leased && len(w.Done) == 0 {
		delete(s.workloads, w.Name)
		s.sorted = nil
		s.Observed.Invalidate(w.Name, nil)
	}
}

// Suppose decides as if a known workload had this record. It stores nothing.
func (s *Site) Suppose(w *Workload, record plan.Record) error {
	w.Record = record
	err := s.loadRevisions(w, s.Observed.Of(w.Name))
	s.Decide()
	return err
}

// loadRevisions completes the desired revision with its facts, and finds the one that the record targets.
func (s *Site) loadRevisions(w *Workload, o observed.Observation) (err error) {
	w.Kept, w.KeptContent, w.Changes, w.Diff = nil, nil, nil, nil
	current := w.Current()
	if current != nil {
		w.Kind = cmp.Or(w.Spec.Kind, current.Kind)
	}
	if content := w.Spec.Content; content != nil {
		w.Desired = s.revision(w, content, w.facts(o.Facts))
		w.Desired.Refreshes, w.Desired.Stakes = o.Refreshes, w.Spec.Servers+w.Desired.Facts[runtime.FactImage]
		if present := w.present(); present.Hash != "" && !w.Desired.Equal(present) {
			w.Diff = s.Explain(content, w.Desired.Ref, present)
		}
		for _, change := range w.Diff {
			w.Changes = append(w.Changes, plan.Reason{Code: plan.Differs, Detail: change.Summary})
		}
	}
	switch target := w.Record.Target; {
	case w.Desired != nil && w.Desired.Equal(target):
		w.Kept, w.KeptContent = w.Desired, w.Spec.Content
	case target.Hash != "":
		if w.KeptContent, err = s.Store.Revision(w.Name, target); w.KeptContent != nil {
			w.Kept = s.revision(w, w.KeptContent, target.Facts)
		}
	}
	return cmp.Or(err, s.askNeedsInstall(w, w.Desired, w.Spec.Content), s.askNeedsInstall(w, w.Kept, w.KeptContent))
}

// askNeedsInstall completes a revision, which may be nil. The driver answers from its own records.
func (s *Site) askNeedsInstall(w *Workload, rev *plan.Revision, content *renderers.Workload) (err error) {
	if rev == nil {
		return nil
	}
	if installer, ok := s.Drivers[rev.Kind].(runtime.Installer); ok {
		asked := s.Store.ForDriver(content, rev.Facts)
		asked.Restoring = rev != w.Desired
		rev.NeedsInstall, err = installer.NeedsInstall(asked)
	}
	return s.Hardware.MaskError(rev.Kind, err)
}

// present is the revision that a change starts from: that of the current instance, or the one that a manual job was prepared with.
func (w *Workload) present() plan.Ref {
	if w.Spec.Content.Rules.Job == spec.JobManual && w.Record.Target.Hash != "" {
		return w.Record.Target
	} else if current := w.Current(); current != nil {
		return plan.RefOf(*current)
	}
	return plan.Ref{}
}

func (s *Site) revision(w *Workload, content *renderers.Workload, facts runtime.Facts) *plan.Revision {
	rev := desired.Revision(content, facts)
	// The files of an unfinished reload may be any revision's, and its next step writes them all.
	if inst := w.InstanceOf(rev); inst != nil && inst.ID != w.Record.Reloading.Instance {
		rev.Files = s.Store.VerifyInstance(content, rev.Ref, *inst)
	}
	if current := w.Current(); current != nil && content.Rules.Reload != nil && !rev.Equal(plan.RefOf(*current)) {
		old, _ := s.Store.Revision(w.Name, plan.RefOf(*current)) // without it, the instance is replaced
		rev.Reloads = old != nil && desired.Reloads(old, content, current.Facts, facts)
	}
	return rev
}

// facts joins the engine's, those of watched files, and addresses. What the engine no longer knows, such
// as a deleted tag, is taken from an instance of the same hash: it is no reason for a restart.
func (w *Workload) facts(engine runtime.Facts) runtime.Facts {
	facts := maps.Clone(w.Spec.Facts)
	for name, value := range engine {
		if current := w.Current(); value == "" && current != nil && current.Hash == w.Spec.Content.Hash {
			value = current.Facts[name]
		}
		facts[name] = value
	}
	for name, pool := range w.Spec.Pools {
		facts[name] = w.address(name, pool)
	}
	return facts
}

// address is the one that the workload has from the pool, or "". It keeps it for as long as the subnet stays.
func (w *Workload) address(fact string, pool spec.Pool) string {
	had := []string{w.Record.Target.Facts[fact]}
	if current := w.Current(); current != nil {
		had = slices.Insert(had, 0, current.Facts[fact])
	}
	for _, text := range had {
		if cidr, err := netip.ParsePrefix(text); err == nil && cidr.Masked() == pool.Subnet {
			return text
		}
	}
	return ""
}

// ReservedFrom lists the addresses that workloads other than taker have or ask for. It holds also
// when the leases have been lost.
func (s *Site) ReservedFrom(taker *Workload) map[netip.Addr]string {
	reserved := map[netip.Addr]string{}
	for _, w := range s.workloads {
		var tags []runtime.Tag
		if w.Desired != nil {
			tags = append(tags, runtime.Tag{Claims: w.Desired.Claims})
		}
		if w != taker {
			for _, inst := range s.Observed.Of(w.Name).Instances {
				tags = append(tags, inst.Tag)
			}
		}
		for _, tag := range tags {
			for _, address := range network.Addresses(tag) {
				reserved[address] = w.Name
			}
		}
	}
	return reserved
}
