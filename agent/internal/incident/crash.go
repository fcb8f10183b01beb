package incident

import (
	"fmt"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/runtime"
)

// countCrashes returns how many times the instance has crashed since it was last seen. Some engines count a restart
// when they decide on it and some when they make it, and each counts anew when it is told to start the instance.
func (l *Ledger) countCrashes(inst runtime.Instance) (crashes int) {
	run := &l.run
	if run.Instance != inst.ID {
		*run = store.Run{Instance: inst.ID}
	}
	if inst.State == runtime.Running && inst.StartedAt.IsZero() { // it has long been up, and is listed without its count
		return 0
	}
	ended := hasCrashed(inst)
	if !inst.StartedAt.Equal(run.StartedAt) {
		if run.StartedAt, run.Ended = inst.StartedAt, false; inst.Restarts < run.Crashes {
			run.Crashes = 0
		}
	}
	crashes = max(0, inst.Restarts-run.Crashes)
	if ended && !run.Ended && (crashes == 0 || inst.State == runtime.Exited) {
		crashes++
	}
	run.Ended, run.Crashes = run.Ended || ended, run.Crashes+crashes
	return crashes
}

// hasCrashed reports whether the latest run is over by a crash. One that exits with 0 and stays down has only finished.
// A guest that powers off has no exit code, and does not stay down.
func hasCrashed(inst runtime.Instance) bool {
	return inst.State == runtime.Restarting || inst.State == runtime.Exited && (inst.ExitCode != 0 || inst.Ending != "")
}

// countRow adds crashes to those in a row, unless they are over: the start after them has lasted, or has passed before they were seen.
func (l *Ledger) countRow(inst runtime.Instance, crashes int, proof plan.Proof, now time.Time) {
	switch running := inst.State == runtime.Running; {
	case running && now.Sub(inst.StartedAt).Abs() >= plan.LoopUptime:
		l.run.InRow = 0
	case hasCrashed(inst), running && !proof.StartedAt.Equal(inst.StartedAt):
		l.run.InRow += crashes
	}
}

// crash describes the latest of some crashes. Those of a loop share one entry.
func (l *Ledger) crash(inst runtime.Instance, crashes int, now time.Time) Incident {
	i := Incident{Crashes: crashes, Entry: store.Entry{Time: inst.EndedAt, Action: store.Crash, Outcome: store.Failed, Count: crashes}}
	ended := hasCrashed(inst)
	if ended && (i.Time.IsZero() || i.Time.Before(inst.StartedAt)) {
		i.Time = now
	} else if !ended && (i.Time.IsZero() || i.Time.After(inst.StartedAt)) {
		i.Time = inst.StartedAt // which followed it closely
	}
	switch {
	case !ended && (inst.ExitCode == 0 || inst.State == runtime.Stopped):
		i.Error = "the engine no longer has its exit code"
	case inst.Ending != "":
		i.Error = inst.Ending
	default:
		i.Error, i.ExitCode = inst.HowItEnded(), &inst.ExitCode
	}
	if l.run.InRow >= plan.LoopRestarts {
		i.Outcome, i.Since = store.CrashLooping, i.Time
		if last := l.CrashOf(&inst); last != nil && last.Outcome == store.CrashLooping && l.run.InRow > crashes {
			i.Count, i.Since = last.Count+crashes, last.Since
		}
		if l.Outage == nil {
			i.Notice = event.NoticeUnready
		}
	}
	return i
}

// crashText is the log's line about a crash, or "" for most turns of a loop.
func (i Incident) crashText(now time.Time) string {
	digits := func(n int) int { return len(fmt.Sprint(n)) }
	looping, text := i.Outcome == store.CrashLooping, "crashed"
	switch inRow := i.Run.InRow; {
	case looping && i.Count > i.Crashes && digits(inRow) == digits(inRow-i.Crashes):
		return ""
	case looping:
		text = fmt.Sprintf("crash-looping, %d crashes in a row", inRow)
	case i.Crashes > 1:
		text = fmt.Sprintf("crashed %d times", i.Crashes)
	}
	if now.Sub(i.Time) > lateAfter {
		text += ", last at " + i.Time.Local().Format(time.DateTime)
	}
	return text + ": " + i.Error
}
