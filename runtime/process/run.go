//go:build linux

package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/tail"
)

func (d *driver) Check(ctx context.Context, rev runtime.Revision, command []string, limit time.Duration) (runtime.Result, error) {
	rec, err := newRecord(rev)
	if err != nil {
		return runtime.Result{}, err
	}
	t := rec.task(d.store.scratchDir(rec.ID))
	t.Command, t.Scratch = command, true
	ctx, cancel := context.WithTimeoutCause(ctx, limit, runtime.ErrOverdue)
	defer cancel()
	return t.run(ctx)
}

func (d *driver) Exec(ctx context.Context, inst runtime.Instance, command []string) (runtime.Result, error) {
	rec, err := d.running(ctx, inst)
	if err != nil {
		return runtime.Result{}, err
	}
	t := rec.task(d.store.dataDir(rec.Tag.Name))
	t.Command = command
	return t.run(ctx)
}

// run runs the task through a runner, which ends the command and all that it forked as soon as its control
// socket closes. That happens when the context ends, and also when refit is killed.
func (t task) run(ctx context.Context) (runtime.Result, error) {
	if len(t.Command) == 0 {
		return runtime.Result{}, errors.New("the command is empty")
	}
	var output tail.Buffer
	cmd, control, err := spawn(&output, nil, runnerName)
	if err != nil {
		return runtime.Result{}, err
	}
	defer control.Close()
	defer context.AfterFunc(ctx, func() { _ = control.Close() })()

	var exitCode int
	if err = json.NewEncoder(control).Encode(t); err == nil {
		err = json.NewDecoder(control).Decode(&exitCode)
	}
	waitErr := cmd.Wait()
	result := runtime.Result{ExitCode: exitCode, Output: string(output)}
	switch {
	case err != nil && ctx.Err() != nil:
		return result, context.Cause(ctx)
	case err != nil:
		return result, fmt.Errorf("run %q: %w", t.Command[0], errors.Join(err, waitErr))
	}
	return result, nil
}

// runTask is the runner's main function.
func runTask(control io.ReadWriter, output *os.File) int {
	return serve(control, func(abandoned context.Context, t task) int {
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

func (t task) runUntil(abandoned context.Context, output *os.File) (exitCode int) {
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
