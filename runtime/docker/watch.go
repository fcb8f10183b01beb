package docker

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"refit/runtime"
)

// Filtering by action keeps out the three exec events of every health check.
var (
	containerActions = []string{
		"create", "start", "die", "stop", "pause", "unpause", "rename", "update", "destroy", "health_status",
		"commit", "export", "restart", "checkpoint",
	}
	networkActions = []string{"connect", "disconnect"}
	imageActions   = []string{"tag", "untag", "pull", "load", "import", "delete"}
)

func (d *driver) Watch(ctx context.Context, changed func(name string)) error {
	return d.use(ctx, func(e *engine) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if _, err := e.Ping(ctx); err != nil {
			return err
		}
		// The site's filter would hide every image and network, hence three streams.
		containers, containersFailed := e.subscribe(ctx, events.ContainerEventType, containerActions, e.siteFilter())
		images, imagesFailed := e.subscribe(ctx, events.ImageEventType, imageActions, filters.NewArgs())
		networks, networksFailed := e.subscribe(ctx, events.NetworkEventType, networkActions, filters.NewArgs())
		e.inspected.Clear() // changes may have been missed
		e.watched.Store(true)
		changed("")
		checked := make(chan string)
		if e.podman != nil {
			go e.runOverdueChecks(ctx, checked)
		}
		announcer := announcer{engine: e, changed: changed, sharing: true}
		for {
			var err error
			select {
			case event := <-containers:
				announcer.announce(ctx, event)
				continue
			case name := <-checked:
				changed(name)
				continue
			case event := <-networks:
				if last, ours := e.lastSeen(event.Actor.Attributes["container"]); ours && !last.Scratch {
					changed(last.Name)
				}
				continue
			case event := <-images:
				if event.Action != events.ActionTag || !strings.HasPrefix(event.Actor.Attributes["name"], retainedPrefix) {
					changed("")
				}
				continue
			case err = <-networksFailed:
			case err = <-containersFailed:
			case err = <-imagesFailed:
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			d.connected.CompareAndSwap(e, nil)
			return fmt.Errorf("%w: %s at %s stopped sending events: %w", runtime.ErrUnavailable, e.name, e.DaemonHost(), err)
		}
	})
}

// lastExitCode reads the latest exit code from the engine's events, as a container that is up again has
// forgotten it. It is 0 once the engine has dropped the event.
func (e *engine) lastExitCode(ctx context.Context, c container.InspectResponse) (code int) {
	if e.podman != nil {
		return e.podman.lastExitCode(ctx, c)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deaths, ended := e.Events(ctx, events.ListOptions{
		Since: c.Created, Until: c.State.StartedAt,
		Filters: filters.NewArgs(filters.Arg("container", c.ID), filters.Arg("event", "die")),
	})
	for {
		select {
		case death := <-deaths:
			code, _ = strconv.Atoi(death.Actor.Attributes["exitCode"])
		case <-ended:
			return code
		}
	}
}

func (e *engine) subscribe(ctx context.Context, kind events.Type, actions []string, filter filters.Args) (<-chan events.Message, <-chan error) {
	filter.Add("type", string(kind))
	for _, action := range actions {
		filter.Add("event", action)
	}
	// The engine answers before it subscribes; Since replays what falls in between.
	return e.Events(ctx, events.ListOptions{Filters: filter, Since: time.Now().Format(time.RFC3339Nano)})
}

// announcer turns one subscription's events into the names of workloads.
type announcer struct {
	*engine
	changed func(name string)
	// sharing is unset while no container shares a namespace, which spares a listing at each start.
	sharing bool
}

func (a *announcer) announce(ctx context.Context, event events.Message) {
	labels := event.Actor.Attributes
	a.sharing = a.sharing || labels[labelShares] == "true"
	_, listed := a.lastSeen(event.Actor.ID) // though it may have been renamed by hand
	if event.Action != events.ActionRename && (!listed && !a.owns(labels["name"], labels) || isScratch(labels["name"], labels)) {
		return
	}
	a.changed(labels[labelName])
	if a.sharing && (event.Action == events.ActionStart || event.Action == events.ActionDestroy) {
		a.announceSharers(ctx)
	}
}

// announceSharers reports the workloads that share a namespace. The owner's start or end may have made them
// stale, with no event of their own.
func (a *announcer) announceSharers(ctx context.Context) {
	sharers, err := a.sharers(ctx)
	if a.sharing = err != nil || len(sharers) > 0; err != nil {
		a.changed("")
	}
	for _, c := range sharers {
		if c.State != container.StateCreated && c.State != container.StateExited {
			a.changed(c.Labels[labelName])
		}
	}
}

// sharers lists the site's containers that share a namespace, in any state, as the engine may announce a start
// before it lists the container as running.
func (e *engine) sharers(ctx context.Context) ([]container.Summary, error) {
	filter := e.siteFilter()
	filter.Add("label", labelShares+"=true")
	return e.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
}
