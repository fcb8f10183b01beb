package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"refit/internal/wait"
)

const (
	memoryCheckEvery = 2 * time.Second
	// An agent is at rest if it allocates less than restingBytes from one check to the next, as its probes do.
	restingBytes = 1 << 20
	// worthReturning is how much it must have allocated since it last returned memory.
	worthReturning = 8 << 20
)

// returnIdleMemory gives the system back what a busy spell has used, once that is over. Go keeps about as much
// free heap as is in use, for allocations that an agent at rest does not make.
func returnIdleMemory(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastCheck, atLastReturn uint64
	for wait.Sleep(ctx, memoryCheckEvery) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atLastCheck < restingBytes && now-atLastReturn >= worthReturning {
			debug.FreeOSMemory()
			atLastReturn = now
		}
		atLastCheck = now
	}
}
