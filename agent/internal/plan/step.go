package plan

import (
	"time"

	"refit/runtime"
	"refit/spec"
)

// Step is the decision for one workload.
type Step struct {
	Name  string
	Kind  spec.Kind
	State State
	// Change is what it takes to reach what is desired.
	Change
	// Hold says why that is not under way.
	Hold Hold
	// Task is what to do now. Under a hold it keeps the previous revision running.
	Task Task
	// NeedsSlot is set if a rollout slot would let it go on.
	NeedsSlot bool
	// Recheck is when time alone changes the decision, or zero.
	Recheck time.Time
}

// Change is an action with its reasons. It has no action when nothing is to be done.
type Change struct {
	Action  Action
	Reasons Reasons
}

func because(action Action, code ReasonCode) Change { return Change{action, Reasons{{Code: code}}} }

// Action is a change as operators see it.
type Action string

// The actions.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Start   Action = "start"
	Update  Action = "update" // restarts nothing
	Remove  Action = "remove"
	Stop    Action = "stop"
)

// starts reports whether the action starts an instance.
func (a Action) starts() bool { return a == Create || a == Replace || a == Start }

// Task is one piece of work on a workload.
type Task struct {
	Op   Op
	Goal *Revision
	Change
	// Fallback is set when Goal runs in place of what is desired.
	Fallback bool
	// Instance is the one to start again, await or keep; nil to stage a new one.
	Instance *runtime.Instance
	// Restarts is the most that an awaited instance may have without counting as crashed.
	Restarts int
	// Refresh makes Fetch look for a newer image.
	Refresh bool
	// Follows is the new Record.Follows.
	Follows map[string]string
}

// Preempts reports whether the task makes a wait for readiness pointless, as it leads to a stop of the instance.
func (t Task) Preempts() bool {
	return t.Op != Idle && t.Op != Await && t.Op != Cleanup && t.Op != Guard
}

// Op is a kind of task.
type Op int

// The tasks, in the order that a change goes through them.
const (
	Idle Op = iota
	Fetch
	Check
	// Switch makes Goal the only instance, and starts it.
	Switch
	Await
	// Cleanup writes missing files, removes leftovers and brings the record up to date.
	Cleanup
	// Shutdown stops every instance.
	Shutdown
	// Guard sets Record.Guarded.
	Guard
	// Delete removes every instance, and then the record.
	Delete
)
