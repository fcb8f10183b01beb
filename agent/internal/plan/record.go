package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

// Ref names a revision: a hash, and what the host knew beside it.
type Ref struct {
	Hash  string        `json:"hash"`
	Facts runtime.Facts `json:"facts,omitempty"`
}

// RefOf is the revision that an instance runs.
func RefOf(inst runtime.Instance) Ref { return Ref{Hash: inst.Hash, Facts: inst.Facts} }

// Equal reports whether both name one revision.
func (r Ref) Equal(other Ref) bool { return r.Hash == other.Hash && maps.Equal(r.Facts, other.Facts) }

// mayBe is Equal, but for the facts that r does not know, such as the ID of an image that has been pruned.
func (r Ref) mayBe(other Ref) bool {
	return r.Hash == other.Hash && maps.EqualFunc(r.Facts, other.Facts, func(own, others string) bool { return own == "" || own == others })
}

// hasImageOf reports whether r has the other's image, as far as that is known.
func (r Ref) hasImageOf(other Ref) bool {
	image := r.Facts[runtime.FactImage]
	return image != "" && image == other.Facts[runtime.FactImage] || r.mayBe(other)
}

// ID names the revision's folder. Running containers mount from there, so it must never change.
func (r Ref) ID() string {
	sum := sha256.New()
	fmt.Fprintln(sum, r.Hash)
	for _, name := range slices.Sorted(maps.Keys(r.Facts)) {
		fmt.Fprintf(sum, "%x=%x\n", name, r.Facts[name])
	}
	return Short(r.Hash) + "-" + hex.EncodeToString(sum.Sum(nil)[:12])
}

// Complete reports whether every fact is known that a switch needs.
func (r Ref) Complete() bool {
	return !slices.Contains(slices.Collect(maps.Values(r.withoutAddresses().Facts)), "")
}

// Short abbreviates a hash for people.
func Short(hash string) string { return hash[:min(8, len(hash))] }

// Record is what the state folder remembers of one workload.
type Record struct {
	Kind      spec.Kind `json:"kind,omitempty"`
	DefinedIn string    `json:"defined_in,omitempty"`
	// Target is the revision that refit last chose to run. It is written before anything stops.
	Target Ref `json:"target,omitzero"`
	// Notes is the Revision.Notes of what is stored for Target.
	Notes string `json:"notes,omitempty"`
	// Attempt is when Target was started, until that start has passed or failed.
	Attempt time.Time `json:"attempt,omitzero"`
	// Good lists revisions that became ready, the latest first.
	Good     []Ref     `json:"good,omitempty"`
	Proof    Proof     `json:"proof,omitzero"`
	Failures []Failure `json:"failures,omitempty"`
	// LastError is the last error that will be retried.
	LastError string `json:"trouble,omitempty"`
	// NotReady is the instance of a good revision that last failed to prove ready, until one has passed.
	NotReady string `json:"not_ready,omitempty"`
	// Unready is the start that stopped passing its probes after it had been ready, until it passes them again.
	Unready Unready `json:"unready,omitzero"`
	// Monitor is set from when Target first became ready.
	Monitor Monitor `json:"monitor,omitzero"`
	// Unmonitored has those of Good whose Monitor a later change cut short. A return to one begins it anew.
	Unmonitored []Ref `json:"unmonitored,omitempty"`
	// Reinstalling is the instance that an install is to replace, until it is known whether it has.
	Reinstalling string `json:"reinstalling,omitempty"`
	// Erased has those of Good that have not run since the last install. No failure returns to one.
	Erased []Ref `json:"erased,omitempty"`
	// Reloading is set from the beginning of a reload until the instance has passed or been replaced.
	Reloading Reloading `json:"reloading,omitzero"`
	// Previous is the old instance, while that runs beside its successor.
	Previous string `json:"previous,omitempty"`
	// Limited is set if the change that Attempt belongs to counts against max_parallel.
	Limited bool `json:"limited,omitempty"`
	// Restarting is set if Attempt belongs to an operator's restart, or to the repair of an edit.
	Restarting bool `json:"restarting,omitempty"`
	// RollingBack is set from a failure until the last good revision is ready again.
	RollingBack bool `json:"rolling_back,omitempty"`
	// LogSizes has the size of each of its failure_logs when Attempt began.
	LogSizes map[string]int64 `json:"log_sizes,omitempty"`
	// Follows maps each dependency with restart or reload to its instance when this one was made or reloaded.
	Follows map[string]string `json:"follows,omitempty"`
	// Bridges are those of Target and, until that has passed, of what it replaces.
	Bridges []string `json:"bridges,omitempty"`
	// EarlierKinds are the other kinds of what Target replaces, until it has passed. Their engines may still run it.
	EarlierKinds []spec.Kind `json:"earlier_kinds,omitempty"`
	// Mounts has the mount point that each of its disks and volumes lay under when it last ran, unless that was the root.
	Mounts map[string]string `json:"mounts,omitempty"`
	// EmptyStorage names the missing disks and volumes that the operator has let its next start do without.
	EmptyStorage []string `json:"empty_storage,omitempty"`
	// Original has been set aside for it, until its first start has passed or failed.
	Original *runtime.Original `json:"original,omitempty"`
	// Adopted is set once it has taken an original's place, and so has data that refit did not set up.
	Adopted *Adopted `json:"adopted,omitempty"`
	// PendingJobs had yet to run when it was adopted or first passed. No other job counts as done because of it.
	PendingJobs []string `json:"pending_jobs,omitempty"`
	// EarlierImages are those that it had before another program replaced it, until it has been adopted again.
	EarlierImages []string `json:"earlier_images,omitempty"`
	// Guarded keeps a removal held when what made it suspect, such as the size of the site, has passed.
	Guarded bool `json:"guarded,omitempty"`
	// Runs are a manual job's.
	Runs Runs `json:"runs,omitzero"`
	Holds
}

