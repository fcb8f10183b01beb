//go:build linux

package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	goruntime "runtime"
	"strings"
	"syscall"
	"time"

	"refit/runtime"
	"refit/runtime/internal/tail"
)

// searchPath is systemd's own, so that a command is the same whether a shell, cron or the agent runs refit.
const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func environment() []string { return []string{"PATH=" + searchPath, "HOME=/root", "LANG=C.UTF-8"} }

func lookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(path.Join("/", name))
	}
	for dir := range strings.SplitSeq(searchPath, ":") {
		if program, err := exec.LookPath(path.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("this host has no program %q, and refit installs no packages", name)
}

// run runs a command as root. The end of the context kills it with its process group, and refit's own end kills it.
func run(ctx context.Context, command []string) (runtime.Result, error) {
	program, err := lookPath(command[0])
	if err != nil {
		return runtime.Result{ExitCode: runtime.ExitNotFound, Output: err.Error() + "\n"}, nil
	}
	// The kernel sends Pdeathsig when the thread ends.
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	var output tail.Buffer
	cmd := exec.CommandContext(ctx, program, command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = "/", environment(), &output, &output, 200*time.Millisecond
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	result := runtime.Result{Output: string(output)}
	switch {
	case ctx.Err() != nil && err != nil:
		return result, context.Cause(ctx)
	case cmd.ProcessState == nil:
		return runtime.Result{ExitCode: runtime.ExitNotFound, Output: err.Error() + "\n"}, nil
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.ExitCode = 128 + int(status.Signal())
	} else {
		result.ExitCode = status.ExitStatus()
	}
	return result, nil
}

// apply runs the instance's command, if it has one, and notes how that ended. An error is no verdict on it.
func (inst *instance) apply(ctx context.Context) error {
	const keptLines = 200
	if len(inst.Apply) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, inst.Timeout, runtime.ErrOverdue)
	defer cancel()
	result, err := run(ctx, inst.Apply)
	inst.Start.ExitCode, inst.Start.Output = result.ExitCode, string(tail.Lines([]byte(result.Output), keptLines))
	// Only the program is named, as arguments may hold a password.
	switch {
	case errors.Is(err, runtime.ErrOverdue):
		inst.Start.ExitCode = 128 + int(syscall.SIGKILL)
		inst.Start.Failure = fmt.Sprintf("its apply, `%s`, did not end within %s, which `ready: {timeout: ...}` sets", inst.Apply[0], inst.Timeout)
	case err != nil:
		return err
	case result.ExitCode != 0:
		inst.Start.Failure = fmt.Sprintf("its apply, `%s`, exited with code %d", inst.Apply[0], result.ExitCode)
	}
	return nil
}

// running returns the instance as it is now, if it runs and has no start under way.
func (d *driver) running(ctx context.Context, wanted runtime.Instance) (runtime.Instance, error) {
	instances, err := d.List(ctx, wanted.Name)
	for _, inst := range instances {
		if inst.ID == wanted.ID && inst.Health == runtime.HealthStarting {
			return inst, errors.New(inst.HealthOutput)
		} else if inst.ID == wanted.ID && inst.State == runtime.Running {
			return inst, nil
		}
	}
	if err == nil {
		err = fmt.Errorf("%s is not running", wanted.Name)
	}
	return runtime.Instance{}, err
}

// Exec runs the command on the host, which is all the inside that such an instance has.
func (d *driver) Exec(ctx context.Context, inst runtime.Instance, command []string) (runtime.Result, error) {
	if _, err := d.running(ctx, inst); err != nil {
		return runtime.Result{}, err
	}
	return run(ctx, command)
}

func (d *driver) ReadFileEnd(_ context.Context, _ runtime.Instance, target string, limit int) (end []byte, size int64, err error) {
	err = at(target, func(p *place) error {
		if len(p.missing) > 0 {
			return os.ErrNotExist
		}
		root, err := os.OpenRoot(p.procPath("."))
		if err != nil {
			return err
		}
		defer root.Close()
		end, size, err = tail.File(root, p.name, limit)
		return err
	})
	return end, size, err
}
