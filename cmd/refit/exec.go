package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/runtime"
)

// exitRefitFailed is refit's own failure in a command that passes another's exit status on. Docker and env(1) use it so too.
const exitRefitFailed exitStatus = 125

// passesStatus is the annotation of such a command.
const passesStatus = "passes-status"

// ownFailure is the status with which refit itself fails in this command.
func ownFailure(command *cobra.Command, usual exitStatus) exitStatus {
	if command.Annotations[passesStatus] != "" {
		return exitRefitFailed
	}
	return usual
}

func (a *app) execCommand() *cobra.Command {
	var flags commandFlags
	command := &cobra.Command{
		Use:   "exec NAME [-- COMMAND...]",
		Short: "Run a command, or a shell, in a running workload",
		Long: `Run a command in a running container, process or LXD instance. Without a command, start a shell.

The exit status is the command's, or 125 if refit itself failed. Secrets are not masked in the output.`,
		Example: `  refit exec db
  refit exec db -- pg_dump -U postgres shop > shop.sql`,
		RunE: func(command *cobra.Command, args []string) error {
			return a.attached(command, flags, args[1:], func(site *agent.Site, c runtime.Command) (int, error) {
				return site.Exec(command.Context(), args[0], c)
			})
		},
	}
	flags.addTo(command)
	return command
}

// commandFlags are those that exec and run share.
type commandFlags struct {
	noTerminal bool
	user       string
}

func (f *commandFlags) addTo(command *cobra.Command) {
	command.Args, command.Annotations = nameAndCommand, map[string]string{passesStatus: "yes"}
	command.Flags().BoolVarP(&f.noTerminal, "no-tty", "T", false, "give the command no terminal, even if refit has one")
	command.Flags().StringVarP(&f.user, "user", "u", "", "run it as this `user[:group]` of the container (default the workload's own)")
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; a command and its flags go after `--`", err)
	})
}

// nameAndCommand insists on the `--`, without which refit would take the -c of `sh -c` for its own.
func nameAndCommand(command *cobra.Command, args []string) error {
	switch dash := command.ArgsLenAtDash(); {
	case len(args) == 0 || dash == 0 || args[0] == "":
		return fmt.Errorf("%s takes the name of one workload", command.Name())
	case len(args) > 1 && dash != 1:
		return fmt.Errorf("put `--` before the command, as in `refit %s %s -- %s`", command.Name(), args[0], args[1])
	case len(args) == 1 && dash == 1 || len(args) > 1 && args[1] == "":
		return errors.New("there is no command after `--`")
	}
	return nil
}

// attached connects a command to refit's own streams, and ends with its exit status.
func (a *app) attached(command *cobra.Command, flags commandFlags, args []string, run func(*agent.Site, runtime.Command) (int, error)) error {
	if a.json() {
		return usageError{errors.New("the output is the command's own, so there is no JSON; drop --output")}
	}
	// Progress is never redrawn, as the command may be using the terminal.
	log := *a.log
	log.terminal = false
	site, err := a.open(command, (&progress{p: &log, working: map[string]activity{}}).report)
	if err != nil {
		return err
	}
	surviveLostReader() // so that a throw-away instance is still removed
	c := runtime.Command{Args: args, User: flags.user, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if !flags.noTerminal {
		defer useTerminal(&c)()
	}
	switch code, err := run(site, c); {
	case command.Context().Err() != nil:
		return exitInterrupted
	case errors.Is(err, syscall.EPIPE): // as in `refit exec ... | head`
		return exitStatus(128 + syscall.SIGPIPE)
	case err != nil || code == 0:
		return err
	default:
		return exitStatus(code)
	}
}
