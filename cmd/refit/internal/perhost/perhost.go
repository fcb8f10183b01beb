// Package perhost runs work that only computes, such as a render, for many hosts at once.
// When the context ends it returns at once, and leaves what is under way to finish unheeded.
package perhost

import (
	"context"
	"runtime"
)

// mostAtOnce bounds memory. One host's render already uses several processors.
const mostAtOnce = 16

// Each calls work for several hosts at a time. It gives collect each result in the order of the hosts, in the caller's goroutine.
func Each[T any](ctx context.Context, hosts []string, work func(host string) T, collect func(host string, result T)) error {
	atOnce := min(2*runtime.GOMAXPROCS(0), mostAtOnce)
	var started []<-chan T
	for i, host := range hosts {
		for _, next := range hosts[i+len(started) : min(i+atOnce, len(hosts))] {
			started = append(started, start(func() T { return work(next) }))
		}
		result, err := await(ctx, started[0])
		if err != nil {
			return err
		}
		started = started[1:]
		collect(host, result)
	}
	return nil
}

// Once is for work that all hosts share, such as reading the inventory.
func Once[T any](ctx context.Context, work func() T) (T, error) { return await(ctx, start(work)) }

func start[T any](work func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- work() }()
	return done
}

func await[T any](ctx context.Context, done <-chan T) (result T, err error) {
	select {
	case result = <-done:
	case <-ctx.Done():
	}
	return result, ctx.Err()
}
