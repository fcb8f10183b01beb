//go:build linux

package supervise

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"refit/internal/statefile"
	"refit/internal/wait"
	"refit/runtime/process/internal/logfile"
	"refit/runtime/process/internal/ps"
)

// The signals that a supervisor takes, beside SIGTERM, which asks it to stop.
const (
	// RestoreSignal asks it to write its record and log again.
	RestoreSignal = syscall.SIGUSR1
	// RetagSignal asks it to take the tag in its NextTagFile. Only those of reloadable instances get it.
	RetagSignal = syscall.SIGUSR2
)

// keptStarts is how many starts a record can find the output of.
const keptStarts = 16

// supervisor runs one instance, from Activate until it is stopped or has exited for good.
type supervisor struct {
	Order[record]
	log *logfile.Writer
	// answer tells the driver how the first start went. Later calls do nothing.
	answer func(error)

	// mu guards Record and the rest.
	mu sync.Mutex
	// saveErr is set while the disk lags behind Record.
	saveErr error
	retry   *time.Timer
}

// Order is what the driver sends to a new supervisor. Both are the same binary, so its form may change.
type Order[Record any] struct {
	Record                  Record
	Task                    Task
	Policy                  Policy
	RecordFile, NextTagFile File
	LogDir                  string
}

func runSupervisor(control io.ReadWriter) int {
	stopping, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer cancel()
	var order Order[record]
	if err := json.NewDecoder(control).Decode(&order); err != nil {
		return 1
	}
	rec := &order.Record
	rec.Supervisor, _ = ps.Identify(os.Getpid())
	rec.Restarts, rec.ExitCode, rec.EndedAt = 0, 0, time.Time{}
	sup := &supervisor{Order: order, answer: answerOnce(control), log: logfile.OpenWriter(order.LogDir)}
	onSignal(RestoreSignal, sup.restore)
	onSignal(RetagSignal, sup.retag)
	sup.run(stopping)
	// Only the record says that a job has run, so a full disk is waited out.
	_ = wait.Poll(stopping, func() (bool, error) { return sup.saved(), nil })
	sup.mu.Lock() // Held to the end, so that no write is cut short.
	return 0
}

func answerOnce(control io.Writer) func(error) {
	var once sync.Once
	return func(err error) {
		once.Do(func() {
			var failure string
			if err != nil {
				failure = err.Error()
			}
			_ = json.NewEncoder(control).Encode(failure) // refit may be gone, which changes nothing here.
		})
	}
}

func (s *supervisor) run(stopping context.Context) {
	var delays restartDelays
	for restarts := 0; ; restarts++ {
		began := time.Now()
		exitCode, stopped, startErr := s.runOnce(stopping, restarts)
		// A first start that fails is Activate's error; a later one is one more crash.
		refused := startErr != nil && restarts == 0
		state := Restarting
		if stopped {
			state = Stopped
		} else if refused || !s.Policy.restartsAfter(exitCode, restarts) {
			state = Exited
		}
		s.update(func(r *record) { r.State, r.ExitCode, r.EndedAt, r.Restarts = state, exitCode, time.Now(), restarts })
		s.answer(startErr)
		if state != Restarting {
			return
		}
		if !wait.Sleep(stopping, delays.next(time.Since(began))) {
			s.update(func(r *record) { r.State = Stopped })
			return
		}
	}
}

// runOnce runs the command once. It returns when no process of this run is left and all of its output is in
// the log.
func (s *supervisor) runOnce(stopping context.Context, restarts int) (exitCode int, stopped bool, err error) {
	this := Start{At: time.Now(), LogOffset: s.log.BeginLine()}
	noteStart := func(r *record) {
		r.Starts = append(r.Starts[max(0, len(r.Starts)+1-keptStarts):], this)
	}
	t, workDir := s.Task, Folder{}
	if s.Record.Reloadable {
		workDir = ResolveFolder(t.Dir)
		t.Dir = cmp.Or(workDir.Path, t.Dir)
	}
	tree, drain, err := s.start(t)
	if err != nil {
		_, _ = fmt.Fprintln(s.log, "refit:", err)
		s.amend(noteStart)
		return cannotStart, false, err
	}
	main, _ := ps.Identify(tree.main)
	s.update(func(r *record) {
		noteStart(r)
		r.State, r.Restarts, r.Main, r.WorkDir = Running, restarts, main, workDir
	})
	s.answer(nil)

	if stopped = s.watchMain(stopping, tree); stopped {
		tree.stop(s.Policy)
	}
	tree.kill()
	drain()
	return tree.exitCode, stopped, nil
}

// start connects a new process tree to the log. Call drain once the process tree has gone.
func (s *supervisor) start(t Task) (tree *processTree, drain func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer writer.Close()
	if tree, err = startTree(t, writingTo(writer)); err != nil {
		_ = reader.Close()
		return nil, nil, err
	}
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(s.log, reader) })
	return tree, func() {
		// The pipe stays open if it was handed to a process outside the process tree.
		_ = reader.SetReadDeadline(time.Now().Add(2 * time.Second))
		copying.Wait()
		_ = reader.Close()
	}, nil
}

// watchMain follows the main process until it exits, or until a stop is asked for first.
func (s *supervisor) watchMain(stopping context.Context, tree *processTree) (stop bool) {
	for {
		wasPaused := tree.paused
		select {
		case <-tree.changed:
		case <-stopping.Done():
		}
		switch tree.reap(); {
		case tree.exited:
			return false
		case stopping.Err() != nil:
			return true
		case tree.paused && !wasPaused:
			s.update(func(r *record) { r.State = Paused })
		case !tree.paused && wasPaused:
			s.update(func(r *record) { r.State = Running })
		}
	}
}

// onSignal calls handle, in the background, for each such signal from now on.
func onSignal(sig os.Signal, handle func()) {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, sig)
	go func() {
		for range requests {
			handle()
		}
	}()
}

func (s *supervisor) restore() {
	_ = statefile.MkdirAll(s.Task.DataDir, 0o700) // If this fails, so does save, which is noticed.
	s.log.Restore()
	s.save()
}

// retag is the supervisor's side of the driver's Rewrite, which notices if this fails.
func (s *supervisor) retag() {
	if tag, err := os.ReadFile(s.NextTagFile.Latest()); err == nil && json.Valid(tag) {
		s.update(func(r *record) { r.Tag = tag })
	}
}

func (s *supervisor) amend(change func(*record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.Record)
}

func (s *supervisor) update(change func(*record)) {
	s.amend(change)
	s.save()
}

// save writes the record, and retries in the background: a failing disk is no reason to disturb the command.
func (s *supervisor) save() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeLocked(); s.saveErr != nil {
		_ = s.RecordFile.WriteFallback(s.Record) // If this fails too, the retries remain.
	}
}

func (s *supervisor) writeLocked() {
	if s.retry != nil {
		s.retry.Stop()
	}
	if s.saveErr = s.RecordFile.Write(s.Record); s.saveErr != nil {
		s.retry = time.AfterFunc(time.Second, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.writeLocked()
		})
	}
}

func (s *supervisor) saved() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saveErr == nil
}
