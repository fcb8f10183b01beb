// Package probe finds out whether one start of one instance is ready.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"refit/runtime"
	"refit/spec"
)

const (
	defaultStable = 2 * time.Second
	firstPause    = 10 * time.Millisecond
	longestPause  = 250 * time.Millisecond
	// observeEvery bounds how late a crash is seen when the engine's event is lost.
	observeEvery = time.Second
	// tryTimeout bounds one answer from a probe or the engine.
	tryTimeout = 10 * time.Second
	// shortestWait gives the probes a chance when a wait resumes with next to no time left.
	shortestWait = time.Second
	outputLines  = 10
)

// Subject is an instance, and what it has to prove.
type Subject struct {
	Driver   runtime.Driver
	Instance runtime.Instance
	Rules    spec.Rules
	// Restarts is the most that the instance may have without counting as crashed.
	Restarts int
	// Since is when the timeout began to run, or zero for now. It belongs to the start, so an interrupted wait does not begin anew.
	Since time.Time
	// Redact masks secrets in its output before that is shortened, which could cut one in two.
	Redact func(string) string
}

// Failure is the verdict that an instance crashed or did not become ready. Any other error from
// Await is no verdict.
type Failure struct {
	Reason string
	Output []string
}

func (f *Failure) Error() string { return f.Reason }

type wait struct {
	Subject
	observedAt time.Time
	// engineErr is why the last observation failed.
	engineErr   error
	log         *logFollower
	provedStart *time.Time
}

// Await returns the instance once its present start has proved ready, or a job has completed.
// A value on changed makes it ask the engine at once.
func Await(ctx context.Context, s Subject, changed <-chan struct{}) (runtime.Instance, error) {
	w := &wait{Subject: s, observedAt: time.Now(), log: &logFollower{}}
	defer w.log.stop()
	limited, cancel := context.WithTimeout(ctx, s.timeLeft())
	defer cancel()

	var lastAnswer error
	for pause := firstPause; limited.Err() == nil; pause = min(pause*3/2, longestPause) {
		if done, err := w.ended(ctx); done {
			return w.Instance, err
		}
		before := w.Instance
		answer := w.try(limited)
		if answer == nil {
			// The answer counts only if this very start was running before it and still is.
			if w.observe(limited); w.engineErr == nil && sameStart(before, w.Instance) {
				return w.Instance, nil
			}
		} else if limited.Err() == nil || lastAnswer == nil { // one that the deadline cut short says less
			lastAnswer = answer
		}
		w.pause(limited, pause, changed)
	}
	return w.Instance, w.timedOut(ctx, cmp.Or(lastAnswer, errors.New("an answer; there was none")))
}

// timeLeft is what remains of the timeout. If that ran out while nobody waited, the probes get as long as it is
// overdue, up to one try: a start that was never watched has a fair chance, and a brief interruption gains little.
func (s Subject) timeLeft() time.Duration {
	timeout := s.Rules.Ready.Timeout
	if s.Since.IsZero() {
		return timeout
	}
	left := timeout - time.Since(s.Since)
	if left < 0 {
		left = min(-left, tryTimeout)
	}
	return min(timeout, max(left, shortestWait))
}

// Once asks each probe one time, and returns what is still awaited.
func Once(ctx context.Context, s Subject) error {
	return (&wait{Subject: s}).try(ctx)
}

func sameStart(a, b runtime.Instance) bool {
	return b.State == runtime.Running && a.Restarts == b.Restarts && a.StartedAt.Equal(b.StartedAt)
}

func (w *wait) pause(ctx context.Context, pause time.Duration, changed <-chan struct{}) {
	if left := w.stableIn(); left > 0 {
		pause = min(pause, left)
	}
	select {
	case <-ctx.Done():
	case <-changed:
		w.observe(ctx)
	case <-time.After(pause):
		if w.engineErr != nil || time.Since(w.observedAt) > observeEvery {
			w.observe(ctx)
		}
	}
}

// observe refreshes the instance. One that is gone counts as stopped from outside.
func (w *wait) observe(ctx context.Context) {
	tryCtx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	instances, err := w.Driver.List(tryCtx, w.Instance.Name)
	i := slices.IndexFunc(instances, func(inst runtime.Instance) bool { return inst.ID == w.Instance.ID })
	switch {
	case ctx.Err() != nil:
	case err != nil:
		w.engineErr = err
	case i < 0:
		w.engineErr, w.Instance.State = nil, runtime.Stopped
	case instances[i].State == runtime.Unknown:
		w.engineErr = errors.New("the engine does not answer about it")
	default:
		w.engineErr, w.Instance = nil, instances[i]
	}
	w.observedAt = time.Now()
}

// ended reports whether the instance has done something that settles the wait.
func (w *wait) ended(ctx context.Context) (bool, error) {
	inst, job := w.Instance, w.Rules.Job != ""
	switch {
	case job && inst.State == runtime.Exited && inst.ExitCode == 0:
		return true, nil
	case inst.State == runtime.Exited:
		return true, w.failure(ctx, inst.HowItEnded())
	case inst.State == runtime.Restarting, inst.Restarts > w.Restarts && inst.ExitCode != 0:
		return true, w.failure(ctx, fmt.Sprintf("crash-looping, exit code %d", inst.ExitCode))
	case inst.Restarts > w.Restarts:
		return true, w.failure(ctx, "crash-looping")
	case inst.State == runtime.Stopped && job:
		return true, w.failure(ctx, "stopped before it completed")
	case inst.State == runtime.Stopped:
		return true, errors.New("stopped from outside before it was ready")
	}
	return false, nil
}

