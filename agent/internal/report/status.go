// Package report says what a view holds: as status, plan, outcome, log lines and metrics. It decides nothing.
package report

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"refit/agent/internal/adoption"
	"refit/agent/internal/incident"
	"refit/agent/internal/network"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/agent/internal/view"
	"refit/internal/checkout"
	"refit/runtime"
	"refit/spec"
)

// statusTimeout is how long a status waits for a probe, or for an engine's notes.
const statusTimeout = time.Second

// Status is what is true now.
type Status struct {
	Site string `json:"site"`
	// AgentPID is 0 when no agent runs the site.
	AgentPID int `json:"agent_pid,omitempty"`
	// Commit is the directory's if it follows a repository, and SourceError says why it may be behind.
	Commit      string `json:"commit,omitempty"`
	SourceError string `json:"source_error,omitempty"`
	// StateError says why the state folder cannot be written.
	StateError string `json:"state_error,omitempty"`
	// Revision is the directory's if it follows a fleet.
	Revision  int              `json:"revision,omitempty"`
	Paused    bool             `json:"paused,omitempty"`
	Workloads []WorkloadStatus `json:"workloads"`
	// Errors are the directory's.
	Errors []*spec.Problem `json:"errors,omitempty"`
	// Warnings name what the directory asks for, and only a fleet would do.
	Warnings []*spec.Problem `json:"warnings,omitempty"`
}

// WorkloadStatus is one line of a Status: a workload, or a bridge.
type WorkloadStatus struct {
	Name  string    `json:"name"`
	Kind  spec.Kind `json:"kind"`
	State string    `json:"state"`
	// InSync is set when it is ready or completed, and there is nothing to change.
	InSync bool `json:"in_sync"`
	// Desired, Running and LastGood are hashes, or empty.
	Desired  string `json:"desired"`
	Running  string `json:"running"`
	LastGood string `json:"last_good"`
	// Reason says why they differ, or why the state is not a good one.
	Reason    string   `json:"reason"`
	Addresses []string `json:"addresses"`
	// VirtType is empty for anything but a VM.
	VirtType string `json:"virt_type"`
	// Image is that of the revision that runs, as the directory named it then. It is empty for a kind without images.
	Image string `json:"image,omitempty"`
	// StartedAt is when the present run began. It is zero unless one is under way.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Output is the last output of the start or check that failed, or from when it became unready.
	Output []string `json:"output,omitempty"`
	// UnreadySince is when a good revision stopped working, if that is on record.
	UnreadySince time.Time `json:"unready_since,omitzero"`
	// LastCrash is that of the present instance, or nil.
	LastCrash *Crash `json:"last_crash,omitempty"`
	// Job is nil for anything but a manual job.
	Job *JobStatus `json:"job,omitempty"`
}

// StatusOf reports on a view that has decided. It probes the instances that nobody has waited for, or that no agent probes.
func StatusOf(ctx context.Context, v *view.Site, agentPID int) Status {
	status, workloads := overview(v, agentPID)
	startTimes := askStartTimes(ctx, v)
	failing := probeUnwatched(ctx, v)
	var crashes map[string]store.Entry
	if !v.Policy.Agent {
		crashes = UnrecordedCrashes(ctx, v, workloads)
	}
	lines := make([]WorkloadStatus, len(workloads))
	var probes sync.WaitGroup
	for i, w := range workloads {
		probes.Go(func() {
			state, awaited := w.Step.State, missingStorage(ctx, v, w)
			switch {
			case failing[w.Name] != "" && state == plan.StateReady:
				state, awaited = plan.StateUnready, JoinReasons(failing[w.Name], awaited)
			case awaited == "":
				state, awaited = probeUnproved(ctx, v, w)
			case state == plan.StateStarting:
				state = plan.StateUnready
			}
			lines[i] = workloadStatus(v, w, state, awaited, append(engineNotes(ctx, v, w, statusTimeout, false), rivalUnits(ctx, v, w)...))
			ledger := incident.Read(v.Store, w.Name)
			if crash, found := crashes[w.Name]; found {
				ledger.Add(crash)
			}
			lines[i].addIncidents(w, ledger)
			if lines[i].Output == nil && (failing[w.Name] != "" || incident.HealthReason(w) != "") {
				ctx, cancel := context.WithTimeout(ctx, statusTimeout)
				defer cancel()
				lines[i].Output = probe.LastOutput(ctx, incident.SubjectOf(v, w))
			}
		})
	}
	probes.Wait()
	times := startTimes()
	for i, w := range workloads {
		if inst := w.Current(); inst != nil && lines[i].StartedAt.IsZero() {
			lines[i].StartedAt = times[inst.ID]
		}
	}
	status.Workloads = append(status.Workloads, lines...)
	return status
}

// overview returns a Status with only the bridges' lines, and the workloads that need one.
func overview(v *view.Site, agentPID int) (Status, []*view.Workload) {
	status := Status{
		Site: v.Name, AgentPID: agentPID, Paused: v.Paused, Errors: v.Problems(),
		Commit: v.Desired.Site.Commit, SourceError: source.GitTrouble(v.Dir), StateError: v.Store.Trouble(), Workloads: []WorkloadStatus{},
	}
	if v.Fleet != nil {
		status.Commit, status.Revision, status.SourceError = "", v.Fleet.Revision, v.Fleet.Trouble
	} else if !checkout.IsSent(v.Dir) {
		status.Warnings = slices.DeleteFunc(slices.Clone(v.Desired.Site.Warnings), func(p *spec.Problem) bool { return !p.WithoutFleet })
	}
	for _, b := range v.Bridges.List {
		status.Workloads = append(status.Workloads, BridgeStatus(b))
	}
	return status, slices.DeleteFunc(slices.Clone(v.Workloads()), func(w *view.Workload) bool {
		return w.Absent() && len(w.Instances) == 0 && w.Known() && !w.Manual()
	})
}

