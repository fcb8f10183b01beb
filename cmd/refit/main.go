// Command refit keeps a host's containers, VMs and processes running the configuration that a directory describes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	_ "refit/internal/headroom" // for a quicker start
	"refit/runtime"
	"refit/runtime/bridge"
	"refit/runtime/docker"
	"refit/runtime/libvirt"
	"refit/runtime/lxd"
	"refit/runtime/machine"
	"refit/runtime/process"
	"refit/runtime/system"
	"refit/spec"
)

var engines = map[spec.Kind]func(runtime.Site) runtime.Driver{
	spec.KindContainer: docker.New,
	spec.KindLXD:       lxd.New,
	spec.KindMachine:   machine.New,
	spec.KindProcess:   process.New,
	spec.KindSystem:    system.New,
	spec.KindVM:        libvirt.New,
}

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

const (
	exitFailure     exitStatus = 1
	exitUsage       exitStatus = 2
	exitDifferences exitStatus = 3
	exitInterrupted exitStatus = 130
)

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// usageError is a command line that cannot be right, whatever the directory holds.
type usageError struct{ error }

// A process's supervisor is this binary too, but never gets here: see runtime/process/internal/supervise.
func main() {
	machine.RunInstaller()
	bridge.Watchdog()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(int(run(ctx, os.Args[1:])))
}

func run(ctx context.Context, args []string) exitStatus {
	a := &app{out: newPrinter(os.Stdout), log: newPrinter(os.Stderr)}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)

	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return status
	case ctx.Err() != nil:
		a.log.line(plain, "interrupted; `refit status` shows where things stand")
		return exitInterrupted
	case !a.started || errors.As(err, new(usageError)):
		a.log.lines(red, "refit: "+err.Error())
		a.log.line(plain, "Run `%s --help` for usage.", command.CommandPath())
		return ownFailure(command, exitUsage)
	}
	a.fail(err)
	return ownFailure(command, exitFailure)
}

// surviveLostReader keeps a closed pipe from killing refit between a stop and a start.
func surviveLostReader() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
