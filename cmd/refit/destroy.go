package main

import (
	"slices"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/spec"
)

func (a *app) destroyCommand() *cobra.Command {
	var data, yes bool
	command := &cobra.Command{
		Use:   "destroy",
		Short: "Remove the site's workloads, and pause its agent",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !yes {
				if err := a.confirmDestroy(command, data); err != nil {
					return err
				}
			}
			destroyed, err := withSite(a, command, func(site *agent.Site) (agent.Destroyed, error) {
				return site.Destroy(command.Context(), data)
			})
			if err != nil {
				return err
			}
			a.show(destroyed, func() {
				for _, purged := range destroyed.Purged {
					a.out.line(plain, "removed %s", purged)
				}
				if len(destroyed.Workloads) > 0 || len(destroyed.Purged) == 0 || destroyed.AgentPaused {
					a.printOutcome(destroyed.Outcome)
				}
				if slices.ContainsFunc(destroyed.Workloads, func(r agent.Result) bool { return r.Kind == spec.KindMachine }) {
					a.out.line(dim, "physical servers keep what is on their disks, also with --data; `refit servers` shows it")
				}
				if !data {
					a.out.line(dim, "any volumes and data are kept; `refit destroy --data` deletes them")
				} else {
					a.out.line(dim, "any volume that refit did not create, such as an adopted one, is kept")
				}
			})
			return failureIf(destroyed.Failed())
		},
	}
	command.Flags().BoolVar(&data, "data", false, "also delete the site's volumes, disks and processes' data")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

func (a *app) confirmDestroy(command *cobra.Command, data bool) error {
	if !canAsk() {
		return errNoTerminal("destroy the site")
	}
	site, err := a.open(command, nil)
	if err != nil {
		return err
	}
	what := "every workload of site " + site.Name()
	if data {
		what += ", and all of its data"
	}
	return a.ask(command.Context(), "Remove "+what+"?", "nothing was removed")
}
