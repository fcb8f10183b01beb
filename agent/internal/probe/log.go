package probe

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"refit/runtime"
)

var errNoSuchLine = errors.New("no such line yet")

func (w *wait) tryLog(ctx context.Context) error {
	var err error
	if w.log == nil {
		err = scanLog(ctx, w.Subject, false)
	} else {
		err = w.log.result(w.Subject)
	}
	if err != nil {
		return fmt.Errorf("output that matches %q; last answer: %w", w.Rules.Ready.Log, err)
	}
	return nil
}

// logFollower reads one start's output once, however often it is asked.
type logFollower struct {
	startedAt time.Time
	cancel    context.CancelFunc
	ended     chan error
	matched   bool
}

func (f *logFollower) result(s Subject) error {
	if f.ended == nil || !f.startedAt.Equal(s.Instance.StartedAt) {
		f.stop()
		ctx, cancel := context.WithCancel(context.Background())
		ended := make(chan error, 1)
		go func() { ended <- scanLog(ctx, s, true) }()
		*f = logFollower{startedAt: s.Instance.StartedAt, cancel: cancel, ended: ended}
	}
	if f.matched {
		return nil
	}
	select {
	case err := <-f.ended:
		if f.matched = err == nil; !f.matched {
			f.ended = nil
		}
		return err
	default:
		return errNoSuchLine
	}
}

func (f *logFollower) stop() {
	if f.cancel != nil {
		f.cancel()
	}
}

// scanLog returns nil at the first line of this start's output that matches.
func scanLog(ctx context.Context, s Subject, follow bool) error {
	logger, ok := s.Driver.(runtime.Logger)
	if !ok {
		return fmt.Errorf("a %s keeps no output", s.Instance.Kind)
	}
	pattern, err := regexp.Compile(s.Rules.Ready.Log)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	output, sink := io.Pipe()
	defer output.Close()
	go func() {
		sink.CloseWithError(logger.Logs(ctx, s.Instance, runtime.LogOptions{ThisStart: true, After: s.logEnd, Follow: follow}, sink))
	}()

	lines := bufio.NewReaderSize(output, 64<<10) // a longer line is matched in pieces
	for {
		line, _, err := lines.ReadLine()
		switch {
		case errors.Is(err, io.EOF):
			return errNoSuchLine
		case err != nil:
			return err
		case pattern.Match(bytes.TrimSuffix(line, []byte("\r"))):
			return nil
		}
	}
}
