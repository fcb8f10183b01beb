package lxd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"refit/internal/statefile"
	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/lxd/internal/api"
)

// An init that has only just started misses the signal to shut down, so that is repeated.
const signalEvery = 5 * time.Second

func (d *driver) Stop(ctx context.Context, inst runtime.Instance) error {
	c, err := d.containerOf(ctx, inst)
	if c == nil {
		return err
	}
	if _, err := awaitOperations(ctx, c); err != nil {
		return err
	}
	// This comes before the stop, so that nobody takes the stop for a crash.
	if r := d.run(inst.ID); r.ShouldRun {
		var next run
		if c.Status == api.Stopped && !d.stoppedFromOutside(inst.ID, c) {
			next.Crashes = r.crashes(c)
		}
		if err := statefile.Write(d.runFile(inst.ID), next); err != nil {
			return err
		}
	}
	l, _ := labelIn(c.Config)
	if _, err = stopContainer(ctx, c, l.Grace); errors.Is(err, errGone) {
		return nil
	}
	return err
}

// stopContainer shuts a container down, by force after the grace period. It waits for other clients' operations,
// and then begins that period anew. It returns the container once LXD has said that it is stopped, and can be changed.
func stopContainer(ctx context.Context, c *api.Container, grace time.Duration) (*api.Container, error) {
	const kills = 3 // one can fail as a start or a reboot is under way
	var refusal error
	for deadline, killed := time.Now().Add(grace), 0; ; wait.Sleep(ctx, pollEvery) {
		waited, err := awaitOperations(ctx, c)
		switch left := time.Until(deadline); {
		case err != nil:
			return nil, err
		case waited:
			deadline = time.Now().Add(grace)
		case c.Status == api.Stopped:
		case left > 0:
			refusal = api.Shutdown(ctx, c.Name, min(left, signalEvery))
		case killed == kills:
			return nil, fmt.Errorf("%s could not end %s: %w", api.Locate().Name, c.Name, cmp.Or(refusal, errors.New("it still runs")))
		default:
			refusal, killed = api.Kill(ctx, c.Name), killed+1
		}
		now, err := api.GetContainer(ctx, c.Name)
		if now != nil && now.Status == api.Stopped {
			now, err = settled(ctx, now)
		}
		if c = now; c == nil {
			return nil, cmp.Or(err, errGone)
		} else if c.Status == api.Stopped {
			return c, err
		}
	}
}
