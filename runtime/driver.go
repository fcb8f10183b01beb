// Package runtime is what refit asks of an engine. Ordering, readiness, rollback and retries live
// above it, once for all engines; each engine is a subpackage.
package runtime

import (
	"context"
	"errors"
	"io"
	"time"

	"refit/spec"
)

// ErrUnavailable wraps a failure to reach the engine, as opposed to a refusal by it.
var ErrUnavailable = errors.New("engine unavailable")

// ErrRefused wraps a refusal by Stage that waiting will not mend, such as a change that would lose
// data. The revision counts as failed; any other error is retried.
var ErrRefused = errors.New("refused")

// ErrOverdue is what Check returns, beside the output so far, for a command that ran past its limit.
var ErrOverdue = errors.New("the command ran past its limit")

// HostRunDir has the locks that all sites share, whatever $REFIT_RUN says. No site can have its name.
const HostRunDir = "/run/refit/_host"

// Site tells a driver whose objects it manages.
type Site struct {
	Name string
	// Host is this host's name in the directory.
	Host string
	// ConfigDir is the absolute path of the directory.
	ConfigDir string
	// StateDir is a private folder for this driver and site. It may not exist yet, and may be lost.
	StateDir string
	// RunDir is a private folder for locks and sockets. It does not outlast a boot.
	RunDir string
}

// Driver manages one site's instances on one engine, and never touches any other object.
// It is safe for concurrent use; the caller serialises changes to one workload, across processes too.
type Driver interface {
	// List returns the instances of the named workload in full detail or, for "", those of the
	// whole site. An error never stands for "none".
	List(ctx context.Context, name string) ([]Instance, error)
	// Stage prepares an instance in state Created. It never affects what runs.
	Stage(ctx context.Context, rev Revision) (Instance, error)
	// Activate starts a staged or stopped instance afresh, with a restart count of 0.
	// The workload's other instances have been stopped.
	Activate(ctx context.Context, inst Instance) error
	// Stop ends an instance in any state, by force after its grace period, and keeps it from
	// restarting. One that is stopped or gone is no error.
	Stop(ctx context.Context, inst Instance) error
	// Remove deletes a stopped instance and keeps its data. One that is gone is no error.
	// The caller confirms with List.
	Remove(ctx context.Context, inst Instance) error
}

// Resolver is a Driver whose workloads depend on things that only the host knows.
type Resolver interface {
	// Facts returns the facts of each revision, and changes nothing. It is called for each workload on each full
	// pass, so it must be cheap.
	Facts(ctx context.Context, revs []Revision) ([]Facts, error)
}

// Fetcher is a Driver that downloads images.
type Fetcher interface {
	// Fetch makes the revision's unknown facts known. With refresh, it also checks for a newer image.
	Fetch(ctx context.Context, rev Revision, refresh bool, progress func(string)) error
	// Refreshes reports whether the revision asks for a refresh at every deploy.
	Refreshes(rev Revision) bool
}

// Fitter is a Driver that some hosts cannot run every revision with. A fleet places no replica on those.
type Fitter interface {
	// Unfit says what this host lacks for rev, whose facts are not known, or returns nil. It changes nothing.
	Unfit(ctx context.Context, rev Revision) error
}

// StorageLister is a Driver whose workloads keep data that outlasts their instances.
type StorageLister interface {
	// Storage lists where rev keeps data, whether that exists yet or not. It changes nothing, and runs before each start.
	Storage(ctx context.Context, rev Revision) ([]Storage, error)
}

// Storage is one disk, volume or folder.
type Storage struct {
	// Name is such as "volume shop_data". It is stored, and is the same for every revision that uses this data.
	Name string
	// Path is where it lies on this host, if it does. refit remembers which mount that was on.
	Path string
	// Missing is set if a start would have to make it anew.
	Missing bool
	// Adopted is set if the revision takes it over from whoever made it, and it is not known to be empty.
	Adopted bool
}

// Retainer is a Driver whose engine can lose what a revision needs while that does not run, as by a prune of images.
type Retainer interface {
	// Retain keeps what these revisions of a workload need, and releases what it kept for any other.
	Retain(ctx context.Context, name string, revisions []Tag) error
	// Retained returns nil if rev can still be staged with its facts. It changes nothing.
	Retained(ctx context.Context, rev Revision) error
}

// Checker is a Driver that can try a revision out beside the running one.
type Checker interface {
	// Check runs the command with the revision's files, changing none of the workload's data.
	// The limit counts from the command's start, so that a busy engine cannot fail a good revision.
	Check(ctx context.Context, rev Revision, command []string, limit time.Duration) (Result, error)
}

// Prover is a Driver whose instances can be running without running their revision, as a guest can.
type Prover interface {
	// Prove asks the instance once, briefly, whether this start has applied its revision. It returns nil if so,
	// and otherwise what the answer was.
	Prove(ctx context.Context, inst Instance) error
}

// Advisor is a Driver with more to say about a revision than its hash and facts do.
type Advisor interface {
	// Notes returns short sentences for the operator about rev on this host.
	Notes(ctx context.Context, rev Revision) []string
	// Foresee returns such notes on staging rev in place of replaced, which may be nil. It changes nothing.
	Foresee(ctx context.Context, rev Revision, replaced *Revision) []string
}

// Previewer is a Driver that makes documents of its own from a revision, which `render` writes for review.
type Previewer interface {
	// Preview returns the documents, with relative paths. It needs no engine, and gives the same on every machine.
	Preview(rev Revision) ([]spec.File, error)
}

