package docker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"refit/internal/wait"
	"refit/runtime"
)

// shortestBackOff is the least that the engine waits before it restarts a container.
const shortestBackOff = 100 * time.Millisecond

func (d *driver) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	return d.use(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return err
		}
		out := &logWriter{to: w, stamps: opts.Timestamps}
		if opts.ThisStart {
			out.since = justBefore(inst.StartedAt, c)
		}
		if end := parseTime(opts.After); end.After(out.since) {
			out.since = end
		}
		if opts.Since.After(out.since) {
			out.since = opts.Since
		}
		for {
			if err := e.copyLogs(ctx, c, opts, out); err != nil && opts.Follow && e.isGone(ctx, c.ID) {
				return nil
			} else if err != nil || !opts.Follow {
				return err
			}
			// The engine ends the stream whenever the container stops.
			if c, err = e.awaitRun(ctx, c); err != nil {
				return unlessGone(err)
			}
			opts.Tail = 0
		}
	})
}

// justBefore gives a time between a start's first output and the last of the run before it. The
// start time itself is too late: the engine notes it when the process is already running.
func justBefore(started time.Time, c container.InspectResponse) time.Time {
	latest, finished := parseTime(c.State.StartedAt), parseTime(c.State.FinishedAt)
	if started.IsZero() {
		started = latest
	}
	switch {
	case started.IsZero() || finished.IsZero():
		return time.Time{}
	case started.Equal(latest) && state(c) == runtime.Running:
		return finished.Add(started.Sub(finished) / 2)
	case c.RestartCount > 0:
		return started.Add(-shortestBackOff)
	}
	// It has ended, so when the run before did is lost. Rather too much than miss why it failed.
	return started.Add(-time.Second)
}

func (e *engine) copyLogs(ctx context.Context, c container.InspectResponse, opts runtime.LogOptions, out *logWriter) error {
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: true, Follow: opts.Follow}
	if opts.Tail > 0 {
		options.Tail = strconv.Itoa(opts.Tail)
	}
	if since := out.resume(); !since.IsZero() {
		options.Since = since.Format(time.RFC3339Nano)
	}
	stream, err := e.ContainerLogs(ctx, c.ID, options)
	if err != nil {
		return fmt.Errorf("read logs: %w", err)
	}
	defer stream.Close()
	if c.Config.Tty {
		return copyLines(out, stream)
	}
	_, err = stdcopy.StdCopy(out, out, stream)
	return err
}

// awaitRun waits until the container runs, or has run again.
func (e *engine) awaitRun(ctx context.Context, before container.InspectResponse) (container.InspectResponse, error) {
	for {
		if !wait.Sleep(ctx, shortestBackOff) {
			return before, ctx.Err()
		}
		now, err := e.ContainerInspect(ctx, before.ID)
		if err != nil || state(now) == runtime.Running || now.State.StartedAt != before.State.StartedAt {
			return now, err
		}
	}
}

// copyLines cuts a terminal's stream, which has no frames, into one write per line.
func copyLines(w io.Writer, r io.Reader) error {
	for lines := bufio.NewReader(r); ; {
		line, readErr := lines.ReadBytes('\n')
		if _, err := w.Write(line); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// logWriter takes the timestamp off each message and remembers it, as the place to resume from.
type logWriter struct {
	to            io.Writer
	since, latest time.Time
	// written counts the messages that have the latest stamp, as Podman before 5.8 stamps whole seconds.
	// repeated is how many of them a resumed stream has yet to send again.
	written, repeated int
	// stamps asks for the time before each line. A long line comes as several messages, between which midLine is set.
	stamps, midLine bool
}

// resume returns the time from which to ask for messages.
func (w *logWriter) resume() time.Time {
	if from := w.latest.Add(-time.Microsecond); from.After(w.since) {
		w.since = from
	}
	w.repeated = w.written
	return w.since
}

func (w *logWriter) Write(message []byte) (int, error) {
	stamp, text, _ := bytes.Cut(message, []byte(" "))
	at := parseTime(string(stamp))
	switch {
	case at.IsZero():
		text = message
	case at.After(w.latest):
		w.latest, w.written, w.repeated = at, 1, 0
	case w.repeated > 0:
		if at.Equal(w.latest) {
			w.repeated--
		}
		return len(message), nil
	case at.Equal(w.latest):
		w.written++
	}
	if w.stamps && len(text) > 0 {
		if !w.midLine {
			text = append([]byte(at.UTC().Format(time.RFC3339Nano)+" "), text...)
		}
		w.midLine = text[len(text)-1] != '\n'
	}
	_, err := w.to.Write(text)
	return len(message), err
}
