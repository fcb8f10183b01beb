package report

import (
	"cmp"
	"slices"

	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/spec"
)

// RollbackPlan has the steps that take w to its kept revision, and those of the workloads that follow it.
func RollbackPlan(v *view.Site, w *view.Workload) Plan {
	task := w.Step.Task
	step := Step{Name: w.Name, Kind: w.Kind, Action: string(cmp.Or(task.Action, plan.Replace)), To: w.Kept.Hash, Condition: w.Condition(v.Now())}
	if current := w.Current(); current != nil {
		step.From = current.Hash
		step.Explain(v.Explain(w.KeptContent, w.Kept.Ref, plan.RefOf(*current)))
	}
	if len(step.Reasons) == 0 {
		step.Reasons = []string{string(plan.OperatorRolledBack)}
	}
	if task.Beside != nil {
		step.Notes = []string{startsFirstNote}
	}
	p := Plan{Site: v.Name, Steps: []Step{step}, Warnings: warnings(v)}
	for _, name := range v.Policy.Followers { // each comes after the one that it follows
		if step, follows := followerStep(v.Workload(name), p.Steps); follows {
			p.Steps = append(p.Steps, step)
		}
	}
	return p
}

// followerStep says how the earlier steps affect w. Only a new instance of a dependency does.
func followerStep(w *view.Workload, earlier []Step) (step Step, follows bool) {
	if w == nil || w.Kept == nil || w.Record.Stopped || w.Record.Paused || w.Kept.Rules.Job != "" && w.Kept.Rules.Job != spec.JobOnChange {
		return Step{}, false
	}
	step = Step{Name: w.Name, Kind: w.Kind, From: w.Kept.Hash, To: w.Kept.Hash}
	for _, link := range w.Kept.Rules.DependsOn {
		switch {
		case !slices.ContainsFunc(earlier, func(s Step) bool {
			return s.Name == link.Name && (s.Action == string(plan.Replace) || s.Action == string(plan.Create))
		}):
		case link.Restart:
			step.Action, step.After, step.Reasons = string(plan.Replace), link.Name, append(step.Reasons, string(plan.Follows)+link.Name)
		case link.Reload:
			step.Action, step.After, step.Reasons = cmp.Or(step.Action, string(plan.Reload)), link.Name, append(step.Reasons, string(plan.ReloadsWith)+link.Name)
		}
	}
	return step, step.Action != ""
}
