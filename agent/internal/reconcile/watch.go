package reconcile

import (
	"sync"
	"time"

	"refit/agent/internal/event"
	"refit/internal/wait"
	"refit/runtime"
	"refit/spec"
)

// retryDelay is the pause before a watch that has ended, or an engine that has failed, is tried again.
const retryDelay = time.Second

// flushEvery is how often the agent tries to bring a state folder up to date that could not be written.
const flushEvery = 5 * time.Second

// directory is the source's key in loop.watching.
const directory spec.Kind = ""

// startAgent starts the sources of messages that only the agent has.
func (l *loop) startAgent() {
	l.keepWatching("the state folder", func() error {
		rescan := sync.OnceFunc(func() { l.send(rescanDue) }) // for what came before the watch
		return l.WatchRecords(l.ctx, l.View.Dir, func(name string) {
			rescan()
			l.send(recordChanged{name})
		})
	})
	l.helpers.Go(func() {
		for wait.Sleep(l.ctx, l.Rescan) {
			l.send(rescanDue)
		}
	})
	l.helpers.Go(func() { l.Executor.LearnMounts(l.ctx) })
	l.helpers.Go(func() {
		for wait.Sleep(l.ctx, flushEvery) {
			l.Executor.Flush(l.ctx)
			l.Executor.SweepRuns(l.ctx)
		}
	})
	l.schedulePulls(firstPull)
	if l.Fleet != nil {
		l.helpers.Go(func() { l.stop(l.Fleet.Run(l.ctx, func() { l.send(fleetChanged) })) })
	}
}

// watch subscribes to the directory, and to the engines and bridges once the site uses them.
func (l *loop) watch() {
	v := l.View
	if l.Source != nil && !l.watching[directory] {
		l.watching[directory] = true
		l.keepWatching("the directory", func() error { return l.Source.Watch(l.ctx, func() { l.send(directoryChanged) }) })
	}
	if !l.watching[spec.KindBridge] && v.Bridges.Err == nil && len(v.Bridges.List) > 0 {
		l.watching[spec.KindBridge] = true
		l.keepWatching("", func() error { return v.Bridges.Manager.Watch(l.ctx, func() { l.send(linksChanged) }) })
	}
	for kind, driver := range v.Drivers {
		if watcher, ok := driver.(runtime.Watcher); ok && !l.watching[kind] && v.Observed.Uses(kind) {
			l.watching[kind] = true
			l.keepWatching("", func() error {
				defer l.send(engineChanged{kind: kind}) // which finds out whether the engine has gone away
				return watcher.Watch(l.ctx, func(name string) { l.send(engineChanged{kind, name}) })
			})
		}
	}
}

// keepWatching runs a watch again whenever it ends. Its error is reported once, if it has a subject.
func (l *loop) keepWatching(subject string, watch func() error) {
	l.helpers.Go(func() {
		for said, going := "", true; going; going = wait.Sleep(l.ctx, retryDelay) {
			if err := watch(); err != nil && l.ctx.Err() == nil && subject != "" && err.Error() != said {
				said = err.Error()
				l.Log.Emitf(event.Held, "cannot watch %s, so only a rescan finds changes: %v", subject, err)
			}
		}
	})
}