// Adopted is what is remembered of an original.
type Adopted struct {
	Image string `json:"image,omitempty"`
}

// Images are those that it is known to have run with.
func (r Record) Images() []string {
	images := slices.Clone(r.EarlierImages)
	for _, ref := range r.Good {
		images = append(images, ref.Facts[runtime.FactImage])
	}
	if r.Adopted != nil {
		images = append(images, r.Adopted.Image)
	}
	return images
}

// Holds are the operator's.
type Holds struct {
	Paused  bool `json:"paused,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// RolledBackFrom holds Target for as long as the directory gives this hash.
	RolledBackFrom string `json:"rolled_back_from,omitempty"`
}

// Proof is the start that last proved ready.
type Proof struct {
	Instance  string    `json:"instance"`
	StartedAt time.Time `json:"started_at"`
	Criteria  string    `json:"terms"`
	// Time is when it passed, after its start or its latest reload.
	Time time.Time `json:"time,omitzero"`
}

func (p Proof) of(inst runtime.Instance) bool {
	return p.Instance == inst.ID && p.StartedAt.Equal(inst.StartedAt)
}

// Unready is a start that was ready, and has since failed its probes several times in a row.
type Unready struct {
	Instance  string    `json:"instance"`
	StartedAt time.Time `json:"started_at"`
	Since     time.Time `json:"since"`
	// Reason has the last answer, and Output the instance's last lines.
	Reason string   `json:"reason"`
	Output []string `json:"output,omitempty"`
}

// Failure is a revision that the agent will not try again on the same criteria.
type Failure struct {
	Ref
	Criteria string    `json:"terms"`
	Time     time.Time `json:"time"`
	Reason   string    `json:"reason"`
	Output   []string  `json:"output,omitempty"`
	// CameWith has the Edit of each workload whose change had yet to begin. It is set only under max_parallel.
	CameWith map[string]string `json:"came_with,omitempty"`
}

// Of reports whether the failure applies to rev.
func (f Failure) Of(rev *Revision) bool {
	return rev != nil && f.sameTry(rev.Ref) && f.Criteria == rev.Criteria
}

// FailureOf returns the failure that applies to rev, or nil.
func (r Record) FailureOf(rev *Revision) *Failure {
	for i := range r.Failures {
		if r.Failures[i].Of(rev) {
			return &r.Failures[i]
		}
	}
	return nil
}

// Settled reports whether the host has taken rev's hash, or has turned it down by a failure or a rollback.
func (r Record) Settled(rev *Revision) bool {
	return rev.Hash == r.Target.Hash || rev.Hash == r.RolledBackFrom ||
		slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Hash == rev.Hash && f.Criteria == rev.Criteria })
}

// Empty reports whether nothing is remembered.
func (r Record) Empty() bool { return reflect.ValueOf(r).IsZero() }

// Equal reports whether nothing differs.
func (r Record) Equal(other Record) bool { return reflect.DeepEqual(r, other) }

// LastGood is the revision that last became ready; its Hash is empty if none did.
func (r Record) LastGood() Ref {
	if len(r.Good) == 0 {
		return Ref{}
	}
	return r.Good[0]
}

// OnTrial reports whether rev has yet to pass or fail for the first time.
func (r Record) OnTrial(rev *Revision) bool {
	return !r.LastGood().Equal(rev.Ref) && r.FailureOf(rev) == nil
}

// keptGood is how many good revisions are remembered, and so how far an operator can roll back.
const keptGood = 5

// Retarget makes the task's goal the target, and forgets what no longer applies.
func (w *Workload) Retarget(t Task) Record {
	r := w.AfterInstall()
	if r.Kind != "" && r.Kind != t.Goal.Kind {
		r.EarlierKinds = union(r.EarlierKinds, []spec.Kind{r.Kind})
	}
	if !r.Target.Equal(t.Goal.Ref) {
		r.Monitor, r.RollingBack = Monitor{}, false
	}
	if t.Goal.Rules.Job != spec.JobManual {
		r.Runs = Runs{}
	}
	if r.Previous = ""; t.Beside != nil {
		r.Previous = t.Beside.ID
	}
	r.Kind, r.Target, r.Notes, r.Follows = t.Goal.Kind, t.Goal.Ref, t.Goal.Notes, t.Follows
	r.LastError, r.Bridges = "", union(r.Bridges, t.Goal.Bridges)
	if t.Op == Cleanup && t.Instance.ID == w.Record.Previous && w.proved(*t.Instance) { // which never stopped being ready
		r.Limited, r.RollingBack = false, false
	}
	if !t.Fallback {
		r.DefinedIn, r.Guarded, r.RolledBackFrom = t.Goal.DefinedIn, false, ""
		// A failed revision that becomes the target again is on trial again, so that it can be rolled back again.
		if r.Failures = nil; w.Record.Target.Equal(t.Goal.Ref) {
			r.Failures = w.Record.failuresOf(t.Goal)
		}
	}
	return r
}

// Attempt is the record to write before the task stops anything.
func (w *Workload) Attempt(t Task, now time.Time) Record {
	r := w.Retarget(t)
	r.Attempt, r.Limited, r.Reloading = now, t.Limited || w.Record.changing(), Reloading{}
	if !t.Fallback {
		r.Failures = nil
	}
	if r.Restarting = t.Restarting; t.Restarting {
		r.Stopped = false
	}
	if left := w.Record.Target; w.Record.Monitor.Open(now) && !left.Equal(r.Target) {
		r.Unmonitored = append(slices.Clone(r.Unmonitored), left)
	}
	if t.Action == Reload {
		r.Reloading, r.Proof = w.Record.nextReload(t), Proof{}
	} else if current := w.Current(); current != nil && r.Monitor.Open(now) {
		r.Monitor.Crashes, r.Monitor.Restarts = r.Monitor.crashes(*current), 0
	}
	return r
}

// Passed is the record once inst has proved rev ready.
func (w *Workload) Passed(rev *Revision, inst runtime.Instance, now time.Time) Record {
	r := w.Record
	untested := r.OnTrial(rev) || slices.ContainsFunc(r.Unmonitored, rev.Equal)
	if period := rev.Rules.MonitorPeriod(); untested && period > 0 && rev.Rules.Job == "" && r.RolledBackFrom == "" {
		r.Monitor = Monitor{Since: now, Until: now.Add(period), Restarts: inst.Restarts}
	} else if !r.LastGood().Equal(rev.Ref) {
		r.Monitor = Monitor{}
	}
	r.Unready, r.Reloading, r.Limited, r.RollingBack, r.LogSizes = Unready{}, Reloading{}, false, false, nil
	r.Attempt, r.LastError, r.NotReady, r.Bridges, r.EarlierKinds = time.Time{}, "", "", rev.Bridges, nil
	r.Restarting = false
	r.Proof = Proof{Instance: inst.ID, StartedAt: inst.StartedAt, Criteria: rev.Criteria, Time: now}
	r.Failures = slices.DeleteFunc(slices.Clone(r.Failures), func(f Failure) bool { return f.Equal(rev.Ref) })

	older := r.Good
	if i := slices.IndexFunc(older, rev.Equal); i >= 0 && r.RolledBackFrom != "" {
		older = older[i:] // so that another rollback goes further back
	}
	r.Good = append([]Ref{rev.Ref}, slices.DeleteFunc(slices.Clone(older), rev.Equal)...)
	r.Good = r.Good[:min(len(r.Good), keptGood)]
	r.Unmonitored = slices.DeleteFunc(slices.Clone(r.Unmonitored), func(ref Ref) bool { return !slices.ContainsFunc(r.Good[1:], ref.Equal) })
	r.Erased = slices.DeleteFunc(slices.Clone(r.Erased), func(ref Ref) bool { return !slices.ContainsFunc(r.Good[1:], ref.Equal) })
	return r
}

// NoLongerReady is the record once a start of a revision that is not on trial has failed. inst is nil if it never ran.
func (w *Workload) NoLongerReady(inst *runtime.Instance, reason string) Record {
	r := w.Record
	r.Attempt, r.LastError, r.Limited = time.Time{}, reason, false
	if inst != nil {
		r.NotReady = inst.ID
	}
	return r
}

// Rejected is the record once the task's goal has failed, with the target left as it is.
func (w *Workload) Rejected(t Task, reason string, output []string, now time.Time) Record {
	r, rev := w.Record, t.Goal
	r.LastError = ""
	// The failures of the desired revision, and of the one that runs in its place, outlast each other.
	var kept []Failure
	if w.Desired != nil && !w.Desired.sameTry(rev.Ref) {
		kept = r.failuresOf(w.Desired)
	} else if w.Kept != nil && !w.Kept.sameTry(rev.Ref) {
		kept = r.failuresOf(w.Kept)
	}
	r.Failures = append(kept, Failure{Ref: rev.Ref, Criteria: rev.Criteria, Time: now, Reason: reason, Output: output, CameWith: t.Queue})
	return r
}

// Failed is the record once the task's goal has been switched to and has failed: the last good revision is the
// target again, where that is safe. If the goal never ran, it cannot have migrated any data.
func (w *Workload) Failed(t Task, ran bool, reason string, output []string, now time.Time) Record {
	rev, goods := t.Goal, w.Record.Good
	if t.Beside == nil || !w.Record.OldServes() { // it may have passed, and have failed in its monitor period
		goods = slices.DeleteFunc(slices.Clone(goods), func(ref Ref) bool { return ref.Equal(rev.Ref) && ref.Equal(w.Record.LastGood()) })
	}
	good := Record{Good: goods}.LastGood()
	restore := false
	switch rules := rev.Rules; {
	case good.Hash == "" || rules.Job != "":
	case slices.ContainsFunc(w.Record.Erased, good.Equal):
		reason += "; not rolled back, as the last good revision went with the earlier install"
	case t.Beside != nil && (w.Record.OldServes() || rules.OnFailure != spec.OnFailureKeep):
		reason, restore = reason+"; the old instance was never stopped", true
	case rules.OnFailure == spec.OnFailureKeep:
		reason += "; kept, as on_failure says"
	case ran && rules.OnFailure == "" && good.Facts[runtime.FactImage] != rev.Facts[runtime.FactImage]:
		reason += fmt.Sprintf("; not rolled back, as the new image may have migrated data (`refit rollback %s` does it)", w.Name)
	default:
		restore = true
	}
	r := w.Rejected(t, reason, output, now)
	r.Attempt, r.Good, r.Monitor = time.Time{}, goods, Monitor{}
	if restore {
		r.Target, r.Notes, r.RollingBack = good, "", true
		if t.Beside != nil && slices.ContainsFunc(r.Unmonitored, good.Equal) { // which has no start to pass
			r.Monitor = Monitor{Since: now, Until: now.Add(rev.Rules.MonitorPeriod()), Restarts: t.Beside.Restarts}
		}
	}
	return r
}

// LastFailure returns the reason of the newest failure, if there is one.
func (r Record) LastFailure() string {
	if len(r.Failures) == 0 {
		return ""
	}
	return r.Failures[len(r.Failures)-1].Reason
}

func (r Record) failuresOf(rev *Revision) []Failure {
	if f := r.FailureOf(rev); f != nil {
		return []Failure{*f}
	}
	return nil
}
