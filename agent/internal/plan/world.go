// Package plan decides what to do next for each workload. It is pure, and knows no engine and no kind of workload.
package plan

import (
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

// World is everything that a decision rests on.
type World struct {
	Workloads []*Workload // sorted by name
	Policy    Policy
	Now       time.Time
	// Paused is the operator's hold on the whole site. It binds only the agent.
	Paused bool
	// AllAnswered is set once every engine has been asked, so that the size of the site is known.
	AllAnswered bool
	// Declared and SpecFiles describe the directory, as in spec.Site.
	Declared  int
	SpecFiles []string
	// Unusable says of each bridge that no workload can join yet why, as in "is being set up".
	Unusable map[string]string
	// Blocked is set while the directory cannot be read, so that what is desired may be out of date.
	Blocked error
	// OtherDirectory is another directory that names this site, and was the last to deploy it.
	OtherDirectory string
	// MaxParallel bounds how many healthy workloads change at once; 0 for no limit.
	MaxParallel int
	// Fleet is nil for a host on its own.
	Fleet *Fleet
}

// Policy is what the command that runs the loop may do.
type Policy struct {
	// Agent runs for ever: it retries, and obeys windows and the removal delay.
	Agent bool
	// Began is when the command began. Any other than the agent tries again what had failed by then.
	Began time.Time
	// Names limits the command to these workloads.
	Names []string
	// Except are left alone, as their turn in a rollout is another.
	Except []string
	// Verdict is why the named workloads have failed on their desired revisions, although they are ready.
	Verdict string
	// Followers restart with those, and so are covered too.
	Followers []string
	// ExistingOnly neither creates nor removes.
	ExistingOnly bool
	Force        bool
	Pull         bool
	Prune        bool
	NoWait       bool
	// Adopt lets a new workload replace an object that no site made.
	Adopt bool
	// LeaveData lets an adoption go on although the workload would not have all of the original's data.
	LeaveData bool
	// DoneJobs are those that the command's adoptions make unnecessary. It covers them, to record that.
	DoneJobs []string
	// LiftsHolds says that the holds of the named workloads end, unless those are invalid.
	LiftsHolds bool
	// Restarts is set for a command that only restarts. It maps each name to the instance that has to go, if it has one.
	Restarts map[string]string
	// Run starts the named job now. OnlyConcludes then records how that has ended, and changes nothing else.
	Run, OnlyConcludes bool
	// Installs are those that the operator has confirmed, by workload. Nothing else writes an image.
	Installs map[string]*Install
	// Destroy removes whatever the operator's holds say.
	Destroy bool
}

func (p Policy) named(name string) bool { return slices.Contains(p.Names, name) }

// Covers reports whether the command is about this workload.
func (p Policy) Covers(name string) bool {
	wanted := len(p.Names) == 0 || p.named(name) || p.Follower(name) || slices.Contains(p.DoneJobs, name)
	return wanted && !slices.Contains(p.Except, name)
}

// Skips reports whether the job is only to be recorded as done, for which it needs no check and none of its dependencies.
func (p Policy) Skips(w *Workload) bool {
	return slices.Contains(p.DoneJobs, w.Name) && !w.Record.Proof.Time.After(p.Began)
}

// Forces reports whether the operator has named the workload with --force, which runs a job whatever speaks against that.
func (p Policy) Forces(name string) bool { return p.Force && p.named(name) }

// Follower reports whether the command is about this workload only because it restarts with another.
func (p Policy) Follower(name string) bool { return slices.Contains(p.Followers, name) }

// Workload is what is desired of one name, what exists, and what is remembered.
type Workload struct {
	Name string
	Kind spec.Kind
	// Desired is nil when the workload is invalid or absent.
	Desired *Revision
	// Edit differs whenever what the directory says of it does.
	Edit string
	// Invalid says why the directory cannot tell what is desired. Invalid is never absent.
	Invalid string
	// Kept is the stored form of Record.Target, if there is one. It runs while Desired cannot.
	Kept *Revision
	// Changes say how Desired differs from the current instance.
	Changes Reasons
	// Observing is set while Instances may be out of date, and Err if they could not be had. Unknown is never gone.
	Observing bool
	Err       error
	Instances []runtime.Instance
	Record    Record
	// Existed is set once this command has seen an instance. Podman removes a container with the one whose namespace it shares.
	Existed bool
	// Leased is set if it may hold an address, which only its removal frees.
	Leased bool
	// Limited is set while a task with Task.Limited is under way.
	Limited bool
	Memo    Memo
}

// Revision is a candidate to run.
type Revision struct {
	Ref
	Kind spec.Kind
	// DefinedIn is the spec file of a desired revision.
	DefinedIn string
	Rules     spec.Rules
	Claims    []string
	// Bridges are those of its interfaces, sorted.
	Bridges []string
	// Criteria digests what judges the revision: its probes, check and syntaxes. A change may mend a failure.
	Criteria string
	// Notes digests what is stored with the revision and lies outside its hash.
	Notes string
	// Checked is set when there is a syntax or check to pass before anything stops.
	Checked bool
	// Refreshes is set when the image is to be pulled even if it is present.
	Refreshes bool
	// NeedsInstall says why it cannot be staged without erasing a disk, if that is so.
	NeedsInstall string
	// Stakes differs whenever what an install of a desired revision writes does, or where.
	Stakes string
	// Vital is set when the host may be out of reach while it is down, so that no command leaves its start without a verdict.
	Vital bool
	// Reloads is set when it differs from the current instance only in what a reload can change.
	Reloads bool
	Files   Files
	// FilesAdvice is said along with files that were altered on the host.
	FilesAdvice string
}

// Files is the condition of a revision's rendered files on the host.
type Files int

// The conditions, from best to worst.
const (
	FilesIntact Files = iota
	// FilesMissing can be written again under a running instance, which still holds the originals.
	FilesMissing
	// FilesAltered means that a running instance may have seen other content.
	FilesAltered
)

// Absent reports whether a valid directory leaves the workload out.
func (w *Workload) Absent() bool { return w.Desired == nil && w.Invalid == "" }

// Known reports whether Instances can be trusted.
func (w *Workload) Known() bool { return !w.Observing && w.Err == nil }

// Current is the instance that represents the workload, or nil.
func (w *Workload) Current() *runtime.Instance {
	return w.best(func(runtime.Instance) bool { return true })
}

// InstanceOf finds an instance that can serve as rev. One that has never run cannot, as refit
// may have been killed while staging it.
func (w *Workload) InstanceOf(rev *Revision) *runtime.Instance {
	return w.best(func(inst runtime.Instance) bool {
		return inst.State != runtime.Created && rev.Equal(RefOf(inst)) && !w.draining(inst)
	})
}

func (w *Workload) best(eligible func(runtime.Instance) bool) *runtime.Instance {
	var best *runtime.Instance
	for i := range w.Instances {
		inst := &w.Instances[i]
		if !inst.Scratch && eligible(*inst) && (best == nil || w.rank(*inst) > w.rank(*best)) {
			best = inst
		}
	}
	return best
}

func (w *Workload) rank(inst runtime.Instance) int {
	rank := 0
	for _, merit := range []bool{
		w.startsBeside(inst),
		Active(inst),
		inst.State != runtime.Created,
		w.Record.Target.Equal(RefOf(inst)),
		w.Record.Proof.Instance == inst.ID,
	} {
		rank *= 2
		if merit {
			rank++
		}
	}
	return rank
}

// RevisionOf is the desired or kept revision that inst runs, or nil.
func (w *Workload) RevisionOf(inst runtime.Instance) *Revision {
	for _, rev := range []*Revision{w.Desired, w.Kept} {
		if rev != nil && rev.Equal(RefOf(inst)) {
			return rev
		}
	}
	return nil
}

func (w *Workload) rules() spec.Rules {
	switch {
	case w.Desired != nil:
		return w.Desired.Rules
	case w.Kept != nil:
		return w.Kept.Rules
	}
	return spec.Rules{}
}

func (w *Workload) isJob() bool { return w.rules().Job != "" }

// Active reports whether an instance may hold its ports and volumes.
func Active(inst runtime.Instance) bool {
	return inst.State != runtime.Created && inst.State != runtime.Exited && inst.State != runtime.Stopped
}

// NeedsStop reports whether it is active, or its server may be on all the same.
func NeedsStop(inst runtime.Instance) bool { return Active(inst) || inst.MayBeOn }

// Involves reports whether the workload is, was or is to be on the engine of this kind.
func (w *Workload) Involves(kind spec.Kind) bool {
	return kind == w.Kind || kind == w.Record.Kind || slices.Contains(w.Record.EarlierKinds, kind) ||
		slices.ContainsFunc(w.Instances, func(inst runtime.Instance) bool { return inst.Kind == kind })
}
