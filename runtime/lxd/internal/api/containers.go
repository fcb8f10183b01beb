package api

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

// Settings are what an update replaces whole.
type Settings struct {
	Config   map[string]string            `json:"config"`
	Devices  map[string]map[string]string `json:"devices"`
	Profiles []string                     `json:"profiles"`
}

// Container is what LXD calls an instance. refit has that word for one revision's life in it.
type Container struct {
	Settings
	Name         string `json:"name"`
	Description  string `json:"description"`
	Architecture string `json:"architecture"`
	Status       string `json:"status"`
	// Stateful is set for a stopped one whose memory was saved.
	Stateful bool `json:"stateful"`
	// LastUsedAt is its latest start, or the Unix epoch.
	LastUsedAt      time.Time                    `json:"last_used_at"`
	ExpandedConfig  map[string]string            `json:"expanded_config"`
	ExpandedDevices map[string]map[string]string `json:"expanded_devices"`
}

// The statuses that are not some way of running.
const (
	Stopped = "Stopped"
	Frozen  = "Frozen"
	// Unanswered is that of a container whose monitor process does not answer.
	Unanswered = "Error"
)

const containers = "/1.0/instances"

func containerPath(name string) string { return containers + "/" + url.PathEscape(name) }

// Containers lists all of the default project.
func Containers(ctx context.Context) ([]Container, error) {
	return get[[]Container](ctx, containers+"?recursion=1")
}

// GetContainer returns the container of that name, or nil.
func GetContainer(ctx context.Context, name string) (*Container, error) {
	c, err := get[*Container](ctx, containerPath(name))
	return c, unlessGone(err)
}

// Create unpacks an image into a new container.
func Create(ctx context.Context, name, fingerprint string, settings Settings) error {
	return do(ctx, http.MethodPost, containers, struct {
		Settings
		Name   string            `json:"name"`
		Source map[string]string `json:"source"`
	}{settings, name, map[string]string{"type": "image", "fingerprint": fingerprint}})
}

// Update stores the container's settings.
func Update(ctx context.Context, c *Container) error {
	return do(ctx, http.MethodPut, containerPath(c.Name), struct {
		Settings
		Description  string `json:"description"`
		Architecture string `json:"architecture"`
	}{c.Settings, c.Description, c.Architecture})
}

// DropTemplates removes those of the image's templates that write to the chosen paths.
func DropTemplates(ctx context.Context, name string, chosen func(path string) bool) error {
	address := containerPath(name) + "/metadata"
	metadata, err := get[map[string]json.RawMessage](ctx, address) // the rest goes back as it came
	if err != nil || metadata["templates"] == nil {
		return err
	}
	var templates map[string]json.RawMessage
	if err := json.Unmarshal(metadata["templates"], &templates); err != nil {
		return err
	}
	had := len(templates)
	if maps.DeleteFunc(templates, func(target string, _ json.RawMessage) bool { return chosen(path.Join("/", target)) }); len(templates) == had {
		return nil
	}
	if metadata["templates"], err = json.Marshal(templates); err != nil {
		return err
	}
	return do(ctx, http.MethodPut, address, metadata)
}

// Delete removes a container, with its root disk and snapshots.
func Delete(ctx context.Context, name string) error {
	return unlessGone(do(ctx, http.MethodDelete, containerPath(name), nil))
}

type stateChange struct {
	Action  string `json:"action"`
	Timeout int    `json:"timeout"`
	Force   bool   `json:"force"`
}

func changeState(ctx context.Context, name string, to stateChange) error {
	return do(ctx, http.MethodPut, containerPath(name)+"/state", to)
}

// Start starts a container, and returns once its init runs.
func Start(ctx context.Context, name string) error {
	err := changeState(ctx, name, stateChange{Action: "start"})
	// Of a failure in LXC, LXD tells only its helper's exit status.
	if err != nil && strings.Contains(err.Error(), "forkstart") {
		return fmt.Errorf("%w; `%s info --show-log %s` says why", err, Locate().Client, name)
	}
	return err
}

// Shutdown signals a container's init, and fails if it outlasts the timeout, which counts in whole seconds.
func Shutdown(ctx context.Context, name string, timeout time.Duration) error {
	return changeState(ctx, name, stateChange{Action: "stop", Timeout: max(1, int(timeout.Round(time.Second).Seconds()))})
}

// Kill stops a container by force. It fails for one that has stopped.
func Kill(ctx context.Context, name string) error {
	return changeState(ctx, name, stateChange{Action: "stop", Force: true})
}

// AwaitIdle returns once no start, stop or reboot is under way. The API has no call for that, but
// each one about a file waits for it.
func AwaitIdle(ctx context.Context, name string) error {
	body, err := open(ctx, http.MethodHead, containerPath(name)+"/files?path=/", nil, nil)
	if err != nil {
		return err
	}
	return body.Close()
}

// InitPID returns the pid that a running container's init has on the daemon's host.
func InitPID(ctx context.Context, name string) (int, error) {
	state, err := get[struct{ PID int }](ctx, containerPath(name)+"/state")
	return state.PID, err
}

// Addresses are the global ones of a running container, IPv4 first.
func Addresses(ctx context.Context, name string) ([]string, error) {
	type link struct {
		// HostName is empty for one that the guest made, such as its own bridge.
		HostName  string `json:"host_name"`
		Addresses []struct{ Family, Address, Scope string }
	}
	state, err := get[struct{ Network map[string]link }](ctx, containerPath(name)+"/state")
	var addresses []string
	for _, family := range []string{"inet", "inet6"} {
		for _, name := range slices.Sorted(maps.Keys(state.Network)) {
			for _, a := range state.Network[name].Addresses {
				if a.Family == family && a.Scope == "global" && state.Network[name].HostName != "" {
					addresses = append(addresses, a.Address)
				}
			}
		}
	}
	return addresses, err
}
