// Package wait has sleeps and polls that a context can end, and exponential back-off.
package wait

import (
	"context"
	"time"
)

// Sleep reports whether the time passed before the context ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Backoff is a delay that doubles from First up to Max.
type Backoff struct{ First, Max time.Duration }

// Delay returns First doubled that many times, and at most Max.
func (b Backoff) Delay(doublings int) time.Duration {
	delay := b.First
	for ; doublings > 0 && delay < b.Max; doublings-- {
		delay *= 2
	}
	return min(delay, b.Max)
}

// Poll asks until done says yes or fails, quickly at first.
func Poll(ctx context.Context, done func() (bool, error)) error {
	backoff := Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}
	for round := 0; ; round++ {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !Sleep(ctx, backoff.Delay(round)) {
			return context.Cause(ctx)
		}
	}
}
