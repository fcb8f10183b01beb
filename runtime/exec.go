package runtime

import (
	"context"
	"errors"
	"io"
)

// ErrNoShell is returned for a Command without Args where the instance has no shell to run.
var ErrNoShell = errors.New("it has no shell")

// The exit codes of a command that never ran, as in a shell.
const (
	ExitCannotRun = 126
	ExitNotFound  = 127
)

// Command is what an operator wants to run, with the streams to connect it to.
type Command struct {
	// Args are empty for a shell.
	Args []string
	// User stands in for the workload's own. A driver that cannot do that returns an error.
	User string
	// Stdin is first read once the command has started, and its end is passed on. A read of it may outlast the call.
	Stdin io.Reader
	// Stdout and Stderr get their bytes unchanged. With a Terminal, Stdout gets all.
	Stdout, Stderr io.Writer
	Terminal       *Terminal
}

// Terminal asks for a pseudo-terminal.
type Terminal struct {
	// Type is the value for $TERM.
	Type string
	Size WindowSize
	// Resized has each later size.
	Resized <-chan WindowSize
}

// WindowSize counts characters.
type WindowSize struct{ Rows, Columns uint16 }

// Follow calls resize with each later size, until the context ends.
func (t *Terminal) Follow(ctx context.Context, resize func(WindowSize)) {
	for {
		select {
		case size := <-t.Resized:
			resize(size)
		case <-ctx.Done():
			return
		}
	}
}

// Program returns Args, or else the command that starts bash where there is one, and otherwise sh.
func (c Command) Program() []string {
	if len(c.Args) > 0 {
		return c.Args
	}
	return []string{"/bin/sh", "-c", "command -v bash >/dev/null 2>&1 && exec bash; exec /bin/sh"}
}

// Attacher is a Driver that can run an operator's command inside a running instance.
type Attacher interface {
	// Attach returns the command's exit code once it has ended and all its output is written. One that cannot be
	// started has ExitCannotRun or ExitNotFound. It returns early when the context ends or a write fails.
	// The caller holds no lock, and the command must not keep the instance from being replaced.
	Attach(ctx context.Context, inst Instance, command Command) (exitCode int, err error)
}

// Runner is a Driver that can run an operator's command in a throw-away instance.
type Runner interface {
	// Run runs the command as Attach does, with rev's files, its networks and the workload's real data, but with nothing
	// by which others find the workload. List never shows that instance, and no change of the workload touches it.
	// The id is a word that no other run has. When the context ends, the command is stopped as the workload would be.
	Run(ctx context.Context, id string, rev Revision, command Command) (exitCode int, err error)
	// RemoveRun stops and removes whatever is left of a run. The caller calls it after each Run, if need be
	// from a later refit. A run that is gone is no error.
	RemoveRun(ctx context.Context, id string) error
}
