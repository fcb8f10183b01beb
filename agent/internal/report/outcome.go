package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"refit/agent/internal/network"
	"refit/agent/internal/plan"
	"refit/agent/internal/probe"
	"refit/agent/internal/view"
	"refit/runtime"
	"refit/spec"
)

// Outcome is how a command left the site.
type Outcome struct {
	Site      string   `json:"site"`
	Workloads []Result `json:"workloads"`
	// Errors are the directory's.
	Errors   []*spec.Problem `json:"errors,omitempty"`
	Warnings []*spec.Problem `json:"warnings,omitempty"`
	// Installs are those that the command was given.
	Installs []Install `json:"installs,omitempty"`
	// AgentPaused is set when the site's agent, now or later, will not keep it this way.
	AgentPaused bool `json:"agent_paused,omitempty"`
}

// Result is how a command left one workload.
type Result struct {
	Name  string    `json:"name"`
	Kind  spec.Kind `json:"kind"`
	State string    `json:"state"`
	// Action is what was done towards the directory's config, if anything.
	Action  string   `json:"action,omitempty"`
	Reasons []string `json:"reasons,omitempty"`
	// Running is the hash that it is on.
	Running    string `json:"running,omitempty"`
	RolledBack bool   `json:"rolled_back,omitempty"`
	// Held says why something was left undone on purpose.
	Held   string   `json:"held,omitempty"`
	Error  string   `json:"error,omitempty"`
	Output []string `json:"output,omitempty"`
}

// Failed reports whether the command did less than it was asked to.
func (o Outcome) Failed() bool {
	return len(o.Errors) > 0 || slices.ContainsFunc(o.Workloads, func(r Result) bool { return r.Error != "" })
}

// OutcomeOf reports on the view that a command's loop has left.
func OutcomeOf(ctx context.Context, v *view.Site) Outcome {
	outcome := Outcome{Site: v.Name, Workloads: bridgeResults(v), Errors: v.Problems(), Warnings: warnings(v), AgentPaused: v.Paused}
	for _, w := range v.Workloads() {
		if v.Policy.Covers(w.Name) && (w.Spec.Kind != "" || len(w.Instances) > 0 || len(w.Done) > 0 || !w.Known()) {
			outcome.Workloads = append(outcome.Workloads, workloadResult(ctx, v, w))
		}
	}
	return outcome
}

func bridgeResults(v *view.Site) []Result {
	results, bridges := []Result{}, slices.Clone(v.Bridges.List)
	for name := range v.Bridges.Done {
		if v.Bridges.Named(name).Name == "" { // it was removed
			bridges = append(bridges, network.Bridge{BridgeStep: runtime.BridgeStep{Name: name}, State: plan.StateMissing})
		}
	}
	slices.SortFunc(bridges, func(a, b network.Bridge) int { return cmp.Compare(a.Name, b.Name) })
	for _, b := range bridges {
		if done := v.Bridges.Done[b.Name]; concerns(v, b) {
			results = append(results, Result{
				Name: b.Name, Kind: b.Kind(), State: string(b.State), Action: done.Action, Reasons: done.Reasons,
				Running: b.Running, Held: b.Held, Error: b.Fault,
			})
		}
	}
	return results
}

func workloadResult(ctx context.Context, v *view.Site, w *view.Workload) Result {
	step := w.Step
	result := Result{Name: w.Name, Kind: w.Kind, State: string(step.State)}
	result.Running, _ = w.Hashes()
	var action plan.Action
	for _, task := range w.Done {
		switch {
		case slices.Contains(task.Reasons, plan.Reason{Code: plan.SuccessorFailed}): // the old instance never stopped
		case task.Fallback && step.Hold.Cause == plan.Failed && !task.Following():
			other := w.Desired == nil || !w.Desired.Equal(task.Goal.Ref)
			result.RolledBack = result.RolledBack || other && (action != "" || task.Action == plan.Replace || task.Action == plan.Reload)
		case action == "" || action == plan.Update || action == plan.Stop:
			action, result.Action, result.Reasons = task.Action, task.Verb(), task.Reasons.Texts()
		}
	}

	// With --no-wait, it is enough that it was started, and that nobody has found fault with it yet.
	launched := step.State == plan.StateStarting || len(w.Done) > 0 && !w.Record.Attempt.IsZero()
	switch {
	case step.Hold.Cause == plan.Failed && v.Policy.Follower(w.Name) && w.Record.FailureOf(w.Desired) != nil && step.State.Good():
		// The command was not asked to try that revision again.
	case step.Hold.Cause == plan.HeldBack: // the failure is another workload's
		result.Held = step.Hold.Text
	case step.Hold.Cause == plan.Uninstalled: // nothing has failed, and yet the command has not done its job
		result.Held, result.Error = step.Hold.Text, step.Hold.Text
	case step.Hold.Fault():
		result.Error, result.Output = step.Hold.Text, step.Hold.Output
	case step.Hold.Held():
		if step.Action != "" {
			result.Held = step.Hold.Text
		}
	case step.State == plan.StatePaused && len(w.Done) == 0:
		result.Held = fmt.Sprintf("%s; refit leaves it so, and `refit reconfigure --force %s` replaces it", w.Condition(v.Now()), w.Name)
	case w.Desired != nil && !step.State.Good() && (!v.Policy.NoWait || !launched):
		result.Error = cmp.Or(w.Condition(v.Now()), "it is "+string(step.State))
		if current := w.Current(); current != nil {
			result.Output = probe.LastOutput(ctx, probe.Subject{Driver: v.Drivers[current.Kind], Instance: *current, Redact: w.Redact})
		}
	}
	return result
}
