package plan

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

// A manual job has two lives. Its changes are planned like any other workload's, but end in Prepare, which starts nothing.
// Its runs are of the revision that was last prepared, and are no change. No task waits for one, as it may take hours.

// preparation returns the task that makes a manual job's goal the revision that later runs use, or none.
func (p transition) preparation() Task {
	t, r := Task{Op: Prepare, Goal: p.goal}, p.w.Record
	notRun := Reason{Code: NotRun}
	switch {
	case p.fallback:
		return Task{}
	case r.Target.Hash == "":
		t.Change = Change{Create, Reasons{{Code: New}, notRun}}
	case !p.w.Manual() && p.w.Current() != nil:
		t.Change = Change{Replace, append(slices.Clone(p.w.Changes), notRun)}
	case !r.Target.Equal(p.goal.Ref):
		t.Change = Change{Update, append(slices.Clone(p.w.Changes), notRun)}
	case p.forced() && !p.Policy.Run && !p.w.Memo.did(t):
		t.Change = Change{Update, Reasons{{Code: Forced}, notRun}}
	case len(p.w.Leftovers()) == 0 && p.w.Prepared(t, p.Now).Equal(r):
		return Task{}
	}
	return t
}

// Prepared is the record once the task's goal can be run. A schedule that is new owes nothing for the time before.
func (w *Workload) Prepared(t Task, now time.Time) Record {
	r := w.Retarget(t)
	if r.Target.Equal(w.Record.Target) {
		// It stays as it was read, and the error may be about a run that is still due.
		r.Target, r.LastError = w.Record.Target, w.Record.LastError
	}
	r.Attempt, r.Failures, r.Reloading, r.Unready = time.Time{}, nil, Reloading{}, Unready{}
	r.Limited, r.RollingBack, r.Bridges = false, false, t.Goal.Bridges
	if schedule := t.Goal.Rules.Schedule.String(); schedule != r.Runs.Schedule {
		r.Runs.Schedule, r.Runs.Through, r.Runs.Rewound = schedule, time.Time{}, time.Time{}
		r.Runs = r.Runs.Served(now)
	}
	return r
}

// Leftovers are the instances that a manual job has no use for. That of its latest run stays, for its output.
func (w *Workload) Leftovers() []runtime.Instance {
	latest := w.Instance(w.Record.Runs.Last.Instance)
	if current := w.Current(); latest == nil || current != nil && Active(*current) {
		latest = current
	}
	return slices.DeleteFunc(slices.Clone(w.Instances), func(inst runtime.Instance) bool {
		return w.Manual() && (inst.ID == w.Record.Runs.Current.Instance || latest != nil && inst.ID == latest.ID && inst.State != runtime.Created)
	})
}

func (w *Workload) manualState() State {
	switch inst := w.Current(); {
	case inst != nil && Active(*inst):
		return StateRunning
	case w.Record.Target.Hash != "":
		return StateIdle
	case w.Record.FailureOf(w.Desired) != nil:
		return StateFailed
	}
	return StateMissing
}

// running holds a change that would cut a manual job's run short, and keeps `refit run` from doing so to any job's.
func (p *planner) running(w *Workload, t Task) Hold {
	inst := w.Current()
	switch {
	case t.Action == "" || inst == nil || !Active(*inst):
	case p.Policy.Run && p.Policy.named(w.Name):
		return alreadyRunning(w)
	case !w.Manual() && w.Record.Runs.Current.Instance != inst.ID:
	case t.Op == Delete && (p.Policy.Prune || p.Fleet != nil && p.Fleet.Prune || p.admission(w).Evicted):
	case t.Op == Delete:
		return Hold{Cause: Running, Text: "its removal waits for the run under way; `refit deploy --prune` cuts that short"}
	case t.Goal.Rules.Job != spec.JobManual || !t.Goal.Equal(RefOf(*inst)):
		return Hold{Cause: Running, Text: fmt.Sprintf("its change waits for the run under way; `refit stop %s` cuts that short, and `refit deploy %[1]s` goes on", w.Name)}
	}
	return Hold{}
}

