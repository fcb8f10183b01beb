package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/spec"
)

func (a *app) deployCommand() *cobra.Command {
	var opts agent.Options
	var ssh sshFlags
	var install installFlags
	var yes bool
	command := &cobra.Command{
		Use:   "deploy [NAME...]",
		Short: "Change the host's workloads until they match the directory",
		Long: `Create, replace, reload, start and remove workloads until the host matches the directory, and wait
until each is ready. If a new revision fails, refit rolls it back, unless its image changed or
on_failure says otherwise. If you edit the directory meanwhile, deploy switches to the new version.

If you name workloads, it deploys only those, and undoes a "refit stop" or "refit rollback" of them.

With --adopt, a new workload replaces the container that it was imported from, or the container or
libvirt domain that has its name. refit stops that original, and removes it once the workload is ready.
If the workload fails, refit puts the original back. Volumes and disks are kept; what a container
wrote outside its volumes is not. Kolla's systemd unit for the container is disabled, and is put back
with the original.

With --install, it writes the image of each named machine to a server, which erases that server's disk.
It first lists the servers and disks that it may erase, and asks. A machine that needs no install is
deployed as usual, unless you add --reinstall. No other command writes an image.

With --ssh, it validates every host that the directory lists, and then deploys on each in turn.
The first failure stops the rest.`,
		RunE: func(command *cobra.Command, names []string) (err error) {
			if opts.Installs, err = a.confirmInstalls(command, names, install, ssh, yes); err != nil {
				return err
			}
			return a.deploy(command, names, opts, ssh)
		},
	}
	addDeployFlags(command, &opts)
	ssh.add(command)
	command.Flags().BoolVar(&install.on, "install", false, "write the named machines' images, which erases a disk for each")
	command.Flags().BoolVar(&install.again, "reinstall", false, "with --install, also erase a machine that needs no install")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "with --install, do not ask")
	command.Flags().BoolVar(&opts.Adopt, "adopt", false, "let new workloads replace containers and domains that refit did not make")
	command.Flags().BoolVar(&opts.LeaveData, "leave-data", false, "with --adopt, go on even where a workload would not have all of the original's data")
	command.Flags().BoolVar(&opts.Prune, "prune", false, "also carry out removals that look like an accident, such as of most of the site")
	a.addRenameFlag(command)
	return command
}

func (a *app) reconfigureCommand() *cobra.Command {
	opts := agent.Options{ExistingOnly: true}
	var ssh sshFlags
	command := &cobra.Command{
		Use:   "reconfigure [NAME...]",
		Short: "Deploy only to workloads that already exist; never create or remove",
		RunE:  func(command *cobra.Command, names []string) error { return a.deploy(command, names, opts, ssh) },
	}
	addDeployFlags(command, &opts)
	ssh.add(command)
	command.Flags().BoolVar(&opts.Force, "force", false, "replace workloads even if nothing has changed; a job runs again only if you name it")
	return command
}

func addDeployFlags(command *cobra.Command, opts *agent.Options) {
	command.Flags().BoolVar(&opts.NoWait, "no-wait", false, "return once workloads have started, without waiting until they are ready")
	command.Flags().BoolVar(&opts.Pull, "pull", false, "pull images first, in case a tag has moved")
}

func (a *app) deploy(command *cobra.Command, names []string, opts agent.Options, ssh sshFlags) error {
	if opts.Names = names; ssh.on {
		return a.deployBySSH(command, ssh, opts)
	}
	outcome, err := withSite(a, command, func(site *agent.Site) (agent.Outcome, error) {
		return site.Deploy(command.Context(), opts)
	})
	if err != nil {
		return err
	}
	a.printProblems(outcome.Errors, outcome.Warnings)
	a.show(outcome, func() { a.printOutcome(outcome) })
	return failureIf(outcome.Failed())
}

// printOutcome gives what went wrong or was left undone, and then one line for the whole.
func (a *app) printOutcome(outcome agent.Outcome) {
	for _, r := range outcome.Workloads {
		a.printTrouble(r.Name, r)
	}
	a.out.line(plain, "%s", outcomeSummary(outcome.Workloads))
	if outcome.AgentPaused {
		a.out.line(yellow, "the agent is paused; `refit resume` lets it go on")
	}
}

func (a *app) printTrouble(name string, r agent.Result) {
	if r.Error != "" {
		a.printFailureAs(name, r)
	} else if r.Held != "" {
		a.out.line(yellow, "%s: %s", name, r.Held)
	}
}

func outcomeSummary(results []agent.Result) string {
	names := map[string][]string{}
	for _, r := range results {
		group := "unchanged"
		switch {
		case r.Error != "" && (r.Held == "" || r.Kind != spec.KindMachine): // one that waits for an install has both
			group = "failed"
		case r.Held != "":
			group = "held"
		case r.Action != "":
			group = actionNamed(r.Action).past
		}
		names[group] = append(names[group], r.Name)
	}

	var parts []string
	for _, action := range actions {
		parts = tally(parts, action.past, names[action.past])
	}
	parts = tally(tally(parts, "failed", names["failed"]), "held", names["held"])
	if len(parts) == 0 {
		parts = []string{"nothing to do"}
	}
	if n := len(names["unchanged"]); n > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", n))
	}
	return strings.Join(parts, ", ")
}

func (a *app) printFailure(r agent.Result) { a.printFailureAs(r.Name, r) }

func (a *app) printFailureAs(name string, r agent.Result) {
	a.out.line(red, "%s: %s", name, r.Error)
	a.out.quote(r.Output)
	switch {
	case r.RolledBack:
		a.out.line(plain, "    rolled back to %s, which is %s", short(r.Running), r.State)
	case r.State == "ready":
		a.out.line(plain, "    it keeps running revision %s", short(r.Running))
	case len(r.Output) > 0 && r.Action != "" && r.Running != "":
		a.out.line(plain, "    it is left as it is; `refit logs %s` shows all of its output", r.Name)
	}
}

func tally(parts []string, what string, names []string) []string {
	const mostNames = 4
	switch {
	case len(names) == 0:
		return parts
	case len(names) > mostNames:
		return append(parts, fmt.Sprintf("%d %s", len(names), what))
	}
	return append(parts, fmt.Sprintf("%d %s (%s)", len(names), what, strings.Join(names, ", ")))
}
