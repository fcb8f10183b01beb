package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"refit/agent/internal/desired"
	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/internal/wait"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

const (
	// replacedPoll is how often a follower looks for the successor of an instance, and missingPoll for a workload that has none.
	replacedPoll = 100 * time.Millisecond
	missingPoll  = 2 * time.Second
	// longestLine is where a line is broken.
	longestLine = 1 << 20
)

// Logs copies a workload's output to w. With opts.Follow it goes on across replacements.
func (s *Site) Logs(ctx context.Context, name string, opts runtime.LogOptions, w io.Writer) error {
	return (&logFinder{site: s}).each(ctx, name, opts, func(log instanceLog, opts runtime.LogOptions) error {
		return log.copyTo(ctx, opts, w)
	})
}

func (log instanceLog) copyTo(ctx context.Context, opts runtime.LogOptions, w io.Writer) error {
	if log.redact == nil {
		return log.Logs(ctx, log.inst, opts, w)
	}
	masked := &redactingWriter{to: w, redact: log.redact}
	err := log.Logs(ctx, log.inst, opts, masked)
	if ctx.Err() != nil {
		return err // what is pending may end in the middle of a secret
	}
	return cmp.Or(err, masked.flush(len(masked.pending)))
}

// LogLine is one line of a workload's output, without its end.
type LogLine struct {
	Name string
	// Time is zero if it is not known.
	Time time.Time
	Text string
}

// LogLines gives show the output of the named workloads, or of all, in order of time as far as that is known. Lines have
// their times whatever opts.Timestamps says. What keeps one workload's output from it is reported as an Event, and
// does not hide the others'.
func (s *Site) LogLines(ctx context.Context, names []string, opts runtime.LogOptions, show func(LogLine) error) error {
	finder := &logFinder{site: s}
	v, err := finder.view(ctx)
	if err != nil {
		return err
	}
	if err := s.checkNames(v, names...); err != nil {
		return err
	}
	var sources []logSource
	chosen := plan.Policy{Names: names}
	for _, w := range v.Workloads() {
		if chosen.Covers(w.Name) {
			sources = append(sources, func(ctx context.Context, send func(LogLine) error) error {
				return finder.lines(ctx, w.Name, len(names) > 0, opts, send)
			})
		}
	}
	return mergeLogs(ctx, sources, opts.Follow, show)
}

// instanceLog is the output of one instance. redact is nil if it has no secrets.
type instanceLog struct {
	runtime.Logger
	inst   runtime.Instance
	redact func(string) string
}

// noOutput says why a workload has none, where nothing is amiss with its engine.
type noOutput struct{ error }

func notDeployed(name string) error {
	return fmt.Errorf("%s does not exist on this host; `refit deploy %[1]s` creates it", name)
}

// logFinder finds the instances of any number of workloads, with one question to the engines for all.
type logFinder struct {
	site *Site
	mu   sync.Mutex
	last *view.Site
	at   time.Time
}

// view returns one that has just been filled. Its callers only read it.
func (f *logFinder) view(ctx context.Context) (*view.Site, error) {
	asked := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last == nil || asked.Sub(f.at) >= replacedPoll {
		v, err := f.site.observe(ctx, plan.Policy{})
		if err != nil {
			return nil, err
		}
		f.last, f.at = v, time.Now()
	}
	return f.last, nil
}

func (f *logFinder) find(ctx context.Context, name string) (instanceLog, error) {
	v, err := f.view(ctx)
	if err == nil {
		err = f.site.checkNames(v, name)
	}
	if err != nil {
		return instanceLog{}, err
	}
	w := v.Workload(name)
	if w.Err != nil {
		return instanceLog{}, w.Err
	} else if w.Current() == nil && w.Manual() && w.Kept != nil {
		return instanceLog{}, noOutput{fmt.Errorf("%s has no run to show; `refit run %[1]s` runs it", name)}
	} else if _, installs := f.site.drivers[w.Kind].(runtime.Installer); w.Current() == nil && installs && !w.Record.Empty() {
		return f.site.logOf(runtime.Instance{Tag: runtime.Tag{Name: name}, Kind: w.Kind}, w.Spec.Content)
	} else if w.Current() == nil && installs {
		return instanceLog{}, noOutput{fmt.Errorf("%s has not been installed; `refit deploy --install %[1]s` does that, and erases a disk", name)}
	} else if w.Current() == nil {
		return instanceLog{}, noOutput{notDeployed(name)}
	}
	return f.site.logOf(*w.Current(), w.Spec.Content)
}

// logOf also masks the secrets of the desired revision in a machine's log. That may be nil.
func (s *Site) logOf(inst runtime.Instance, wanted *renderers.Workload) (instanceLog, error) {
	logger, ok := s.drivers[inst.Kind].(runtime.Logger)
	log := instanceLog{Logger: logger, inst: inst}
	if !ok {
		return instanceLog{}, noOutput{fmt.Errorf("a %s keeps no output", log.inst.Kind)}
	}
	if inst.Kind == spec.KindMachine { // whose log has all of its installs and boots
		redact := renderers.Redactor(append(s.store.Revisions(inst.Name), wanted)...)
		log.redact = func(text string) string { return s.hardware.Mask(inst.Kind, redact(text)) }
		return log, nil
	}
	if log.inst.Facts[desired.SecretsFact] == "" {
		return log, nil
	}
	stored, err := s.store.Revision(inst.Name, plan.RefOf(log.inst))
	if stored == nil {
		return instanceLog{}, cmp.Or(err, fmt.Errorf("the state folder lacks what it takes to mask the secrets of %s; `refit deploy` writes it again", inst.Name))
	}
	// An instance that was reloaded has had the secrets of earlier revisions too.
	log.redact = renderers.Redactor(append(s.store.Revisions(inst.Name), stored)...)
	return log, nil
}