// deferred keeps `refit run` from deploying an edit that waits for a resume, a fleet's halt or a window.
func (p *planner) deferred(w *Workload, t Task) Hold {
	if !p.Policy.Run || !p.Policy.named(w.Name) || t.Action == "" || w.Record.Target.Equal(w.Desired.Ref) {
		return Hold{}
	}
	agent := *p
	agent.Policy = Policy{Agent: true}
	switch hold := firstHold(agent.operatorHold(w), agent.halt(w, t), agent.window(w, t)); {
	case !hold.Held():
		return Hold{}
	case w.Desired.Rules.Job == spec.JobManual:
		return Hold{Cause: Deferred, Text: fmt.Sprintf("its edit is held (%s); `refit deploy %s` applies it now", hold.Text, w.Name)}
	default:
		return Hold{Cause: Deferred, Text: fmt.Sprintf("its edit is held (%s); `refit reconfigure --force %s` runs it all the same", hold.Text, w.Name)}
	}
}

func alreadyRunning(w *Workload) Hold {
	return Hold{Cause: Running, Text: fmt.Sprintf("it is running already; `refit logs -f %s` follows that run, and `refit stop %[1]s` ends it", w.Name)}
}

// decideRuns gives the step a task that keeps track of a run, which comes before any other, or else starts one that is due.
func (p *planner) decideRuns(w *Workload, step *Step) {
	if !w.Manual() && w.Record.Runs.Schedule == "" && !w.Record.Runs.Current.Exists() {
		return
	}
	runs := w.Runs(p.Now)
	due, track := w.due(runs, p.Now), Task{Op: Track, Goal: w.Kept, Fallback: true}
	if due.After(p.Now) {
		step.recheckAt(due)
	}
	if limit := w.RunDeadline(runs); limit.After(p.Now) {
		step.recheckAt(limit)
	} else if !limit.IsZero() && !p.paused(w) {
		track.Verdict = fmt.Sprintf("stopped after %s, which `ready: {timeout: ...}` sets", w.Kept.Rules.RunLimit)
	}
	if track.Verdict != "" || !reflect.DeepEqual(runs, w.Record.Runs) {
		if step.RunHold = p.retry(w, track); !step.RunHold.Held() {
			step.Task = track
		} else if step.recheckAt(step.RunHold.Until); step.Task.Op != Shutdown {
			step.Task = Task{} // which might remove the instance that knows the outcome
		}
		return
	}

	start := Task{Op: StartRun, Goal: w.Kept, Fallback: true, Change: because(RunJob, Requested)}
	switch {
	case w.Kept == nil || w.Kept.Rules.Job != spec.JobManual:
		return
	case w.Absent() && (step.Hold.Cause != Guarded || !step.Hold.Until.IsZero()): // only a removal that looks like an accident leaves it its schedule
		return
	case p.Policy.Run && p.Policy.named(w.Name):
		if step.Hold.Held() && step.Hold.Cause != Invalid && step.Hold.Cause != Deferred || w.Memo.did(start) || p.meanwhile(runs.Last.Started) {
			return
		}
	case p.Policy.Agent && !due.IsZero() && !due.After(p.Now):
		if start.Due, start.Change = due, because(RunJob, Scheduled); p.Now.Sub(due) > time.Minute {
			start.Reasons = Reasons{{CatchingUp, due.Format("Mon 2 Jan 15:04 MST")}}
		}
	default:
		return
	}
	step.RunHold = p.holdRun(w, start, runs)
	if step.recheckAt(step.RunHold.Until); !step.RunHold.Held() && step.Task.Op == Idle {
		step.Task = start
	}
}

func (p *planner) holdRun(w *Workload, start Task, runs Runs) Hold {
	switch {
	case runs.Current.Exists():
		return alreadyRunning(w)
	case w.Record.Stopped || p.paused(w):
		return firstHold(p.operatorHold(w), Hold{Cause: Operator, Text: string(OperatorStopped)})
	}
	return firstHold(p.retry(w, start), p.dependencies(w, start), p.bridges(w, start), p.operation(w, start))
}

// RunDeadline is when the run under way is to be stopped, or zero.
func (w *Workload) RunDeadline(runs Runs) time.Time {
	if !runs.Current.Exists() || w.Kept == nil || w.Kept.Rules.RunLimit == 0 {
		return time.Time{}
	}
	return runs.Current.Started.Add(w.Kept.Rules.RunLimit)
}
