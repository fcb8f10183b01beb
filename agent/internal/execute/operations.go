package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/internal/wait"
)

const (
	// operationTimeout is how long a command waits for another program's operation. The agent waits until it ends.
	operationTimeout = 10 * time.Minute
	// operationPoll is how often the engine is asked, as not every end of an operation is an event.
	operationPoll = 500 * time.Millisecond
)

// awaitOperation returns once the operation that the task was decided on has ended. It holds no lock.
func (r *run) awaitOperation(ctx context.Context) error {
	name := plan.Operation(r.Workload.Instances)
	r.progress("waiting for %s to end", name)
	for began := time.Now(); wait.Sleep(ctx, operationPoll); {
		switch instances, err := r.list(ctx); {
		case err != nil || plan.Operation(instances) != name:
			return ErrOutdated // the next observation tells which
		case !r.Policy.Agent && time.Since(began) > operationTimeout:
			return &declined{fmt.Errorf("%s is still under way after %s, so nothing was changed; try again when it has ended", name, operationTimeout)}
		}
	}
	return ctx.Err()
}

// noOperationBegan asks again just before a stop, as staging can take minutes.
func (r *run) noOperationBegan(ctx context.Context) error {
	if !slices.ContainsFunc(r.Workload.Instances, plan.Active) {
		return nil
	}
	instances, err := r.list(ctx)
	if err == nil && plan.Operation(instances) != "" {
		return ErrOutdated
	}
	return err
}
