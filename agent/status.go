package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"refit/agent/internal/doctor"
	"refit/agent/internal/plan"
	"refit/agent/internal/report"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/runtime"
	"refit/spec"
)

// What Status and History return.
type (
	// Status is what is true now.
	Status = report.Status
	// WorkloadStatus is one line of a Status: a workload, or a bridge.
	WorkloadStatus = report.WorkloadStatus
	// Crash is the latest time that a workload ended by itself.
	Crash = report.Crash
	// HistoryEntry is one thing that was done to a workload, or happened to it.
	HistoryEntry = store.Entry
)

// Status reports on every workload and bridge. It changes nothing, takes no workload's lock, and works with an invalid directory.
func (s *Site) Status(ctx context.Context) (Status, error) {
	agent, running := s.locks.RunningAgent()
	v, err := s.observe(ctx, plan.Policy{Agent: running})
	if err != nil {
		return Status{}, err
	}
	if running {
		v.Desired.LearnWaits(s.locks.Dir)
	}
	return report.StatusOf(ctx, v, agent.PID), ctx.Err()
}

// History returns what was done and what happened to a workload, or to the site for "", oldest first.
func (s *Site) History(name string) ([]HistoryEntry, error) {
	all, err := s.store.History("")
	entries, known := []HistoryEntry{}, []string(nil)
	for _, entry := range append(all, s.unrecordedCrashes(name)...) {
		known = append(known, entry.Name)
		if entry.Run = nil; name == "" || entry.Name == name {
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b HistoryEntry) int { return a.Time.Compare(b.Time) })
	if err == nil && name != "" && len(entries) == 0 {
		r := s.loader.Load()
		if _, declared := r.Workloads[name]; !declared && !slices.ContainsFunc(r.Site.Bridges, func(b spec.Bridge) bool { return b.Name == name }) {
			err = s.noSuchWorkload(name, known)
		}
	}
	return entries, err
}

// unrecordedCrashes asks the engines, unless an agent does. The history is shown without them if they do not answer.
func (s *Site) unrecordedCrashes(name string) []HistoryEntry {
	if _, running := s.locks.RunningAgent(); running {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	v, err := s.observe(ctx, plan.Policy{})
	if err != nil {
		return nil
	}
	workloads := slices.DeleteFunc(slices.Clone(v.Workloads()), func(w *view.Workload) bool { return name != "" && w.Name != name })
	crashes := slices.Collect(maps.Values(report.UnrecordedCrashes(ctx, v, workloads)))
	for i := range crashes {
		crashes[i].By = "engine" // as no command has recorded it
	}
	return crashes
}

// noSite is the name where there is no directory. No site can have it, so it owns nothing.
const noSite = "_none"

// Doctor checks the host for what would be in a site's way, and changes nothing. Without a
// directory in config, or with one that cannot be opened, it checks all that does not depend on one.
func Doctor(ctx context.Context, config Config) []runtime.Finding {
	host := doctor.Host{Name: config.Host, Site: noSite, Dir: config.Dir, StateDir: config.StateDir, Identity: config.Identity}
	var s *Site
	if config.Dir != "" {
		s, host.OpenErr = Open(config)
	}
	if s != nil {
		host.Site, host.Drivers, host.Bridges = s.name, s.drivers, s.bridges
		if host.View, host.StateErr = s.observe(ctx, plan.Policy{}); host.StateErr != nil {
			host.View = nil
		}
		return doctor.Examine(ctx, host)
	}
	site := runtime.Site{Name: noSite, Host: config.Host, StateDir: store.Open(config.StateDir, noSite).EngineDir(noSite)}
	host.Drivers, host.Bridges = map[spec.Kind]runtime.Driver{}, config.Bridges(site)
	for kind, newDriver := range config.Engines {
		host.Drivers[kind] = newDriver(site)
	}
	return doctor.Examine(ctx, host)
}
