// Package foreign finds out what other programs do with a Docker container: who restarts it, and who has stopped it.
// It also disables and restores a systemd unit.
package foreign

import (
	"context"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
)

// Completed reports whether the container has ended by itself with code 0, as far as the engine knows.
func Completed(ctx context.Context, engine *client.Client, c container.InspectResponse) bool {
	policy := c.HostConfig.RestartPolicy
	return c.State.Status == container.StateExited && c.State.ExitCode == 0 &&
		!policy.IsAlways() && !policy.IsUnlessStopped() && !StoppedFromOutside(ctx, engine, c)
}

// StoppedFromOutside reports whether `docker stop` or `docker kill` has ended the container's last run.
// The engine remembers only its latest 256 events, and none from before its own start.
func StoppedFromOutside(ctx context.Context, engine *client.Client, c container.InspectResponse) bool {
	finished, err := time.Parse(time.RFC3339Nano, c.State.FinishedAt)
	if err != nil || c.State.Running {
		return false
	}
	// The engine logs a signal after it has sent it, which may be after the end.
	until := finished.Add(time.Second)
	if now := time.Now(); now.Before(until) {
		until = now
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	signals, ended := engine.Events(ctx, events.ListOptions{
		Since: c.State.StartedAt, Until: until.Format(time.RFC3339Nano),
		Filters: filters.NewArgs(filters.Arg("container", c.ID), filters.Arg("event", "kill"), filters.Arg("event", "stop")),
	})
	for {
		select {
		case event := <-signals:
			if signal := event.Actor.Attributes["signal"]; event.Action == events.ActionStop || signal == "9" || signal == "15" || isLast(event, finished) {
				return true
			}
		case <-ended:
			return false
		}
	}
}

// isLast tells a signal that ended a container from an earlier one that only made it reload.
func isLast(signal events.Message, finished time.Time) bool {
	return finished.Sub(time.Unix(0, signal.TimeNano)) < time.Second
}
