package plan

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"refit/runtime"
)

// Hold is a reason not to act. Code decides on its Cause; Text is only for people.
type Hold struct {
	Cause Cause
	Text  string
	// Output is the last output of a start or check that failed.
	Output []string
	// On is the workload or bridge that is waited for.
	On    string
	Until time.Time
}

// Cause is a kind of hold.
type Cause int

// The causes. Those from Observing on mean that the command did not do what it was asked to.
const (
	Free         Cause = iota
	OutOfScope         // the command may not do it
	Operator           // a pause, stop or rollback
	Window             // its maintenance window is closed
	Guarded            // the removal guard
	Parallel           // max_parallel others are being changed
	Draining           // its old instance is still needed
	Running            // a job's run has yet to end
	Deferred           // an edit that the agent holds, and so `refit run` too
	NoAssignment       // a fleet's assignment is missing or out of date
	Slot               // a fleet's rollout has yet to reach this host
	Halted             // a fleet's rollout failed on another host
	Observing          // an engine's answer is awaited
	Unreachable        // its engine or its record could not be read
	Blocked            // the directory is being written
	Invalid            // the directory cannot tell what is desired
	Failed             // a failure on record, or a retryable error
	HeldBack           // a change that it came with has failed
	Dependency         // another workload comes first
	Claimed            // another workload has yet to give up a port, address or volume
	Bridge             // one of its bridges cannot be used
	Busy               // another program has an operation under way on it
	Uninstalled        // it needs an install that nobody has confirmed
)

// Held reports whether there is a hold at all.
func (h Hold) Held() bool { return h.Cause != Free }

// Fault reports whether the hold means that something is wrong.
func (h Hold) Fault() bool { return h.Cause >= Observing }

// Queued reports whether the hold ends when a fleet lets the host go on.
func (h Hold) Queued() bool { return h.Cause == Slot || h.Cause == NoAssignment }

// afterFailure reports whether the hold lasts until someone deals with a failure, here or on another host.
func (h Hold) afterFailure() bool {
	return h.Cause == Failed || h.Cause == HeldBack || h.Cause == Halted
}

// Retrying reports whether the hold is the back-off after an error.
func (h Hold) Retrying() bool { return h.Cause == Failed && !h.Until.IsZero() }

// The holds that workloads and bridges share.
var (
	sitePaused   = Hold{Cause: Operator, Text: "the site is paused; `refit resume` lifts that"}
	notNamed     = Hold{Cause: OutOfScope, Text: "this command leaves it alone"}
	notCreated   = Hold{Cause: OutOfScope, Text: "it does not exist yet; `refit deploy` creates it"}
	notRemoved   = Hold{Cause: OutOfScope, Text: "it is not in the directory; `refit deploy` removes it"}
	awaitingSlot = Hold{Cause: Slot, Text: "waiting for a rollout slot"}
	// NewerRevision holds a change that was decided on a directory that has changed since.
	NewerRevision = Hold{Cause: NoAssignment, Text: "a newer revision is being read"}
)

func firstHold(holds ...Hold) Hold {
	for _, hold := range holds {
		if hold.Held() {
			return hold
		}
	}
	return Hold{}
}

// exhausted reports whether the task would run a failed revision again that has ended by itself.
// An instance that has been ready is restarted all the same, as its engine would do.
func (p *planner) exhausted(w *Workload, t Task) bool {
	ended := t.Goal != nil && t.Goal.Rules.Job != "" ||
		t.Instance != nil && t.Instance.State == runtime.Exited && t.Instance.ID != w.Record.Proof.Instance
	return t.Op == Switch && ended && w.Record.FailureOf(t.Goal) != nil
}

func (p *planner) paused(w *Workload) bool {
	return !p.Policy.Destroy && (p.Paused && p.Policy.Agent || w.Record.Paused && !p.Policy.named(w.Name))
}