// each calls read for the workload's instance and, with opts.Follow, for each that replaces it.
func (f *logFinder) each(ctx context.Context, name string, opts runtime.LogOptions, read func(instanceLog, runtime.LogOptions) error) error {
	for shown, first := "", true; ; first = false {
		log, err := f.find(ctx, name)
		if err != nil {
			return err
		}
		if first || log.inst.ID != shown && log.inst.State != runtime.Created {
			if err := read(log, opts); err != nil || !opts.Follow {
				return err
			}
			shown, opts.Tail = log.inst.ID, 0
		}
		if !wait.Sleep(ctx, replacedPoll) {
			return ctx.Err()
		}
	}
}

// lines sends a workload's output, and reports what keeps it from that. Having none is a failure only if it was named.
// A follower waits for a workload that has no instance yet, or whose engine is down.
func (f *logFinder) lines(ctx context.Context, name string, named bool, opts runtime.LogOptions, send func(LogLine) error) error {
	report := func(e Event) { e.Name = name; f.site.log.Emit(e) }
	untimed := sync.OnceFunc(func() {
		if !opts.Since.IsZero() {
			report(Event{Phase: Held, Text: "it has output without times, which is shown however old it is"})
		} else if opts.Timestamps {
			report(Event{Phase: Held, Text: "it has output without times"})
		}
	})
	// A follower that lost its engine reads the same instance again, and leaves out what it has sent.
	var sentOf string
	var sentUntil time.Time
	read := func(log instanceLog, opts runtime.LogOptions) error {
		again, until := log.inst.ID == sentOf, sentUntil
		return log.readLines(ctx, opts, func(line LogLine) error {
			if line.Time.IsZero() {
				untimed()
			} else if again && !line.Time.After(until) {
				return nil
			}
			sentOf, sentUntil = log.inst.ID, line.Time
			return send(line)
		})
	}
	for said := ""; ; {
		err := f.each(ctx, name, opts, read)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if sentOf != "" {
			opts.Tail = 0
		}
		none := errors.As(err, new(noOutput))
		if text := strings.TrimPrefix(err.Error(), name+" "); text != said {
			said = text
			report(Event{Phase: Held, Text: text})
		}
		switch {
		case opts.Follow && (none || errors.Is(err, runtime.ErrUnavailable)):
			if !wait.Sleep(ctx, missingPoll) {
				return ctx.Err()
			}
		case none && !named:
			return nil
		default:
			return fmt.Errorf("the output of %s could not be read", name)
		}
	}
}

// readLines sends whole lines, with their times if the driver has them.
func (log instanceLog) readLines(ctx context.Context, opts runtime.LogOptions, send func(LogLine) error) error {
	w := &lineWriter{stamped: true, send: func(at time.Time, text string) error {
		if log.redact != nil {
			text = log.redact(text)
		}
		return send(LogLine{Name: log.inst.Name, Time: at, Text: text})
	}}
	opts.Timestamps = true
	err := log.Logs(ctx, log.inst, opts, w)
	if errors.Is(err, runtime.ErrNoTimes) {
		opts.Timestamps, opts.Since, w.stamped = false, time.Time{}, false
		err = log.Logs(ctx, log.inst, opts, w)
	}
	if len(w.pending) > 0 && ctx.Err() == nil {
		err = cmp.Or(err, w.flush(true))
	}
	return err
}

// lineWriter cuts output into lines, and takes the time off each if they are stamped.
type lineWriter struct {
	stamped bool
	send    func(at time.Time, text string) error
	pending []byte
	// broken is set while pending is the rest of a line that was too long, and at is that line's time.
	broken bool
	at     time.Time
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		w.pending = append(w.pending, part...)
		if whole := part[len(part)-1] == '\n'; whole || len(w.pending) > longestLine {
			if err := w.flush(whole); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush(whole bool) error {
	text := strings.TrimSuffix(strings.TrimSuffix(string(w.pending), "\n"), "\r")
	if w.stamped && !w.broken {
		stamp, rest, _ := strings.Cut(text, " ")
		var err error
		if w.at, err = time.Parse(time.RFC3339Nano, stamp); err == nil {
			text = rest
		}
	}
	w.pending, w.broken = w.pending[:0], !whole
	return w.send(w.at, text)
}

// redactingWriter holds back an unfinished line, in which a secret may have begun.
type redactingWriter struct {
	to      io.Writer
	redact  func(string) string
	pending []byte
}

func (w *redactingWriter) Write(data []byte) (int, error) {
	w.pending = append(w.pending, data...)
	end := bytes.LastIndexByte(w.pending, '\n') + 1
	if len(w.pending)-end > longestLine {
		end = len(w.pending)
	}
	return len(data), w.flush(end)
}

func (w *redactingWriter) flush(end int) error {
	if end == 0 {
		return nil // as in resumingWriter
	}
	_, err := io.WriteString(w.to, w.redact(string(w.pending[:end])))
	w.pending = w.pending[end:]
	return err
}