func (w *wait) timedOut(ctx context.Context, lastAnswer error) error {
	timeout := w.Rules.Ready.Timeout
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case w.engineErr != nil:
		return w.engineErr
	case w.Rules.Job != "":
		return fmt.Errorf("the job has not ended after %s, and runs on; `ready: {timeout: ...}` sets how long refit waits", timeout)
	}
	return w.failure(ctx, fmt.Sprintf("not ready after %s of waiting for %s", timeout, lastAnswer))
}

func (w *wait) failure(ctx context.Context, reason string) *Failure {
	return &Failure{Reason: reason, Output: LastOutput(ctx, w.Subject)}
}

// LastOutput returns the end of an instance's output, as far as it can be had.
func LastOutput(ctx context.Context, s Subject) []string {
	logger, ok := s.Driver.(runtime.Logger)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	var output strings.Builder
	_ = logger.Logs(ctx, s.Instance, runtime.LogOptions{Tail: outputLines}, &output) // the verdict does not need it
	return LastLines(s.Redact(output.String()))
}

// LastLines returns the last few lines of text, each of bounded length. A crash loop's repeated
// line is given once.
func LastLines(text string) []string {
	const longestLine = 500
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimRight(line, " \r\n"); len(line) > longestLine {
			// The cause is as often at the end of a message as at its start.
			line = strings.ToValidUTF8(line[:longestLine/2]+" ... "+line[len(line)-longestLine/2:], "")
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	lines = slices.Compact(lines)
	return lines[max(0, len(lines)-outputLines):]
}

// try returns nil when every probe passes. Otherwise its error completes "waiting for".
func (w *wait) try(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	ready := w.Rules.Ready
	switch {
	case w.Rules.Job != "":
		return errors.New("the job to end")
	case w.Instance.State != runtime.Running:
		return fmt.Errorf("it to run; it is %s", w.Instance.State)
	}
	for _, probe := range []struct {
		set bool
		try func(context.Context) error
	}{
		{w.prover() != nil, w.tryProof},
		{ready.Log != "", w.tryLog},
		{ready.Port != 0, w.tryPort},
		{len(ready.Exec) > 0, w.tryExec},
		{!w.hasProbe() && w.Instance.Health != "", w.tryHealth},
	} {
		if probe.set {
			if err := probe.try(ctx); err != nil {
				return err
			}
		}
	}
	if w.stableIn() > 0 {
		return fmt.Errorf("it to stay up for %s", w.stable())
	}
	return nil
}

func (w *wait) hasProbe() bool {
	ready := w.Rules.Ready
	return w.prover() != nil || ready.Port != 0 || ready.Log != "" || len(ready.Exec) > 0
}

func (w *wait) stable() time.Duration {
	switch {
	case w.Rules.Ready.Stable != nil:
		return *w.Rules.Ready.Stable
	case w.hasProbe() || w.Instance.Health != "":
		return 0
	}
	return defaultStable
}

func (w *wait) stableIn() time.Duration {
	return time.Until(w.Instance.StartedAt.Add(w.stable()))
}

func (w *wait) prover() runtime.Prover {
	if prover, ok := w.Driver.(runtime.Prover); ok && !w.Rules.Ready.NoProof {
		return prover
	}
	return nil
}

// tryProof asks until this start has answered once.
func (w *wait) tryProof(ctx context.Context) error {
	if w.provedStart != nil && w.provedStart.Equal(w.Instance.StartedAt) {
		return nil
	}
	if err := w.prover().Prove(ctx, w.Instance); err != nil {
		return fmt.Errorf("it to prove this start and this hash; last answer: %w", err)
	}
	w.provedStart = new(w.Instance.StartedAt)
	return nil
}

func (w *wait) tryHealth(context.Context) error {
	if w.Instance.Health == runtime.Healthy {
		return nil
	}
	return fmt.Errorf("its health check; last answer: %s%s", w.Instance.Health, w.lastLine(w.Instance.HealthOutput))
}

func (w *wait) tryExec(ctx context.Context) error {
	command := w.Rules.Ready.Exec
	executor, ok := w.Driver.(runtime.Executor)
	if !ok {
		return fmt.Errorf("`%s`, which a %s cannot run", command[0], w.Instance.Kind)
	}
	// Only the program is named, as arguments may hold a password.
	result, err := executor.Exec(ctx, w.Instance, command)
	switch {
	case err != nil:
		return fmt.Errorf("`%s` to succeed; last answer: %w", command[0], err)
	case result.ExitCode != 0:
		return fmt.Errorf("`%s` to succeed; last answer: exit code %d%s", command[0], result.ExitCode, w.lastLine(result.Output))
	}
	return nil
}

func (w *wait) lastLine(output string) string {
	lines := LastLines(w.Redact(output))
	if len(lines) == 0 {
		return ""
	}
	return " (" + strings.TrimSpace(lines[len(lines)-1]) + ")"
}
