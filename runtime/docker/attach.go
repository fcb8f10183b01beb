package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"refit/runtime"
)

var _ runtime.Attacher = (*driver)(nil)

func (d *driver) Attach(ctx context.Context, inst runtime.Instance, command runtime.Command) (int, error) {
	return ask(ctx, d, func(e *engine) (int, error) {
		before, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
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
		if err != nil && command.User != "" { // Podman's reason does not reach the client
			return 0, fmt.Errorf("exec: %w; check that the image has the user %s", err, command.User)
		} else if err != nil {
			return 0, fmt.Errorf("exec: %w", err)
		}
		defer streams.Close()
		err = relay(ctx, streams, command, func(ctx context.Context, size container.ResizeOptions) error {
			return e.ContainerExecResize(ctx, exec.ID, size)
		})
		if err != nil {
			e.endExec(ctx, exec.ID, options.Tty)
			return 0, err
		}
		code, err := e.exitCode(ctx, exec.ID)
		if err != nil && ctx.Err() == nil { // the engine forgets a command when its container ends
			if now, gone := e.ContainerInspect(ctx, inst.ID); cerrdefs.IsNotFound(gone) || gone == nil && (!now.State.Running || now.State.StartedAt != before.State.StartedAt) {
				err = fmt.Errorf("the container ended while the command ran; `refit logs %s` shows why, and `refit run %[1]s -- COMMAND` outlasts it", inst.Name)
			}
		}
		return code, err
	})
}

// endExec signals a command that nobody listens to any more. The engines have no call for that and would let it run on,
// so this works only where refit can see and signal the container's processes.
func (e *engine) endExec(ctx context.Context, id string, terminal bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	exec, err := e.ContainerExecInspect(ctx, id)
	if err != nil || !exec.Running || exec.Pid <= 1 || !inContainer(exec.Pid, exec.ContainerID) {
		return
	}
	target, signal := exec.Pid, syscall.SIGTERM
	if group, _ := syscall.Getpgid(exec.Pid); group == exec.Pid {
		target = -group
	}
	if terminal {
		signal = syscall.SIGHUP // a shell ignores the other
	}
	_ = syscall.Kill(target, signal)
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
