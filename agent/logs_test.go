package agent

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/runtime"
	"refit/spec"
)

// A pipe hands empty writes on, and a bufio.Reader gives up after a hundred in a row.
func TestOutputThatIsSkippedOrHeldBackEndsNoReader(t *testing.T) {
	for want, wrap := range map[string]func(io.Writer) io.Writer{
		"end\n":                            func(w io.Writer) io.Writer { return &resumingWriter{to: w, skip: 200} },
		strings.Repeat(".", 200) + "end\n": func(w io.Writer) io.Writer { return &redactingWriter{to: w, redact: strings.Clone} },
	} {
		output, sink := io.Pipe()
		go func() {
			w := wrap(sink)
			for _, part := range append(slices.Repeat([]string{"."}, 200), "end\n") {
				_, _ = io.WriteString(w, part) // the reader shows what is missing
			}
		}()
		if got, err := bufio.NewReader(output).ReadString('\n'); got != want {
			t.Errorf("read %q (%v), want %q", got, err, want)
		}
		output.Close()
	}
}

// cutLogger is interrupted after it has written its text.
type cutLogger struct {
	runtime.Logger
	text      string
	interrupt func()
}

func (l cutLogger) Logs(ctx context.Context, _ runtime.Instance, _ runtime.LogOptions, w io.Writer) error {
	_, _ = io.WriteString(w, l.text) // a strings.Builder takes all
	l.interrupt()
	return ctx.Err()
}

func TestAnInterruptShowsNoBeginningOfASecret(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	log := instanceLog{Logger: cutLogger{text: "one\npassword hunt", interrupt: cancel}, redact: strings.NewReplacer("hunter2", "***").Replace}
	var shown strings.Builder
	if err := log.copyTo(ctx, runtime.LogOptions{Follow: true}, &shown); err == nil || shown.String() != "one\n" {
		t.Errorf("it shows %q, with the error %v", shown.String(), err)
	}
}

func TestASecretInLogsIsMaskedWhereverAWriteCutsIt(t *testing.T) {
	const output = "password hunter2\nagain hunter2"
	for cut := range len(output) {
		var shown strings.Builder
		w := &redactingWriter{to: &shown, redact: strings.NewReplacer("hunter2", "***").Replace}
		for _, part := range []string{output[:cut], output[cut:]} {
			if n, err := io.WriteString(w, part); n != len(part) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(part), err)
			}
		}
		if shown.String() != "password ***\n" {
			t.Errorf("cut at %d, it shows %q", cut, &shown)
		}
		if err := w.flush(len(w.pending)); err != nil || shown.String() != "password ***\nagain ***" {
			t.Errorf("cut at %d, it ends with %q, %v", cut, &shown, err)
		}
	}
}

// logLines returns what LogLines shows, as "NAME TEXT", and what it reports.
func (s *sim) logLines(opts runtime.LogOptions, prepare func(*process), names ...string) (lines, reports []string, err error) {
	p := s.start("logs", func(p *process) {
		if prepare != nil {
			prepare(p)
		}
		err = p.LogLines(p.ctx, names, opts, func(line LogLine) error {
			lines = append(lines, line.Name+" "+line.Text)
			return nil
		})
	})
	<-p.ended
	for _, e := range p.events {
		reports = append(reports, e.Name+": "+e.Text)
	}
	slices.Sort(reports)
	return lines, reports, err
}

// withOutput simulates a host on which web, the process db and web again have written a line, a minute apart.
func withOutput(t *testing.T, test func(*sim)) {
	withWeb(t, func(s *sim) {
		time.Sleep(time.Minute)
		s.setProcess("db", "good2")
		s.deploy()
		time.Sleep(time.Minute)
		s.set("web", "good3", reloads)
		s.deploy()
		test(s)
	}, reloads)
}

func TestTheLogsOfSeveralAreMergedByTime(t *testing.T) {
	withOutput(t, func(s *sim) {
		for _, tt := range []struct {
			opts  runtime.LogOptions
			names []string
			want  []string
		}{
			{runtime.LogOptions{}, nil, []string{"web serving good1", "db serving good2", "web reloaded good3"}},
			{runtime.LogOptions{}, []string{"db", "db"}, []string{"db serving good2"}},
			{runtime.LogOptions{Tail: 1}, []string{"web", "db"}, []string{"db serving good2", "web reloaded good3"}},
			{runtime.LogOptions{Since: time.Now().Add(-30 * time.Second)}, nil, []string{"web reloaded good3"}},
		} {
			lines, reports, err := s.logLines(tt.opts, nil, tt.names...)
			s.must(err)
			s.expect(lines, tt.want...)
			s.expect(reports)
		}
	})
}

