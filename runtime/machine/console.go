package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/machine/internal/bmc"
)

const (
	consoleRetry = 5 * time.Second
	longestLine  = 4 << 10
)

// inBackground runs work until stop is called, which waits for it.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	worker.Go(func() { work(ctx) })
	return func() { cancel(); worker.Wait() }
}

// captureConsole copies a server's serial console to the machine's log.
func (d *driver) captureConsole(ctx context.Context, s *server, controller bmc.BMC, machine string) (stop func()) {
	described := *s
	return inBackground(ctx, func(ctx context.Context) { d.copyConsole(ctx, &described, controller, machine) })
}

// followConsole does so for the server of an instance.
func (d *driver) followConsole(ctx context.Context, inst runtime.Instance) (stop func()) {
	return inBackground(ctx, func(ctx context.Context) {
		all, _ := d.servers() // Logs reports the error
		if s := all.having(d.site.Name, inst.ID); s != nil {
			if controller, err := d.contact(ctx, s, all); err == nil {
				d.copyConsole(ctx, s, controller, inst.Name)
			}
		}
	})
}

// copyConsole goes on until the context ends. A BMC has one console, so one refit copies it and the others read the log.
func (d *driver) copyConsole(ctx context.Context, s *server, controller bmc.BMC, machine string) {
	if os.MkdirAll(d.locksDir, 0o700) != nil {
		return
	}
	lock := flock.New(filepath.Join(d.locksDir, s.MAC+".console"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, pollEvery); err != nil {
		return
	}
	lines := &lineWriter{log: d.log(machine)}
	defer lines.flush()
	for failures := 0; ; failures++ {
		err := controller.Console(ctx, lines)
		if err != nil && ctx.Err() == nil && failures == 0 {
			lines.log.step(s.Name, "no serial console: "+err.Error())
		}
		// A login that is refused again and again locks the user out.
		if errors.Is(err, bmc.ErrUnsupported) || errors.Is(err, bmc.ErrLogin) ||
			!wait.Sleep(ctx, wait.Backoff{First: consoleRetry, Max: time.Minute}.Delay(failures)) {
			return
		}
	}
}

// lineWriter adds what it is given to a log, line by line.
type lineWriter struct {
	log  logFile
	line []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for _, b := range p {
		if w.line = append(w.line, b); b == '\n' || len(w.line) >= longestLine {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	w.log.add(string(w.line))
	w.line = w.line[:0]
}
