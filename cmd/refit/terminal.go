package main

import (
	"cmp"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"refit/runtime"
)

// useTerminal gives the command a terminal if all three of refit's streams are one. A redirected stream must get its own bytes, unchanged.
func useTerminal(c *runtime.Command) (restore func()) {
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if !term.IsTerminal(int(stream.Fd())) {
			return func() {}
		}
	}
	changed, resized, done := make(chan os.Signal, 1), make(chan runtime.WindowSize), make(chan struct{})
	signal.Notify(changed, syscall.SIGWINCH)
	go func() {
		for range changed {
			select {
			case resized <- windowSize():
			case <-done:
			}
		}
	}()
	raw := &rawTerminal{}
	c.Stdin, c.Stdout = raw, raw
	c.Terminal = &runtime.Terminal{Type: cmp.Or(os.Getenv("TERM"), "xterm"), Size: windowSize(), Resized: resized}
	return func() {
		signal.Stop(changed)
		close(changed)
		close(done)
		raw.restore()
	}
}

func windowSize() runtime.WindowSize {
	columns, rows, _ := term.GetSize(int(os.Stdout.Fd())) // a serial line has none
	return runtime.WindowSize{Rows: uint16(cmp.Or(rows, 24)), Columns: uint16(cmp.Or(columns, 80))}
}

// rawTerminal puts refit's terminal in raw mode when the command first uses it. Until then, Ctrl-C still interrupts refit.
type rawTerminal struct {
	once   sync.Once
	before *term.State
}

func (t *rawTerminal) begin() {
	t.once.Do(func() { t.before, _ = term.MakeRaw(int(os.Stdin.Fd())) }) // without it, input still arrives by the line
}

func (t *rawTerminal) Read(data []byte) (int, error) {
	t.begin()
	return os.Stdin.Read(data)
}

func (t *rawTerminal) Write(data []byte) (int, error) {
	t.begin()
	return os.Stdout.Write(data)
}

func (t *rawTerminal) restore() {
	if t.once.Do(func() {}); t.before != nil {
		_ = term.Restore(int(os.Stdin.Fd()), t.before) // it may have hung up
	}
}
