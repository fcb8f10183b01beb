//go:build linux

package process

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"refit/runtime/internal/signals"
	"refit/runtime/process/internal/supervise"
	"refit/spec"
)

func parsePolicy(lifecycle spec.Lifecycle) (supervise.Policy, error) {
	p := supervise.Policy{MaxRestarts: math.MaxInt, Grace: lifecycle.GracePeriod()}
	switch mode, limit, _ := strings.Cut(lifecycle.Restart, ":"); mode {
	case "", "always", "unless-stopped":
	case "no":
		p.MaxRestarts = 0
	case "on-failure":
		n, err := strconv.Atoi(cmp.Or(limit, "0"))
		if err != nil || n < 0 {
			return p, fmt.Errorf("restart policy %q needs a count after the colon", lifecycle.Restart)
		}
		// As in Docker, 0 is no limit.
		p.OnlyOnFailure, p.MaxRestarts = true, cmp.Or(n, math.MaxInt)
	default:
		return p, fmt.Errorf("unknown restart policy %q", lifecycle.Restart)
	}
	var err error
	if p.StopSignal, err = signals.Parse(cmp.Or(lifecycle.StopSignal, "SIGTERM")); err != nil {
		return p, fmt.Errorf("stop signal: %w", err)
	}
	return p, nil
}
