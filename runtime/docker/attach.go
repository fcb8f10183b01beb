package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"refit/runtime"
)

var _ runtime.Attacher = (*driver)(nil)

func (d *driver) Attach(ctx context.Context, inst runtime.Instance, command runtime.Command) (int, error) {
	return ask(ctx, d, func(e *engine) (int, error) {
		if _, err := e.inspectOurs(ctx, inst.ID); err != nil {
			return 0, err
		}
		if err := e.requireShell(ctx, inst.ID, command); err != nil {
			return 0, err
		}
		options := container.ExecOptions{Cmd: command.Program(), User: command.User, AttachStdin: true, AttachStdout: true, AttachStderr: true}
		if t := command.Terminal; t != nil {
			options.Tty, options.Env, options.ConsoleSize = true, []string{"TERM=" + t.Type}, &[2]uint{uint(t.Size.Rows), uint(t.Size.Columns)}
		}
		exec, err := e.ContainerExecCreate(ctx, inst.ID, options)
		if err != nil {
			return 0, fmt.Errorf("exec: %w", err)
		}
		streams, err := e.ContainerExecAttach(ctx, exec.ID, container.ExecAttachOptions{Tty: options.Tty, ConsoleSize: options.ConsoleSize})
		if err != nil {
			return 0, fmt.Errorf("exec: %w", err)
		}
		defer streams.Close()
		err = relay(ctx, streams, command, func(ctx context.Context, size container.ResizeOptions) error {
			return e.ContainerExecResize(ctx, exec.ID, size)
		})
		if err != nil {
			return 0, err
		}
		code, err := e.exitCode(ctx, exec.ID)
		if cerrdefs.IsNotFound(err) {
			err = errors.New("its container was removed while the command ran")
		}
		return code, err
	})
}

// requireShell looks for the shell, if one is to be run. The engines' own word on a missing one is hard to read.
func (e *engine) requireShell(ctx context.Context, id string, command runtime.Command) error {
	if len(command.Args) > 0 {
		return nil
	}
	if _, err := e.ContainerStatPath(ctx, id, command.Program()[0]); cerrdefs.IsNotFound(err) && !e.isGone(ctx, id) {
		return runtime.ErrNoShell
	}
	return nil // any other error comes again at the start
}

// relay connects a command that has started to its streams, until its output ends.
func relay(ctx context.Context, streams types.HijackedResponse, command runtime.Command, resize func(context.Context, container.ResizeOptions) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, streams.Close)() // a hijacked connection ignores its context
	go func() {
		_, _ = io.Copy(streams.Conn, command.Stdin) // a command need not read all of it
		_ = streams.CloseWrite()
	}()
	if t := command.Terminal; t != nil {
		go func() {
			set := func(size runtime.WindowSize) {
				_ = resize(ctx, container.ResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)}) // it may have ended
			}
			set(t.Size) // before API 1.42 a terminal starts without one
			t.Follow(ctx, set)
		}()
		_, err = io.Copy(command.Stdout, streams.Reader)
	} else {
		_, err = stdcopy.StdCopy(command.Stdout, command.Stderr, streams.Reader)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if lost, ok := errors.AsType[*net.OpError](err); ok && errors.Is(lost, syscall.ECONNRESET) {
		return nil // this is how the output ends when input is left unread
	}
	return err
}
