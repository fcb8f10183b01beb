package plan

import (
	"cmp"
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

const (
	// clockCorrection is how far the clock must go back for the schedule to start anew, as in cron. After a smaller step it waits.
	clockCorrection = 3 * time.Hour
	// overdueAfter is how long a run may stand in the way of the next before that is notified.
	overdueAfter = time.Hour
)

// Runs is what is remembered of a manual job's runs. None of it is a verdict on a revision.
type Runs struct {
	// Current is written before its instance starts, and Last when that has ended.
	Current Run `json:"current,omitzero"`
	Last    Run `json:"last,omitzero"`
	// Schedule is the one whose times up to Through have been run or skipped.
	Schedule string    `json:"schedule,omitempty"`
	Through  time.Time `json:"through,omitzero"`
	// Rewound is when the clock was found far behind Through. It takes that one's place until the clock is right again.
	Rewound time.Time `json:"rewound,omitzero"`
	// Notified is when a failure was last notified, until a run has completed.
	Notified time.Time `json:"notified,omitzero"`
}

// Run is one run of a job.
type Run struct {
	// Instance is empty if the engine refused to start it.
	Instance string    `json:"instance,omitempty"`
	Hash     string    `json:"hash"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	// Due is the scheduled time that it was started for, if any.
	Due time.Time `json:"due,omitzero"`
	// Skipped is set once a scheduled time has passed during it, and Overdue once that has happened after overdueAfter.
	Skipped bool `json:"skipped,omitempty"`
	Overdue bool `json:"overdue,omitempty"`
	// Error says why it failed, and Output has its last lines then. ExitCode is nil unless it ended by itself.
	Error    string   `json:"error,omitempty"`
	Output   []string `json:"output,omitempty"`
	ExitCode *int     `json:"exit_code,omitempty"`
}

// Exists reports whether there is such a run.
func (r Run) Exists() bool { return !r.Started.IsZero() }

// Duration is how long a run that has ended took.
func (r Run) Duration() time.Duration { return max(0, r.Ended.Sub(r.Started)) }

// Took is Duration for people.
func (r Run) Took() string {
	if d := r.Duration(); d < 10*time.Second {
		return d.Round(10 * time.Millisecond).String()
	}
	return r.Duration().Round(time.Second).String()
}

// RunOf is the run that inst has made or is making, as far as the engine knows.
func RunOf(inst runtime.Instance, now time.Time) Run {
	run := Run{Instance: inst.ID, Hash: inst.Hash, Started: cmp.Or(inst.StartedAt, now)}
	if Active(inst) {
		return run
	}
	return run.endedAs(&inst, now)
}

// endedAs completes the run from its instance, which is nil if that is gone.
func (r Run) endedAs(inst *runtime.Instance, now time.Time) Run {
	if r.Ended = now; inst == nil {
		r.Error = "it was removed before refit saw how it ended"
		return r
	}
	r.Started, r.Ended = cmp.Or(inst.StartedAt, r.Started), cmp.Or(inst.EndedAt, now)
	if inst.State != runtime.Exited {
		r.Error = "stopped before it completed"
	} else if r.ExitCode = new(inst.ExitCode); !completed(*inst) {
		r.Error = inst.HowItEnded()
	}
	return r
}

// Manual reports whether the workload is a job that runs only by `refit run` or its schedule, and no longer anything else.
func (w *Workload) Manual() bool {
	return w.rules().Job == spec.JobManual && (w.Kept == nil || w.Kept.Rules.Job != "")
}

// Instance finds one by its ID, or returns nil.
func (w *Workload) Instance(id string) *runtime.Instance {
	if i := slices.IndexFunc(w.Instances, func(inst runtime.Instance) bool { return inst.ID == id }); i >= 0 {
		return &w.Instances[i]
	}
	return nil
}

// Runs brings Record.Runs up to date with the instances and the clock.
func (w *Workload) Runs(now time.Time) Runs {
	runs := w.Record.Runs
	switch run, inst := runs.Current, w.Instance(runs.Current.Instance); {
	case !run.Exists():
		// The state folder was lost, or someone has started the last run's instance by hand.
		if current := w.Current(); w.Manual() && current != nil && Active(*current) {
			runs.Current = RunOf(*current, now)
		}
	case inst != nil && Active(*inst):
	case inst != nil && inst.State == runtime.Created: // refit was killed before the start, so its time is still due
		if runs.Current = (Run{}); !run.Due.IsZero() {
			runs.Through = run.Due.Add(-time.Second)
		}
	default:
		if runs.Current, runs.Last = (Run{}), run.endedAs(inst, now); runs.Last.ExitCode != nil {
			runs = runs.Served(runs.Last.Ended)
		}
	}
	if runs.behind(now) && (runs.Rewound.IsZero() || runs.Rewound.After(now)) {
		runs.Rewound = now
	}
	if due := w.due(runs, now); runs.Current.Exists() && !due.IsZero() && !due.After(now) {
		runs = runs.Served(now)
		runs.Current.Skipped, runs.Current.Overdue = true, runs.Current.Overdue || now.Sub(runs.Current.Started) >= overdueAfter
	}
	return runs
}

func (r Runs) behind(now time.Time) bool { return r.Through.Sub(now) > clockCorrection }

// Served notes that no scheduled time up to t is owed.
func (r Runs) Served(t time.Time) Runs {
	if r.Schedule != "" && (t.After(r.Through) || r.behind(t)) {
		r.Through, r.Rewound = t, time.Time{}
	}
	return r
}

// due is the first scheduled time that has been neither run nor skipped, or zero.
func (w *Workload) due(runs Runs, now time.Time) time.Time {
	switch {
	case w.Kept == nil || runs.Schedule != w.Kept.Rules.Schedule.String():
		return time.Time{}
	case runs.behind(now):
		return w.Kept.Rules.Schedule.Next(cmp.Or(runs.Rewound, now))
	}
	return w.Kept.Rules.Schedule.Next(runs.Through)
}

// NextRun is when the schedule next calls for a run, which is in the past if one is owed. It is zero without a schedule.
func (w *Workload) NextRun(now time.Time) time.Time { return w.due(w.Runs(now), now) }
