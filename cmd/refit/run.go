package main

import (
	"github.com/spf13/cobra"

	"refit/agent"
	"refit/runtime"
)

func (a *app) runCommand() *cobra.Command {
	var flags commandFlags
	var fromDirectory bool
	command := &cobra.Command{
		Use:   "run NAME [-- COMMAND...]",
		Short: "Run a job now, or a command in a throw-away instance of a workload",
		Long: `With a command, run it in a throw-away container or process that has the workload's files, secrets,
volumes and networks, and none of its ports. The workload need not be running. The command takes the
place of the image's entrypoint, and what it writes to a volume stays.

It uses the revision that is deployed, or the directory's if there is none or the workload is a job.
The exit status is the command's, or 125 if refit itself failed. Secrets are not masked in the output.

Without a command, run a job now, as the directory describes it. Its output is shown with secrets
masked, and the exit status is the job's. Ctrl-C leaves it running.`,
		Example: `  refit run backup
  refit run app -- ./manage.py migrate
  refit run db -- sh`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				return a.runJob(command, args[0])
			}
			return a.attached(command, flags, args[1:], func(site *agent.Site, c runtime.Command) (int, error) {
				return site.RunCommand(command.Context(), args[0], fromDirectory, c)
			})
		},
	}
	flags.addTo(command)
	command.Flags().BoolVar(&fromDirectory, "desired", false, "give the command the directory's revision, even if another is deployed")
	return command
}
