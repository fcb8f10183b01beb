package plan

import (
	"cmp"
	"fmt"
	"time"

	"refit/runtime"
	"refit/spec"
)

// State is a workload's condition as operators see it.
type State string

// The states.
const (
	StateReady        State = "ready"
	StateStarting     State = "starting"
	StateUnready      State = "unready"
	StateCrashLooping State = "crash-looping"
	StateCompleted    State = "completed"
	StateFailed       State = "failed"
	StateStopped      State = "stopped"
	StatePaused       State = "paused"
	StateMissing      State = "missing"
	StateUnknown      State = "unknown"
	// A manual job is one of these once it has been prepared, however its runs end.
	StateIdle    State = "idle"
	StateRunning State = "running"
)

// Good reports whether the workload does its job.
func (s State) Good() bool {
	return s == StateReady || s == StateCompleted || s == StateIdle || s == StateRunning
}

// An instance that is up counts as crash-looping after LoopRestarts, until it has stayed up for LoopUptime.
const (
	LoopRestarts = 3
	LoopUptime   = 30 * time.Second
)

func (w *Workload) state(now time.Time) State {
	inst := w.Current()
	switch {
	case w.unknown().Held():
		return StateUnknown
	case w.Manual():
		return w.manualState()
	case inst == nil && w.isJob() && w.Record.Target.Hash != "" && w.Record.LastGood().Equal(w.Record.Target):
		return StateCompleted
	case inst == nil && w.Record.FailureOf(w.Desired) != nil:
		return StateFailed
	case inst == nil:
		return StateMissing
	case inst.State == runtime.Paused:
		return StatePaused
	case w.isJob():
		return jobState(*inst)
	case w.crashLooping(*inst, now), inst.Crashes >= LoopRestarts:
		return StateCrashLooping
	case inst.State == runtime.Running:
		return w.runningState(*inst)
	case inst.State == runtime.Exited && inst.ExitCode != 0, inst.State == runtime.Created && w.hasError(*inst):
		return StateFailed
	}
	return StateStopped
}

func jobState(inst runtime.Instance) State {
	switch {
	case completed(inst):
		return StateCompleted
	case Active(inst):
		return StateStarting
	}
	return StateFailed
}

func (w *Workload) runningState(inst runtime.Instance) State {
	switch {
	case inst.Stale != "" || inst.Health == runtime.Unhealthy || w.unready(inst):
		return StateUnready
	case w.proved(inst):
		return StateReady
	case w.hasError(inst):
		return StateUnready
	}
	return StateStarting
}

// unknown returns the hold of a workload whose instances cannot be trusted.
func (w *Workload) unknown() Hold {
	switch {
	case w.Observing:
		return Hold{Cause: Observing, Text: "it is being looked at"}
	case w.Err != nil:
		return Hold{Cause: Unreachable, Text: w.Err.Error()}
	}
	for _, inst := range w.Instances {
		if inst.State == runtime.Unknown {
			return Hold{Cause: Unreachable, Text: cmp.Or(inst.UnknownReason, "the engine does not answer about it")}
		}
	}
	return Hold{}
}

func completed(inst runtime.Instance) bool {
	return !inst.Scratch && inst.State == runtime.Exited && inst.ExitCode == 0
}

func (w *Workload) hasError(inst runtime.Instance) bool {
	return w.Record.LastError != "" || w.Record.FailureOf(w.RevisionOf(inst)) != nil
}

// sameStart reports whether inst is on that start. The engine leaves out the start time only of an instance that has long been up.
func sameStart(inst runtime.Instance, id string, startedAt time.Time) bool {
	return inst.ID == id && (inst.StartedAt.IsZero() || inst.StartedAt.Equal(startedAt))
}

// Suspended reports whether inst is a process that a signal has stopped. No engine's pause is behind that, so it is probed like any that hangs.
func Suspended(inst runtime.Instance) bool {
	return inst.State == runtime.Paused && inst.Kind == spec.KindProcess
}

// proved reports whether this very start has proved ready.
func (w *Workload) proved(inst runtime.Instance) bool {
	proof, rev := w.Record.Proof, w.RevisionOf(inst)
	return sameStart(inst, proof.Instance, proof.StartedAt) && (rev == nil || rev.Criteria == proof.Criteria)
}

// unready reports whether this very start has stopped passing its probes.
func (w *Workload) unready(inst runtime.Instance) bool {
	return sameStart(inst, w.Record.Unready.Instance, w.Record.Unready.StartedAt)
}

// serves reports whether inst runs the last good revision, and nothing is known against it. After a reboot, nobody may have probed it yet.
func (w *Workload) serves(inst runtime.Instance, now time.Time) bool {
	if inst.State != runtime.Running || w.crashLooping(inst, now) || !w.Record.LastGood().Equal(RefOf(inst)) || w.Record.Reloading.Instance == inst.ID {
		return false
	}
	state := w.runningState(inst)
	return state == StateReady || state == StateStarting && (w.Record.Attempt.IsZero() || inst.ID == w.Record.Previous)
}

func (w *Workload) crashLooping(inst runtime.Instance, now time.Time) bool {
	if inst.State != runtime.Running {
		return inst.State == runtime.Restarting
	}
	repeated := inst.Restarts >= LoopRestarts || inst.Restarts > 0 && w.Record.FailureOf(w.RevisionOf(inst)) != nil
	// A start in the future means that the clock was set back, and says nothing of how long it has been up.
	return repeated && now.Sub(inst.StartedAt).Abs() < LoopUptime && !w.Record.Proof.of(inst)
}

// Condition says what is amiss with the current instance, if anything, such as "crash-looping, 10 restarts".
func (w *Workload) Condition(now time.Time) string {
	inst := w.Current()
	switch {
	case inst == nil || w.unknown().Held() || w.state(now) == StateCompleted || w.Manual() && inst.State != runtime.Paused:
		return ""
	case inst.State == runtime.Paused && inst.Operation != "":
		return "paused for " + inst.Operation
	case inst.State == runtime.Paused && inst.PauseReason != "":
		return "paused, as " + inst.PauseReason
	case w.crashLooping(*inst, now):
		return "crash-looping, " + count(max(inst.Restarts, 1), "restart")
	case inst.Crashes >= LoopRestarts:
		return "crash-looping, " + count(inst.Crashes-1, "restart")
	case inst.State == runtime.Exited:
		return inst.HowItEnded()
	case inst.State == runtime.Created:
		return "created but never started"
	case inst.State != runtime.Running:
		return string(inst.State)
	case inst.Health == runtime.Unhealthy:
		return "its health check fails"
	case w.unready(*inst):
		return w.Record.Unready.Reason
	case w.Record.Reloading.Instance == inst.ID && !w.Record.Attempt.IsZero() && w.Record.Reloading.Refused == "":
		return "in the middle of a reload"
	case w.Record.Reloading.Instance == inst.ID && w.Record.Reloading.Refused == "":
		return "its last reload failed"
	case w.startsBeside(*inst) && w.previous() != nil:
		return "the old instance serves until this one is ready"
	}
	return inst.Stale
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
