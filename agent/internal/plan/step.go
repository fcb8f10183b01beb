package plan

import (
	"slices"
	"time"

	"refit/runtime"
)

// Step is the decision for one workload.
type Step struct {
	Name  string
	State State
	// Change is what it takes to reach what is desired.
	Change
	// Hold says why that is not under way.
	Hold Hold
	// Task is what to do now. Under a hold it keeps the previous revision running.
	Task Task
	// RunHold says why a manual job's run that is due has not started.
	RunHold Hold
	// NeedsSlot is set if a rollout slot would let it go on.
	NeedsSlot bool
	// Recheck is when time alone changes the decision, or zero.
	Recheck time.Time

	// awaitsOperation is set if another program's operation keeps a task from it.
	awaitsOperation bool
}

// Change is an action with its reasons. It has no action when nothing is to be done.
type Change struct {
	Action  Action
	Reasons Reasons
}

func because(action Action, code ReasonCode) Change { return Change{action, Reasons{{Code: code}}} }

// Reason is one cause of a change.
type Reason struct {
	Code ReasonCode
	// Detail completes the sentence of the codes that take one.
	Detail string
}

// ReasonCode is a kind of reason. Its value is the start of its sentence.
type ReasonCode string

// The codes. Differs is any difference between the instance and what is desired, which Detail describes.
const (
	New                ReasonCode = "new"
	Differs            ReasonCode = ""
	Missing            ReasonCode = "it no longer exists"
	NotRunning         ReasonCode = "it is not running"
	NeverStarted       ReasonCode = "it was never started"
	FreshStart         ReasonCode = "it gets one fresh start"
	RunFailed          ReasonCode = "its last run failed"
	NewImage           ReasonCode = "it has yet to run with this image"
	RunInterrupted     ReasonCode = "its run under way is cut short"
	RunForgotten       ReasonCode = "the record that it ran goes with it, so it runs again if it comes back"
	NotRun             ReasonCode = "a change does not start a manual job"
	Requested          ReasonCode = "the operator asked for it"
	Scheduled          ReasonCode = "its schedule"
	CatchingUp         ReasonCode = "catching up on "
	Forced             ReasonCode = "--force"
	NeedsInstall       ReasonCode = "it needs an install, as "
	Reinstalled        ReasonCode = "--reinstall"
	Follows            ReasonCode = "it restarts with "
	ReloadsWith        ReasonCode = "it is reloaded with "
	NoReload           ReasonCode = "it cannot be reloaded, as "
	NotPassing         ReasonCode = "it is unready, and on_unready says restart"
	Drains             ReasonCode = "the old instance has yet to be stopped"
	SuccessorFailed    ReasonCode = "the new instance has failed, and the old one runs on"
	FilesLost          ReasonCode = "its rendered files are missing or damaged on the host"
	FilesChanged       ReasonCode = "its rendered files were altered on the host"
	Leftover           ReasonCode = "an interrupted change left something behind"
	Interrupted        ReasonCode = "finishing an interrupted change"
	RollingBack        ReasonCode = "rolling back to the last good revision"
	OperatorRolledBack ReasonCode = "the operator rolled it back"
	OperatorStopped    ReasonCode = "the operator stopped it"
	Restarted          ReasonCode = "the operator restarted it"
	MakesWay           ReasonCode = "it makes way for "
	Undeclared         ReasonCode = "it is not in the directory"
	Unplaced           ReasonCode = "the fleet has taken this replica off the host"
	Destroying         ReasonCode = "the site is being destroyed"
)

// Reasons are all the causes of one change.
type Reasons []Reason

func (reasons Reasons) has(code ReasonCode) bool {
	return slices.ContainsFunc(reasons, func(reason Reason) bool { return reason.Code == code })
}

// Texts returns their sentences.
func (reasons Reasons) Texts() []string {
	var texts []string
	for _, reason := range reasons {
		texts = append(texts, string(reason.Code)+reason.Detail)
	}
	return texts
}

// Action is a change as operators see it.
type Action string

// The actions.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Reload  Action = "reload"
	Start   Action = "start"
	Update  Action = "update" // restarts nothing
	Remove  Action = "remove"
	Stop    Action = "stop"
	// RunJob is in events and the history, and never in a plan.
	RunJob Action = "run"
)

