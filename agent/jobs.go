package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"refit/agent/internal/plan"
	"refit/agent/internal/report"
	"refit/agent/internal/view"
	"refit/internal/wait"
	"refit/runtime"
)

// What is known of a job's runs.
type (
	// JobStatus is a manual job's part of a WorkloadStatus.
	JobStatus = report.JobStatus
	// JobRun is a run that has ended.
	JobRun = report.JobRun
)

// ErrRunsOn is what RunJob wraps when it stops following a run, which goes on.
var ErrRunsOn = errors.New("the job runs on")

// runPollLimit bounds how late RunJob sees that a run has ended.
const runPollLimit = time.Second

// RunJob runs a job now, copies its output to w, and returns how it ended. It deploys an edit of the job first.
// If that edit is held or the directory is invalid, a manual job runs as it was last deployed.
func (s *Site) RunJob(ctx context.Context, name string, output io.Writer) (JobRun, error) {
	v, err := s.viewFor(ctx, name)
	if err == nil {
		err = observeKnown(ctx, v, name)
	}
	if err != nil {
		return JobRun{}, err
	}
	w := v.Workload(name)
	if err := runnable(w); err != nil {
		return JobRun{}, err
	}
	if w.Desired == nil {
		s.log.Emit(Event{Phase: Held, Name: name, Kind: w.Kind, Text: "it runs as it was last deployed, as the directory has an error: " + w.Invalid})
	} else if err := s.claim(); err != nil {
		return JobRun{}, err
	}
	v.Policy.Run, v.Policy.Force, v.Policy.NoWait = true, true, true
	v.Bridges.Invalidate() // they were only planned
	if _, err := s.converge(ctx, v, nil); err != nil {
		return JobRun{}, err
	}
	if !slices.ContainsFunc(w.Done, func(t plan.Task) bool { return t.Op == plan.StartRun || t.Op == plan.Switch && !t.Fallback }) {
		why := cmp.Or(w.Step.RunHold.Text, w.Step.Hold.Text, "another refit has just run it")
		return JobRun{}, errors.New(strings.Join(append([]string{name + " was not run: " + why}, w.Step.Hold.Output...), "\n  "))
	}
	if w.Step.Hold.Cause == plan.Deferred {
		s.log.Emit(Event{Phase: Held, Name: name, Kind: w.Kind, Text: "it runs as it was last deployed, as " + w.Step.Hold.Text})
	}
	inst, runs := w.Current(), w.Record.Runs
	if w.Manual() {
		if inst = w.Instance(cmp.Or(runs.Current.Instance, runs.Last.Instance)); inst == nil && !runs.Current.Exists() {
			return report.JobRunOf(runs.Last), nil // the engine refused to start it
		}
	}
	if inst == nil {
		return JobRun{}, fmt.Errorf("%s was started, and is gone; `refit history %[1]s` says what became of it", name)
	}
	v.Policy.Run, v.Policy.Force, v.Policy.NoWait, v.Policy.OnlyConcludes = false, false, false, true
	run, err := s.followRun(ctx, v, w, *inst, output)
	if ctx.Err() != nil && run.Ended.IsZero() {
		return JobRun{}, fmt.Errorf("%w; `refit logs -f %s` follows it, and `refit stop %[2]s` ends it", ErrRunsOn, name)
	}
	if last := w.Record.Runs.Last; last.Instance == run.Instance {
		run = last // which knows of a time limit
	}
	return report.JobRunOf(run), err
}

func runnable(w *view.Workload) error {
	switch {
	case w.Absent():
		return errAbsent(w.Name)
	case w.Desired == nil && !w.Manual():
		return fmt.Errorf("%s was not run: %s", w.Name, w.Invalid)
	case w.Desired != nil && w.Desired.Rules.Job == "":
		return fmt.Errorf("%s is no job; `refit run %[1]s -- COMMAND` runs a command with its files and volumes", w.Name)
	case w.Record.Stopped:
		return fmt.Errorf("%s was stopped by the operator; `refit resume %[1]s` lifts that", w.Name)
	}
	return nil
}

// followRun copies the output of inst until that has ended, and has the outcome recorded.
func (s *Site) followRun(ctx context.Context, v *view.Site, w *view.Workload, inst runtime.Instance, output io.Writer) (run plan.Run, err error) {
	conclude := func() error {
		v.Invalidate(w)
		_, err := s.converge(ctx, v, nil)
		return err
	}
	log, err := s.logOf(inst, nil)
	if err != nil {
		return run, fmt.Errorf("%w, but its output cannot be shown: %w", ErrRunsOn, err)
	}
	shown := &resumingWriter{to: output}
	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	followed := make(chan struct{})
	go func() {
		defer close(followed)
		_ = log.copyTo(following, runtime.LogOptions{Follow: true}, shown) // what it misses is read below
	}()
	defer func() { stopFollowing(); <-followed }()

	for pause := 20 * time.Millisecond; plan.Active(inst); pause = min(pause*3/2, runPollLimit) {
		if !wait.Sleep(ctx, pause) {
			return run, ctx.Err()
		}
		if limit := w.RunDeadline(w.Record.Runs); !limit.IsZero() && time.Now().After(limit) {
			if err := conclude(); err != nil {
				return run, err
			}
		}
		inst = s.observeAgain(ctx, inst)
	}
	run = plan.RunOf(inst, time.Now())

	// An engine does not say when the output is whole. So it is followed until it pauses, and the rest is read after that.
	for seen := int64(-1); seen != shown.written.Load() && ctx.Err() == nil; wait.Sleep(ctx, 50*time.Millisecond) {
		seen = shown.written.Load()
	}
	stopFollowing()
	<-followed
	shown.skip = shown.written.Load()
	if err := log.copyTo(ctx, runtime.LogOptions{}, shown); err != nil && ctx.Err() == nil {
		s.log.Emit(Event{Phase: Held, Name: inst.Name, Kind: inst.Kind, Text: "some of its output may be missing: " + err.Error()})
	}
	return run, conclude()
}

// observeAgain returns inst as it is now, or as it was if the engine does not answer. One that is gone counts as stopped.
func (s *Site) observeAgain(ctx context.Context, inst runtime.Instance) runtime.Instance {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	instances, err := s.drivers[inst.Kind].List(ctx, inst.Name)
	if i := slices.IndexFunc(instances, func(other runtime.Instance) bool { return other.ID == inst.ID }); i >= 0 {
		return instances[i]
	} else if err == nil {
		inst.State = runtime.Stopped
	}
	return inst
}

// resumingWriter counts what it writes, so that a second copy of the same output can skip that much.
type resumingWriter struct {
	to      io.Writer
	written atomic.Int64
	skip    int64
}

func (w *resumingWriter) Write(data []byte) (int, error) {
	skipped := min(w.skip, int64(len(data)))
	if w.skip -= skipped; int(skipped) == len(data) {
		return len(data), nil // many empty writes to a pipe make its reader give up
	}
	n, err := w.to.Write(data[skipped:])
	w.written.Add(int64(n))
	return int(skipped) + n, err
}
