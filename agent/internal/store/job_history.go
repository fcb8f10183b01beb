package store

import (
	"slices"

	"refit/agent/internal/plan"
)

// Skipped is the outcome of a scheduled run that did not start, as the one before was under way.
const Skipped = "skipped"

func (e Entry) isRun() bool { return e.Action == string(plan.RunJob) }

// ConcludeRun gives a manual job's latest run its outcome, or adds the run if its start is not in the history.
// It can be repeated. The caller holds the workload's lock.
func (s *Store) ConcludeRun(name, by string, run plan.Run) error {
	entries, err := s.History(name)
	if err != nil {
		return err
	}
	i := len(entries) - 1
	for i >= 0 && (!entries[i].isRun() || entries[i].Outcome == Skipped) {
		i--
	}
	if i < 0 || entries[i].Outcome != Started && !entries[i].Time.Equal(run.Started) {
		entries, i = append(entries, Entry{Name: name, Action: string(plan.RunJob), By: by, To: run.Hash}), len(entries)
	}
	e := &entries[i]
	e.Time, e.Duration = run.Started, run.Duration().Seconds()
	if e.Outcome, e.Error, e.Output, e.ExitCode = Completed, run.Error, slices.Clone(run.Output), run.ExitCode; run.Error != "" {
		e.Outcome = Failed
	}
	return s.writeOrFallBack(s.historyPath(name), latest(entries))
}
