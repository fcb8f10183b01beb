package store

import (
	"path/filepath"
	"slices"
	"time"
)

// historyLength is how many entries are kept for each workload.
const historyLength = 100

// Entry is one thing that was done to a workload.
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
}

// The outcomes.
const (
	// Started has no verdict yet. It stays so if nobody waited, or a newer change came first.
	Started   = "started"
	Ready     = "ready"
	Completed = "completed"
	Failed    = "failed"
	Done      = "done"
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

// Log adds an entry. One that repeats the last failure replaces it, so that retries do not crowd
// out the rest. The caller holds the workload's lock.
func (s *Store) Log(entry Entry) error {
	entries, err := s.History(entry.Name)
	if err != nil {
		return err
	}
	if n := len(entries); n > 0 && entry.Error != "" && entries[n-1].Error == entry.Error && entries[n-1].To == entry.To {
		entries = entries[:n-1]
	}
	entries = append(entries, entry)
	return s.writeOrFallBack(s.historyPath(entry.Name), entries[max(0, len(entries)-historyLength):])
}

// Conclude gives the latest start of a hash its outcome, if it has none yet.
func (s *Store) Conclude(name, hash, outcome, problem string) error {
	entries, err := s.History(name)
	if err != nil {
		return err
	}
	for i, entry := range slices.Backward(entries) {
		if entry.To != hash {
			continue
		}
		if entry.Outcome != Started {
			break
		}
		entries[i].Outcome, entries[i].Error = outcome, problem
		return s.writeOrFallBack(s.historyPath(name), entries)
	}
	return nil
}
