package wait

import (
	"math"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	backoff := Backoff{First: time.Second, Max: time.Minute}
	for doublings, want := range map[int]time.Duration{0: time.Second, 3: 8 * time.Second, 6: time.Minute, math.MaxInt: time.Minute} {
		if got := backoff.Delay(doublings); got != want {
			t.Errorf("after %d doublings: got %s, want %s", doublings, got, want)
		}
	}
}