// otherLogger is a driver with other Logs.
type otherLogger struct {
	runtime.Driver
	logs func(runtime.LogOptions, io.Writer) error
}

func (d otherLogger) Logs(_ context.Context, _ runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	return d.logs(opts, w)
}

func processLogs(logs func(runtime.LogOptions, io.Writer) error) func(*process) {
	return func(p *process) { p.drivers[spec.KindProcess] = otherLogger{p.drivers[spec.KindProcess], logs} }
}

func TestSinceIsNeverIgnoredInSilence(t *testing.T) {
	withOutput(t, func(s *sim) {
		console := processLogs(func(opts runtime.LogOptions, w io.Writer) error {
			if opts.Timestamps || !opts.Since.IsZero() {
				return runtime.ErrNoTimes
			}
			_, err := io.WriteString(w, "2000-01-01T00:00:00Z boot\r\nlogin: ")
			return err
		})
		lines, reports, err := s.logLines(runtime.LogOptions{Since: time.Now().Add(-30 * time.Second)}, console)
		s.must(err)
		s.expect(lines, "db 2000-01-01T00:00:00Z boot", "db login: ", "web reloaded good3")
		s.expect(reports, "db: it has output without times, which is shown however old it is")
	})
}

func TestAWorkloadWithoutOutputIsNamedAndHidesNoOther(t *testing.T) {
	withOutput(t, func(s *sim) {
		s.set("new", "good4")
		const missing = "new: does not exist on this host; `refit deploy new` creates it"
		lines, reports, err := s.logLines(runtime.LogOptions{Tail: 1}, nil)
		s.must(err)
		s.expect(append(lines, reports...), "db serving good2", "web reloaded good3", missing)

		down := processLogs(func(runtime.LogOptions, io.Writer) error { return runtime.ErrUnavailable })
		lines, reports, err = s.logLines(runtime.LogOptions{Tail: 1}, down, "db", "new", "web")
		s.expect(append(lines, reports...), "web reloaded good3", "db: engine unavailable", missing)
		s.expectError(err, "the output of db could not be read", "the output of new could not be read")
	})
}

func TestTheLogsOfSeveralAreFollowedAcrossReplacements(t *testing.T) {
	withOutput(t, func(s *sim) {
		var lines []string
		s.set("new", "good4")
		s.start("logs", func(p *process) {
			_ = p.LogLines(p.ctx, nil, runtime.LogOptions{Follow: true}, func(line LogLine) error { // until it is killed
				s.locked(func() { lines = append(lines, line.Name+" "+line.Text) })
				return nil
			})
		})
		time.Sleep(time.Minute)
		s.deploy()
		time.Sleep(time.Minute)
		s.setProcess("db", "good5")
		s.deploy()
		time.Sleep(time.Second)
		var shown []string
		s.locked(func() { shown = slices.Clone(lines) })
		s.expect(shown, "web serving good1", "db serving good2", "web reloaded good3", "new serving good4", "db serving good5")
	})
}

func TestSecretsAreMaskedInTheLogsOfSeveral(t *testing.T) {
	simulate(t, func(s *sim) {
		s.topSpec = secretWord(s)
		s.set("web", "good1", `files: {/app.conf: {content: "good{{ word }}"}}`)
		s.deploy()
		lines, _, err := s.logLines(runtime.LogOptions{}, nil)
		s.must(err)
		s.expect(lines, "web serving ********")
	})
}

func TestOutputIsCutIntoWholeLinesWhereverAWriteEnds(t *testing.T) {
	const output = "2026-01-02T03:04:05Z one\n2026-01-02T03:04:06.5Z \n0001-01-01T00:00:00Z two words\n"
	for cut := range len(output) {
		var got []string
		w := &lineWriter{stamped: true, send: func(at time.Time, text string) error {
			got = append(got, at.Format("05.0 ")+text)
			return nil
		}}
		fmt.Fprint(w, output[:cut])
		fmt.Fprint(w, output[cut:])
		if !slices.Equal(got, []string{"05.0 one", "06.5 ", "00.0 two words"}) {
			t.Errorf("cut at %d, it gives %q", cut, got)
		}
	}
}
