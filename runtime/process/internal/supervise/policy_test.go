//go:build linux

package supervise

import (
	"fmt"
	"testing"
	"time"
)

func TestBackoffDoublesToACapAndBeginsAnewAfterAGoodRun(t *testing.T) {
	var waits []time.Duration
	var delays restartDelays
	for _, lasted := range append(make([]time.Duration, 11), goodRun, 0) {
		wait := delays.next(lasted)
		waits = append(waits, wait)
	}
	if got := fmt.Sprint(waits); got != "[100ms 200ms 400ms 800ms 1.6s 3.2s 6.4s 12.8s 25.6s 30s 30s 100ms 200ms]" {
		t.Error(got)
	}
}
