package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// How long a merge waits for a source's next line before it goes on with the others'. A follower cannot tell a source that
// is slow from one that has nothing more to say, and so waits only briefly.
const (
	mergePatience       = 5 * time.Second
	followFirstPatience = time.Second
	followPatience      = 200 * time.Millisecond
)

// logSource sends one workload's lines, in their order.
type logSource func(ctx context.Context, send func(LogLine) error) error

// logHead is the next line of a source, or its end. The source goes on when taken gets a value.
type logHead struct {
	LogLine
	source int
	taken  chan struct{}
	ended  bool
}

// mergeLogs shows the earliest of the sources' next lines, one after another, and so keeps only one line of each.
func mergeLogs(ctx context.Context, sources []logSource, follow bool, show func(LogLine) error) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience, next := mergePatience, mergePatience
	if follow {
		patience, next = followFirstPatience, followPatience
	}
	inbox, errs, awaited := make(chan logHead, len(sources)), make([]error, len(sources)), map[int]bool{}
	for i, source := range sources {
		awaited[i] = true
		running.Go(func() {
			taken := make(chan struct{}, 1)
			errs[i] = source(ctx, func(line LogLine) error {
				if ctx.Err() == nil {
					inbox <- logHead{LogLine: line, source: i, taken: taken}
				}
				select {
				case <-taken:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
			if ctx.Err() == nil {
				inbox <- logHead{source: i, ended: true}
			}
		})
	}

	var heads []logHead // the earliest first
	overdue := time.NewTimer(patience)
	defer overdue.Stop()
	for left := len(sources); left > 0; {
		if len(heads) > 0 && len(awaited) == 0 {
			head := heads[0]
			heads = slices.Delete(heads, 0, 1)
			if err := show(head.LogLine); err != nil {
				return err
			}
			// Lines without times come first, so a follower that waited for them might never show another.
			if head.taken <- struct{}{}; !follow || !head.Time.IsZero() {
				awaited[head.source] = true
				overdue.Reset(next)
			}
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-overdue.C:
			clear(awaited)
		case head := <-inbox:
			if delete(awaited, head.source); head.ended {
				left--
				continue
			}
			i, _ := slices.BinarySearchFunc(heads, head, func(a, b logHead) int { return cmp.Or(a.Time.Compare(b.Time), a.source-b.source) })
			heads = slices.Insert(heads, i, head)
		}
	}
	return errors.Join(errs...)
}
