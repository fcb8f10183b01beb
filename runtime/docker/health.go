package docker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"

	"refit/runtime"
)

const defaultRetries = 3

// addHealth adds what the engine's health check says of a running container.
func addHealth(inst *runtime.Instance, c container.InspectResponse) {
	inst.Health, inst.HealthCommand = "", healthCommand(c.Config)
	health := c.State.Health
	if health == nil || inst.HealthCommand == nil || inst.State != runtime.Running {
		return
	}
	inst.Health = runtime.Health(health.Status)
	if n := len(health.Log); n > 0 {
		inst.HealthOutput = strings.TrimSpace(health.Log[n-1].Output)
	}
	// After a pause, as in a commit, the engine says unhealthy until the next check passes.
	if inst.Health == runtime.Unhealthy && health.FailingStreak < cmp.Or(c.Config.Healthcheck.Retries, defaultRetries) {
		inst.Health = runtime.HealthStarting
		if slices.ContainsFunc(health.Log, func(r *container.HealthcheckResult) bool { return r.ExitCode == 0 && r.Start.After(inst.StartedAt) }) {
			inst.Health = runtime.Healthy
		}
	}
}

// healthCommand is what the engine runs as the check, or nil. A container's config includes its image's.
func healthCommand(config *container.Config) []string {
	if config.Healthcheck == nil || len(config.Healthcheck.Test) < 2 || meansNone(config.Healthcheck.Test) {
		return nil
	}
	switch test := config.Healthcheck.Test; {
	case test[0] == "CMD":
		return test[1:]
	case test[0] != "CMD-SHELL":
		return nil
	case len(config.Shell) > 0:
		return slices.Concat(config.Shell, test[1:])
	default:
		return slices.Concat([]string{"/bin/sh", "-c"}, test[1:])
	}
}

// meansNone reports whether a test has NONE where its command would stand, as Kolla writes it. The spec keeps
// that spelling, as it is part of the hash of containers that run.
func meansNone(test []string) bool {
	return len(test) == 2 && strings.EqualFold(strings.TrimSpace(test[1]), "NONE")
}
