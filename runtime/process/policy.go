//go:build linux

package process

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"syscall"
	"time"

	"refit/internal/wait"
	"refit/runtime/internal/signals"
	"refit/spec"
)

var restartBackoff = wait.Backoff{First: 100 * time.Millisecond, Max: 30 * time.Second}

// goodRun is how long a run must last for the back-off to begin anew.
const goodRun = 10 * time.Second

// policy is a spec.Lifecycle, parsed.
type policy struct {
	maxRestarts   int
	onlyOnFailure bool
	stopSignal    syscall.Signal
	grace         time.Duration
}

func parsePolicy(lifecycle spec.Lifecycle) (policy, error) {
	p := policy{maxRestarts: math.MaxInt, grace: lifecycle.GracePeriod()}
	switch mode, limit, _ := strings.Cut(lifecycle.Restart, ":"); mode {
	case "", "always", "unless-stopped":
	case "no":
		p.maxRestarts = 0
	case "on-failure":
		n, err := strconv.Atoi(cmp.Or(limit, "0"))
		if err != nil || n < 0 {
			return p, fmt.Errorf("restart policy %q needs a count after the colon", lifecycle.Restart)
		}
		// As in Docker, 0 is no limit.
		p.onlyOnFailure, p.maxRestarts = true, cmp.Or(n, math.MaxInt)
	default:
		return p, fmt.Errorf("unknown restart policy %q", lifecycle.Restart)
	}
	var err error
	if p.stopSignal, err = signals.Parse(cmp.Or(lifecycle.StopSignal, "SIGTERM")); err != nil {
		return p, fmt.Errorf("stop signal: %w", err)
	}
	return p, nil
}

func (p policy) restartsAfter(exitCode, restarts int) bool {
	return restarts < p.maxRestarts && (exitCode != 0 || !p.onlyOnFailure)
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
