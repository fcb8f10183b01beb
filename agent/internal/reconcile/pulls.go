package reconcile

import (
	"context"
	"strings"
	"time"

	"refit/agent/internal/event"
	"refit/agent/internal/view"
	"refit/internal/wait"
	"refit/runtime"
	"refit/spec"
)

// The agent only pulls. A tag that has moved is then a new host fact, so every hold and every verdict applies as after an edit.

const (
	// firstPull is when an agent first asks, so that one that is restarted often still does.
	firstPull   = 10 * time.Second
	pullTimeout = time.Hour
)

type (
	pullsDue struct{}
	// pullsEnded says of each image that was asked for whether that failed.
	pullsEnded struct{ failing map[image]bool }
)

func (pullsDue) isMessage()   {}
func (pullsEnded) isMessage() {}

type image struct{ name, platform string }

// pull is one image, with the first workload that uses it.
type pull struct {
	image
	revision runtime.Revision
}

func (l *loop) schedulePulls(after time.Duration) {
	if l.PullInterval > 0 {
		l.spawn(func() message { wait.Sleep(l.ctx, after); return pullsDue{} })
	}
}

// startPulls asks for each image in turn. It tells of a registry's trouble when that begins and when it ends.
func (l *loop) startPulls() {
	fetcher, _ := l.View.Drivers[spec.KindContainer].(runtime.Fetcher)
	pulls, failedBefore := pullsOf(l.View), l.failingPulls
	if fetcher == nil || l.View.Paused {
		l.schedulePulls(l.PullInterval)
		return
	}
	l.spawn(func() message {
		failing := map[image]bool{}
		for _, p := range pulls {
			ctx, cancel := context.WithTimeout(l.ctx, pullTimeout)
			err := fetcher.Fetch(ctx, p.revision, true, func(line string) {
				l.Log.Emit(event.Event{Phase: event.Working, Name: p.revision.Name, Kind: spec.KindContainer, Text: line})
			})
			cancel()
			switch failing[p.image] = err != nil; {
			case l.ctx.Err() != nil:
				return pullsEnded{}
			case err != nil && !failedBefore[p.image]:
				l.Log.Emitf(event.Held, "cannot look for a newer %s, so what runs stays; trying again every %s: %v", p.name, l.PullInterval, err)
			case err == nil && failedBefore[p.image]:
				l.Log.Emitf(event.Succeeded, "%s can be pulled again", p.name)
			}
		}
		return pullsEnded{failing}
	})
}

func (l *loop) pullsEnded(m pullsEnded) {
	if l.failingPulls = m.failing; len(m.failing) > 0 {
		l.View.Observed.InvalidateEngine(spec.KindContainer)
	}
	l.schedulePulls(l.PullInterval)
}

// pullsOf lists the images to ask for, each once. Those of dependencies come first, so that a migration's is there before its service's.
func pullsOf(v *view.Site) (pulls []pull) {
	visited, listed := map[*view.Workload]bool{}, map[image]bool{}
	var visit func(*view.Workload)
	visit = func(w *view.Workload) {
		if w == nil || w.Desired == nil || visited[w] {
			return
		}
		visited[w] = true
		for _, dependency := range w.Desired.Rules.DependsOn {
			visit(v.Workload(dependency.Name))
		}
		if tag, follows := followedTag(w); follows && !listed[tag] {
			listed[tag], pulls = true, append(pulls, pull{tag, v.Store.ForDriver(w.Spec.Content, nil)})
		}
	}
	for _, w := range v.Workloads() {
		visit(w)
	}
	return pulls
}

// followedTag returns a container's image, unless that cannot move or the workload would not take a newer one.
func followedTag(w *view.Workload) (image, bool) {
	c, isContainer := w.Spec.Content.Definition.(*spec.Container)
	if !isContainer || strings.Contains(c.Image, "@") || strings.HasPrefix(c.Image, "sha256:") || c.PullPolicy == "never" {
		return image{}, false
	}
	held := w.Record.Paused || w.Record.Stopped || w.Record.RolledBackFrom == w.Desired.Hash
	return image{c.Image, c.Platform}, !held && w.Desired.Rules.Job != spec.JobOnce
}
