package docker

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// podmanActions are the words that Podman's filters have for Docker's actions. Only after the cleanup is it
// certain that a container has not been restarted.
var podmanActions = map[string][]string{"die": {"died", "cleanup"}, "destroy": {"remove"}, "delete": {"remove"}}

// historyTimeout bounds a search of the past events, which reads all that Podman has in the journal.
const historyTimeout = 3 * time.Second

// Events follows the events to come, in Docker's words.
func (p *podman) Events(ctx context.Context, options events.ListOptions) (<-chan events.Message, <-chan error) {
	options.Filters = options.Filters.Clone()
	for _, action := range options.Filters.Get("event") {
		for _, word := range podmanActions[action] {
			options.Filters.Add("event", word)
		}
	}
	raw, failed := p.Client.Events(ctx, options)
	translated := make(chan events.Message)
	go func() {
		for {
			select {
			case event := <-raw:
				select {
				case translated <- translateEvent(event):
				case <-ctx.Done():
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return translated, failed
}

func translateEvent(event events.Message) events.Message {
	switch {
	case event.Type == events.ContainerEventType && event.Action == events.ActionRemove:
		event.Action = events.ActionDestroy
	case event.Type == events.NetworkEventType:
		event.Actor.Attributes = map[string]string{"container": event.Actor.ID}
	}
	return event
}

// pastEvents returns those of a container that Podman still has. Docker's way to ask, with `until`, can end early here.
func (p *podman) pastEvents(ctx context.Context, id string, since time.Time, actions ...string) (past []events.Message) {
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	filter := filters.NewArgs(filters.Arg("container", id))
	for _, action := range actions {
		filter.Add("event", action)
	}
	query := url.Values{"stream": {"false"}, "since": {since.Format(time.RFC3339Nano)}, "filters": {toJSON(filter)}}
	response, err := p.request(ctx, http.MethodGet, "/events?"+query.Encode(), nil)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); ; {
		var event events.Message
		if decoder.Decode(&event) != nil {
			return past
		}
		past = append(past, event)
	}
}

// lastExitCode is engine.lastExitCode for Podman.
func (p *podman) lastExitCode(ctx context.Context, c container.InspectResponse) (code int) {
	for _, death := range p.pastEvents(ctx, c.ID, parseTime(c.State.FinishedAt).Add(-time.Second), "died") {
		code, _ = strconv.Atoi(death.Actor.Attributes["exitCode"])
	}
	return code
}