// starts reports whether the action starts an instance.
func (a Action) starts() bool { return a == Create || a == Replace || a == Start }

// changes reports whether the action starts an instance, or reloads one.
func (a Action) changes() bool { return a.starts() || a == Reload }

// Task is one piece of work on a workload.
type Task struct {
	Op   Op
	Goal *Revision
	Change
	// Fallback is set when Goal runs in place of what is desired.
	Fallback bool
	// Restarting is set for the tasks of an operator's restart or of an edit's repair, whose failure is no verdict on Goal.
	Restarting bool
	// Instance is the one to start again, reload, await or keep; nil to stage a new one.
	Instance *runtime.Instance
	// Beside is the old instance that runs on meanwhile, in a change that starts first.
	Beside *runtime.Instance
	// Confirmed are the servers that a Switch may erase. With any, it installs Goal.
	Confirmed []runtime.Server
	// Wait is what is left of the drain.
	Wait time.Duration
	// Limited is set if the task counts against max_parallel.
	Limited bool
	// Queue is the Failure.CameWith of a verdict that the task reaches.
	Queue map[string]string
	// Due is the scheduled time that StartRun is for, if any.
	Due time.Time
	// Verdict is the reason that Fail records, or for which Track stops a run.
	Verdict string
	// Restarts is the most that an awaited instance may have without counting as crashed.
	Restarts int
	// CrashesUntil ends the time in which an awaited instance may crash, as its dependencies have only just started.
	CrashesUntil time.Time
	// Refresh makes Fetch ask for a newer image.
	Refresh bool
	// Follows is the new Record.Follows.
	Follows map[string]string
}

// Following reports whether the task restarts or reloads the workload with a dependency.
func (t Task) Following() bool { return t.Reasons.has(Follows) || t.Reasons.has(ReloadsWith) }

// onlyFollows reports whether the task is a reload that changes no file.
func (t Task) onlyFollows() bool { return t.Action == Reload && t.Reasons[0].Code == ReloadsWith }

// displaces reports whether the task puts something else in the place of what runs.
func (t Task) displaces() bool {
	return t.Action == Replace || t.Action == Reload && !t.onlyFollows() || t.Action == Update && t.Reasons.has(NotRun)
}

// Preempts reports whether next makes the running task pointless: that is a wait for readiness or a drain, and next
// leads to a stop of the instance. A job runs to its end, and a retry of what has failed can wait.
// A wait for another program's operation ends once nothing needs it.
func (w *Workload) Preempts(next, running Task) bool {
	if running.Op == Wait {
		return next.Op != Wait
	}
	_, failedBefore := w.Memo.errorOf(next)
	return (running.Op == Await || running.Op == Drain) && running.Goal.Rules.Job == "" &&
		(next.Op == Switch || next.Op == Prepare || next.Op == Shutdown || next.Op == Delete || (next.Op == Fetch || next.Op == Check) && !failedBefore)
}

// Op is a kind of task.
type Op int

// The tasks, in the order that a change goes through them.
const (
	Idle Op = iota
	Fetch
	Check
	// Switch starts an instance of Goal in place of any other or beside one, or reloads one and awaits the result.
	Switch
	Await
	// Drain lets Beside finish its work, and then removes it.
	Drain
	// Fail records the verdict on a revision that has stopped working within its monitor period.
	Fail
	// Cleanup writes missing files, removes leftovers and brings the record up to date.
	Cleanup
	// Shutdown stops every instance.
	Shutdown
	// Guard sets Record.Guarded.
	Guard
	// Delete removes every instance, and then the record.
	Delete
	// Wait lasts until no other program has an operation under way on the workload.
	Wait
	// Prepare makes Goal the revision of a manual job's runs, StartRun starts one, and Track records what has become of it.
	Prepare
	StartRun
	Track
)

// disturbs reports whether the task starts, stops or removes an instance.
func (t Task) disturbs() bool {
	return t.Op == Switch || t.Op == StartRun || t.Op == Prepare && t.Action == Replace || t.Op == Shutdown || t.Op == Delete || t.Op == Drain || t.Op == Cleanup && (t.Reasons.has(Leftover) || t.Reasons.has(SuccessorFailed))
}
