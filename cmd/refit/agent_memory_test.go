package main

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

var garbage []byte

func TestMemoryIsReturnedOnceAfterABusySpell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		go returnIdleMemory(t.Context())
		time.Sleep(time.Minute + memoryCheckEvery/2) // which puts this test between the checks
		returnsDuring := func(checks, bytesEach int) uint32 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range checks {
				garbage = make([]byte, bytesEach)
				time.Sleep(memoryCheckEvery)
			}
			runtime.ReadMemStats(&after)
			return after.NumForcedGC - before.NumForcedGC
		}
		if busy, resting := returnsDuring(3, worthReturning), returnsDuring(10, 0); busy != 0 || resting != 1 {
			t.Errorf("memory was returned %d times while busy, and %d times at rest; want 0 and 1", busy, resting)
		}
	})
}
