package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/adoption"
	"refit/agent/internal/network"
	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/internal/checkout"
	"refit/internal/fleet"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// adviceTimeout is how long a plan waits for an engine's notes.
const adviceTimeout = 10 * time.Second

const startsFirstNote = "the old instance serves until the new one is ready"

// reviewTimeout is how long a plan waits for the review of an adoption or a job. With --adopt, that is as long as a deploy would.
func reviewTimeout(policy plan.Policy) time.Duration {
	if policy.Adopt {
		return adoption.ReviewTimeout
	}
	return adviceTimeout
}

// Plan is what Deploy would do.
type Plan struct {
	Site      string `json:"site"`
	Steps     []Step `json:"steps"`
	Unchanged int    `json:"unchanged"`
	// Unplanned counts the workloads that are invalid, or whose engine could not be asked.
	Unplanned int `json:"unplanned,omitempty"`
	// Errors are the directory's, and Unknown says why engines could not be asked.
	Errors   []*spec.Problem `json:"errors,omitempty"`
	Unknown  []string        `json:"unknown,omitempty"`
	Warnings []*spec.Problem `json:"warnings,omitempty"`
	// Installs are set if the plan is for a deploy that installs.
	Installs []Install `json:"installs,omitempty"`
}

// Install is what is at stake when one machine is installed.
type Install struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	// Reason says why it needs an install. It is empty if it needs none.
	Reason string `json:"reason,omitempty"`
	// Servers would be tried in this order. There are none if no disk is to be erased.
	Servers []runtime.Server `json:"servers"`
	// Digest binds a confirmation to the image and the servers.
	Digest string `json:"-"`
}

// Step is one workload's part of a Plan.
type Step struct {
	Name    string    `json:"name"`
	Kind    spec.Kind `json:"kind"`
	Action  string    `json:"action"`
	Reasons []string  `json:"reasons"`
	// From and To are hashes.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Condition is what is amiss with what runs now.
	Condition string `json:"condition,omitempty"`
	// Diffs maps a reason to its changed lines.
	Diffs map[string][]string `json:"diffs,omitempty"`
	// Notes are the engine's, such as that a guest will reboot.
	Notes []string `json:"notes,omitempty"`
	// After names a workload or bridge whose step or readiness comes first.
	After string `json:"after,omitempty"`
	// Held says why Deploy would leave this step undone.
	Held string `json:"held,omitempty"`
	// FailedBefore is why this very revision failed when it was last tried.
	FailedBefore string `json:"failed_before,omitempty"`
}

// Explain adds changes as reasons, with their lines.
func (s *Step) Explain(changes []renderers.Change) {
	for _, change := range changes {
		if s.Reasons = append(s.Reasons, change.Summary); len(change.Lines) > 0 {
			if s.Diffs == nil {
				s.Diffs = map[string][]string{}
			}
			s.Diffs[change.Summary] = change.Lines
		}
	}
}

// PlanOf lists the steps of a view that has decided.
func PlanOf(ctx context.Context, v *view.Site) Plan {
	p := Plan{Site: v.Name, Steps: []Step{}, Errors: v.Problems(), Warnings: warnings(v)}
	p.addBridges(v)
	for _, w := range v.Workloads() {
		switch hold := w.Step.Hold; {
		case !v.Policy.Covers(w.Name), hold.Cause == plan.OutOfScope:
		case hold.Cause == plan.Invalid:
			p.Unplanned++
		case hold.Cause == plan.Unreachable:
			if p.Unplanned++; !slices.Contains(p.Unknown, hold.Text) {
				p.Unknown = append(p.Unknown, hold.Text)
			}
		case w.Step.Action != "":
			if p.Steps = append(p.Steps, workloadStep(ctx, v, w)); w.Desired != nil {
				p.Errors = append(p.Errors, spec.Problems(w.Spec.Content.CheckSyntax())...)
				p.Errors = append(p.Errors, p.Steps[len(p.Steps)-1].addOverwrites(ctx, v, w)...)
			}
		case w.Desired != nil:
			p.Unchanged++
		}
	}
	return p
}

func (p *Plan) addBridges(v *view.Site) {
	if err := v.Bridges.Err; err != nil {
		p.Unknown, p.Unplanned = append(p.Unknown, err.Error()), len(v.Desired.Site.Bridges)
		return
	}
	for _, b := range v.Bridges.List {
		step := Step{Name: b.Name, Kind: b.Kind(), Action: b.Action, Reasons: b.Reasons, From: b.Running, To: b.Desired, Held: b.Hold.Text}
		if user := v.Workload(b.After); user != nil && user.Step.Action != "" && !user.Step.Hold.Held() {
			step.After, step.Held = b.After, ""
		}
		switch {
		case !concerns(v, b):
		case b.Action == "":
			p.Unchanged++
		default:
			p.Steps = append(p.Steps, step)
		}
	}
}

