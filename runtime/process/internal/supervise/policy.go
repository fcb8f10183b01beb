//go:build linux

package supervise

import (
	"syscall"
	"time"

	"refit/internal/wait"
)

var restartBackoff = wait.Backoff{First: 100 * time.Millisecond, Max: 30 * time.Second}

// goodRun is how long a run must last for the back-off to begin anew.
const goodRun = 10 * time.Second

// Policy is a spec.Lifecycle, parsed.
type Policy struct {
	MaxRestarts   int
	OnlyOnFailure bool
	StopSignal    syscall.Signal
	Grace         time.Duration
}

func (p Policy) restartsAfter(exitCode, restarts int) bool {
	return restarts < p.MaxRestarts && (exitCode != 0 || !p.OnlyOnFailure)
}

// restartDelays is one supervisor's position in restartBackoff.
type restartDelays struct{ doublings int }

// next returns the delay after a run that lasted so long.
func (r *restartDelays) next(lasted time.Duration) time.Duration {
	if lasted >= goodRun {
		r.doublings = 0
	}
	r.doublings++
	return restartBackoff.Delay(r.doublings - 1)
}
