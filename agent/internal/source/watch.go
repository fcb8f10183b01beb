package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
)

// The end of a blocker raises no event that is watched, so it is checked: often at first, and less so as it lasts.
const (
	shortestPoll = 25 * time.Millisecond
	longestPoll  = 250 * time.Millisecond
)

// Watch calls changed whenever another Load may give something new. It follows the latest Load,
// and so is silent before the first. It returns the context's error, or why it cannot watch.
func (d *Directory) Watch(ctx context.Context, changed func()) error {
	w := &watch{changed: changed, writers: &d.writers, due: time.NewTimer(0), nearlyDue: time.NewTimer(0)}
	w.due.Stop()
	w.nearlyDue.Stop()
	var rendering sync.WaitGroup
	defer rendering.Wait()
	defer w.closing.Wait()
	defer w.retire(nil)
	defer w.writers.stop()

	err := w.follow(d.latest.Load())
	for err == nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-d.loaded:
			err = w.follow(d.latest.Load())
		case event := <-w.events.Events:
			w.noteEvent(filepath.Clean(event.Name))
		case <-w.events.Errors:
			// The queue overflowed, or events were lost in another way.
			w.insist()
		case <-w.poll:
			w.pollBlockers()
		case <-w.nearlyDue.C:
			rendering.Go(d.renderEarly)
		case <-w.due.C:
			err = w.report()
		}
	}
	return err
}

// watch is the state of one call to Watch. Events only wake it; the footprint says what changed.
type watch struct {
	*loadResult
	changed func()

	events  *fsnotify.Watcher
	closing sync.WaitGroup
	writers *writers

	// Changes under watched paths have their own burst, so that they put off no edit of the directory.
	burst, watchedBurst burst
	// due is the end of the quiet period, and nearlyDue is renderLead before that.
	due, nearlyDue *time.Timer
	// owed makes the next report a call even if the footprint holds.
	owed bool
	// poll is nil unless a blocker is awaited.
	poll     <-chan time.Time
	loadedAt time.Time
}

func (w *watch) follow(r *loadResult) error {
	w.loadResult, w.poll, w.loadedAt = r, nil, time.Now()
	if len(r.blockers) > 0 {
		w.poll = time.After(shortestPoll)
	}
	return w.rewatch()
}

// rewatch starts from a new watcher. A watch sticks to its inode, so after folders were moved,
// swapped or made again, the old ones would report the wrong paths or none.
func (w *watch) rewatch() error {
	folders := w.footprint.folders()
	for _, tree := range w.watched {
		folders = append(folders, tree.folders()...)
	}
	w.writers.follow(folders)
	events, err := watchFolders(folders)
	if err != nil {
		return err
	}
	w.retire(events)
	// This covers the time before the watches were in place.
	for _, path := range w.changes() {
		w.noteEvent(path)
	}
	return nil
}

func (w *watch) changes() []string {
	paths := w.footprint.changes()
	for _, tree := range w.watched {
		paths = append(paths, tree.changes()...)
	}
	return paths
}

// retire closes the watcher in the background, as the kernel takes milliseconds over it.
func (w *watch) retire(successor *fsnotify.Watcher) {
	if old := w.events; old != nil {
		w.closing.Wait()
		w.closing.Go(func() { _ = old.Close() })
	}
	w.events = successor
}

func (w *watch) noteEvent(path string) {
	if w.footprint.concerns(path) {
		quiet := time.Until(w.burst.add(path, time.Now()))
		w.due.Reset(quiet)
		w.nearlyDue.Reset(quiet - renderLead)
	} else if !w.burst.pending() && slices.ContainsFunc(w.watched, func(tree *footprint) bool { return tree.concerns(path) }) {
		w.due.Reset(time.Until(w.watchedBurst.add(path, time.Now())))
	}
}

func (w *watch) insist() {
	w.owed = true
	if !w.burst.pending() && !w.watchedBurst.pending() {
		w.due.Reset(0)
	}
}

func (w *watch) pollBlockers() {
	if slices.ContainsFunc(w.blockers, func(b *blocker) bool { return !b.holds() }) {
		w.poll = nil
		w.insist()
		return
	}
	w.poll = time.After(min(max(time.Since(w.loadedAt)/20, shortestPoll), longestPoll))
}

func (w *watch) report() error {
	w.burst.reported()
	w.watchedBurst.reported()
	if !w.owed && len(w.changes()) == 0 {
		// No Load will follow, yet a folder may have gone and come back, without its watch.
		return w.rewatch()
	}
	w.owed = false
	w.changed()
	return nil
}

func watchFolders(folders []string) (*fsnotify.Watcher, error) {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, explainLimit(err)
	}
	// fsnotify sends some errors while it holds the lock that Add needs, so they must be taken.
	// The caller's check of the footprint makes up for them.
	added := make(chan error)
	go func() { added <- addFolders(events, folders) }()
	for {
		select {
		case <-events.Errors:
		case err := <-added:
			if err != nil {
				_ = events.Close()
				return nil, explainLimit(err)
			}
			return events, nil
		}
	}
}

func addFolders(events *fsnotify.Watcher, folders []string) error {
	for _, folder := range folders {
		err := events.Add(folder)
		// A folder that has gone shows in the footprint, and an ancestor need not be readable.
		gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
		if err != nil && !gone && !errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("watch %s: %w", folder, err)
		}
	}
	return nil
}

// explainLimit translates inotify's errors, which speak of a full disk and of open files.
func explainLimit(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("out of inotify watches; raise the sysctl fs.inotify.max_user_watches (%w)", err)
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("out of inotify instances or open files; raise the sysctl fs.inotify.max_user_instances (%w)", err)
	}
	return err
}

// quietPeriods are by the number of different files that are changing: a lone edit is applied at
// once, while a checkout or an rsync gets time to finish.
var quietPeriods = [...]time.Duration{1: 15 * time.Millisecond, 2: 60 * time.Millisecond, 3: longestQuiet}

const (
	longestQuiet = 250 * time.Millisecond
	// longestWait keeps constant churn from holding a change back for ever.
	longestWait = 3 * time.Second
	// renderLead is how long before the end of a quiet period the directory is rendered. A lone save has 2 ms to end.
	renderLead = 13 * time.Millisecond
)

// burst decides when a series of changes is over.
type burst struct {
	// paths outlast a report, so that a slow series is recognised although its first change was alone.
	paths map[string]bool
	// first is the oldest change that has not been reported.
	first, last time.Time
}

// add notes a change and returns when to report, unless another comes before that.
func (b *burst) add(path string, now time.Time) time.Time {
	if b.paths == nil || (b.first.IsZero() && now.Sub(b.last) > longestQuiet) {
		b.paths = map[string]bool{}
	}
	if len(b.paths) < len(quietPeriods)-1 {
		b.paths[path] = true
	}
	if b.first.IsZero() {
		b.first = now
	}
	b.last = now
	return now.Add(min(quietPeriods[len(b.paths)], longestWait-now.Sub(b.first)))
}

func (b *burst) pending() bool { return !b.first.IsZero() }

func (b *burst) reported() { b.first = time.Time{} }
