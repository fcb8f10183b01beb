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
	// healthEvery spaces refit's own runs of a health check, which may be costly.
	healthEvery = time.Second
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
	// CrashesUntil ends the time in which a crash that the engine restarts is no verdict.
	CrashesUntil time.Time
	// Since is when the timeout began to run, or zero for now. It belongs to the start, so an interrupted wait does not begin anew.
	Since time.Time
	// Redact masks secrets in its output before that is shortened, which could cut one in two.
	Redact func(string) string

	// reloadedAt and logEnd are the time of a reload and where the output ended then, if that is what has to be proved.
	reloadedAt time.Time
	logEnd     string
}

// Failure is the verdict that an instance crashed or did not become ready. Any other error from
// Await is no verdict.
type Failure struct {
	Reason string
	Output []string
}

func (f *Failure) Error() string { return f.Reason }

// ErrPaused ends a wait whose instance was still paused when the time ran out.
var ErrPaused = errors.New("it was paused before it was ready")

type wait struct {
	Subject
	observedAt time.Time
	// engineErr is why the last observation failed.
	engineErr   error
	log         *logFollower
	provedStart *time.Time
	// start is the instance's StartedAt, and upSince the same moment on a clock that cannot be set.
	start, upSince time.Time
	// backingOff is set while an excused crash has yet to be followed by a start.
	backingOff bool
	// crash describes the last crash that was excused.
	crash string
	// healthRanAt is when refit last ran the health check itself, and healthAnswer how that last failed.
	healthRanAt  time.Time
	healthAnswer error
}

// Await returns the instance once its present start has proved ready, or a job has completed.
// A value on changed makes it ask the engine at once. Time in which the instance is paused does not count.
func Await(ctx context.Context, s Subject, changed <-chan struct{}) (runtime.Instance, error) {
	w := &wait{Subject: s, observedAt: time.Now(), log: &logFollower{}}
	defer w.log.stop()
	for left := s.timeLeft(); ; {
		pausedFor, err := w.await(ctx, left, changed)
		if pausedFor == 0 {
			return w.Instance, err
		}
		left = max(pausedFor, shortestWait)
	}
}

// await waits for at most so long. If that runs out after a pause has come and gone, it returns the pause's length and no verdict.
func (w *wait) await(ctx context.Context, limit time.Duration, changed <-chan struct{}) (pausedFor time.Duration, err error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var lastAnswer error
	for pause := firstPause; limited.Err() == nil; pause = min(pause*3/2, longestPause) {
		if done, err := w.ended(ctx); done {
			return 0, err
		}
		before, began := w.Instance, time.Now()
		answer := w.try(limited)
		if answer == nil {
			// The answer counts only if this very start was running before it and still is.
			if w.observe(limited); w.engineErr == nil && sameStart(before, w.Instance) {
				return 0, nil
			}
		} else if limited.Err() == nil || lastAnswer == nil { // one that the deadline cut short says less
			lastAnswer = answer
		}
		if w.sleep(limited, pause, changed); before.State == runtime.Paused || w.Instance.State == runtime.Paused {
			pausedFor += time.Since(began)
		}
	}
	if pausedFor > 0 && w.Instance.State != runtime.Paused && ctx.Err() == nil {
		return pausedFor, nil
	}
	return 0, w.timedOut(ctx, cmp.Or(lastAnswer, errors.New("an answer; there was none")))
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

func (w *wait) sleep(ctx context.Context, pause time.Duration, changed <-chan struct{}) {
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
	// The driver is not shown the wait's deadline, as it might give up just before that and blame its engine.
	tryCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tryTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	instances, err := w.Driver.List(tryCtx, w.Instance.Name)
	i := slices.IndexFunc(instances, func(inst runtime.Instance) bool { return inst.ID == w.Instance.ID })
	switch {
	case ctx.Err() != nil:
	case err != nil:
		w.engineErr = err
	case i < 0:
		w.engineErr, w.Instance.State = nil, runtime.Stopped
	case instances[i].State == runtime.Unknown:
		w.engineErr = errors.New(cmp.Or(instances[i].UnknownReason, "the engine does not answer about it"))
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
	case inst.State == runtime.Restarting, inst.Restarts > w.Restarts:
		if w.crash = "crash-looping"; inst.State == runtime.Restarting && inst.Ending != "" {
			w.crash += ", as " + inst.Ending
		} else if inst.State == runtime.Restarting || inst.ExitCode != 0 {
			w.crash += fmt.Sprintf(", exit code %d", inst.ExitCode)
		}
		if !w.crashExcused() {
			return true, w.failure(ctx, w.crash)
		}
		w.Restarts, w.backingOff = inst.Restarts, inst.State == runtime.Restarting
	case inst.State == runtime.Stopped && job:
		return true, w.failure(ctx, "stopped before it completed")
	case inst.State == runtime.Stopped:
		return true, errors.New("stopped from outside before it was ready")
	default:
		w.backingOff = false
	}
	return false, nil
}

// crashExcused reports whether the latest crash came before CrashesUntil, which may be long before it is seen.
func (w *wait) crashExcused() bool {
	switch inst := w.Instance; {
	case time.Now().Before(w.CrashesUntil):
		return true
	case inst.State == runtime.Restarting:
		return w.backingOff && inst.Restarts == w.Restarts
	default: // Some engines count a restart only once it has been made.
		return w.backingOff || !inst.StartedAt.IsZero() && inst.StartedAt.Before(w.CrashesUntil)
	}
}

func (w *wait) timedOut(ctx context.Context, lastAnswer error) error {
	timeout := w.Rules.Ready.Timeout
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case w.engineErr != nil:
		return w.engineErr
	case w.Instance.State == runtime.Paused:
		return ErrPaused
	case w.backingOff:
		return w.failure(ctx, w.crash)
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
	_ = logger.Logs(ctx, s.Instance, runtime.LogOptions{Tail: outputLines, Quote: true}, &output) // the verdict does not need it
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
	if !w.reloadedAt.IsZero() {
		return w.stable() - time.Since(w.reloadedAt)
	}
	if !w.start.Equal(w.Instance.StartedAt) || w.upSince.IsZero() {
		const longUp = 24 * time.Hour // which also covers a start time that the engine left out
		w.start, w.upSince = w.Instance.StartedAt, time.Now().Add(-min(max(time.Since(w.Instance.StartedAt), 0), max(longUp, w.stable())))
	}
	return w.stable() - time.Since(w.upSince)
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

// tryHealth also runs the check itself until the engine has a verdict, as that may be scheduled for after the timeout.
func (w *wait) tryHealth(ctx context.Context) error {
	inst := w.Instance
	if inst.Health == runtime.Healthy {
		return nil
	}
	executor, executes := w.Driver.(runtime.Executor)
	if executes && inst.Health == runtime.HealthStarting && len(inst.HealthCommand) > 0 {
		if time.Since(w.healthRanAt) >= healthEvery {
			result, err := executor.Exec(ctx, inst, inst.HealthCommand)
			if w.healthRanAt = time.Now(); err == nil && result.ExitCode == 0 {
				return nil
			} else if err == nil {
				w.healthAnswer = fmt.Errorf("its health check; last answer: exit code %d%s", result.ExitCode, w.lastLine(result.Output))
			}
		}
		if w.healthAnswer != nil {
			return w.healthAnswer
		}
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
