//go:build linux

package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"refit/runtime"
	"refit/runtime/internal/tail"
	"refit/runtime/process/internal/supervise"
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
	return runTask(ctx, t)
}

func (d *driver) Exec(ctx context.Context, inst runtime.Instance, command []string) (runtime.Result, error) {
	rec, err := d.running(ctx, inst)
	if err != nil {
		return runtime.Result{}, err
	}
	t := rec.task(d.store.dataDir(rec.Tag.Name))
	t.Command = command
	return runTask(ctx, t)
}

// runTask runs the task through a runner, which ends the command and all that it forked as soon as its control
// socket closes. That happens when the context ends, and also when refit is killed.
func runTask(ctx context.Context, t supervise.Task) (runtime.Result, error) {
	if len(t.Command) == 0 {
		return runtime.Result{}, errors.New("the command is empty")
	}
	var output tail.Buffer
	cmd, control, err := spawn(&output, nil, supervise.RunnerName)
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
