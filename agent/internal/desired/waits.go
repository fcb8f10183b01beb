package desired

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"refit/agent/internal/source"
	"refit/spec"
)

// take makes a snapshot the latest, but keeps what was desired of each workload that an unfinished change would alter.
func (s *State) take(next Snapshot) {
	last := s.Snapshot
	s.Snapshot, s.deferred = next, map[string]Workload{}
	s.Workloads, s.waiting = map[string]Workload{}, map[string]string{}
	maps.Copy(s.Workloads, next.Workloads)
	maps.Copy(s.waiting, next.waiting)
	if len(next.waits) == 0 {
		return
	}
	names := maps.Clone(s.Workloads)
	maps.Copy(names, last.Workloads)
	for name := range names {
		before, now := last.Workloads[name], next.Workloads[name]
		wait, found := waitFor(next.waits, name)
		if !found || wait.Timed && (now.Err != nil || now.Key == before.Key) {
			continue
		}
		if s.waiting[name] = wait.Reason; wait.Timed {
			s.deferred[name] = now
		}
		// What was desired before must not undo another refit's work. Without it, the record says what runs.
		if before.Content == nil || last.Err != nil || s.Behind || s.Awaits(name) {
			before = Invalid(cmp.Or(now.Kind, before.Kind), errors.New(wait.Reason))
		}
		s.Workloads[name] = before
	}
}

// waitFor finds a wait that concerns the workload. One that time alone does not end comes first.
func waitFor(waits []source.Wait, name string) (found source.Wait, ok bool) {
	for _, wait := range waits {
		if wait.Concerns(name) && (!ok || found.Timed && !wait.Timed) {
			found, ok = wait, true
		}
	}
	return found, ok
}

// Waiting says which unfinished change of the workload is waited for, or returns "".
func (s *State) Waiting(name string) string { return s.waiting[name] }

// Hurry takes a change that waits only for time to pass. It is for a broken workload, whose fix may be that a file is gone.
func (s *State) Hurry(name string) {
	now, found := s.deferred[name]
	if !found {
		return
	}
	delete(s.deferred, name)
	delete(s.waiting, name)
	if s.Workloads[name] = now; now.Kind == "" {
		delete(s.Workloads, name)
	}
}

// sharedWaits is how the agent tells `status` of what only one who has been watching can know.
type sharedWaits struct {
	Directory string            `json:"directory,omitempty"`
	Workloads map[string]string `json:"workloads,omitempty"`
}

const waitsFile = "waits.json"

// ShareWaits writes what is waited for into the folder of the site's locks, if that has changed.
func (s *State) ShareWaits(folder string) {
	waits := sharedWaits{Workloads: s.waiting}
	if s.Blocked != nil {
		waits.Directory = s.Blocked.Error()
	}
	encoded, _ := json.Marshal(waits) // strings always encode
	if path := filepath.Join(folder, waitsFile); string(encoded) != s.shared {
		s.shared = string(encoded)
		if os.WriteFile(path+".new", encoded, 0o600) == nil {
			_ = os.Rename(path+".new", path) // it only informs
		}
	}
}

// LearnWaits adds those that a running agent has shared. It changes what is reported, and not what is desired.
func (s *State) LearnWaits(folder string) {
	var waits sharedWaits
	if encoded, err := os.ReadFile(filepath.Join(folder, waitsFile)); err != nil || json.Unmarshal(encoded, &waits) != nil {
		return
	}
	for name := range s.Workloads {
		if reason := cmp.Or(waits.Workloads[name], waits.Directory); reason != "" && s.Err == nil {
			s.waiting[name] = reason
		}
	}
}

// warnOfWaits has `plan` and `deploy` name the watched paths whose changes they leave out.
func (s *Snapshot) warnOfWaits() {
	site := *s.Site
	site.Warnings = slices.Clone(site.Warnings)
	for _, w := range site.Workloads {
		if reason := s.waiting[w.Name]; reason != "" {
			site.Warnings = append(site.Warnings, &spec.Problem{Pos: w.Pos, Message: w.Name + ": " + reason})
		}
	}
	s.Site = &site
}
