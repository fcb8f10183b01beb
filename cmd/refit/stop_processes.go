package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/runtime/process"
)

func (a *app) stopProcessesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop-processes",
		Short: "Stop every site's processes in order, at shutdown",
		Long: `Stop the processes of every site on this host, whatever its state folder. Each gets its
stop_signal and stop_grace_period, after the processes that depend on it have stopped. Root
also stops those of other users. It sets no hold, so an agent or a deploy starts them again.

refit-processes.service runs it when the host shuts down. To keep one workload stopped, use
"refit stop NAME".`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			surviveLostReader()
			if flags := command.Flags(); flags.Changed("config") || flags.Changed("state") {
				return usageError{errors.New("stop-processes stops those of every site, and takes neither --config nor --state; `refit stop NAME` stops one workload")}
			}
			sites, err := process.Supervised()
			if err != nil {
				return err
			}
			return a.stopProcesses(command.Context(), sites)
		},
	}
}

func (a *app) stopProcesses(ctx context.Context, sites []process.SupervisedSite) error {
	logger := a.logger(false)
	config := agent.Config{Engines: engines, Report: func(e agent.Event) { logEvent(logger, e) }}
	var stopping sync.WaitGroup
	errs, asked := make([]error, len(sites)), map[uint32]bool{}
	for i, site := range sites {
		switch {
		case int(site.UID) == os.Geteuid():
			stopping.Go(func() { errs[i] = agent.StopProcesses(ctx, config, site.StateDir) })
		case os.Geteuid() == 0 && !asked[site.UID]:
			asked[site.UID] = true
			stopping.Go(func() { errs[i] = a.stopProcessesAs(ctx, site.UID, site.GID) })
		}
	}
	stopping.Wait()
	return errors.Join(errs...)
}

// stopProcessesAs runs the command again as another user, as root must not act on what a user's state folder says.
func (a *app) stopProcessesAs(ctx context.Context, uid, gid uint32) error {
	child := exec.CommandContext(ctx, "/proc/self/exe", "stop-processes", "--output", a.output)
	child.Dir, child.Stderr = "/", os.Stderr
	child.Env = []string{"JOURNAL_STREAM=" + os.Getenv("JOURNAL_STREAM")} // root's may hold credentials
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: uid, Gid: gid}}
	if err := child.Run(); err != nil {
		return fmt.Errorf("stopping the processes of user %d: %w", uid, err)
	}
	return nil
}
