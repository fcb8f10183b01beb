// Package desired knows what the directory asks for: it loads snapshots, and keeps the last one that was whole.
package desired

import "maps"

// State is the latest snapshot, and whether it can be trusted. It is not safe for concurrent use.
type State struct {
	Snapshot
	// Blocked is why the latest load gave no snapshot: the directory was being written.
	Blocked error
	// Behind is set if, moreover, another refit has been at work since the snapshot was loaded.
	Behind bool

	changed, loading bool
	superseded       map[string]supersession
	// deferred has what the directory now says of the workloads whose change waits only for time to pass.
	deferred map[string]Workload
	// shared is what ShareWaits last wrote.
	shared string
}

// supersession is the state of a workload that another refit has changed, perhaps to a newer edit than
// the snapshot has. Only a load that begins afterwards ends it.
type supersession int

const (
	needsLoad supersession = iota + 1
	inLoad
)

// NewState starts from a first snapshot.
func NewState(first Snapshot) *State {
	s := &State{superseded: map[string]supersession{}}
	s.take(first)
	return s
}

// Invalidate notes that the directory may have changed.
func (s *State) Invalidate() { s.changed = true }

// Supersede distrusts what the snapshot says of one workload.
func (s *State) Supersede(name string) { s.superseded[name], s.changed = needsLoad, true }

// Awaits reports whether nothing can be said of the workload until a load has ended.
func (s *State) Awaits(name string) bool { return s.superseded[name] != 0 }

// Loading reports whether a load is under way.
func (s *State) Loading() bool { return s.loading }

// BeginLoad reports whether a load is due. If so, the caller makes it and calls EndLoad.
func (s *State) BeginLoad() bool {
	if !s.changed || s.loading {
		return false
	}
	s.changed, s.loading = false, true
	for name := range s.superseded {
		s.superseded[name] = inLoad
	}
	return true
}

// EndLoad takes the result of a load. While the directory is being written, the last snapshot stays.
func (s *State) EndLoad(next Snapshot) {
	if s.loading = false; next.Busy && !s.Busy {
		s.Blocked, s.Behind = next.Err, s.Behind || len(s.superseded) > 0
	} else {
		s.take(next)
		s.Blocked, s.Behind = nil, false
	}
	maps.DeleteFunc(s.superseded, func(_ string, state supersession) bool { return state == inLoad })
}

// Of returns what is desired of a name. An invalid directory never makes one absent.
func (s *State) Of(name string) Workload {
	if s.Err != nil {
		return Workload{Kind: s.Workloads[name].Kind, Err: s.Err, Key: s.errKey}
	}
	return s.Workloads[name]
}
