//go:build linux

package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"refit/runtime"
	"refit/runtime/process/internal/runas"
	"refit/runtime/process/internal/supervise"
)

var _ interface {
	runtime.Attacher
	runtime.Runner
} = (*driver)(nil)

func (d *driver) Attach(ctx context.Context, inst runtime.Instance, command runtime.Command) (int, error) {
	rec, err := d.running(ctx, inst)
	if err != nil {
		return 0, err
	}
	if err := runas.CheckUser(rec.Process.User); err != nil {
		return 0, err
	}
	return d.attach(ctx, rec, command)
}

func (d *driver) Run(ctx context.Context, _ string, rev runtime.Revision, command runtime.Command) (int, error) {
	rec, err := newRecord(rev)
	if err != nil {
		return 0, err
	}
	inUse, err := d.store.joinData(rev.Name, rec.Process.User)
	if err == nil && !inUse {
		err = d.store.giveData(rev.Name, rec.Process.User)
	}
	if err != nil {
		return 0, err
	}
	return d.attach(ctx, rec, command)
}

// RemoveRun has nothing to do, as a runner ends its command when refit has gone.
func (*driver) RemoveRun(context.Context, string) error { return nil }

// attach runs the command through a runner. That bears no mark, so no stop of the workload reaches it.
func (d *driver) attach(ctx context.Context, rec record, command runtime.Command) (exitCode int, err error) {
	if command.User != "" {
		return 0, errors.New("a command runs as the process's own user; drop --user")
	}
	policy, _ := parsePolicy(rec.Process.Lifecycle) // newRecord has accepted it
	order := supervise.AttachOrder{Task: rec.task(d.store.dataDir(rec.Tag.Name)), Policy: policy, Terminal: command.Terminal != nil}
	order.Task.Command = command.Program()
	connect := connectPipes
	if order.Terminal {
		connect, order.Task.Environment = connectTerminal, map[string]string{"TERM": command.Terminal.Type}
		maps.Copy(order.Task.Environment, rec.Process.Environment)
	}
	ours, theirs, err := connect(command)
	defer ours.close()
	if err != nil {
		theirs.close()
		return 0, err
	}
	cmd, control, err := spawn(nil, []*os.File{theirs.in, theirs.out, theirs.err}, supervise.RunnerName, rec.Tag.Name)
	if theirs.close(); err != nil {
		return 0, err
	}
	defer control.Close()

	outputs, running := errgroup.WithContext(ctx)
	abandon := context.AfterFunc(running, func() {
		if _ = control.Close(); order.Terminal {
			ours.close() // a shell ignores SIGTERM, and ends at a hang-up
		}
	})
	defer abandon()
	outputs.Go(func() error { return copyOutput(command.Stdout, ours.out) })
	if order.Terminal {
		go command.Terminal.Follow(running, func(size runtime.WindowSize) { _ = resize(ours.in, size) }) // it may have ended
	} else {
		outputs.Go(func() error { return copyOutput(command.Stderr, ours.err) })
	}
	go func() {
		if _, _ = io.Copy(ours.in, command.Stdin); !order.Terminal { // a command need not read all of it
			_ = ours.in.Close()
		}
	}()

	if err = json.NewEncoder(control).Encode(order); err == nil {
		err = json.NewDecoder(control).Decode(&exitCode)
	}
	if waitErr := cmd.Wait(); err != nil {
		err = fmt.Errorf("run %q: %w", order.Task.Command[0], errors.Join(err, waitErr))
	}
	// A stream stays open if it was handed to a process outside the process tree.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, ours.close) })()
	outputErr := outputs.Wait()
	return exitCode, cmp.Or(ctx.Err(), outputErr, err)
}

// copyOutput closes from when it is done, so that a command whose reader has gone learns of that.
func copyOutput(to io.Writer, from *os.File) error {
	defer from.Close()
	_, err := io.Copy(to, struct{ io.Reader }{from})
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "read" {
		return nil // this is how a terminal ends
	}
	return err
}

// streams are one side's ends of a command's standard files.
type streams struct{ in, out, err *os.File }

// The command never gets refit's own files, as another user could go on using root's terminal.

func connectPipes(runtime.Command) (ours, theirs streams, err error) {
	var errs [3]error
	theirs.in, ours.in, errs[0] = os.Pipe()
	ours.out, theirs.out, errs[1] = os.Pipe()
	ours.err, theirs.err, errs[2] = os.Pipe()
	return ours, theirs, errors.Join(errs[:]...)
}

func connectTerminal(command runtime.Command) (ours, theirs streams, err error) {
	blocking, terminal, err := pty.Open()
	if err != nil {
		return ours, theirs, fmt.Errorf("open a terminal: %w", err)
	}
	defer blocking.Close()
	theirs = streams{in: terminal, out: terminal, err: terminal}
	// Only a file that was non-blocking from the start can be closed while it is read.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return ours, theirs, err
	}
	err = unix.SetNonblock(fd, true)
	master := os.NewFile(uintptr(fd), blocking.Name())
	return streams{in: master, out: master, err: master}, theirs, cmp.Or(err, resize(master, command.Terminal.Size))
}

func resize(terminal *os.File, size runtime.WindowSize) error {
	conn, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
	return cmp.Or(closed, err)
}

func (s streams) close() {
	for _, file := range []*os.File{s.in, s.out, s.err} {
		_ = file.Close() // which may be nil, or closed already
	}
}
