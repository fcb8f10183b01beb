package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"refit/agent"
	"refit/spec"
)

const (
	redrawEvery = 100 * time.Millisecond
	liveLines   = 8
	// repeatAfter thins out a pull's progress where lines cannot be redrawn.
	repeatAfter = 2 * time.Second
)

// progress shows events as they come. On a terminal, work under way is redrawn below them.
type progress struct {
	p     *printer
	done  chan struct{}
	ended sync.WaitGroup

	mu      sync.Mutex
	working map[string]activity
	drawn   int
}

type activity struct {
	text           string
	since, printed time.Time
}

func startProgress(ctx context.Context, p *printer) *progress {
	surviveLostReader()
	g := &progress{p: p, done: make(chan struct{}), working: map[string]activity{}}
	g.ended.Go(func() {
		interrupted := ctx.Done()
		for {
			select {
			case <-g.done:
				return
			case <-interrupted:
				interrupted = nil
				g.update(func() { p.line(yellow, "finishing any switch under way; interrupt again to quit at once") })
			case <-time.After(redrawEvery):
				g.update(func() {})
			}
		}
	})
	return g
}

func (g *progress) stop() {
	close(g.done)
	g.ended.Wait()
	g.update(func() { clear(g.working) })
}

func (g *progress) report(e agent.Event) {
	g.update(func() {
		if e.Phase == agent.Working {
			g.note(e)
			return
		}
		delete(g.working, e.Name)
		switch e.Phase {
		case agent.Changing:
			change{action: e.Action, name: e.Name, kind: e.Kind, from: e.From, to: e.To, condition: e.Condition, reasons: e.Reasons}.print(g.p)
		case agent.Succeeded:
			g.p.line(green, "  %s", about(e.Name, e.Text))
		case agent.Failed:
			g.p.line(red, "  %s", about(e.Name, e.Text))
		default:
			g.p.line(yellow, "  %s", about(e.Name, e.Text))
		}
	})
}

// forget drops the work of a host, which may have gone before it told of the end.
func (g *progress) forget(host string) {
	g.update(func() {
		maps.DeleteFunc(g.working, func(name string, _ activity) bool { return name == host || strings.HasPrefix(name, host+"/") })
	})
}

func (g *progress) note(e agent.Event) {
	now := time.Now()
	current, found := g.working[e.Name]
	if !found {
		current.since = now
	}
	// Each step on a physical server is worth a line in a log.
	if !g.p.terminal && e.Text != current.text && (e.Kind == spec.KindMachine || now.Sub(current.printed) > repeatAfter) {
		g.p.line(plain, "  %s", about(e.Name, e.Text))
		current.printed = now
	}
	current.text = e.Text
	g.working[e.Name] = current
}

// update runs act with the live lines out of the way.
func (g *progress) update(act func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.drawn > 0 {
		fmt.Fprintf(g.p.w, "\r\x1b[%dA\x1b[J", g.drawn)
		g.drawn = 0
	}
	act()
	if g.p.terminal {
		g.draw()
	}
}

func (g *progress) draw() {
	width, _, err := term.GetSize(g.p.fd)
	if err != nil || width == 0 {
		width = 80
	}
	for _, name := range slices.Sorted(maps.Keys(g.working)) {
		if g.drawn++; g.drawn > liveLines {
			g.p.line(dim, "  and %d more", len(g.working)-liveLines)
			return
		}
		current := g.working[name]
		line := fmt.Sprintf("  %s (%.1fs)", about(name, current.text), time.Since(current.since).Seconds())
		g.p.line(dim, "%.*s", width-1, escape(line)) // a wrapped line would not be erased
	}
}

func about(name, text string) string {
	if name == "" {
		return text
	}
	return name + ": " + text
}
