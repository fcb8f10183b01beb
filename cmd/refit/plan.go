package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"refit/agent"
)

func (a *app) planCommand() *cobra.Command {
	var opts agent.Options
	var exitCode bool
	var ssh sshFlags
	var install installFlags
	command := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show what deploy would do, and why",
		RunE: func(command *cobra.Command, names []string) (err error) {
			if opts.Installs, err = a.installs(command, names, install, ssh); err != nil {
				return err
			}
			if opts.Names = names; ssh.on {
				return a.planBySSH(command, ssh, opts, exitCode)
			}
			plan, err := withSite(a, command, func(site *agent.Site) (agent.Plan, error) {
				return site.Plan(command.Context(), opts)
			})
			if err != nil {
				return err
			}
			a.printProblems(plan.Errors, plan.Warnings)
			for _, unknown := range plan.Unknown {
				a.log.line(red, "refit: %s", unknown)
			}
			a.show(plan, func() { a.printPlan(plan) })
			switch {
			case len(plan.Errors)+len(plan.Unknown) > 0:
				return exitFailure
			case exitCode && len(plan.Steps) > 0:
				return exitDifferences
			}
			return nil
		},
	}
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 3 if there is anything to do")
	command.Flags().BoolVar(&opts.Prune, "prune", false, "plan as deploy --prune would")
	command.Flags().BoolVar(&opts.Adopt, "adopt", false, "plan as deploy --adopt would")
	command.Flags().BoolVar(&opts.LeaveData, "leave-data", false, "plan as deploy --leave-data would")
	command.Flags().BoolVar(&install.on, "install", false, "plan as deploy --install would, and list the servers and disks that it may erase")
	command.Flags().BoolVar(&install.again, "reinstall", false, "plan as deploy --install --reinstall would")
	ssh.add(command)
	return command
}

func (a *app) printPlan(plan agent.Plan) {
	for _, step := range plan.Steps {
		a.printStep(step)
	}
	printInstalls(a.out, plan.Installs)
	a.out.line(plain, "%s", planSummary(plan))
}

func (a *app) printStep(step agent.Step) {
	change{
		action: step.Action, name: step.Name, kind: step.Kind, from: step.From, to: step.To,
		condition: step.Condition, reasons: step.Reasons, diffs: step.Diffs,
	}.print(a.out)
	for _, note := range step.Notes {
		a.out.line(plain, "    note: %s", note)
	}
	if step.FailedBefore != "" {
		a.out.line(red, "    when last tried: %s", step.FailedBefore)
	}
	if step.After != "" {
		a.out.line(dim, "    waits for %s", step.After)
	}
	if step.Held != "" {
		a.out.line(yellow, "    held: %s", step.Held)
	}
}

func planSummary(plan agent.Plan) string {
	counts, held := map[string]int{}, 0
	for _, step := range plan.Steps {
		if step.Held != "" {
			held++
		} else {
			counts[step.Action]++
		}
	}
	parts := planned(counts)
	if held > 0 {
		parts = append(parts, fmt.Sprintf("%d held", held))
	}
	if plan.Unplanned > 0 {
		parts = append(parts, fmt.Sprintf("%d could not be planned", plan.Unplanned))
	}
	if len(parts) == 0 {
		parts = []string{"nothing to do"}
	}
	return fmt.Sprintf("%s, %d unchanged", strings.Join(parts, ", "), plan.Unchanged)
}