func (p *planner) operatorHold(w *Workload) Hold {
	var text string
	switch {
	case w.Record.Stopped && !w.Absent():
		text = fmt.Sprintf("stopped by the operator; `refit resume %s` lifts that", w.Name)
	case p.paused(w) && w.Record.Paused:
		text = fmt.Sprintf("paused; `refit resume %s` lifts that", w.Name)
	case p.paused(w):
		return sitePaused
	case w.rolledBack():
		text = fmt.Sprintf("rolled back by the operator, until its config changes or `refit deploy %s`", w.Name)
	default:
		return Hold{}
	}
	return Hold{Cause: Operator, Text: text}
}

// rolledBack reports whether the operator's rollback holds. An invalid directory may still give the same hash, and so does not end it.
func (w *Workload) rolledBack() bool {
	from := w.Record.RolledBackFrom
	return from != "" && !w.Absent() && (w.Desired == nil || w.Desired.Hash == from)
}

// failure holds a revision that has failed. An operator's command tries again, once, but not for a follower that runs another.
func (p *planner) failure(w *Workload, _ Task) Hold {
	f := w.Record.FailureOf(w.Desired)
	triesAgain := !p.Policy.Agent && (!p.Policy.Follower(w.Name) || w.Record.Target.Hash == w.Desired.Hash)
	if f == nil || triesAgain && !p.meanwhile(f.Time) && !w.Memo.did(Task{Op: Switch, Goal: w.Desired}) {
		return Hold{}
	}
	return Hold{Cause: Failed, Text: Short(f.Hash) + " failed: " + f.Reason, Output: f.Output}
}

// meanwhile reports whether t lies within this command's run. A time in the future is from before the clock was set back.
func (p *planner) meanwhile(t time.Time) bool { return t.After(p.Policy.Began) && !t.After(p.Now) }

// blocked holds all that rests on the directory while that cannot be read. What is on record is kept running.
func (p *planner) blocked(_ *Workload, t Task) Hold {
	if p.Blocked == nil || t.Op == Idle {
		return Hold{}
	}
	return Hold{Cause: Blocked, Text: p.Blocked.Error()}
}

// retry holds a task that met an error: for good in a command, and for a while in the agent.
func (p *planner) retry(w *Workload, t Task) Hold {
	last, found := w.Memo.errorOf(t)
	switch {
	case !found, !maps.Equal(last.follows, t.Follows):
		return Hold{}
	case !p.Policy.Agent:
		return Hold{Cause: Failed, Text: last.text, Output: last.output}
	case p.Now.Before(last.retryAt):
		return Hold{Cause: Failed, Text: last.text, Output: last.output, Until: last.retryAt}
	}
	return Hold{}
}

// repeat holds a start that something keeps undoing: a command gives up, and the agent slows down.
func (p *planner) repeat(w *Workload, t Task) Hold {
	if t.Op != Switch {
		return Hold{}
	}
	switch next := w.Memo.nextStart(t); {
	case !p.Policy.Agent && w.Memo.did(t) && maps.Equal(w.Memo.done[t.key()].follows, t.Follows):
		return Hold{Cause: Failed, Text: "since this command started it, " + strings.Join(t.Reasons.Texts(), ", and ")}
	case p.Policy.Agent && (t.Action != Reload || len(t.Instance.Edited) > 0) && p.Now.Before(next):
		return Hold{Cause: Failed, Text: "it keeps being stopped or changed, so its next start is put off", Until: next}
	}
	return Hold{}
}

func (p *planner) window(w *Workload, t Task) Hold {
	window, state := w.rules().Window, p.steps[w.Name].State
	healthy := state.Good() || state == StatePaused || state == StateStarting && w.Record.Attempt.IsZero() || w.Record.restarting()
	healthy = healthy || t.displaces() && p.onlyEdited(w) && !t.Goal.Equal(RefOf(*w.Current()))
	if !p.Policy.Agent || !t.displaces() || window.IsZero() || !healthy {
		return Hold{}
	}
	opens := window.Next(p.Now)
	if !opens.After(p.Now) {
		return Hold{}
	}
	text := fmt.Sprintf("waiting for its window (%s), which opens %s", window, opens.Format("Mon 2 Jan 15:04 MST"))
	return Hold{Cause: Window, Text: text, Until: opens}
}