// Adopter is a Driver whose instances can take the place of objects that no site made. Original finds one. The
// other methods can be repeated, and an object that is gone is no error to them.
type Adopter interface {
	// Original finds the object named importedFrom, or else the one that holds rev's name, or returns nil.
	// With an object, an error says why adopting it would cost data.
	Original(ctx context.Context, rev Revision, importedFrom string) (*Original, error)
	// SetAside stops it for good and frees its name, until Restore. Discard deletes it, and keeps its data.
	SetAside(ctx context.Context, original Original) error
	Restore(ctx context.Context, original Original) error
	Discard(ctx context.Context, original Original) error
}

// Original is such an object, with all that it takes to put it back. It is stored in the workload's record.
type Original struct {
	Kind spec.Kind `json:"kind"`
	// Name is such as "container shop-db-1".
	Name       string `json:"name"`
	ID         string `json:"id"`
	Running    bool   `json:"running,omitempty"`
	Restart    string `json:"restart,omitempty"`
	Definition string `json:"definition,omitempty"`
	// Image is its FactImage, if that is known.
	Image string `json:"image,omitempty"`
	// Unit is the systemd unit that starts it, which is set aside and restored with it.
	Unit *Unit `json:"unit,omitempty"`
}

// Unit is a systemd unit as it was found.
type Unit struct {
	Name    string `json:"name"`
	Running bool   `json:"running,omitempty"`
	// Links maps each symlink that enables it to its target.
	Links map[string]string `json:"links,omitempty"`
}

// Reloader is a Driver whose running instances can take other files. The caller holds the workload's lock.
type Reloader interface {
	// Rewrite makes rev the revision of a running instance that is Reloadable: its programs see rev's files, as does
	// any later start, and List gives rev's tag. rev differs from the instance's revision only in its hash, in facts
	// that are not the engine's, and in the bytes of files. Where the instance has a Dir, the caller has already
	// written those in place. It tells the instance nothing, and can be repeated.
	// It wraps ErrRefused if this instance cannot be given the files, and has to be replaced.
	Rewrite(ctx context.Context, inst Instance, rev Revision) error
	// Signal sends a signal such as "SIGHUP" to the main process of any running instance, and leaves its restart policy as it is.
	Signal(ctx context.Context, inst Instance, signal string) error
	// LogEnd returns where the instance's output ends now, for LogOptions.After.
	LogEnd(ctx context.Context, inst Instance) (string, error)
}

// Overlapper is a Driver that can run two instances of a workload at once.
type Overlapper interface {
	// ActivateBeside starts an instance that was staged with Revision.Beside, while another runs.
	// Others do not find it by the workload's name yet.
	ActivateBeside(ctx context.Context, inst Instance) error
	// Promote gives a running instance the workload's name, which any other loses. It cuts no connection to
	// either, and can be repeated. Activate does as much for an instance that it starts.
	Promote(ctx context.Context, inst Instance) error
}

// FileReader is a Driver that can read a file of an instance in any state.
type FileReader interface {
	// ReadFileEnd returns up to limit bytes from the end of a regular file, and its whole size.
	// The error wraps fs.ErrNotExist if there is no such file.
	ReadFileEnd(ctx context.Context, inst Instance, path string, limit int) (end []byte, size int64, err error)
}

// Executor is a Driver that can run a command inside a running instance.
type Executor interface {
	Exec(ctx context.Context, inst Instance, command []string) (Result, error)
}

// Result is how a command ended.
type Result struct {
	ExitCode int
	// Output is the end of both streams, at most 64 KiB.
	Output string
}

// Logger is a Driver that keeps its instances' output.
type Logger interface {
	Logs(ctx context.Context, inst Instance, opts LogOptions, w io.Writer) error
}

// LogOptions selects output.
type LogOptions struct {
	// Tail keeps the last lines only; 0 keeps all.
	Tail int
	// ThisStart leaves out what was written before inst.StartedAt.
	ThisStart bool
	// After, from a Reloader's LogEnd, leaves out what was written by then.
	After string
	// Follow goes on, across restarts, until the context ends or the instance is removed.
	Follow bool
	// Since leaves out the lines that are known to have begun before then.
	Since time.Time
	// Timestamps begins each line with its time in the layout time.RFC3339Nano, and a space. The zero time stands
	// for one that is not known.
	Timestamps bool
	// Quote says that the Tail is to explain a failure. A driver may then leave out lines of its engine's own.
	Quote bool
}

// ErrNoTimes is what a Logger that keeps no times returns for Since or Timestamps, before it writes anything.
var ErrNoTimes = errors.New("its output has no times")

// StartTimer is a Driver whose listing of the whole site leaves out some start times.
type StartTimer interface {
	// StartTimes returns the StartedAt of running instances, by ID, as far as the engine answers before the context ends.
	StartTimes(ctx context.Context, instances []Instance) map[string]time.Time
}

// Watcher is a Driver that tells when a workload must be observed again.
type Watcher interface {
	// Watch calls changed with a workload's name, or "" for any, until the context ends or the
	// connection breaks. Its first call is with "", as soon as no later change can be missed.
	Watch(ctx context.Context, changed func(name string)) error
}

// Purger is a Driver that keeps things for a site beside its instances.
type Purger interface {
	// Purge removes them once the instances are gone, volumes and disks only with data.
	// It returns what it removed, such as "network lab_default".
	Purge(ctx context.Context, data bool) ([]string, error)
}
