package node

import (
	"context"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/internal/fleet"
	"refit/internal/wait"
)

// noteHealth finds how the desired revision fares here. Without a fresh observation, that stays as it was.
func (n *Node) noteHealth(r *reported, w *view.Workload, now time.Time) {
	if !w.Known() {
		return
	}
	state, monitor := w.Step.State, w.Record.Monitor
	wasDown, stableAt := r.health.State == fleet.Down, monitor.Since.Add(fleet.StableAfter)
	switch r.health.State = ""; {
	case w.Desired == nil || !w.Record.Target.Equal(w.Desired.Ref):
		r.health.Revision = n.assignment.Revision
	case w.Step.Hold.Cause == plan.Operator || w.Desired.Rules.Job != "":
	case w.CrashedInMonitor(now):
		r.health.State = fleet.Crashed
		n.wakeAt(monitor.Until, now)
	case state == plan.StateCrashLooping, state == plan.StateUnready, state == plan.StateFailed, wasDown && !state.Good():
		r.health.State = fleet.Down
	case !monitor.Open(now) || len(w.Record.Good) < 2: // a first revision has displaced nothing
	case now.Before(stableAt):
		r.health.State = fleet.New
		n.wakeAt(plan.Earliest(stableAt, monitor.Until), now)
	default:
		r.health.State = fleet.Stable
		n.wakeAt(monitor.Until, now)
	}
}

// wakeAt has the loop take a turn then, unless an earlier one is due anyway.
func (n *Node) wakeAt(t, now time.Time) {
	if !n.alarm.After(now) || t.Before(n.alarm) {
		n.alarm, n.work = t, append(n.work, func(ctx context.Context) { wait.Sleep(ctx, t.Sub(now)) })
	}
}
