package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"refit/agent"
)

func (a *app) restartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restart NAME...",
		Short: "Restart workloads on the revisions that they run, and wait until they are ready",
		Long: `Give each workload a new instance of the revision that it runs, and wait until that is ready.
An edit that has not been deployed and an image tag that has moved are left for deploy.

Dependencies go first, and dependents that ask to restart or reload with it follow. A workload
that was stopped with stop is started, and no longer held. A pause or a rollback stays.`,
		Args: func(_ *cobra.Command, names []string) error {
			if len(names) == 0 || slices.Contains(names, "") {
				return errors.New("restart takes the names of one or more workloads")
			}
			return nil
		},
		RunE: func(command *cobra.Command, names []string) error {
			outcome, err := withSite(a, command, func(site *agent.Site) (agent.Outcome, error) {
				return site.Restart(command.Context(), names...)
			})
			if err != nil {
				return err
			}
			a.show(outcome, func() {
				for _, r := range outcome.Workloads {
					a.printRestarted(r, slices.Contains(names, r.Name))
				}
			})
			return failureIf(outcome.Failed())
		},
	}
}

func (a *app) printRestarted(r agent.Result, named bool) {
	switch {
	case r.Error != "":
		a.printFailure(r)
		return
	case named:
		a.out.line(plain, "%s was restarted on %s, and is %s", r.Name, short(r.Running), r.State)
	case r.Action == "reload":
		a.out.line(plain, "%s was reloaded with what it depends on", r.Name)
	case r.Action != "":
		a.out.line(plain, "%s was restarted with what it depends on", r.Name)
	}
	if r.Held != "" {
		a.out.line(yellow, "%s: %s", r.Name, r.Held)
	}
}
