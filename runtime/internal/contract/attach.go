package contract

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"

	"refit/internal/lab"
	"refit/runtime"
)

// attach is Attach or Run, with all but the command chosen.
type attach func(context.Context, runtime.Command) (int, error)

// session is a command under way.
type session struct {
	*fixture
	keys   *io.PipeWriter
	output lab.Transcript
	cancel context.CancelFunc
	// wait returns how it ended.
	wait func() (int, error)
}

func (f *fixture) begin(run attach, command runtime.Command) *session {
	ctx, cancel := context.WithCancel(f.ctx())
	input, keys := io.Pipe()
	s := &session{fixture: f, keys: keys, cancel: cancel}
	command.Stdin, command.Stdout, command.Stderr = input, &s.output, &s.output
	s.wait = sync.OnceValues(func() (int, error) {
		defer input.Close()
		return run(ctx, command)
	})
	go s.wait() //nolint:errcheck // the next call returns the same
	f.Cleanup(func() { cancel(); _, _ = s.wait() })
	return s
}

func (s *session) send(text string) {
	s.Helper()
	_, err := io.WriteString(s.keys, text)
	s.must(err)
}

func (s *session) expect(text string) {
	s.Helper()
	s.await("the output "+text, func() (bool, string) { return strings.Contains(s.output.String(), text), s.output.String() })
}

func (s *session) expectExit(want int) {
	s.Helper()
	if code, err := s.wait(); code != want || err != nil {
		s.Fatalf("got exit code %d and the error %v, want %d; the output is %q", code, err, want, s.output.String())
	}
}

// expectStreams checks bytes in both directions, and the ways in which a command ends.
func (f *fixture) expectStreams(run attach) {
	data := make([]byte, 3<<20)
	_, _ = rand.Read(data)
	var stdout, stderr bytes.Buffer
	code, err := run(f.ctx(), runtime.Command{
		Args:  shell("cat; cat %s/app.conf >&2; exit 4", f.harness.FilesDir),
		Stdin: bytes.NewReader(data), Stdout: &stdout, Stderr: &stderr,
	})
	if code != 4 || err != nil || !bytes.Equal(stdout.Bytes(), data) || stderr.String() != "setting" {
		f.Fatalf("got exit code %d, the error %v, %d of %d bytes back, and %.200q on standard error", code, err, stdout.Len(), len(data), &stderr)
	}

	// Podman may drop the last output of such a command, so this has none.
	code, err = run(f.ctx(), runtime.Command{Args: shell("exit 5"), Stdin: rand.Reader, Stdout: &stdout, Stderr: &stderr})
	if code != 5 || err != nil {
		f.Fatalf("a command that leaves its input unread gave exit code %d and the error %v", code, err)
	}

	s := f.begin(run, runtime.Command{Args: []string{"no-such-program"}})
	if code, err := s.wait(); code != runtime.ExitNotFound && code != runtime.ExitCannotRun || err != nil || s.output.String() == "" {
		f.Fatalf("a missing program gave exit code %d, the error %v and the output %q", code, err, s.output.String())
	}
}

// expectTerminal drives the default shell.
func (f *fixture) expectTerminal(run attach) {
	resized := make(chan runtime.WindowSize, 1)
	s := f.begin(run, runtime.Command{Terminal: &runtime.Terminal{Type: "vt220", Size: runtime.WindowSize{Rows: 31, Columns: 97}, Resized: resized}})
	s.send(`s() { until [ "$(stty size)" = "$1" ]; do sleep 0.05; done; echo "$TERM has $1"; }; s "31 97"; s "40 120"; read key; exit 6` + "\n")
	s.expect("vt220 has 31 97")
	resized <- runtime.WindowSize{Rows: 40, Columns: 120}
	s.expect("vt220 has 40 120")
	s.send("\n") // only now, as LXD may drop what a command writes to its terminal just before it ends
	s.expectExit(6)
}

func attachConnectsACommand(f *fixture) {
	inst := f.start("web", serving("echo up"), f.file("app.conf", "setting"))
	f.awaitOutput(inst, "up")
	inst = f.observe(inst)
	run := func(ctx context.Context, command runtime.Command) (int, error) {
		return optional[runtime.Attacher](f).Attach(ctx, inst, command)
	}
	f.expectStreams(run)
	f.expectTerminal(run)

	s := f.begin(run, runtime.Command{Args: shell(`echo $$ > "%s/pid"; echo waiting; exec sleep 3600`, f.harness.DataDir)})
	s.expect("waiting")
	s.cancel()
	if _, err := s.wait(); !errors.Is(err, context.Canceled) {
		f.Errorf("an interrupted command gave the error %v", err)
	}
	f.begin(run, runtime.Command{Args: shell(`while kill -0 $(cat "%s/pid"); do sleep 0.05; done`, f.harness.DataDir)}).expectExit(0)
	f.expectUndisturbed(inst)

	f.begin(run, runtime.Command{Args: shell("echo waiting; cat")}).expect("waiting")
	f.discard(inst) // which a command under way must not block
	if _, err := f.begin(run, runtime.Command{Args: shell("true")}).wait(); err == nil {
		f.Error("Attach to a removed instance gave no error")
	}
}

// runOf returns Run for a revision, with the RemoveRun that must follow.
func (f *fixture) runOf(rev runtime.Revision) attach {
	runner := optional[runtime.Runner](f)
	return func(ctx context.Context, command runtime.Command) (int, error) {
		id := strings.ToLower(rand.Text()[:12])
		code, err := runner.Run(ctx, id, rev, command)
		return code, errors.Join(err, runner.RemoveRun(context.WithoutCancel(ctx), id))
	}
}

func runConnectsACommand(f *fixture) {
	run := f.runOf(f.revision("web", crashing(), f.file("app.conf", "setting")))
	f.expectStreams(run)
	f.expectTerminal(run)

	s := f.begin(run, runtime.Command{Args: shell(`trap 'echo stopped > "%s/visits"; exit' TERM; echo waiting; while :; do sleep 1 & wait $!; done`, f.harness.DataDir)})
	s.expect("waiting")
	s.cancel()
	if _, err := s.wait(); !errors.Is(err, context.Canceled) {
		f.Errorf("an interrupted command gave the error %v", err)
	}
	s = f.begin(run, runtime.Command{Args: shell(`cat "%s/visits"`, f.harness.DataDir)})
	s.expectExit(0)
	s.expect("stopped")
}

func runOutlastsAReplacement(f *fixture) {
	old := f.start("web", f.visiting("a"))
	f.awaitOutput(old, "[a]")
	s := f.begin(f.runOf(f.revision("web", f.visiting("a"))), runtime.Command{
		Args: shell(`printf r >> "%[1]s/visits"; echo waiting; read go; cat "%[1]s/visits"`, f.harness.DataDir),
	})
	s.expect("waiting")
	f.expectListed("", old)
	next := f.replace(old, f.revision("web", f.visiting("b")))
	f.awaitOutput(next, "[arb]")
	f.must(optional[runtime.Runner](f).RemoveRun(f.ctx(), "another"))
	s.send("\n")
	s.expectExit(0)
	s.expect("arb")
}
