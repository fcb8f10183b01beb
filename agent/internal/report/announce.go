package report

import (
	"cmp"

	"refit/agent/internal/desired"
	"refit/agent/internal/event"
	"refit/agent/internal/incident"
	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/spec"
)

// Announcer says why the loop leaves something as it is, once for each reason.
type Announcer struct {
	log *event.Log
	// These have the last thing that was said of each.
	directory          string
	workloads, bridges map[string]string
	warnings           map[string]bool
}

// NewAnnouncer returns one that has said nothing yet.
func NewAnnouncer(log *event.Log) *Announcer {
	return &Announcer{log: log, workloads: map[string]string{}}
}

// Workload announces the hold of one that has no task under way. A task reports its own failure.
func (a *Announcer) Workload(v *view.Site, w *view.Workload) {
	hold, text := w.Step.Hold, w.Step.Hold.Text
	switch on := v.Workload(hold.On); {
	case on != nil && on.Observing, !v.Observed.AllAnswered(), hold.Cause == plan.Bridge && v.Bridges.Busy():
		return // it may be over in a moment
	case hold.Cause == plan.NoAssignment, hold.Cause == plan.Blocked, hold.Retrying():
		return // the reason has been said for the site, or by the task
	case hold.Cause == plan.Draining && !hold.Until.IsZero():
		return // it is part of every such change
	case hold.Cause == plan.Invalid && v.Desired.Err != nil:
		text = "" // said once for the site
	case hold.Cause == plan.Failed && v.Fleet != nil:
		text = "the failed revision is not tried here again until it changes, or until `refit fleet resume`"
	case hold.Cause == plan.Failed:
		text = "the failed revision is not tried again until it changes, or until `refit deploy`"
	case !hold.Fault() && w.Step.Action == "":
		text = ""
	}
	if run := w.Step.RunHold; text == "" && run.Cause == plan.Dependency && v.Observed.AllAnswered() {
		if on := v.Workload(run.On); on != nil && on.Observing {
			return
		}
		text = "its run is due, and is " + run.Text
	}
	// One that an operation has paused runs again by itself.
	if text == "" && w.Step.State == plan.StatePaused && w.Step.Task.Op == plan.Idle && plan.Operation(w.Instances) == "" {
		text = w.Condition(v.Now()) + "; refit leaves it so, unless it is edited"
		if incident.Probed(w) && w.RevisionOf(*w.Current()).Rules.RestartUnready {
			text += " or fails its probes"
		}
	}
	if text = cmp.Or(text, v.Desired.Waiting(w.Name)); text == "" {
		delete(a.workloads, w.Name)
	} else if text != a.workloads[w.Name] {
		a.workloads[w.Name] = text
		a.log.Emit(event.Event{
			Phase: event.Held, Name: w.Name, Kind: w.Kind, Text: text, Action: w.Step.Verb(), Condition: w.Condition(v.Now()),
		})
	}
}

// Bridges announces their holds after a pass.
func (a *Announcer) Bridges(v *view.Site) {
	said := map[string]string{}
	for _, b := range v.Bridges.List {
		if !b.Hold.Held() || b.Hold.Cause == plan.NoAssignment { // which is said once for the site, if it lasts
			continue
		}
		if said[b.Name] = b.Hold.Text; b.Hold.Text != a.bridges[b.Name] && !b.Reported {
			a.log.Emit(event.Event{Phase: event.Held, Name: b.Name, Kind: b.Kind(), Action: b.Action, Text: b.Hold.Text})
		}
	}
	a.bridges = said
}

// Directory announces that the directory stops or starts being usable, before the view takes the next snapshot.
func (a *Announcer) Directory(v *view.Site, next desired.Snapshot) {
	text := ""
	if next.Err != nil {
		text = next.Err.Error()
	}
	switch {
	case text == a.directory, v.Policy.Restarts != nil: // a restart only treats the directory as invalid
	case next.Busy:
		a.log.Emitf(event.Held, "not reading the directory yet: %s", text)
	case next.Err != nil:
		e := event.Event{Phase: event.Failed, Text: "the directory is invalid, so its last valid config stays"}
		for _, problem := range spec.Problems(next.Err) {
			e.Output = append(e.Output, problem.Error())
		}
		a.log.Emit(e)
	case v.Desired.Err != nil:
		a.log.Emitf(event.Succeeded, "the directory is valid again")
	}
	if a.directory = text; next.Err == nil {
		a.warn(v, next.Site.Warnings)
	}
}

// warn announces each of the directory's warnings when it appears.
func (a *Announcer) warn(v *view.Site, warnings []*spec.Problem) {
	if v.Fleet != nil || checkout.IsSent(v.Dir) {
		warnings = fleet.Warnings(warnings)
	}
	said := map[string]bool{}
	for _, warning := range warnings {
		if said[warning.Message] = true; !a.warnings[warning.Message] {
			a.log.Emitf(event.Held, "%s: warning: %s", warning.Pos, warning.Message)
		}
	}
	a.warnings = said
}
