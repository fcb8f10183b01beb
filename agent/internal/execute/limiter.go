package execute

import (
	"context"
	"sync"
	"time"
)

const (
	// An engine starts 50 containers sooner 8 at a time than all at once.
	parallelCalls = 8
	// busyFor is how long work counts against the limit. After that it is waiting or hung, and must not
	// hold up others.
	busyFor = 3 * time.Second
)

// Limiter bounds the work that engines are given at once.
type Limiter chan struct{}

// NewLimiter returns the limiter for one run of refit.
func NewLimiter() Limiter { return make(Limiter, parallelCalls) }

func (l Limiter) acquire(ctx context.Context) (release func(), err error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case l <- struct{}{}:
	}
	free := sync.OnceFunc(func() { <-l })
	timer := time.AfterFunc(busyFor, free)
	return func() { timer.Stop(); free() }, nil
}
