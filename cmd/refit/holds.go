package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"refit/agent"
)

func (a *app) rollbackCommand() *cobra.Command {
	var to string
	var dryRun bool
	command := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Return a workload to an earlier good revision, and hold it there",
		Long: `Return a workload to its previous good revision, or to the one that --to names, from stored files.
It stays there until its hash changes again, or until deploy NAME or resume. Run it again to go
further back.`,
		Args: oneName,
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("to") && to == "" {
				return usageError{errors.New("--to takes a hash, as `refit history` prints it")}
			}
			if dryRun {
				return a.planRollback(command, args[0], to)
			}
			var planned agent.Plan
			rollBack := func(site *agent.Site, ctx context.Context, name string) (agent.Outcome, error) {
				if !a.json() {
					planned, _ = site.PlanRollback(ctx, name, to) // the rollback meets the same error
				}
				return site.RollbackTo(ctx, name, to)
			}
			return a.obey(rollBack, func(r agent.Result) {
				if len(planned.Steps) > 0 && planned.Steps[0].To == r.Running {
					a.out.line(plain, "what the rollback changed:")
					change{reasons: planned.Steps[0].Reasons, diffs: planned.Steps[0].Diffs}.printReasons(a.out)
				}
				a.out.line(plain, "%s is back on %s, until its config changes or `refit deploy %[1]s`", r.Name, short(r.Running))
			})(command, args)
		},
	}
	command.Flags().StringVar(&to, "to", "", "return to the revision whose `hash` begins so, as status and history print it")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show what would change, and change nothing")
	_ = command.RegisterFlagCompletionFunc("to", cobra.NoFileCompletions) // the flag exists
	return command
}

func (a *app) planRollback(command *cobra.Command, name, to string) error {
	planned, err := withSite(a, command, func(site *agent.Site) (agent.Plan, error) {
		return site.PlanRollback(command.Context(), name, to)
	})
	if err != nil {
		return err
	}
	a.printProblems(nil, planned.Warnings)
	a.show(planned, func() { a.printPlan(planned) })
	return nil
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop NAME",
		Short: "Stop a workload, and keep it stopped until resume or deploy NAME",
		Args:  oneName,
		RunE: a.obey((*agent.Site).Stop, func(r agent.Result) {
			a.out.line(plain, "%s stays stopped until `refit resume %[1]s` or `refit deploy %[1]s`", r.Name)
		}),
	}
}

// obey runs a command that sets a hold on one workload and carries it out.
func (a *app) obey(
	hold func(*agent.Site, context.Context, string) (agent.Outcome, error), confirm func(agent.Result),
) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		outcome, err := withSite(a, command, func(site *agent.Site) (agent.Outcome, error) {
			return hold(site, command.Context(), args[0])
		})
		if err != nil {
			return err
		}
		a.printProblems(nil, outcome.Warnings)
		a.show(outcome, func() {
			for _, r := range outcome.Workloads {
				switch {
				case r.Error != "":
					a.printFailure(r)
				case r.Name == args[0]:
					confirm(r)
				case r.Action != "":
					a.out.line(plain, "%s was %s with it", r.Name, actionNamed(r.Action).past)
				}
			}
		})
		return failureIf(outcome.Failed())
	}
}

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause [NAME]",
		Short: "Keep refit from changing a workload, or the agent from changing anything",
		Long: `Leave a workload as it is: neither the agent nor a deploy that does not name it touches it.
Without a name, pause the site's agent; deploy then still works. Nothing is stopped.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			name := optionalName(args)
			paused, err := withSite(a, command, func(site *agent.Site) (string, error) {
				return cmp.Or(name, site.Name()), site.Pause(command.Context(), name)
			})
			if err != nil {
				return err
			}
			a.show(map[string]string{"paused": paused}, func() {
				if name == "" {
					a.out.line(plain, "the agent changes nothing in site %s until `refit resume`", paused)
				} else {
					a.out.line(plain, "%s is left as it is until `refit resume %[1]s`", name)
				}
			})
			return nil
		},
	}
}

func (a *app) resumeCommand() *cobra.Command {
	var emptyStorage bool
	command := &cobra.Command{
		Use:   "resume [NAME]",
		Short: "Lift a workload's pause, stop or rollback, or every hold in the site",
		Long: `Lift a workload's pause, stop or rollback, or every hold in the site.

refit does not start a workload without a disk or volume that it has had. With --empty-storage, its
next start goes on all the same, and what is missing is made anew.`,
		Args: func(command *cobra.Command, args []string) error {
			if emptyStorage {
				return oneName(command, args)
			}
			return cobra.MaximumNArgs(1)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			resumed, err := withSite(a, command, func(site *agent.Site) (agent.Resumed, error) {
				if emptyStorage {
					return site.ResumeWithEmptyStorage(command.Context(), args[0])
				}
				return site.Resume(command.Context(), optionalName(args))
			})
			if err != nil {
				return err
			}
			a.show(resumed, func() { a.printResumed(resumed) })
			return nil
		},
	}
	command.Flags().BoolVar(&emptyStorage, "empty-storage", false, "let the workload start without its missing disks and volumes")
	return command
}

func (a *app) printResumed(resumed agent.Resumed) {
	if resumed.Site {
		a.out.line(plain, "resumed the site")
	}
	for _, name := range resumed.Workloads {
		a.out.line(plain, "resumed %s", name)
	}
	for _, name := range resumed.EmptyStorage {
		a.out.line(yellow, "its next start does without the data of its %s", name)
	}
	switch {
	case resumed.AgentPaused:
		a.out.line(yellow, "the site is still paused; `refit resume` lifts that")
	case !resumed.Site && len(resumed.Workloads) == 0:
		a.out.line(plain, "nothing was held")
	case !resumed.AgentRunning:
		a.out.line(plain, "no agent is running; `refit deploy` applies what was held")
	}
}