func workloadStatus(v *view.Site, w *view.Workload, state plan.State, awaited string, notes []string) WorkloadStatus {
	step := w.Step
	status := WorkloadStatus{
		Name: w.Name, Kind: w.Kind, State: string(state), InSync: state.Good() && w.Desired != nil && step.Action == "",
		LastGood: w.Record.LastGood().Hash, Addresses: []string{}, Output: step.Hold.Output,
	}
	status.Running, status.Desired = w.Hashes()
	if current := w.Current(); current != nil {
		status.Addresses, status.VirtType = append(status.Addresses, current.Addresses...), current.Facts[runtime.FactVirtType]
		status.Image = runningImage(v, w, *current)
		status.StartedAt, _ = startedAt(v, w)
	}
	reasons := []string{w.Condition(v.Now()), awaited, step.Hold.Text, v.Desired.Waiting(w.Name)}
	if state == plan.StateUnready {
		reasons = append(reasons, incident.HealthReason(w))
	} else if state == plan.StatePaused && incident.FailsProbes(w) {
		reasons = append(reasons, w.Record.Unready.Reason)
	}
	if w.Record.Reinstalling != "" && step.Hold.Cause != plan.Uninstalled { // whose text has the driver's word on that
		reasons = append(reasons, "an install is under way or was interrupted")
	} else if current := w.Current(); current != nil && current.MayBeOn && step.Hold.Cause != plan.Uninstalled {
		reasons = append(reasons, "a boot by refit is under way or was interrupted, so its server may be on")
	}
	if step.Hold.Cause == plan.Invalid && v.Desired.Err != nil {
		reasons[2] = "the directory cannot be used"
	}
	if name := plan.Operation(w.Instances); name != "" && state != plan.StatePaused && step.Hold.Cause != plan.Busy {
		reasons = append(reasons, name+" is under way")
	}
	if step.Action != "" && step.Action != plan.Start && step.Hold.Cause != plan.Failed && step.Hold.Cause != plan.Uninstalled {
		reasons = append(reasons, "to "+string(step.Action)+": "+strings.Join(step.Reasons.Texts(), ", "))
	}
	if step.Action != "" || !state.Good() {
		reasons = append(reasons, w.Record.LastError)
	}
	status.Reason = JoinReasons(append(reasons, notes...)...)
	status.addRuns(v, w)
	return status
}

// BridgeStatus is a bridge's line of a Status.
func BridgeStatus(b network.Bridge) WorkloadStatus {
	status := WorkloadStatus{
		Name: b.Name, Kind: b.Kind(), State: string(b.State), InSync: b.Sound && b.Action == "",
		Desired: b.Desired, Running: b.Running, LastGood: b.LastGood, Addresses: []string{},
	}
	for _, cidr := range b.Addresses {
		address, _, _ := strings.Cut(cidr, "/")
		status.Addresses = append(status.Addresses, address)
	}
	reasons := []string{b.Note, b.Held, b.Fault}
	if b.Action != "" && b.Fault == "" {
		reasons = append(reasons, "to "+b.Action+": "+strings.Join(b.Reasons, ", "))
	}
	status.Reason = JoinReasons(reasons...)
	return status
}

// rivalUnits names the units that may be why a workload that has run is not well.
func rivalUnits(ctx context.Context, v *view.Site, w *view.Workload) []string {
	if w.Step.State.Good() && w.Step.Hold.Cause != plan.Failed || adoption.NeverRan(&w.Workload) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return v.RivalUnits(ctx, w)
}

// missingStorage says what would keep a workload from starting, if it is due to start or has not proved ready.
func missingStorage(ctx context.Context, v *view.Site, w *view.Workload) string {
	if !w.Known() || w.Step.State.Good() && w.Step.Action == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if missing, _ := v.MissingStorage(ctx, w); missing != nil { // an engine that does not answer is reported as such
		return missing.Error()
	}
	return ""
}

// probeUnproved asks an instance that nobody has waited for, as after `deploy --no-wait` or a reboot.
func probeUnproved(ctx context.Context, v *view.Site, w *view.Workload) (state plan.State, awaited string) {
	state = w.Step.State
	if state != plan.StateStarting && state != plan.StateUnready || w.Condition(v.Now()) != "" {
		return state, ""
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	subject := incident.SubjectOf(v, w)
	subject.Instance = incident.Detailed(ctx, subject) // or else the probe says what it lacks
	err := probe.Once(ctx, subject)
	switch rules := subject.Rules; {
	case err == nil:
		return plan.StateReady, ""
	case state == plan.StateUnready:
		return state, ""
	case rules.Job == "" && rules.Ready.Timeout > 0 && v.Now().Sub(subject.Instance.StartedAt) > rules.Ready.Timeout:
		state = plan.StateUnready
	}
	return state, "waiting for " + w.Redact(err.Error())
}

// JoinReasons makes one line of them, and leaves out those that are empty or part of another.
func JoinReasons(reasons ...string) string {
	var kept []string
	for i, reason := range reasons {
		within := func(other string) bool { return strings.Contains(other, reason) }
		if reason != "" && !slices.ContainsFunc(kept, within) && !slices.ContainsFunc(reasons[i+1:], within) {
			kept = append(kept, reason)
		}
	}
	return strings.Join(kept, "; ")
}
