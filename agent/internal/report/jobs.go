package report

import (
	"cmp"
	"fmt"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// JobStatus is what a status says of a manual job's runs.
type JobStatus struct {
	Schedule string `json:"schedule,omitempty"`
	// NextRun lies in the past while a run is owed.
	NextRun      time.Time `json:"next_run,omitzero"`
	RunningSince time.Time `json:"running_since,omitzero"`
	// LastRun is the latest that has ended, or nil, and LastSuccess the end of the latest that completed.
	LastRun     *JobRun   `json:"last_run,omitempty"`
	LastSuccess time.Time `json:"last_success,omitzero"`
}

// JobRun is a run that has ended.
type JobRun struct {
	Started time.Time `json:"started"`
	// Duration is in seconds.
	Duration float64 `json:"duration"`
	Hash     string  `json:"hash"`
	// ExitCode is nil unless it ended by itself. Error is empty if it completed.
	ExitCode *int   `json:"exit_code,omitempty"`
	Error    string `json:"error,omitempty"`
}

// JobRunOf reports on a run that has ended.
func JobRunOf(run plan.Run) JobRun {
	return JobRun{Started: run.Started, Duration: run.Duration().Seconds(), Hash: run.Hash, ExitCode: run.ExitCode, Error: run.Error}
}

// addRuns completes the line of a manual job that has been prepared. A run that failed shows in its state, and leaves it in sync.
func (status *WorkloadStatus) addRuns(v *view.Site, w *view.Workload) {
	if !w.Manual() || !w.Step.State.Good() {
		return
	}
	now := v.Now()
	runs := w.Runs(now)
	job := &JobStatus{Schedule: runs.Schedule, NextRun: w.NextRun(now), RunningSince: runs.Current.Started}
	if inst := w.Current(); !runs.Last.Exists() && inst != nil && !plan.Active(*inst) && inst.State != runtime.Created {
		runs.Last = plan.RunOf(*inst, now) // which is all that a lost state folder leaves
	}
	last, state := runs.Last, plan.StateIdle
	reasons := []string{"never run"}
	if last.Exists() {
		job.LastRun = new(JobRunOf(last))
		state, job.LastSuccess = plan.StateCompleted, last.Ended
		reasons[0] = fmt.Sprintf("last run %s, completed in %s", clock(last.Started), last.Took())
	}
	if last.Error != "" {
		state, job.LastSuccess = plan.StateFailed, w.Record.Proof.Time
		reasons[0] = fmt.Sprintf("last run %s, failed after %s: %s", clock(last.Started), last.Took(), last.Error)
	}
	if runs.Current.Exists() {
		if state = plan.StateRunning; !last.Exists() {
			reasons = nil
		}
		reasons = append([]string{"running since " + clock(runs.Current.Started)}, reasons...)
	} else if status.Output == nil {
		status.Output = last.Output
	}
	switch {
	case job.NextRun.IsZero():
	case !v.Policy.Agent:
		reasons = append(reasons, "no agent is running, so its schedule has no effect")
	case w.Record.Stopped || w.Record.Paused || v.Paused:
		reasons = append(reasons, "its schedule waits")
	case job.NextRun.After(now):
		reasons = append(reasons, "next run "+clock(job.NextRun))
	default:
		reasons = append(reasons, "a run is due since "+clock(job.NextRun), w.Step.RunHold.Text, w.Record.LastError)
	}
	if c, isContainer := cmp.Or(w.KeptContent, &renderers.Workload{}).Definition.(*spec.Container); isContainer && state != plan.StateRunning {
		status.Image = c.Image
	}
	status.State, status.Job, status.Reason = string(state), job, JoinReasons(append(reasons, status.Reason)...)
}

// DescribeRuns returns the state and reason that `status` gives a manual job, or "" for one that is not prepared.
func DescribeRuns(v *view.Site, w *view.Workload) (state, reason string) {
	var status WorkloadStatus
	status.addRuns(v, w)
	return status.State, status.Reason
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

// scheduleWarnings name the schedules that no agent is there to follow.
func scheduleWarnings(v *view.Site) (warnings []*spec.Problem) {
	for _, w := range v.Unscheduled() {
		warnings = append(warnings, &spec.Problem{Pos: w.Spec.Content.Pos, Message: fmt.Sprintf(
			"%s has a schedule, but no agent is running to follow it; start `refit agent`", w.Name)})
	}
	return warnings
}
