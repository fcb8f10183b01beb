package spec

import "time"

// checkManualJob completes the rules of `job: manual`, and refuses the keys that make sense only with it or only without.
func (w *draft) checkManualJob(c *commonKeys, schedule at[Schedule]) {
	if w.Rules.Job != JobManual {
		if !schedule.Value.IsZero() {
			w.fail(schedule.Pos, "only a manual job can have a schedule; write `job: manual` beside it")
		}
		return
	}
	w.Rules.Schedule, w.Rules.RunLimit = schedule.Value, time.Duration(c.Ready.Value.Timeout.Value)
	for _, name := range sortedKeys(c.DependsOn) {
		if link := c.DependsOn[name]; link.Value.Restart || link.Value.Reload {
			w.fail(link.Pos, "a manual job does not run when %q changes; remove restart and reload here, or write `job: on_change`", name)
		}
	}
}
