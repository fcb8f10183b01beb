package importer

import (
	"context"
	"os"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/docker/api/types/container"

	"refit/internal/foreign"
)

// longestJob tells a job from a service that ended cleanly when its host shut down, of which the engine keeps no record.
const longestJob = time.Hour

// readLife takes what only the container's past and its host tell: whether it is a job, who restarts it, and which name others know.
func (s *survey) readLife(ctx context.Context, service *types.ServiceConfig, existing container.InspectResponse) {
	started, _ := time.Parse(time.RFC3339Nano, existing.State.StartedAt) // zero if it never ran
	finished, _ := time.Parse(time.RFC3339Nano, existing.State.FinishedAt)
	switch {
	case existing.State.Running || s.disabled[service.Name]:
	case foreign.Completed(ctx, s.engine, existing) && finished.Sub(started) < longestJob && len(service.Ports) == 0 && existing.State.Health == nil:
		s.completed[service.Name] = finished.Sub(started)
	default:
		s.notes.add(service.Name, "its container is not running, and refit will start it; add `job: once` if it is meant to end")
	}
	supervised := foreign.Supervisors(os.DirFS("/"), existing) != nil || existing.Config.Labels["kolla_version"] != ""
	if supervised && !has(s.completed)(service.Name) && existing.HostConfig.RestartPolicy.IsNone() {
		service.Restart = types.RestartPolicyUnlessStopped
		s.notes.add(service.Name, "it gets the restart policy unless-stopped, in place of the unit or process that restarts its container")
	}
	if name := nameOf(existing); name != service.ContainerName && name != s.site+"-"+service.Name && !has(s.completed)(service.Name) {
		s.formerNames[service.Name] = name
	}
}
