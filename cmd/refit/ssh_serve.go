package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/remote"
)

// A login brings no environment, so the host's side of --ssh takes the settings of refit's units, and has a default key.
const (
	hostSettings = "/etc/default/refit"
	hostKey      = "/etc/refit.key"
)

func (a *app) serveSSHCommand() *cobra.Command {
	var brought, temporary bool
	command := &cobra.Command{
		Use:    remote.ServeCommand,
		Short:  "Answer another machine's --ssh on standard input and output",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// The end of a login sends these, and must not cut a change short.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGTERM, syscall.SIGPIPE)
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
			defer stop()
			if temporary {
				if program, err := os.Executable(); err != nil || os.Remove(program) != nil {
					return errors.New("cannot remove the temporary copy of refit")
				}
			}
			if err := a.takeHostSettings(); err != nil {
				return err
			}
			config, err := a.config(command, nil)
			if err != nil {
				return err
			}
			server := remote.Server{Config: config, Version: buildVersion(), Prefix: remote.Prefix, Detach: remote.EnterScope}
			if brought {
				server.Program = "/proc/self/exe"
			}
			return server.Serve(ctx, os.Stdin, os.Stdout)
		},
	}
	command.Flags().BoolVar(&brought, "brought", false, "this program was sent, and a deploy keeps it")
	command.Flags().BoolVar(&temporary, "temporary", false, "remove this program's file")
	return command
}

func (a *app) takeHostSettings() error {
	settings, err := dotenv.Read(hostSettings)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s cannot be read as lines of NAME=value", hostSettings) // the error may quote a credential
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	a.stateDir, a.identity = cmp.Or(a.stateDir, settings["REFIT_STATE"]), cmp.Or(a.identity, hostIdentity())
	return nil
}

// hostIdentity is the key for a directory that --ssh has sent, or "".
func hostIdentity() string {
	if settings, _ := dotenv.Read(hostSettings); settings["REFIT_IDENTITY"] != "" { // --ssh reports an error
		return settings["REFIT_IDENTITY"]
	}
	if _, err := os.Stat(hostKey); err != nil {
		return ""
	}
	return hostKey
}
