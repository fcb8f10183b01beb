package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"refit/runtime"
)

const (
	// reloadSettling is how long after a reload its probes count. Before that, they would only show what ran before.
	reloadSettling = 500 * time.Millisecond
	// servingTimeout is how long an instance may take to answer before it is replaced in place of a reload.
	servingTimeout = 5 * time.Second
)

// Serving returns nil if the instance answers its probes now. Its output only says how it started, so that is left out.
func Serving(ctx context.Context, s Subject) error {
	s.Rules.Ready.Log, s.Rules.Ready.Stable = "", new(time.Duration)
	ctx, cancel := context.WithTimeout(ctx, servingTimeout)
	defer cancel()
	err := Once(ctx, s)
	if err != nil && ctx.Err() == nil { // one lost answer must not cost an outage
		time.Sleep(longestPause)
		err = Once(ctx, s)
	}
	return err
}

// Reload tells the instance to read its files again, calls told, and returns as Await does.
// An error that wraps runtime.ErrRefused says that it could not be told.
func Reload(ctx context.Context, s Subject, changed <-chan struct{}, told func()) (runtime.Instance, error) {
	reloader, ok := s.Driver.(runtime.Reloader)
	if !ok {
		return s.Instance, fmt.Errorf("%w: a %s has no way to", runtime.ErrRefused, s.Instance.Kind)
	}
	if err := s.tell(ctx, reloader); err != nil {
		return s.Instance, err
	}
	told()
	ready, stable := &s.Rules.Ready, defaultStable
	if ready.Log = s.Rules.Reload.Log; ready.Log != "" {
		stable = 0
	} else if ready.Port != 0 || len(ready.Exec) > 0 {
		stable = reloadSettling
	}
	ready.Stable = cmp.Or(ready.Stable, new(min(stable, ready.Timeout/2)))
	s.reloadedAt, s.Restarts = time.Now(), s.Instance.Restarts
	return Await(ctx, s, changed)
}

func (s *Subject) tell(ctx context.Context, reloader runtime.Reloader) (err error) {
	how, timeout := s.Rules.Reload, s.Rules.Ready.Timeout
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if how.Log != "" {
		if s.logEnd, err = reloader.LogEnd(limited, s.Instance); err != nil {
			return err
		}
	}
	executor, executes := s.Driver.(runtime.Executor)
	configurer, configures := s.Driver.(runtime.Configurer)
	switch {
	case how.Unit && configures:
		var result runtime.Result
		if result, err = configurer.Reload(limited, s.Instance); err == nil && result.ExitCode != 0 {
			return &Failure{"its reload failed", LastLines(s.Redact(result.Output))}
		} else if err != nil && limited.Err() != nil && ctx.Err() == nil {
			return &Failure{fmt.Sprintf("its reload did not end within %s", timeout), LastOutput(ctx, *s)}
		}
	case how.Signal != "":
		err = reloader.Signal(limited, s.Instance, how.Signal)
	case !executes:
		err = fmt.Errorf("a %s cannot run a command", s.Instance.Kind)
	default:
		// Only the program is named, as arguments may hold a password.
		var result runtime.Result
		if result, err = executor.Exec(limited, s.Instance, how.Exec); err == nil && result.ExitCode != 0 {
			return &Failure{fmt.Sprintf("its reload, `%s`, exited with code %d", how.Exec[0], result.ExitCode), LastLines(s.Redact(result.Output))}
		} else if err != nil && limited.Err() != nil && ctx.Err() == nil {
			return &Failure{fmt.Sprintf("its reload, `%s`, did not end within %s", how.Exec[0], timeout), LastOutput(ctx, *s)}
		}
	}
	if err == nil || limited.Err() != nil || errors.Is(err, runtime.ErrUnavailable) || errors.Is(err, runtime.ErrRefused) {
		return err
	}
	return fmt.Errorf("%w: %w", runtime.ErrRefused, err)
}