// concerns reports whether the command has anything to say of the bridge.
func concerns(v *view.Site, b network.Bridge) bool {
	_, changed := v.Bridges.Done[b.Name]
	needed := slices.ContainsFunc(v.Workloads(), func(w *view.Workload) bool { return w.Step.Hold.On == b.Name && v.Policy.Covers(w.Name) })
	return changed || needed && b.Action != "" || v.Policy.Covers(b.Name) && (!b.External || b.Action+b.Fault != "")
}

func workloadStep(ctx context.Context, v *view.Site, w *view.Workload) Step {
	action, hold := w.Step.Action, w.Step.Hold
	step := Step{Name: w.Name, Kind: w.Kind, Action: w.Step.Verb(), Condition: w.Condition(v.Now()), After: hold.On}
	step.Explain(w.Diff)
	step.Reasons = w.Step.Reasons.Texts()
	step.From, step.To = w.Hashes()
	// A bridge that the plan does not make is nothing to come after.
	if b := v.Bridges.Named(hold.On); hold.On == "" || hold.Cause == plan.Bridge && (b.Action == "" || b.Hold.Held()) {
		step.After, step.Held = "", hold.Text
	}
	if hold.Cause == plan.Uninstalled { // the reasons say why
		step.Held = w.HowToInstall()
	}
	if step.Held == "" && action != plan.Update && action != plan.Stop && action != plan.Reload {
		step.Held = missingStorage(ctx, v, w)
	}
	if failure := w.Record.FailureOf(w.Desired); failure != nil {
		step.FailedBefore = failure.Reason
	}
	step.Notes = append(engineNotes(ctx, v, w, adviceTimeout, (action == plan.Replace || action == plan.Create) && !w.Step.Installs()), adoptionNotes(ctx, v, w)...)
	if review := jobReview(ctx, v, w); review.Refusal != nil {
		step.After, step.Held = "", review.Refusal.Error()
	} else if review.Note != "" {
		step.Notes = append(step.Notes, review.Note)
	}
	if w.Step.Task.Beside != nil && action == plan.Replace {
		step.Notes = append(step.Notes, startsFirstNote)
	}
	return step
}

// engineNotes is what the engine has to say about the desired revision and, with change, about going to it.
func engineNotes(ctx context.Context, v *view.Site, w *view.Workload, timeout time.Duration, change bool) []string {
	advisor, ok := v.Drivers[w.Kind].(runtime.Advisor)
	if !ok || w.Desired == nil || !w.Known() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rev := v.Store.ForDriver(w.Spec.Content, w.Desired.Facts)
	notes := advisor.Notes(ctx, rev)
	if !change {
		return notes
	}
	var replaced *runtime.Revision
	if current := w.Current(); current != nil && current.Kind == w.Kind {
		if old, _ := v.Store.Revision(w.Name, plan.RefOf(*current)); old != nil { // else less is said
			replaced = new(v.Store.ForDriver(old, current.Facts))
		}
	}
	return append(notes, advisor.Foresee(ctx, rev, replaced)...)
}

// adoptionNotes names the foreign object that a new workload would replace, and says what would differ.
func adoptionNotes(ctx context.Context, v *view.Site, w *view.Workload) []string {
	if w.Desired == nil || !adoption.Applies(&w.Workload) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout(v.Policy))
	defer cancel()
	// Without an answer less is said; deploy asks again.
	review, _ := adoption.Examine(ctx, v.Drivers[w.Kind], v.Store.ForDriver(w.Spec.Content, w.Desired.Facts), w.Desired.Rules, w.Record, v.Policy.LeaveData)
	if review.Original == nil {
		return nil
	}
	notes := []string{fmt.Sprintf("it needs `refit deploy --adopt`, which stops and replaces %s", review.Original.Name)}
	if review.Refusal != nil {
		notes = []string{w.Redact(review.Refusal.Error())}
	} else if v.Policy.Adopt {
		notes = []string{"it stops and replaces " + review.Original.Name}
	}
	for _, note := range review.Notes {
		notes = append(notes, w.Redact(note))
	}
	return notes
}

// jobReview says whether a job's work was done before refit came.
func jobReview(ctx context.Context, v *view.Site, w *view.Workload) adoption.JobReview {
	job := v.JobToReview(w)
	if job == nil {
		return adoption.JobReview{}
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout(v.Policy))
	defer cancel()
	review, err := job.Review(ctx, v.Drivers, v.Store, v.Policy.Adopt)
	if err != nil {
		return adoption.JobReview{Note: "it may count as done, which could not be found out: " + w.Redact(err.Error())}
	}
	return review
}

// warnings are the directory's, and the command's own.
func warnings(v *view.Site) []*spec.Problem {
	all := slices.Clone(v.Desired.Site.Warnings)
	if v.Fleet != nil || checkout.IsSent(v.Dir) {
		all = fleet.Warnings(all)
	}
	for _, text := range v.Warnings {
		all = append(all, &spec.Problem{Pos: spec.Pos{File: "refit.yaml"}, Message: text})
	}
	return append(all, scheduleWarnings(v)...)
}
