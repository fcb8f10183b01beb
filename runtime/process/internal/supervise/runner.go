//go:build linux

package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"refit/internal/statefile"
)

// runTask is the runner's main function.
func runTask(control io.ReadWriter, output *os.File) int {
	return serve(control, func(abandoned context.Context, t Task) int {
		exitCode := t.runUntil(abandoned, output)
		if t.Scratch {
			_ = statefile.RemoveTree(t.DataDir) // Purge takes what is left.
		}
		return exitCode
	})
}

// serve reads an order from the control socket, carries it out, and answers with its exit code.
func serve[Order any](control io.ReadWriter, run func(abandoned context.Context, order Order) (exitCode int)) int {
	abandoned, abandon := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer abandon()
	var order Order
	if err := json.NewDecoder(control).Decode(&order); err != nil {
		return 1
	}
	go func() {
		_, _ = io.Copy(io.Discard, control)
		abandon()
	}()
	exitCode := run(abandoned, order)
	if abandoned.Err() != nil || json.NewEncoder(control).Encode(exitCode) != nil {
		return 1
	}
	return 0
}

func (t Task) runUntil(abandoned context.Context, output *os.File) (exitCode int) {
	tree, err := startTree(t, writingTo(output))
	if err != nil {
		_, _ = fmt.Fprintln(output, err)
		return cannotStart
	}
	tree.awaitMain(abandoned)
	tree.kill()
	return tree.exitCode
}

// awaitMain waits for the main process to exit, or the context to end.
func (tree *processTree) awaitMain(ctx context.Context) {
	for !tree.exited && ctx.Err() == nil {
		select {
		case <-tree.changed:
			tree.reap()
		case <-ctx.Done():
		}
	}
}

// AttachOrder is what the driver sends to the runner of an operator's command.
type AttachOrder struct {
	Task     Task
	Policy   Policy
	Terminal bool
}

// inheritedStreams are those that the driver has passed to this runner.
func inheritedStreams() streams {
	open := func(fd int) *os.File {
		syscall.CloseOnExec(fd)
		return os.NewFile(uintptr(fd), "stream")
	}
	return streams{in: open(3), out: open(4), err: open(5)}
}

// runAttached is the main function of such a runner. When refit hangs up, it stops the command as a supervisor would.
func runAttached(control io.ReadWriter, files streams) int {
	return serve(control, func(abandoned context.Context, order AttachOrder) int {
		files.terminal = order.Terminal
		tree, err := startTree(order.Task, files)
		if err != nil {
			if _, _ = fmt.Fprintln(files.err, err); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOEXEC) {
				return cannotRun
			}
			return cannotStart
		}
		if tree.awaitMain(abandoned); !tree.exited {
			tree.stop(order.Policy)
		}
		tree.kill()
		return tree.exitCode
	})
}
