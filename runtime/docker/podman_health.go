package docker

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"

	"refit/internal/wait"
	"refit/runtime"
)

const (
	defaultInterval = 30 * time.Second
	// timerSlack is how late a check may be before refit runs it, in case something else does.
	timerSlack = 2 * time.Second
)

// excuseEarlyCheck keeps a container from being unhealthy before Docker would have checked it once.
// Podman's timer runs the first check at the start.
func excuseEarlyCheck(c container.InspectResponse) {
	health := c.State.Health
	if health == nil || health.Status != container.Unhealthy || c.Config.Healthcheck == nil {
		return
	}
	first := parseTime(c.State.StartedAt).Add(cmp.Or(c.Config.Healthcheck.Interval, defaultInterval))
	if !slices.ContainsFunc(health.Log, func(r *container.HealthcheckResult) bool { return r.Start.After(first) }) {
		health.Status = container.Starting
	}
}

// runOverdueChecks runs the health checks that Podman leaves undone where it has no systemd, until the context ends.
// It sends the workload's name after each.
func (e *engine) runOverdueChecks(ctx context.Context, checked chan<- string) {
	watching := map[string]context.CancelFunc{}
	for wait.Sleep(ctx, time.Second) {
		for id, cancel := range watching {
			if inst, _ := e.lastSeen(id); !hasChecks(inst) {
				cancel()
				delete(watching, id)
			}
		}
		for _, last := range e.inspected.Range {
			if inst := last.(runtime.Instance); hasChecks(inst) && watching[inst.ID] == nil {
				var each context.Context
				each, watching[inst.ID] = context.WithCancel(ctx)
				go e.podman.keepChecking(each, inst, checked)
			}
		}
	}
}

func hasChecks(inst runtime.Instance) bool {
	return inst.State == runtime.Running && inst.HealthCommand != nil
}

// keepChecking returns at once if the container has a timer.
func (p *podman) keepChecking(ctx context.Context, inst runtime.Instance, checked chan<- string) {
	for pause := time.Duration(0); wait.Sleep(ctx, pause); pause = max(pause, timerSlack) {
		if timers, _ := filepath.Glob("/run/systemd/transient/" + inst.ID + "*.timer"); timers != nil {
			return
		}
		c, err := p.Client.ContainerInspect(ctx, inst.ID)
		if err != nil || !c.State.Running {
			continue
		}
		if pause = time.Until(nextCheck(c)) + timerSlack; pause <= 0 && p.send(ctx, http.MethodGet, libpod+"/containers/"+c.ID+"/healthcheck", nil) == nil {
			select {
			case checked <- inst.Name:
			case <-ctx.Done():
			}
		}
	}
}

func nextCheck(c container.InspectResponse) time.Time {
	last := parseTime(c.State.StartedAt)
	if health := c.State.Health; health != nil {
		for _, result := range health.Log {
			if result.End.After(last) {
				last = result.End
			}
		}
	}
	return last.Add(cmp.Or(c.Config.Healthcheck.Interval, defaultInterval))
}
