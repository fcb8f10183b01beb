package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"refit/agent"
)

const shortestPullInterval = 10 * time.Second

func (a *app) agentCommand() *cobra.Command {
	var rescan time.Duration
	var verbose bool
	var listen string
	var repository agent.Repository
	var etcd etcdFlags
	command := &cobra.Command{
		Use:   "agent",
		Short: "Watch the directory and the engines, and deploy continuously",
		Long: `Watch the directory and the engines, and deploy continuously. It logs to standard error, as
JSON with -o json. Workloads outlive it: stopping or killing the agent restarts nothing.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			switch flags := command.Flags(); {
			case rescan <= 0 || repository.Interval <= 0:
				return usageError{errors.New("--rescan and --interval must be positive durations, such as 30s")}
			case a.pullInterval != 0 && a.pullInterval < shortestPullInterval:
				return usageError{fmt.Errorf("--pull-interval must be at least %s, as registries limit requests; write one such as 15m", shortestPullInterval)}
			case repository.URL == "" && slices.ContainsFunc([]string{"ref", "path", "interval"}, flags.Changed):
				return usageError{errors.New("--ref, --path and --interval need --git")}
			case repository.URL != "" && flags.Changed("config"):
				return usageError{errors.New("--git takes the place of --config; name a folder of the repository with --path")}
			case etcd.endpoints != "" && (repository.URL != "" || flags.Changed("config")):
				return usageError{errors.New("--etcd takes the place of --config and --git; publish the directory with `refit fleet push`")}
			}
			surviveLostReader()
			logger := a.logger(verbose)
			stopMonitor, err := a.startMonitor(command.Context(), listen, logger)
			if err != nil {
				return err
			}
			defer stopMonitor()
			site, err := a.openSource(command, repository, etcd, func(e agent.Event) { logEvent(logger, e) })
			if err != nil {
				return err
			}
			go returnIdleMemory(command.Context())
			return site.Run(command.Context(), rescan)
		},
	}
	command.Flags().DurationVar(&rescan, "rescan", 30*time.Second, "how often to read everything again, in case an event was lost")
	command.Flags().DurationVar(&a.pullInterval, "pull-interval", 0, "how often to pull the containers' image tags, and deploy those that have moved (default never)")
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "also log pulls, checks and waits")
	command.Flags().StringVar(&listen, "listen", "", "serve /metrics, /healthz and /status, read-only, at this `address`, such as 127.0.0.1:9477")
	command.Flags().StringVar(&repository.URL, "git", "", "follow the repository at this `URL`, in place of a directory")
	command.Flags().StringVar(&repository.Ref, "ref", "", "the `branch`, tag or commit to follow (default the repository's default branch)")
	command.Flags().StringVar(&repository.Path, "path", "", "the `folder` of the repository that holds refit.yaml (default its top)")
	command.Flags().DurationVar(&repository.Interval, "interval", time.Minute, "how often to ask the repository")
	a.addRenameFlag(command)
	etcd.add(command.Flags())
	return command
}

func (a *app) openSource(command *cobra.Command, repository agent.Repository, etcd etcdFlags, report func(agent.Event)) (*agent.Site, error) {
	if repository.URL == "" && !command.Flags().Changed("config") && etcd.endpoints+os.Getenv("REFIT_ETCD") != "" {
		return a.join(command, etcd, report)
	}
	if repository.URL == "" {
		return a.open(command, report)
	}
	config, err := a.config(command, report)
	if _, missing := os.Stat(repository.URL); missing == nil && err == nil { // git runs in another folder
		repository.URL, err = filepath.Abs(repository.URL)
	}
	if err != nil {
		return nil, err
	}
	return agent.Follow(command.Context(), config, repository)
}
