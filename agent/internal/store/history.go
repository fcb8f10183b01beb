package store

import (
	"path/filepath"
	"slices"
	"time"

	"refit/agent/internal/plan"
)

// historyLength is how many changes are kept for each workload, and apart from them how many incidents, starts and runs.
const historyLength = 100

// Entry is one thing that was done to a workload or, for an incident, that happened to it.
type Entry struct {
	Time   time.Time `json:"time"`
	Name   string    `json:"name"`
	Action string    `json:"action"`
	// By is the command that did it.
	By string `json:"by"`
	// Commit is the one that the directory was at, if it follows a repository.
	Commit  string   `json:"commit,omitempty"`
	From    string   `json:"from,omitempty"`
	To      string   `json:"to,omitempty"`
	Reasons []string `json:"reasons,omitempty"`
	Outcome string   `json:"outcome"`
	Error   string   `json:"error,omitempty"`
	// Output is the workload's last lines, with an Error.
	Output []string `json:"output,omitempty"`
	// ExitCode is that of a crash or a job's run, where the engine has one.
	ExitCode *int `json:"exit_code,omitempty"`
	// Duration is that of a job's run, in seconds.
	Duration float64 `json:"duration,omitempty"`
	// Count is how many crashes the entry stands for. The rest describes the latest, but Since is the time of a loop's first.
	Count int       `json:"count,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Run is stored with an incident, and never shown.
	Run *Run `json:"run,omitempty"`
}

// Run says how far an instance's crashes have been counted.
type Run struct {
	Instance  string    `json:"instance"`
	StartedAt time.Time `json:"started_at,omitzero"`
	// Ended is set once the crash of that start has been counted.
	Ended bool `json:"ended,omitempty"`
	// Crashes is on the engine's scale of restarts, and InRow counts those that followed each other closely.
	Crashes int `json:"crashes,omitempty"`
	InRow   int `json:"in_row,omitempty"`
}

// The actions of incidents.
const (
	Crash     = "crash"
	Unready   = "unready"
	Recovered = "recovered"
)

// Adopt is the action of an entry on a unit that an adoption has disabled, or a job that it has made unnecessary.
const Adopt = "adopt"

// Began is the time of the first thing that the entry stands for.
func (e Entry) Began() time.Time {
	if e.Since.IsZero() {
		return e.Time
	}
	return e.Since
}

func (e Entry) incident() bool {
	return e.Action == Crash || e.Action == Unready || e.Action == Recovered
}

// repeats reports whether a failing workload or a schedule can bring about any number of such entries.
func (e Entry) repeats() bool { return e.incident() || e.isRun() || e.Action == string(plan.Start) }

// The outcomes.
const (
	// Started has no verdict yet. It stays so if nobody waited, or a newer change came first.
	Started   = "started"
	Ready     = "ready"
	Completed = "completed"
	Failed    = "failed"
	Done      = "done"
	// CrashLooping is that of the one entry for the later crashes of a loop.
	CrashLooping = "crash-looping"
)

func (s *Store) historyDir() string { return filepath.Join(s.dir, "history") }

func (s *Store) historyPath(name string) string { return filepath.Join(s.historyDir(), name+".json") }

// History returns the named workload's entries, or the site's for "", oldest first.
func (s *Store) History(name string) ([]Entry, error) {
	if name != "" {
		return readLatest[[]Entry](s, s.historyPath(name))
	}
	workloads, err := names(s.historyDir())
	if err != nil {
		return nil, err
	}
	var all []Entry
	for _, workload := range workloads {
		entries, err := s.History(workload)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	slices.SortStableFunc(all, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return all, nil
}

// Log adds an entry. One that repeats the last failure, or goes on with a crash loop, replaces that entry, so
// that they do not crowd out the rest. The caller holds the workload's lock.
func (s *Store) Log(entry Entry) error {
	entries, err := s.History(entry.Name)
	if err != nil {
		return err
	}
	switch n := len(entries); {
	case entry.Outcome == CrashLooping:
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Outcome == CrashLooping && e.Since.Equal(entry.Since) })
	case n == 0 || entry.incident() || entries[n-1].incident():
	case entry.Error != "" && entries[n-1].Error == entry.Error && entries[n-1].To == entry.To && entries[n-1].Duration == 0:
		entries = entries[:n-1]
	}
	return s.writeOrFallBack(s.historyPath(entry.Name), latest(append(entries, entry)))
}

// latest keeps historyLength of the entries that can repeat, and as many of the others.
func latest(entries []Entry) (kept []Entry) {
	counts := map[bool]int{}
	for _, entry := range slices.Backward(entries) {
		if counts[entry.repeats()]++; counts[entry.repeats()] <= historyLength {
			kept = append(kept, entry)
		}
	}
	slices.Reverse(kept)
	return kept
}

// Conclude gives the latest start of a hash its outcome, if it has none yet.
func (s *Store) Conclude(name, hash, outcome, problem string, output ...string) error {
	entries, err := s.History(name)
	if err != nil {
		return err
	}
	for i, entry := range slices.Backward(entries) {
		if entry.To != hash || entry.incident() || entry.isRun() {
			continue
		}
		if entry.Outcome != Started {
			break
		}
		entries[i].Outcome, entries[i].Error, entries[i].Output = outcome, problem, output
		return s.writeOrFallBack(s.historyPath(name), entries)
	}
	return nil
}
