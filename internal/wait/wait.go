// Package wait has sleeps that a context can end, and exponential back-off.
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
