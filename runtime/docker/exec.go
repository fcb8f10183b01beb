package docker

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/internal/tail"
)

func (d *driver) Exec(ctx context.Context, inst runtime.Instance, command []string) (runtime.Result, error) {
	return ask(ctx, d, func(e *engine) (result runtime.Result, err error) {
		if _, err := e.inspectOurs(ctx, inst.ID); err != nil {
			return result, err
		}
		exec, err := e.ContainerExecCreate(ctx, inst.ID, container.ExecOptions{Cmd: command, AttachStdout: true, AttachStderr: true})
		if err != nil {
			return result, fmt.Errorf("exec: %w", err)
		}
		streams, err := e.ContainerExecAttach(ctx, exec.ID, container.ExecAttachOptions{})
		if err != nil {
			return result, fmt.Errorf("exec: %w", err)
		}
		defer streams.Close()
		if result.Output, err = collect(ctx, streams); err != nil {
			return result, err
		}
		result.ExitCode, err = e.exitCode(ctx, exec.ID)
		return result, err
	})
}

// exitCode waits for an exec to end. It polls, as a command's streams can close before it ends and the API has
// no wait.
func (e *engine) exitCode(ctx context.Context, execID string) (int, error) {
	for {
		exec, err := e.ContainerExecInspect(ctx, execID)
		if err != nil || !exec.Running {
			return exec.ExitCode, err
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return 0, ctx.Err()
		}
	}
}

// collect reads both streams to their end, and returns the last of it.
func collect(ctx context.Context, streams types.HijackedResponse) (string, error) {
	defer context.AfterFunc(ctx, streams.Close)() // a hijacked connection ignores its context
	var output tail.Buffer
	_, err := stdcopy.StdCopy(&output, &output, streams.Reader)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return string(output), err
}
