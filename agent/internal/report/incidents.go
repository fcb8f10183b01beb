package report

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"refit/agent/internal/incident"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/runtime"
)

const (
	// probeTimeout is how long a status waits for a service that was ready, before it calls that unready.
	probeTimeout = 3 * time.Second
	// mostDetailed is how many instances that have long been up a command asks an engine about, one by one.
	mostDetailed = 50
)

// Crash is the latest time that an instance ended by itself.
type Crash struct {
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// ExitCode is nil where the engine does not have one.
	ExitCode *int `json:"exit_code,omitempty"`
	// Count is how many crashes it stands for, such as those of a loop.
	Count  int      `json:"count"`
	Output []string `json:"output,omitempty"`
}

// addIncidents completes a workload's line from its ledger.
func (status *WorkloadStatus) addIncidents(w *view.Workload, ledger *incident.Ledger) {
	if ledger == nil {
		return
	}
	if e := ledger.CrashOf(w.Current()); e != nil {
		status.LastCrash = &Crash{Time: e.Time, Reason: e.Error, ExitCode: e.ExitCode, Count: e.Count, Output: e.Output}
	}
	if outage := ledger.Outage; outage != nil && !plan.State(status.State).Good() {
		if status.UnreadySince = outage.Began(); status.Output == nil && outage.Action == store.Unready && (status.State == string(plan.StateUnready) || status.State == string(plan.StatePaused)) {
			status.Output = outage.Output
		}
	}
}

// UnrecordedCrashes returns, by workload, those that the engines know of and the history lacks, as no agent ran.
func UnrecordedCrashes(ctx context.Context, v *view.Site, workloads []*view.Workload) map[string]store.Entry {
	workloads = slices.DeleteFunc(slices.Clone(workloads), func(w *view.Workload) bool { return !incident.Watched(w) })
	brief := 0
	for _, w := range workloads {
		if w.Current().StartedAt.IsZero() {
			brief++
		}
	}
	crashes := map[string]store.Entry{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, w := range workloads {
		asking.Go(func() {
			subject := incident.SubjectOf(v, w)
			if brief <= mostDetailed {
				subject.Instance = incident.Detailed(ctx, subject)
			}
			if subject.Instance.State == runtime.Running && subject.Instance.Restarts == 0 {
				return
			}
			if crash := incident.Read(v.Store, w.Name).Unrecorded(ctx, subject, v.Now()); crash != nil {
				mu.Lock()
				defer mu.Unlock()
				crashes[w.Name] = *crash
			}
		})
	}
	asking.Wait()
	return crashes
}

// probeUnwatched asks the services that have been ready and that no agent probes. It returns the answer of each that fails, by
// name, and takes Record.Unready out of the view for each that passes. A command is run only to find out about that.
func probeUnwatched(ctx context.Context, v *view.Site) map[string]string {
	workloads := v.Workloads()
	answers := make([]error, len(workloads))
	var asking sync.WaitGroup
	for i, w := range workloads {
		if answers[i] = probe.ErrNoVerdict; v.Policy.Agent && !v.Paused && !w.Record.Paused || !incident.Probed(w) {
			continue
		}
		r := probe.Repeater{Subject: incident.SubjectOf(v, w)}
		if r.Instance.StartedAt.IsZero() {
			r.Instance.StartedAt = w.Record.Proof.StartedAt
		}
		if !incident.FailsProbes(w) {
			r.Rules.Ready.Exec = nil
		}
		if probe.Repeats(r.Rules.Ready) {
			asking.Go(func() { answers[i] = r.Ask(ctx, probeTimeout) })
		}
	}
	asking.Wait()
	failing, recovered := map[string]string{}, false
	for i, w := range workloads {
		switch err := answers[i]; {
		case err == nil && incident.FailsProbes(w):
			w.Record.Unready, recovered = plan.Unready{}, true
		case err != nil && !errors.Is(err, probe.ErrNoVerdict):
			failing[w.Name] = "a probe failed just now, waiting for " + err.Error()
		}
	}
	if recovered {
		v.Decide()
	}
	return failing
}
