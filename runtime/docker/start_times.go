package docker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"refit/runtime"
)

func (d *driver) StartTimes(ctx context.Context, instances []runtime.Instance) map[string]time.Time {
	times := map[string]time.Time{}
	_ = d.use(ctx, func(e *engine) error { // without an answer, a time is left out
		var mu sync.Mutex
		var inspections errgroup.Group
		inspections.SetLimit(parallelInspects)
		for _, inst := range instances {
			inspections.Go(func() error {
				if c, err := e.inspectUnlessCopying(ctx, inst.ID); err == nil && c.State.Running {
					mu.Lock()
					defer mu.Unlock()
					times[inst.ID] = parseTime(c.State.StartedAt)
				}
				return nil
			})
		}
		return inspections.Wait()
	})
	return times
}
